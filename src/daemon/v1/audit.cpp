#include "daemon/v1/handlers.h"

namespace airlock::daemon::v1 {
namespace {

Task<> follow_audit(sandbox::Sandbox& sandbox, sandbox::AuditReader& reader, Exchange& exchange) {
  co_await exchange.begin_lines();
  for (;;) {
    const uint64_t revision = sandbox.life().revision();
    const bool last_round =
        sandbox.life().is_removed() || sandbox.record().state == store::SandboxState::dead;
    const auto records = co_await reader.read(256);
    if (!records.empty()) {
      co_await exchange.write(join(records, "\n") + "\n");
    } else if (last_round) {
      co_return co_await exchange.end_stream();
    } else {
      co_await race(reader.wait_for_more(), sandbox.life().wait_for_change(revision));
    }
  }
}

}  // namespace

Task<> read_audit(Api& api, Exchange& exchange) {
  const auto request = page_request(exchange);
  const auto sandbox = co_await find_sandbox(api, exchange);
  sandbox::AuditReader reader = sandbox->audit(request.after);
  if (exchange.flag("follow"))
    co_return co_await exchange.while_connected(follow_audit(*sandbox, reader, exchange));

  store::Page<std::string> page{co_await reader.read(request.limit)};
  const int64_t end_of_page = reader.offset();
  if (!(co_await reader.read(1)).empty()) page.next = end_of_page;
  co_await exchange.reply(200, page_view(page, parse_json));
}

}  // namespace airlock::daemon::v1
