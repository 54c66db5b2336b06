#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/commands/transfer.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

void create_snapshot(const std::string& sandbox, const SandboxOptions& options) {
  const api::CreateSnapshot body{options.name, parse_labels(options.labels),
                                 parse_lifetime(options.ttl.value_or("never"))};
  const api::Snapshot snapshot = connect().call(api::kCreateSnapshot(sandbox), body);
  warn_if_damaged(snapshot.id, snapshot.damage);
  print_line(snapshot.id);
}

void list_snapshots(const ListOptions& format, const Strings& labels, const std::string& sandbox) {
  const auto to_row = [](const api::Snapshot& snapshot) -> Strings {
    return {snapshot.id,
            text_of(snapshot.name) + (snapshot.damage ? " (damaged)" : ""),
            snapshot.sandbox.value_or("(imported)"),
            format_mib(snapshot.memory_mib),
            snapshot.created_at.str(),
            text_of(snapshot.expires_at)};
  };
  const auto target = api::kListSnapshots().with({sandbox.empty() ? OptionalString() : sandbox, labels});
  print_list<api::Snapshot>(connect().list(target), format,
                            {"ID", "NAME", "SANDBOX", "MEMORY", "CREATED", "EXPIRES"}, to_row);
}

void export_snapshot(const std::string& snapshot, const std::string& file) {
  download_to(file, "a snapshot", [&] { return connect().open(api::kExportSnapshot(snapshot)); });
}

void import_snapshot(const std::string& file, const SandboxOptions& options) {
  const Fd source = open_source(file, "a snapshot");
  const auto target = api::kImportSnapshot().with(
      {options.name, options.labels, parse_lifetime(options.ttl.value_or("never"))});
  client::Response reply =
      connect().upload(target, [&](const ByteSink& send) { read_to(source.get(), send); });
  print_line(reply.read_as<api::Snapshot>().id);
}

}  // namespace airlock::cli
