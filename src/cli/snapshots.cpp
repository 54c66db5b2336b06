#include <unistd.h>

#include "base/files.h"
#include "base/units.h"
#include "cli/connect.h"
#include "cli/output.h"
#include "cli/traits.h"

namespace airlock::cli {

void create_snapshot(const std::string& sandbox, const TraitOptions& options) {
  const json::object body{{"name", to_json(options.name)},
                          {"labels", parse_labels(options.labels)},
                          {"ttl_ms", parse_lifetime(options.ttl.value_or("never"))}};
  print_line(text_of(connect().call("POST", client::sandbox_path(sandbox) + "/snapshots", body), "id"));
}

void list_snapshots(const ListOptions& format, const Strings& labels, const std::string& sandbox) {
  std::string target = with_labels("/v1/snapshots", labels);
  if (!sandbox.empty()) target = client::with_parameter(target, "sandbox", sandbox);
  print_list(connect().list(target), format, {"ID", "NAME", "SANDBOX", "MEMORY", "CREATED", "EXPIRES"},
             [](const json::value& snapshot) -> Strings {
               return {text_of(snapshot, "id"),
                       text_of(snapshot, "name"),
                       snapshot.at("sandbox").is_null() ? "(imported)" : text_of(snapshot, "sandbox"),
                       format_mib(snapshot.at("memory_mib").to_number<uint64_t>()),
                       text_of(snapshot, "created_at"),
                       text_of(snapshot, "expires_at")};
             });
}

int remove_snapshots(const Strings& snapshots) {
  const auto client = connect();
  return for_each_reporting(
      snapshots, [&](const std::string& name) { client.call("DELETE", client::snapshot_path(name)); });
}

void export_snapshot(const std::string& snapshot, const std::string& file) {
  if (file == "-" && ::isatty(STDOUT_FILENO) != 0)
    fail(Code::invalid_request, "a snapshot is not for a terminal: name a file, or redirect the output");
  const auto download = [&](int target) {
    client::Response archive = connect().open("GET", client::snapshot_path(snapshot) + "/export");
    for (auto piece = archive.read(); !piece.empty(); piece = archive.read()) write_all(target, piece);
  };
  if (file == "-") return download(STDOUT_FILENO);
  if (fs::is_other(fs::status(file))) return download(open_file(file, O_WRONLY).get());
  const Path path = fs::weakly_canonical(fs::absolute(file));
  if (fs::is_directory(path)) fail(Code::file_error, "{} is a folder: name a file", quote(file));
  receive_file(open_file(path.parent_path(), O_PATH).get(), path.filename(), [&](int target) {
    download(target);
    check(::fsync(target), "flush {}", quote(file));
  });
}

void import_snapshot(const std::string& file, const TraitOptions& options) {
  if (file == "-" && ::isatty(STDIN_FILENO) != 0)
    fail(Code::invalid_request, "name a file to import, or redirect the input");
  const Fd source = file == "-" ? duplicate(STDIN_FILENO) : open_file(file, O_RDONLY);
  std::string target = with_labels(
      fmt::format("/v1/snapshots?ttl_ms={}", parse_lifetime(options.ttl.value_or("never"))), options.labels);
  if (options.name) target = client::with_parameter(target, "name", *options.name);
  const json::value snapshot =
      connect().upload("POST", target, [&](const ByteSink& send) { read_to(source.get(), send); });
  print_line(text_of(snapshot, "id"));
}

}  // namespace airlock::cli
