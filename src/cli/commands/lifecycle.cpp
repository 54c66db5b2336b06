// The subcommands that change a sandbox's state, or show what has changed in it.
#include <unistd.h>

#include "cli/commands/overrides.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

int change_state(const Strings& sandboxes, const std::string& action, bool cold) {
  const auto client = connect();
  return for_each_reporting(sandboxes, [&](const std::string& sandbox) {
    client.call("POST", client::sandbox_path(sandbox) + "/" + action,
                cold ? json::object{{"cold", true}} : json::object());
  });
}

int fork(const std::string& sandbox, uint32_t count, const TraitOptions& options, bool json) {
  json::array children(count, traits_body(options));
  for (uint32_t i = 0; options.name && count > 1 && i < count; ++i)
    children[i].as_object()["name"] = fmt::format("{}-{}", *options.name, i + 1);
  const json::value reply =
      connect().call("POST", client::sandbox_path(sandbox) + "/fork", json::object{{"children", children}});
  if (json) print_json(reply.at("items"));
  int status = 0;
  for (const auto& result : reply.at("items").as_array()) {
    if (result.at("sandbox").is_null()) {
      complain(text_of(result.at("error"), "message"));
      status = 1;
    } else if (!json) {
      print_line(text_of(result.at("sandbox"), "id"));
    }
  }
  return status;
}

void roll_back(const std::string& sandbox, const std::string& snapshot, bool cold) {
  connect().call("POST", client::sandbox_path(sandbox) + "/rollback",
                 json::object{{"snapshot", snapshot}, {"cold", cold}});
}

void diff(const std::string& sandbox, const ListOptions& format) {
  // Printed as they come, since the guest decides how many there are.
  bool first = true;
  connect().for_each(client::sandbox_path(sandbox) + "/diff", [&](const json::value& change) {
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
