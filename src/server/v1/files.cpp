#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

std::string path_in(const Exchange& exchange) { return exchange.parameter("path").value_or(""); }
std::string user_in(const Exchange& exchange) { return exchange.parameter("user").value_or(""); }

Task<> download(Api& api, Exchange& exchange, bool archive) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  const service::Transfer source = co_await sandbox->read({path_in(exchange), user_in(exchange), archive});
  co_await exchange.send_download(archive ? "application/x-tar" : "application/octet-stream",
                                  [&] { return source->read(); });
}

Task<> upload(Api& api, Exchange& exchange, bool archive) {
  service::WritePath request{
      path_in(exchange), user_in(exchange), archive, {}, exchange.parameter("owner").value_or("")};
  if (const auto mode = exchange.parameter("mode")) {
    request.mode = parse_integer<uint32_t>(*mode, 8);
    if (!request.mode || *request.mode > 07777)
      fail(Code::invalid_request, "the parameter 'mode' must be octal, like 644");
  }
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await exchange.record_call();
  co_await sandbox->write(request, body_of(exchange));
  co_await exchange.reply_no_content();
}

}  // namespace

Task<> stat_path(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  const service::FileInfo info = co_await sandbox->stat({path_in(exchange), user_in(exchange)});
  co_await exchange.reply(200, json::object{{"type", name_of(info.type)},
                                            {"size", info.size},
                                            {"mode", fmt::format("{:04o}", info.mode)},
                                            {"modified_at", format_time(info.modified_at)},
                                            {"link_target", to_json(info.link_target)}});
}

Task<> list_folder(Api& api, Exchange& exchange) {
  const auto depth = static_cast<uint32_t>(exchange.number("depth", 1, 1, 64));
  const auto sandbox = co_await find_sandbox(api, exchange);
  json::array items;
  for (const auto& entry : co_await sandbox->change_entry(
           {service::EntryAction::list, Path(sandbox->record().workdir) / path_in(exchange),
            user_in(exchange), "", depth})) {
    items.push_back(json::object{{"path", entry.path},
                                 {"type", name_of(entry.type)},
                                 {"size", entry.size},
                                 {"mode", fmt::format("{:04o}", entry.mode)},
                                 {"modified_at", format_time(entry.modified_at)},
                                 {"link_target", to_json(entry.link_target)}});
  }
  co_await exchange.reply(200, json::object{{"items", std::move(items)}, {"next", nullptr}});
}

Task<> list_changes(Api& api, Exchange& exchange) {
  // A cursor is an escaped path, since a path need not be UTF-8.
  const auto after = percent_decode(exchange.parameter("after").value_or(""));
  if (!after) fail(Code::invalid_request, "'after' is not a cursor of this list");
  const auto sandbox = co_await find_sandbox(api, exchange);
  const service::ChangeList page = co_await sandbox->changes(*after, page_size(exchange));
  const json::value next = page.more ? json::value(percent_encode(page.items.back().path)) : nullptr;
  co_await exchange.reply(200, json::object{{"items", to_json(page.items)}, {"next", next}});
}

Task<> read_file(Api& api, Exchange& exchange) { return download(api, exchange, false); }
Task<> read_archive(Api& api, Exchange& exchange) { return download(api, exchange, true); }
Task<> write_file(Api& api, Exchange& exchange) { return upload(api, exchange, false); }
Task<> write_archive(Api& api, Exchange& exchange) { return upload(api, exchange, true); }

}  // namespace airlock::server::v1
