#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/commands/transfer.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

void create_snapshot(const std::string& sandbox, const TraitOptions& options) {
  const json::object body{{"name", to_json(options.name)},
                          {"labels", parse_labels(options.labels)},
                          {"ttl_ms", parse_lifetime(options.ttl.value_or("never"))}};
  const json::value snapshot = connect().call("POST", client::sandbox_path(sandbox) + "/snapshots", body);
  warn_if_damaged(snapshot);
  print_line(text_of(snapshot, "id"));
}

void list_snapshots(const ListOptions& format, const Strings& labels, const std::string& sandbox) {
  std::string target = with_labels("/v1/snapshots", labels);
  if (!sandbox.empty()) target = client::with_parameter(target, "sandbox", sandbox);
  print_list(connect().list(target), format, {"ID", "NAME", "SANDBOX", "MEMORY", "CREATED", "EXPIRES"},
             [](const json::value& snapshot) -> Strings {
               return {text_of(snapshot, "id"),
                       text_of(snapshot, "name") + (snapshot.at("damage").is_null() ? "" : " (damaged)"),
                       snapshot.at("sandbox").is_null() ? "(imported)" : text_of(snapshot, "sandbox"),
                       format_mib(number_of(snapshot, "memory_mib")),
                       text_of(snapshot, "created_at"),
                       text_of(snapshot, "expires_at")};
             });
}

void export_snapshot(const std::string& snapshot, const std::string& file) {
  download_to(file, "a snapshot",
              [&] { return connect().open("GET", client::snapshot_path(snapshot) + "/export"); });
}

void import_snapshot(const std::string& file, const TraitOptions& options) {
  const Fd source = open_source(file, "a snapshot");
  std::string target = with_labels(
      fmt::format("/v1/snapshots?ttl_ms={}", parse_lifetime(options.ttl.value_or("never"))), options.labels);
  if (options.name) target = client::with_parameter(target, "name", *options.name);
  const json::value snapshot =
      connect().upload("POST", target, [&](const ByteSink& send) { read_to(source.get(), send); });
  print_line(text_of(snapshot, "id"));
}

}  // namespace airlock::cli
