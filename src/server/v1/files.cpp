#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// For a wire::FileInfo or a wire::Entry.
template <class File>
api::FileInfo file_view(const File& file) {
  return {file.type, file.size, fmt::format("{:04o}", file.mode), {file.modified_at}, file.link_target};
}

// Runs `work` on the sandbox that the route names, or else on one that has the route's volume mounted. In
// that case it changes `path` to the place in that sandbox.
Task<> with_files(Context& context, Exchange& exchange, bool read_only, std::string& path,
                  std::function<Task<>(service::Sandbox&)> work) {
  if (!exchange.path_parameters.contains("volume")) {
    const auto sandbox = co_await find_sandbox(context, exchange);
    co_return co_await work(*sandbox);
  }
  const VolumeRecord volume = co_await find_volume(context, exchange);
  path = service::path_in_mounted_volume(path);
  co_await service::with_mounted_volume(context.service.launcher(), exchange.caller, volume.id, read_only,
                                        std::move(work));
}

Task<> send_path(Exchange& exchange, service::Sandbox& sandbox, const service::ReadPath& request) {
  const service::Transfer source = co_await sandbox.read(request);
  co_await exchange.send_download(request.archive ? "application/x-tar" : "application/octet-stream",
                                  [&] { return source->read(); });
}

Task<> download(Context& context, Exchange& exchange, service::ReadPath request) {
  co_await with_files(context, exchange, /*read_only=*/true, request.path,
                      [&](service::Sandbox& sandbox) { return send_path(exchange, sandbox, request); });
}

Task<> receive_path(Exchange& exchange, service::Sandbox& sandbox, const service::WritePath& request) {
  co_await exchange.record_call();
  co_await sandbox.write(request, body_of(exchange));
}

Task<> upload(Context& context, Exchange& exchange, service::WritePath request) {
  co_await with_files(context, exchange, /*read_only=*/false, request.path,
                      [&](service::Sandbox& sandbox) { return receive_path(exchange, sandbox, request); });
  co_await exchange.reply_no_content();
}

}  // namespace

Task<> stat_path(Context& context, Exchange& exchange) {
  auto query = query_of(exchange, api::kStatPath);
  service::FileInfo info;
  co_await with_files(context, exchange, /*read_only=*/true, query.path, [&](service::Sandbox& sandbox) {
    return store_result(sandbox.stat({query.path, query.user}), info);
  });
  co_await exchange.reply(200, to_json(file_view(info)));
}

Task<> list_folder(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kListFolder);
  if (query.depth < 1 || query.depth > 64)
    fail(Code::invalid_request, "the parameter 'depth' must be a whole number from 1 to 64");
  const auto sandbox = co_await find_sandbox(context, exchange);
  api::List<api::FolderEntry> list;
  for (const auto& entry : co_await sandbox->change_entry({service::EntryAction::list,
                                                           Path(sandbox->record().workdir) / query.path,
                                                           query.user, "", query.depth}))
    list.items.push_back({file_view(entry), entry.path});
  co_await exchange.reply(200, to_json(list));
}

Task<> list_changes(Context& context, Exchange& exchange) {
  // A cursor is an escaped path, since a path need not be UTF-8.
  const auto after = percent_decode(exchange.parameter("after").value_or(""));
  if (!after) fail(Code::invalid_request, "'after' is not a cursor of this list");
  const auto sandbox = co_await find_sandbox(context, exchange);
  const service::ChangeList page = co_await sandbox->changes(*after, page_size(exchange));
  api::List<FileChange> list{page.items};
  if (page.more) list.next = percent_encode(page.items.back().path);
  co_await exchange.reply(200, to_json(list));
}

Task<> read_file(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kReadFile);
  return download(context, exchange, {query.path, query.user});
}

Task<> read_archive(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kReadArchive);
  return download(context, exchange, {.path = query.path, .user = query.user, .archive = true});
}

Task<> write_file(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kWriteFile);
  const auto mode = query.mode ? parse_integer<uint32_t>(*query.mode, 8) : std::nullopt;
  if (query.mode && (!mode || *mode > 07777))
    fail(Code::invalid_request, "the parameter 'mode' must be octal, like 644");
  return upload(context, exchange, {.path = query.path, .user = query.user, .mode = mode});
}

Task<> write_archive(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kWriteArchive);
  return upload(context, exchange,
                {.path = query.path, .user = query.user, .archive = true, .owner = query.owner});
}

}  // namespace airlock::server::v1
