// The operator's settings. Each can be a flag of `airlock serve`, a variable or a line of the config file,
// and the first of those that has it wins: --max-running, AIRLOCK_MAX_RUNNING, max_running. All of this
// blocks.
#pragma once

#include <map>
#include <span>

#include "base/os/sockets.h"
#include "server/log.h"
#include "server/preview/preview.h"
#include "service/service.h"

namespace airlock::admin {

struct Settings {
  Path home;
  std::optional<SocketAddress> listen;
  std::optional<SocketAddress> metrics_listen;
  std::optional<Path> tls_cert;
  std::optional<Path> tls_key;
  std::optional<server::PreviewBase> previews;
  std::optional<std::string> console_url;
  size_t max_project_connections = 1024;
  std::optional<std::string> proxy;
  std::optional<std::string> no_proxy;
  bool proxy_any_host = false;
  server::Level log_level = server::Level::info;
  std::optional<Path> log_file;
  // For a host of a cluster.
  std::optional<std::string> database;
  std::optional<std::string> bucket;
  std::optional<Path> key_file;
  std::optional<SocketAddress> advertise;
  service::ServiceOptions service;

  // Empty on a single host. Throws if only some of them are given.
  std::optional<store::SharedStorageOptions> shared_storage() const;
};

struct Setting {
  enum Kind : uint8_t { text, path, texts, paths, boolean };

  std::string flag() const;
  std::string variable() const;
  bool is_list() const { return kind == texts || kind == paths; }

  std::string_view name;
  Kind kind;
  std::string_view value_name;
  std::string_view help;
  void (*apply)(Settings&, const std::string& value);
};
std::span<const Setting> all_settings();

// As typed, by the setting's name. "config" names the file.
using SettingFlags = std::map<std::string, std::vector<std::string>, std::less<>>;

// Throws invalid_request, which names the flag, the variable or the line.
Settings load_settings(const SettingFlags& flags = {});
// The state folder alone, so that a mistake in another setting does not lock a client out.
Path find_home();
// Our variables as NAME=VALUE, for a daemon that will run in another folder.
std::vector<std::string> setting_variables();

}  // namespace airlock::admin
