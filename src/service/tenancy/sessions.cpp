#include "service/tenancy/sessions.h"

#include <algorithm>

#include "base/digest.h"
#include "base/random.h"

namespace airlock::service {
namespace {

// The operator's browser is not on this host's Unix socket, and so lacks the rights that come with that.
constexpr const char* kOperatorInConsole = "operator:console";
// For one actor. Each session or link is stored, audited and announced to every host, so a flood would be
// costly.
constexpr int kMostBegunInAMinute = 60;

std::string hash_of_secrets(std::string_view token, std::string_view cookie) {
  return sha256(fmt::format("{} {}", token, cookie));
}

ProjectRole role_held_by(const Actor& actor) { return {actor.project, actor.role, actor.can_approve()}; }

}  // namespace

Sessions::Sessions(store::Catalog& catalog, const Keys& keys, const Projects& projects, AuditLogs& audit,
                   Hosts& hosts, const OpenIdOptions& openid, bool end_with_daemon)
    : catalog_(catalog),
      keys_(keys),
      projects_(projects),
      audit_(audit),
      hosts_(hosts),
      end_with_daemon_(end_with_daemon),
      issuer_(openid.issuer),
      group_roles_(openid.group_roles) {
  for (const auto& record : catalog.all_sessions()) {
    if (record.ends_with_daemon) {
      catalog.remove_session(record.id);
    } else {
      by_id_[record.id] = record;
    }
  }
}

Task<NewSession> Sessions::create_link(Actor actor) {
  if (!actor.session.empty())
    fail(Code::forbidden, "a session cannot make a sign-in link, since it could then go on for ever");
  co_return co_await begin({.is_link = true,
                            .actor = actor.name == kOperatorName ? kOperatorInConsole : actor.name,
                            .role = role_held_by(actor)});
}

Task<NewSession> Sessions::sign_in_by_link(std::string token, std::string host) {
  const SessionRecord* found = find(cut(token, '.').before, /*is_link=*/true);
  SessionRecord link = found != nullptr ? *found : SessionRecord();
  if (found == nullptr || !digests_match(link.hash, hash_of_secrets(token, "")) ||
      !co_await offload_query([&] { return catalog_.remove_session(link.id); }))
    fail(Code::unauthorized,
         "this link has been used already, or has expired: airlock console prints a new one");
  co_return co_await begin({.actor = link.actor, .role = link.role, .host = host});
}

Task<NewSession> Sessions::sign_in_by_key(Actor holder, std::string host) {
  return begin({.actor = holder.name,
                .method = SignInMethod::key,
                .role = role_held_by(holder),
                .host = std::move(host)});
}

Task<NewSession> Sessions::sign_in_person(Person person, std::string host) {
  std::erase_if(person.groups, [&](const auto& group) {
    return std::ranges::count(group_roles_, group, &GroupRole::group) == 0;
  });
  const SessionRecord record{.actor = "user:" + person.name,
                             .method = SignInMethod::openid,
                             .groups = person.groups,
                             .issuer = issuer_,
                             .host = host};
  if (!roles_of(record).empty()) co_return co_await begin(record);
  AuditRecord refusal = Actor{.name = record.actor}.audit_record(AuditKind::session, "sign_in", nullptr);
  refusal.verdict = AuditVerdict::denied;
  refusal.reason = "none of the person's groups has a role";
  if (audit_.is_first_lately(encode(refusal))) co_await audit_.append(kDefaultProject, {""}, refusal);
  fail(Code::forbidden, "{} is in no group that has a role here: ask the operator to add one with oidc_group",
       quote(person.name));
}

Task<NewSession> Sessions::begin(SessionRecord record) {
  if (++begun_this_minute_[record.actor] > kMostBegunInAMinute)
    fail(Code::too_many_requests, "{} has made {} sessions and links within a minute: try again later",
         quote(record.actor), kMostBegunInAMinute);
  record.id = random_id("ses");
  NewSession made{.token = record.id + "." + random_text(32),
                  .cookie = record.is_link ? "" : random_text(32)};
  record.hash = hash_of_secrets(made.token, made.cookie);
  record.created_at = now_ms();
  record.ends_with_daemon = end_with_daemon_;
  record.expires_at = record.created_at + (record.is_link ? kLinkLifetime : kSessionLifetime).count();
  made.record = std::move(record);
  co_await shield(add(made.record));
  co_return made;
}

Task<> Sessions::add(const SessionRecord& record) {
  co_await offload_query([&] { catalog_.save(record); });
  co_await reload();
  co_await note(record.actor, record.is_link ? "create_link" : "sign_in", record);
  co_await hosts_.announce_change();
}

Task<> Sessions::remove(Actor actor, std::string id) {
  const SessionRecord record = get(id);
  co_await shield(erase(actor, record));
}

Task<> Sessions::erase(const Actor& actor, const SessionRecord& record) {
  co_await offload_query([&] { catalog_.remove_session(record.id); });
  co_await reload();
  co_await note(actor.name, "sign_out", record);
  co_await hosts_.wait_until_applied();
}

Task<> Sessions::note(const std::string& actor, std::string action, const SessionRecord& record) {
  for (const ProjectRole& held : roles_of(record)) {
    const json::object detail{{"id", record.id},
                              {"holder", record.actor},
                              {"method", name_of(record.method)},
                              {"role", name_of(held.role)}};
    co_await audit_.append(held.project, {""},
                           Actor{.name = actor}.audit_record(AuditKind::session, action, detail));
  }
}

Task<> Sessions::reload() {
  const auto lock = co_await reloading_.lock();
  const auto stored = co_await offload_query([&] { return catalog_.all_sessions(); });
  auto gone = std::exchange(by_id_, {});
  for (const auto& record : stored) {
    gone.erase(record.id);
    by_id_[record.id] = record;
  }
  for (const auto& [id, record] : gone) on_revoked_(kSessionCredentialPrefix + id);
}

Task<> Sessions::run_expiry_loop() {
  for (uint64_t second = 1;; ++second) {
    co_await sleep_for(1s);
    if (second % 60 == 0) begun_this_minute_.clear();
    std::erase_if(by_id_, [&](const auto& entry) {
      const bool has_ended = !is_alive(entry.second);
      if (has_ended) on_revoked_(kSessionCredentialPrefix + entry.first);
      return has_ended;
    });
  }
}

bool Sessions::is_alive(const SessionRecord& record) const {
  if (record.expires_at <= now_ms()) return false;
  if (record.method == SignInMethod::openid) return record.issuer == issuer_ && !roles_of(record).empty();
  return record.actor == kOperatorInConsole || keys_.is_valid(record.actor);
}

const SessionRecord* Sessions::find(std::string_view id, bool is_link) const {
  const auto found = by_id_.find(id);
  return found != by_id_.end() && found->second.is_link == is_link && is_alive(found->second) ? &found->second
                                                                                              : nullptr;
}

const SessionRecord& Sessions::get(const std::string& id) const {
  const SessionRecord* session = find(id, /*is_link=*/false);
  if (session == nullptr)
    fail(Code::session_not_found, "there is no session {}: airlock session ls shows those that exist",
         quote(id));
  return *session;
}

std::vector<SessionRecord> Sessions::all() const {
  std::vector<SessionRecord> sessions;
  for (const auto& [id, record] : by_id_) {
    if (!record.is_link && is_alive(record)) sessions.push_back(record);
  }
  std::ranges::sort(sessions, {}, &SessionRecord::created_at);
  return sessions;
}

std::vector<ProjectRole> Sessions::roles_of(const SessionRecord& session) const {
  auto roles = session.role ? std::vector{*session.role} : roles_of_groups(group_roles_, session.groups);
  for (ProjectRole& held : roles) {
    if (held.role == Role::operator_ && !projects_.has(held.project)) held.project = kDefaultProject;
  }
  std::erase_if(roles, [&](const ProjectRole& held) { return !projects_.has(held.project); });
  return roles;
}

Actor Sessions::authenticate(const SessionProof& proof, std::optional<std::string_view> project) const {
  const SessionRecord* session = find(cut(proof.token, '.').before, /*is_link=*/false);
  const auto is_right = [&](std::string_view cookie) {
    return digests_match(session->hash, hash_of_secrets(proof.token, cookie));
  };
  const bool is_proven = session != nullptr && equal_ignoring_case(session->host, proof.host) &&
                         std::ranges::any_of(proof.cookies, is_right);
  const auto roles = is_proven ? roles_of(*session) : std::vector<ProjectRole>();
  if (roles.empty())
    fail(Code::unauthorized, "this session has ended, or its key has been revoked: sign in again");
  for (const ProjectRole& held : roles) {
    const std::string name(project.value_or(held.project));
    if (held.role != Role::operator_ && name != held.project) continue;
    return {.project = projects_.get(name).name,
            .name = session->actor,
            .role = held.role,
            .is_approver = held.can_approve,
            .session = session->id};
  }
  fail(Code::forbidden, "{} has no role in the project {}", quote(session->actor),
       quote(project.value_or("")));
}

bool Sessions::is_valid(const std::string& credential, const std::string& project) const {
  if (!credential.starts_with(kSessionCredentialPrefix))
    return credential == kOperatorName || keys_.is_valid(credential);
  const SessionRecord* session = find(cut(credential, ':').after.value_or(""), /*is_link=*/false);
  return session != nullptr && std::ranges::any_of(roles_of(*session), [&](const ProjectRole& held) {
           return held.role == Role::operator_ || held.project == project;
         });
}

}  // namespace airlock::service
