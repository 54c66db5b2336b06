// The state folder as a whole: what takes up room, freeing it, and backups.
#include <algorithm>

#include "base/units.h"
#include "cli/commands/transfer.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

struct Total {
  std::string kind;
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t unused_bytes = 0;
};
BOOST_DESCRIBE_STRUCT(Total, (), (kind, count, bytes, unused_bytes))

std::vector<Total> totals_by_kind(const std::vector<api::Usage>& items) {
  std::vector<Total> totals;
  for (const auto& item : items) {
    auto total = std::ranges::find(totals, item.kind.str(), &Total::kind);
    if (total == totals.end()) total = totals.insert(total, {item.kind.str()});
    ++total->count;
    total->bytes += item.bytes;
    total->unused_bytes += item.unused ? item.bytes : 0;
  }
  return totals;
}

}  // namespace

void show_storage(const ListOptions& format, bool each_item) {
  const api::Storage storage = connect().call(api::kDescribeStorage());
  if (each_item) {
    print_list<api::Usage>(to_json(storage.items).as_array(), format, {"NAME", "KIND", "SIZE", "UNUSED"},
                           [](const auto& item) -> Strings {
                             return {item.name, item.kind.str(), format_bytes(item.bytes),
                                     item.unused ? "yes" : "no"};
                           });
  } else {
    print_list<Total>(to_json(totals_by_kind(storage.items)).as_array(), format,
                      {"KIND", "COUNT", "SIZE", "UNUSED"}, [](const auto& total) -> Strings {
                        return {total.kind, text_of(total.count), format_bytes(total.bytes),
                                format_bytes(total.unused_bytes)};
                      });
  }
  if (!format.json && !format.quiet) print_line(fmt::format("\n{} free", format_bytes(storage.free_bytes)));
}

void prune(bool all, bool json) {
  const auto removed = connect().call(api::kPruneStorage(), {all}).items;
  if (json) return print_json(to_json(removed));
  uint64_t bytes = 0;
  for (const auto& item : removed) bytes += item.bytes;
  print_line(fmt::format("Freed {}", format_bytes(bytes)));
}

void back_up(const std::string& file) {
  download_to(file, "a backup", [] {
    client::Response reply = connect().open(api::kBackUp());
    if (const auto count = reply.headers().get("Airlock-Without-Memory"))
      print_notice(
          fmt::format("the backup has only the disk of {} of the running sandboxes, without their memory: "
                      "{}; the daemon's log says why",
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
