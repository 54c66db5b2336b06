// The subcommands of `airlock volume`.
#include "base/os/files.h"
#include "base/units.h"
#include "cli/commands/copy.h"
#include "cli/commands/overrides.h"
#include "cli/session/connect.h"

namespace airlock::cli {
namespace {

// Whether --from means a folder, and not a volume.
bool names_folder(const client::Client& client, const std::string& from) {
  const bool is_path = contains(from, "/") || from.starts_with('.');
  if (!fs::is_directory(from)) {
    if (is_path) fail(Code::file_not_found, "cannot fill a volume from {}: it is not a folder", quote(from));
    return false;
  }
  if (!is_path && exists(client, api::kGetVolume(from)))
    fail(Code::invalid_request,
         "{0} is both a folder and a volume: give ./{1} for the folder, or the volume's id", quote(from),
         from);
  return true;
}

}  // namespace

void create_volume(const std::string& name, const VolumeOptions& options) {
  api::CreateVolume body{name, parse_labels(options.labels)};
  if (options.size) body.size_mib = parse_size_mib(*options.size);
  const client::Client client = connect();
  const bool is_from_folder = options.from && names_folder(client, *options.from);
  if (!is_from_folder) body.source = options.from;
  const api::Volume volume = client.call(api::kCreateVolume(), body);
  try {
    if (is_from_folder) fill_volume(client, volume.id, *options.from);
  } catch (const std::exception&) {
    // A volume with a part of the folder must not pass for the whole.
    for_each_reporting({volume.id}, [&](const std::string& id) { client.call(api::kRemoveVolume(id)); });
    throw;
  }
  warn_if_damaged(volume.name, volume.damage);
  print_line(volume.name);
}

void list_volumes(const ListOptions& format) {
  const auto to_row = [&](const api::Volume& volume) -> Strings {
    return {volume.name + (volume.damage && !format.quiet ? " (damaged)" : ""), volume.id,
            format_mib(volume.size_mib), text_of(volume.writer), volume.created_at.str()};
  };
  print_list<api::Volume>(connect().list(api::kListVolumes()), format,
                          {"NAME", "ID", "SIZE", "WRITER", "CREATED"}, to_row);
}

void inspect_volume(const std::string& volume) {
  print_json(connect().open(api::kGetVolume(volume)).read_json());
}

}  // namespace airlock::cli
