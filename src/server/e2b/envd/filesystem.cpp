// envd's service "filesystem.Filesystem". As there, root does the work, and the user only owns what is made.
#include "server/e2b/envd/envd.h"

namespace airlock::server::e2b {
namespace {

using service::EntryAction;

// The fields of all its requests.
struct PathRequest {
  std::string path, source, destination, watcherId;
  uint32_t depth = 1;
  bool recursive = false;
  bool includeEntry = false;
};
BOOST_DESCRIBE_STRUCT(PathRequest, (), (path, source, destination, watcherId, depth, recursive, includeEntry))

std::string permissions_of(const service::Entry& entry) {
  std::string text = entry.link_target ? "L" : entry.type == FileType::folder ? "d" : "-";
  for (int bit = 8; bit >= 0; --bit) text += ((entry.mode >> bit) & 1) != 0 ? "xwr"[bit % 3] : '-';
  return text;
}

json::object view_of(const service::Entry& entry) {
  const bool is_dangling = entry.link_target && entry.type == FileType::other;
  json::object view{{"name", Path(entry.path).filename().native()},
                    {"type", entry.type == FileType::folder ? "FILE_TYPE_DIRECTORY"
                             : is_dangling                  ? "FILE_TYPE_SYMLINK"
                                                            : "FILE_TYPE_FILE"},
                    {"path", entry.path},
                    {"size", std::to_string(entry.size)},
                    {"mode", entry.mode & 0777},
                    {"permissions", permissions_of(entry)},
                    {"owner", entry.owner},
                    {"group", entry.group},
                    {"modifiedTime", format_time(entry.modified_at)},
                    {"metadata", metadata_of(entry)}};
  if (entry.link_target) view.insert({{"symlinkTarget", *entry.link_target}, {"isSymlink", true}});
  return view;
}

json::object view_of(const service::FileEvent& event) {
  json::object view{{"name", event.name}, {"type", "EVENT_TYPE_" + to_upper(name_of(event.kind))}};
  if (event.entry) view["entry"] = view_of(*event.entry);
  return view;
}

// No path at all is the working directory, but never for a removal.
std::string path_in(const EnvdRequest& envd, const PathRequest& request) {
  if (!request.path.empty()) return request.path;
  return envd.sandbox.record().workdir.empty() ? "~" : envd.sandbox.record().workdir;
}

Task<> act(EnvdRequest& envd, EntryAction action) {
  const auto request = co_await read_unary<PathRequest>(envd);
  const std::string path = action == EntryAction::move     ? request.source
                           : action == EntryAction::remove ? request.path
                                                           : path_in(envd, request);
  json::array entries;
  for (const auto& entry :
       co_await envd.sandbox.change_entry({action, path, envd.user(), request.destination, request.depth}))
    entries.push_back(view_of(entry));
  json::object reply;
  if (action == EntryAction::list) {
    reply["entries"] = std::move(entries);
  } else if (action != EntryAction::remove) {
    reply["entry"] = entries.at(0);
  }
  co_await envd.exchange.reply(200, reply);
}

Task<std::string> start_watch(EnvdRequest& envd, PathRequest request) {
  return envd.sandbox.start_watch(
      {"", path_in(envd, request), envd.user(), request.recursive, request.includeEntry});
}

Task<> send_changes(EnvdRequest& envd, RpcStream& stream, std::string watch) {
  co_await stream.send({{"start", json::object()}});
  for (;;) {
    envd.require_running();
    const auto asked = SteadyClock::now();
    const auto events = co_await envd.sandbox.read_watch(watch, 60s);
    for (const auto& event : events) co_await stream.send({{"filesystem", view_of(event)}});
    // The guest may have been subverted, and answer at once for ever.
    co_await sleep_for(10ms - std::min<Duration>(elapsed_since(asked), 10ms));
  }
}

Task<> end_watch(EnvdRequest& envd, std::string watch) {
  if (envd.sandbox.record().state == SandboxState::running)
    co_await try_to("stop watching a folder", envd.sandbox.stop_watch(watch));
}

}  // namespace

json::object metadata_of(const service::Entry& entry) {
  json::object metadata;
  for (const auto& [name, value] : entry.xattrs) {
    if (name.starts_with(kMetadataPrefix)) metadata[name.substr(kMetadataPrefix.size())] = value;
  }
  return metadata;
}

Task<> stat_entry(EnvdRequest& envd) { return act(envd, EntryAction::describe); }
Task<> make_folder(EnvdRequest& envd) { return act(envd, EntryAction::make_folder); }
Task<> move_entry(EnvdRequest& envd) { return act(envd, EntryAction::move); }
Task<> list_folder(EnvdRequest& envd) { return act(envd, EntryAction::list); }
Task<> remove_entry(EnvdRequest& envd) { return act(envd, EntryAction::remove); }

Task<> watch_folder(EnvdRequest& envd) {
  RpcStream stream(envd.exchange);
  const std::string watch = co_await start_watch(envd, co_await stream.receive_only<PathRequest>());
  co_await finally(stream.run(send_changes(envd, stream, watch), {{"keepalive", json::object()}}),
                   end_watch(envd, watch));
}

Task<> create_watcher(EnvdRequest& envd) {
  const std::string watch = co_await start_watch(envd, co_await read_unary<PathRequest>(envd));
  co_await envd.exchange.reply(200, json::object{{"watcherId", watch}});
}

Task<> read_watcher(EnvdRequest& envd) {
  json::array events;
  for (const auto& event :
       co_await envd.sandbox.read_watch((co_await read_unary<PathRequest>(envd)).watcherId, 0s))
    events.push_back(view_of(event));
  co_await envd.exchange.reply(200, json::object{{"events", std::move(events)}});
}

Task<> remove_watcher(EnvdRequest& envd) {
  co_await envd.sandbox.stop_watch((co_await read_unary<PathRequest>(envd)).watcherId);
  co_await envd.exchange.reply(200, json::object());
}

}  // namespace airlock::server::e2b
