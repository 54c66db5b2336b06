// The subcommands that change a sandbox's state, or show what has changed in it.
#include <unistd.h>

#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

int fork(const std::string& sandbox, uint32_t count, const SandboxOptions& options, bool json) {
  std::vector children(count, overrides_of(options));
  for (uint32_t i = 0; options.name && count > 1 && i < count; ++i)
    children[i].name = fmt::format("{}-{}", *options.name, i + 1);
  const json::value reply =
      connect()
          .open(api::kForkSandbox(sandbox).with(room_query_of(options)), {.children = children})
          .read_json();
  if (json) print_json(reply.at("items"));
  int status = 0;
  for (const auto& result : client::parse_reply<api::ForkResults>(reply).items) {
    if (result.error) {
      print_notice(result.error->message);
      status = 1;
    } else if (!json) {
      print_line(result.sandbox.value().id);
    }
  }
  return status;
}

int resume(const Strings& sandboxes, const SandboxOptions& options, bool cold) {
  const api::RoomQuery query = room_query_of(options);
  const auto client = connect();
  return for_each_reporting(sandboxes, [&](const std::string& sandbox) {
    client.call(api::kResumeSandbox(sandbox).with(query), {cold});
  });
}

void roll_back(const std::string& sandbox, const std::string& snapshot, bool cold) {
  const api::Sandbox result = connect().call(api::kRollBackSandbox(sandbox), {snapshot, cold});
  warn_if_damaged(result.id, result.damage);
}

void diff(const std::string& sandbox, const ListOptions& format) {
  // Printed as they come, since the guest decides how many there are.
  bool first = true;
  connect().for_each(api::kListChanges(sandbox), [&](const json::value& change) {
    if (format.json) {
      write_all(STDOUT_FILENO, (std::exchange(first, false) ? "[\n  " : ",\n  ") + compact_json(change));
    } else {
      // A, C or D, as with Docker.
      const std::string letter = format.quiet ? "" : to_upper(text_of(change, "change").substr(0, 1)) + " ";
      print_line(letter + printable(text_of(change, "path")));
    }
  });
  if (format.json) print_line(first ? "[]" : "\n]");
}

}  // namespace airlock::cli
