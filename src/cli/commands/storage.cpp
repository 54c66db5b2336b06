// The state folder as a whole: what takes up room, freeing it, and backups.
#include <algorithm>

#include "base/units.h"
#include "cli/commands/transfer.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

json::array totals_by_kind(const json::array& items) {
  json::array totals;
  for (const auto& item : items) {
    auto total =
        std::ranges::find(totals, item.at("kind"), [](const json::value& each) { return each.at("kind"); });
    if (total == totals.end())
      total = &totals.emplace_back(
          json::object{{"kind", item.at("kind")}, {"count", 0}, {"bytes", 0}, {"unused_bytes", 0}});
    const auto add = [&](std::string_view field, uint64_t more) {
      total->at(field) = number_of(*total, field) + more;
    };
    add("count", 1);
    add("bytes", number_of(item, "bytes"));
    add("unused_bytes", item.at("unused") == true ? number_of(item, "bytes") : 0);
  }
  return totals;
}

}  // namespace

void show_storage(const ListOptions& format, bool each_item) {
  const json::value storage = connect().call("GET", "/v1/storage");
  const json::array& items = storage.at("items").as_array();
  if (each_item) {
    print_list(items, format, {"NAME", "KIND", "SIZE", "UNUSED"}, [](const json::value& item) -> Strings {
      return {text_of(item, "name"), text_of(item, "kind"), format_bytes(number_of(item, "bytes")),
              item.at("unused") == true ? "yes" : "no"};
    });
  } else {
    print_list(totals_by_kind(items), format, {"KIND", "COUNT", "SIZE", "UNUSED"},
               [](const json::value& total) -> Strings {
                 return {text_of(total, "kind"), text_of(total, "count"),
                         format_bytes(number_of(total, "bytes")),
                         format_bytes(number_of(total, "unused_bytes"))};
               });
  }
  if (!format.json && !format.quiet)
    print_line(fmt::format("\n{} free", format_bytes(number_of(storage, "free_bytes"))));
}

void prune(bool all, bool json) {
  const json::array removed =
      connect().call("POST", "/v1/storage/prune", json::object{{"all", all}}).at("items").as_array();
  if (json) return print_json(removed);
  uint64_t bytes = 0;
  for (const auto& item : removed) bytes += number_of(item, "bytes");
  print_line(fmt::format("Freed {}", format_bytes(bytes)));
}

void back_up(const std::string& file) {
  download_to(file, "a backup", [] {
    client::Response reply = connect().open("POST", "/v1/storage/backup");
    if (const auto count = reply.headers().get("Airlock-Without-Memory"))
      complain(fmt::format(
          "the backup has only the disk of {} of the running sandboxes: {}; the daemon's log says why",
          *count, reply.headers().get("Airlock-Without-Memory-Ids").value_or("")));
    return reply;
  });
}

void restore(const std::string& file, const store::StorageOptions& storage) {
  const Fd source = open_source(file, "a backup");
  const Path home = admin::find_home();
  admin::restore(home, storage, source.get());
  report("==> Restored into " + home.native());
}

}  // namespace airlock::cli
