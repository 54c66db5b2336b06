// The handlers of adapter.cpp, and what they share.
#pragma once

#include "server/e2b/adapter.h"
#include "server/e2b/newer_fields.h"

namespace airlock::server::e2b {

// The SDKs turn features on by this. It is the first version with all that is served here.
inline constexpr std::string_view kEnvdVersion = "0.6.4";
inline constexpr uint16_t kEnvdPort = 49983;
inline constexpr uint16_t kInterpreterPort = 49999;
// The tag that a template or a snapshot has unless it is given one.
inline constexpr std::string_view kDefaultTag = ":default";

using Handler = Task<>(Adapter&, Exchange&);
Handler create_sandbox, list_sandboxes, get_sandbox, kill_sandbox, connect_sandbox, pause_sandbox,
    set_timeout, refresh_sandbox, fork_sandbox, get_metrics, update_network, set_paused_retention, get_logs;
Handler list_templates, get_template, list_builds;
Handler create_snapshot, list_snapshots;
Handler request_build, locate_upload, receive_upload, start_build, get_build_status, find_alias,
    remove_template, assign_tags, remove_tags, list_tags;
Handler create_volume, list_volumes, get_volume, remove_volume;
Handler create_secret, list_secrets, get_secret, update_secret, remove_secret;

// The reply names the fields that were ignored, in a header.
template <class Body>
Task<Body> read_request(Exchange& exchange) {
  json::value body = co_await exchange.read_json<json::value>();
  if (const auto ignored = drop_harmless_fields(body, to_json(Body()).as_object()); !ignored.empty())
    exchange.reply_headers.add("Airlock-Ignored-Fields", percent_encode(shorten(join(ignored, " "), 200)));
  co_return from_json<Body>(body, UnknownFields::refuse);
}

// The one that the path names. One that is dead is as good as gone.
Task<Handle> find_sandbox(Adapter& adapter, Exchange& exchange);
bool is_alive(const SandboxRecord& record);
// Returns once a deadline that has passed has had its effect, and no other change is under way.
Task<> wait_until_stable(service::Sandbox& sandbox);
// Resumes it if need be, and has it last at least so long. Returns whether it was paused.
Task<bool> wake(const Actor& actor, service::Sandbox& sandbox, int64_t seconds,
                service::SnapshotUse use = service::SnapshotUse::restore);

// By E2B's id for it, which may be a name. The newest comes last.
Task<std::vector<SnapshotRecord>> find_snapshots(Adapter& adapter, std::string project, std::string id);
bool is_without_memory(const SnapshotRecord& snapshot);

inline std::string without_default_tag(std::string_view id) {
  return std::string(id.ends_with(kDefaultTag) ? id.substr(0, id.size() - kDefaultTag.size()) : id);
}

[[noreturn]] inline void unsupported(std::string_view what) {
  fail(Code::invalid_request, "Airlock does not support {}", what);
}

enum class PageOrder : uint8_t { ascending, descending };
// Answers with the items after the request's `nextToken`, where each item's own token is `first`.
Task<> reply_with_page(Exchange& exchange, std::vector<std::pair<std::string, json::object>> items,
                       PageOrder order);
// Such a token.
inline std::string position_of(int64_t created_at, std::string_view id) {
  return fmt::format("{:015}-{}", created_at, id);
}

}  // namespace airlock::server::e2b
