// What points other programs' clients at the daemon.
#include <unistd.h>

#include "admin/settings.h"
#include "base/os/files.h"
#include "base/os/home.h"
#include "base/os/process.h"
#include "base/random.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

void print_socket() {
  const Path home = admin::find_home();
  connect_locally(home);
  write_all(STDOUT_FILENO, fs::absolute(daemon_socket(home)).native() + "\n");
}

void print_e2b_environment(const std::string& role, bool json) {
  const client::Client client = connect();
  const api::Daemon daemon = client.call(api::kDescribeDaemon());
  const auto remote = environment_variable("AIRLOCK_URL");
  if (!remote && !daemon.url)
    fail(Code::wrong_state,
         "E2B's SDKs need a TCP port: put listen = \"127.0.0.1:7700\" in the config file, and run airlock "
         "stop");
  const std::string url = remote ? client.url() : text_of(daemon.url);
  std::string key(trim(environment_variable("AIRLOCK_API_KEY").value_or("")));
  if (key.empty()) {
    const std::string name = "e2b-" + random_text(6);
    key = client.call(api::kCreateKey(), {name, role}).key;
    print_notice(fmt::format("made the API key {}; to use one that you have, set AIRLOCK_API_KEY", name));
  }
  // The same key, in the only form that older SDKs take.
  key = "e2b_" + std::string(cut(key, '_').after.value_or(key));
  const StringMap variables{{"E2B_API_URL", url},
                            {"E2B_SANDBOX_URL", url},
                            {"E2B_VOLUME_API_URL", url},
                            {"E2B_DOMAIN", text_of(daemon.preview_domain)},
                            {"E2B_API_KEY", key}};
  if (json) return print_json(to_json(variables));
  for (auto [name, value] : variables) {
    replace_all(value, "'", "'\\''");
    print_line(fmt::format("export {}='{}'", name, value));
  }
}

}  // namespace airlock::cli
