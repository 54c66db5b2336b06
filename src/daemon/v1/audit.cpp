#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

// `ended` returns once nothing more will be written.
Task<> follow_log(sandbox::AuditReader& reader, Exchange& exchange, std::function<Task<>()> ended) {
  co_await exchange.begin_lines();
  for (bool last_round = false;;) {
    const auto records = co_await reader.read(256);
    if (!records.empty()) {
      co_await exchange.write(join(records, "\n") + "\n");
    } else if (last_round) {
      co_return co_await exchange.end_stream();
    } else {
      last_round = !co_await race(reader.wait_for_more(), ended());
    }
  }
}

Task<> until_ended(sandbox::Service::Handle sandbox) {
  while (sandbox && !sandbox->life().is_removed() && sandbox->record().state != store::SandboxState::dead)
    co_await sandbox->life().wait_for_change(sandbox->life().revision());
}

Task<> send_log(Exchange& exchange, Path file, std::function<Task<>()> ended) {
  const auto request = page_request(exchange);
  sandbox::AuditReader reader = co_await offload([&] { return sandbox::AuditReader(file, request.after); });
  if (exchange.flag("follow"))
    co_return co_await exchange.while_connected(follow_log(reader, exchange, ended));

  store::Page<std::string> page{co_await reader.read(request.limit)};
  const int64_t end_of_page = reader.offset();
  if (!(co_await reader.read(1)).empty()) page.next = end_of_page;
  co_await exchange.reply(200, page_view(page, parse_json));
}

}  // namespace

Task<> read_audit(Api& api, Exchange& exchange) {
  sandbox::Service::Handle living;
  const Path file =
      co_await api.service.find_audit_log(exchange.caller.project, exchange.path_parameters.at("id"), living);
  co_await send_log(exchange, file, std::bind_front(until_ended, living));
}

Task<> read_project_audit(Api& api, Exchange& exchange) {
  co_await offload([&] { api.host.audit.create(exchange.caller.project, ""); });
  co_await send_log(exchange, api.host.audit.file(exchange.caller.project, ""), wait_forever);
}

}  // namespace airlock::daemon::v1
