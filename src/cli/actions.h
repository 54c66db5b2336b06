// What each subcommand does, apart from how its arguments are parsed. Each throws its failures, and one that
// returns a number returns the exit status.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "daemon/serve.h"
#include "daemon/setup.h"

namespace airlock::cli {

using Strings = std::vector<std::string>;
using OptionalString = std::optional<std::string>;

struct ListOptions {
  bool json = false;
  bool quiet = false;
};

struct CreateOptions {
  OptionalString template_name;
  OptionalString name;
  Strings labels;
  std::optional<uint32_t> cpus;
  OptionalString memory;
  OptionalString disk;
  Strings env;
  Strings copies;
  Strings allow;
  Strings secrets;
  bool cold = false;
};

struct ExecOptions {
  bool interactive = false;
  bool no_stdin = false;
  bool tty = false;
  bool detach = false;
  std::string user;
  std::string workdir;
  OptionalString timeout;
  Strings env;
  Strings argv;
};

struct SecretOptions {
  Strings rules;
  Strings headers;
  Strings query;
};

// sandboxes.cpp
void create(const CreateOptions& options);
int run(const CreateOptions& sandbox, const ExecOptions& command, bool keep);
void list_sandboxes(const ListOptions& format, const Strings& labels, const OptionalString& state);
void inspect(const std::string& sandbox);
int remove_sandboxes(const Strings& sandboxes);
void audit(const std::string& sandbox, const ListOptions& format, bool follow);

// commands.cpp
int exec(const std::string& sandbox, const ExecOptions& options);
int shell(const std::string& sandbox, ExecOptions options);
void list_commands(const std::string& sandbox, const ListOptions& format);
void logs(const std::string& sandbox, const std::string& command, uint64_t offset, bool follow);
void kill(const std::string& sandbox, const std::string& command, const std::string& signal);

// copy.cpp
void copy(const std::string& source, const std::string& destination, const std::string& user);

// secrets.cpp
void set_secret(const std::string& name, const SecretOptions& options);
void list_secrets(const ListOptions& format);
int remove_secrets(const Strings& names);
void create_key(const OptionalString& name);
void list_keys(const ListOptions& format);
int remove_keys(const Strings& keys);

// host.cpp
void setup(const daemon::SetupOptions& options);
int doctor(bool json);
void serve(const daemon::ServeOptions& options);
void stop();

}  // namespace airlock::cli
