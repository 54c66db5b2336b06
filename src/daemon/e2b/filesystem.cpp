// envd's service "filesystem.Filesystem". As there, root does the work, and the user only owns what is made.
#include "daemon/e2b/envd.h"

namespace airlock::daemon::e2b {
namespace {

using sandbox::EntryAction;

// The fields of all its requests.
struct PathRequest {
  std::string path, source, destination, watcherId;
  uint32_t depth = 1;
  bool recursive = false;
  bool includeEntry = false;
};
BOOST_DESCRIBE_STRUCT(PathRequest, (), (path, source, destination, watcherId, depth, recursive, includeEntry))

std::string permissions_of(const sandbox::Entry& entry) {
  std::string text = entry.link_target ? "L" : entry.type == sandbox::FileType::folder ? "d" : "-";
  for (int bit = 8; bit >= 0; --bit) text += ((entry.mode >> bit) & 1) != 0 ? "xwr"[bit % 3] : '-';
  return text;
}

json::object view_of(const sandbox::Entry& entry) {
  const bool is_dangling = entry.link_target && entry.type == sandbox::FileType::other;
  json::object view{{"name", Path(entry.path).filename().native()},
                    {"type", entry.type == sandbox::FileType::folder ? "FILE_TYPE_DIRECTORY"
                             : is_dangling                           ? "FILE_TYPE_SYMLINK"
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

json::object view_of(const sandbox::FileEvent& event) {
  json::object view{{"name", event.name}, {"type", "EVENT_TYPE_" + to_upper(name_of(event.kind))}};
  if (event.entry) view["entry"] = view_of(*event.entry);
  return view;
}

// No path at all is the working directory, but never for a removal.
std::string path_in(const Visit& visit, const PathRequest& request) {
  if (!request.path.empty()) return request.path;
  return visit.sandbox.record().workdir.empty() ? "~" : visit.sandbox.record().workdir;
}

Task<> act(Visit& visit, EntryAction action) {
  const auto request = co_await read_unary<PathRequest>(visit);
  const std::string path = action == EntryAction::move     ? request.source
                           : action == EntryAction::remove ? request.path
                                                           : path_in(visit, request);
  json::array entries;
  for (const auto& entry :
       co_await visit.sandbox.change_entry({action, path, visit.user(), request.destination, request.depth}))
    entries.push_back(view_of(entry));
  json::object reply;
  if (action == EntryAction::list) {
    reply["entries"] = std::move(entries);
  } else if (action != EntryAction::remove) {
    reply["entry"] = entries.at(0);
  }
  co_await visit.exchange.reply(200, reply);
}

Task<std::string> start_watch(Visit& visit, PathRequest request) {
  return visit.sandbox.start_watch(
      {"", path_in(visit, request), visit.user(), request.recursive, request.includeEntry});
}

Task<> send_changes(Visit& visit, RpcStream& stream, std::string watch) {
  co_await stream.send({{"start", json::object()}});
  for (;;) {
    visit.require_running();
    const auto asked = SteadyClock::now();
    const auto events = co_await visit.sandbox.read_watch(watch, 60s);
    for (const auto& event : events) co_await stream.send({{"filesystem", view_of(event)}});
    // The guest may have been subverted, and answer at once for ever.
    co_await sleep_for(10ms - std::min<Duration>(elapsed_since(asked), 10ms));
  }
}

Task<> end_watch(Visit& visit, std::string watch) {
  if (visit.sandbox.record().state == store::SandboxState::running)
    co_await attempt(visit.sandbox.stop_watch(watch));
}

}  // namespace

json::object metadata_of(const sandbox::Entry& entry) {
  json::object metadata;
  for (const auto& [name, value] : entry.xattrs) {
    if (name.starts_with(kMetadataPrefix)) metadata[name.substr(kMetadataPrefix.size())] = value;
  }
  return metadata;
}

Task<> stat_entry(Visit& visit) { return act(visit, EntryAction::describe); }
Task<> make_folder(Visit& visit) { return act(visit, EntryAction::make_folder); }
Task<> move_entry(Visit& visit) { return act(visit, EntryAction::move); }
Task<> list_folder(Visit& visit) { return act(visit, EntryAction::list); }
Task<> remove_entry(Visit& visit) { return act(visit, EntryAction::remove); }

Task<> watch_folder(Visit& visit) {
  RpcStream stream(visit.exchange);
  const std::string watch = co_await start_watch(visit, co_await stream.receive_only<PathRequest>());
  co_await finally(stream.run(send_changes(visit, stream, watch), {{"keepalive", json::object()}}),
                   end_watch(visit, watch));
}

Task<> create_watcher(Visit& visit) {
  const std::string watch = co_await start_watch(visit, co_await read_unary<PathRequest>(visit));
  co_await visit.exchange.reply(200, json::object{{"watcherId", watch}});
}

Task<> read_watcher(Visit& visit) {
  json::array events;
  for (const auto& event :
       co_await visit.sandbox.read_watch((co_await read_unary<PathRequest>(visit)).watcherId, 0s))
    events.push_back(view_of(event));
  co_await visit.exchange.reply(200, json::object{{"events", std::move(events)}});
}

Task<> remove_watcher(Visit& visit) {
  co_await visit.sandbox.stop_watch((co_await read_unary<PathRequest>(visit)).watcherId);
  co_await visit.exchange.reply(200, json::object());
}

}  // namespace airlock::daemon::e2b
