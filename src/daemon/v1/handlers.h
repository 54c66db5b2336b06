// The handlers of routes.cpp, and what they share.
#pragma once

#include "daemon/v1/routes.h"

namespace airlock::daemon::v1 {

using Handler = Task<>(Api&, Exchange&);
Handler create_sandbox, list_sandboxes, get_sandbox, update_sandbox, remove_sandbox;
Handler exec, list_commands, get_command, read_output, write_stdin, close_output, signal_command,
    resize_command;
Handler stat_path, read_file, write_file, read_archive, write_archive;
Handler read_audit;
Handler set_secret, list_secrets, remove_secret;
Handler create_key, list_keys, remove_key, describe_daemon, stop_daemon, describe_api;

// The sandbox that the path names.
inline Task<std::shared_ptr<sandbox::Sandbox>> find_sandbox(Api& api, const Exchange& exchange) {
  return api.service.find(exchange.caller.project, exchange.path_parameters.at("id"));
}

inline sandbox::AsyncSource body_of(Exchange& exchange) {
  return [&exchange] { return exchange.read_body(); };
}

inline store::PageRequest page_request(const Exchange& exchange) {
  return {static_cast<int64_t>(exchange.number("after", 0)), exchange.number("limit", 100, 1, 1000)};
}

template <class Item, class View>
json::value page_view(const store::Page<Item>& page, View view) {
  json::array items;
  for (const auto& item : page.items) items.push_back(view(item));
  return {{"items", std::move(items)},
          {"next", page.next ? json::value(std::to_string(*page.next)) : nullptr}};
}

inline std::string_view isolation_name(bool kvm) { return kvm ? "hardware" : "jail"; }

}  // namespace airlock::daemon::v1
