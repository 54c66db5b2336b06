// The handlers of routes.cpp, and what they share.
#pragma once

#include "api/routes.h"
#include "server/v1/routes.h"

namespace airlock::server::v1 {

using Handler = Task<>(Context&, Exchange&);
Handler create_sandbox, list_sandboxes, get_sandbox, update_sandbox, remove_sandbox, remove_sandboxes,
    renew_lease;
Handler pause_sandbox, suspend_sandbox, resume_sandbox, fork_sandbox, roll_back_sandbox;
Handler create_snapshot, import_snapshot, list_snapshots, get_snapshot, remove_snapshot, export_snapshot;
Handler import_template, build_template, list_templates, get_template, remove_template, list_builds,
    get_build;
Handler create_volume, list_volumes, get_volume, remove_volume;
Handler describe_storage, prune_storage, back_up;
Handler open_port, close_port, tunnel;
Handler exec, list_commands, get_command, read_output, acknowledge_output, write_stdin, close_output,
    signal_command, resize_command;
Handler stat_path, list_folder, read_file, write_file, read_archive, write_archive, list_changes;
Handler read_audit, read_project_audit, read_events;
Handler get_stats, list_stats, list_usage;
Handler create_webhook, list_webhooks, remove_webhook;
Handler get_policy, set_policy, add_to_policy, explain_policy, suggest_policy;
Handler get_ceiling, set_ceiling, remove_ceiling;
Handler parse_policy, save_saved_policy, list_saved_policies, get_saved_policy, remove_saved_policy;
Handler list_approvals, approve_request, deny_request;
Handler set_secret, list_secrets, remove_secret;
Handler create_project, list_projects, get_project, update_project, remove_project;
Handler list_hosts, drain_host, undrain_host;
Handler create_key, list_keys, remove_key;
Handler describe_sign_in, create_sign_in_link, begin_openid_sign_in, sign_in, get_session, sign_out,
    list_sessions, remove_session;
Handler describe_daemon, stop_daemon, describe_api, get_metrics, get_all_metrics, check_health,
    check_readiness;

// The sandbox that the path names. The call's record, if it has one, goes to that sandbox's log.
inline Task<std::shared_ptr<service::Sandbox>> find_sandbox(Context& context, Exchange& exchange) {
  auto sandbox =
      co_await context.service.sandboxes().find(exchange.caller.project, exchange.path_parameters.at("id"));
  if (exchange.request().headers.get(api::kOnlyIfRunningHeader) == "true" &&
      sandbox->visible_state() != SandboxState::running)
    fail(Code::wrong_state, "the sandbox is {}, and this call may not wake it",
         name_of(sandbox->visible_state()));
  exchange.call_record.logs = {sandbox->record().id};
  co_return sandbox;
}

// The same for a volume, whose calls go to the project's log.
Task<VolumeRecord> find_volume(Context& context, Exchange& exchange);

api::Sandbox sandbox_view(const Context& context, const service::Sandbox& sandbox);
service::SandboxOverrides overrides_of(const api::SandboxOverrides& given);

// Throws unless a create or a fork asks for at most one way of going with its client.
void validate_lease(bool remove_on_disconnect, int64_t lease_ms);
// Starts the lease of a sandbox that has just been made. One with remove_on_disconnect is removed when the
// connection ends, and `grace` later no retry has taken it over.
void begin_lease(Exchange& exchange, service::Sandbox& sandbox, Duration grace = {});

// `request` is all that a retry must repeat.
inline std::optional<Idempotency> idempotency_of(const Exchange& exchange, std::string request) {
  const auto key = exchange.request().headers.get(api::kIdempotencyHeader);
  if (!key) return std::nullopt;
  return Idempotency{std::string(*key), std::move(request)};
}

// The time that the parameter `since` stands for.
int64_t parse_since(const std::string& text);

inline LabelFilter parse_labels(const api::Strings& texts) {
  if (texts.size() > 64) fail(Code::invalid_request, "at most 64 labels can be given");
  LabelFilter labels;
  for (const auto& text : texts) labels.emplace_back(cut(text, '=').before, cut(text, '=').after);
  return labels;
}

template <class T>
void read_parameter(const Exchange& exchange, const std::string& name, T& value) {
  if constexpr (std::same_as<T, api::Strings>) {
    const auto [first, last] = exchange.query.equal_range(name);
    for (auto each = first; each != last; ++each) value.push_back(each->second);
  } else if constexpr (std::same_as<T, bool>) {
    value = exchange.flag(name);
  } else if constexpr (std::is_integral_v<T>) {
    value = exchange.number(name, 0, 0, std::min<uint64_t>(std::numeric_limits<T>::max(), INT64_MAX));
  } else if constexpr (requires { value.emplace(); }) {
    read_parameter(exchange, name, value.emplace());
  } else {
    value = from_json<T>(json::string(exchange.parameter(name).value()), UnknownFields::refuse, name);
  }
}

// The request's query, as the struct that its route declares.
template <class Declared>
typename Declared::Query query_of(const Exchange& exchange, const Declared&) {
  typename Declared::Query query;
  for_each_field(query, [&](std::string_view field, auto& value) {
    if (const std::string name(field); exchange.query.contains(name)) read_parameter(exchange, name, value);
  });
  return query;
}

inline service::AsyncSource body_of(Exchange& exchange) {
  return [&exchange] { return exchange.read_body(); };
}

// The reply begins with the first piece, so that a failure before that is an ordinary error.
inline Task<> send_piece(Exchange& exchange, std::string_view content_type, std::string_view piece) {
  if (exchange.status() == 0) co_await exchange.begin_stream(content_type);
  co_await exchange.write(piece);
}

inline size_t page_size(const Exchange& exchange) { return exchange.number("limit", 100, 1, 1000); }

inline PageRequest page_request(const Exchange& exchange) {
  return {static_cast<int64_t>(exchange.number("after", 0)), page_size(exchange), kPageBytes};
}

// Of a list that is in memory, in the order of its cursor. Items that share one stay on one page.
template <class Item, class Cursor>
Page<Item> page_of(const Exchange& exchange, std::vector<Item> all, Cursor cursor) {
  const auto request = page_request(exchange);
  Page<Item> page;
  for (auto& item : all) {
    if (std::invoke(cursor, item) <= request.after) continue;
    if (page.items.size() >= request.limit &&
        std::invoke(cursor, page.items.back()) < std::invoke(cursor, item)) {
      page.next = std::invoke(cursor, page.items.back());
      break;
    }
    page.items.push_back(std::move(item));
  }
  return page;
}

template <class Item, class View>
json::value page_view(const Page<Item>& page, View view) {
  api::List<std::remove_cvref_t<std::invoke_result_t<View, const Item&>>> list;
  for (const auto& item : page.items) list.items.push_back(view(item));
  if (page.next) list.next = std::to_string(*page.next);
  return to_json(list);
}

inline api::Isolation isolation_of(bool kvm) { return kvm ? api::Isolation::hardware : api::Isolation::jail; }

}  // namespace airlock::server::v1
