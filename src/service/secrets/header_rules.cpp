#include "service/secrets/header_rules.h"

#include "base/random.h"

namespace airlock::service {
namespace {

constexpr size_t kMaxHeaderBytes = 4096;
constexpr size_t kMaxParts = 9;

std::string header_purpose(const std::string& project, const HeaderRule& rule) {
  return join({"header", project, policy::describe(rule.rules), rule.header}, "\n");
}

// One that was stored for no place goes wherever a rule sends it.
bool may_go(const SecretRecord& secret, const policy::Rule& rule) {
  const bool is_token = secret.kind == policy::SecretKind::token || policy::is_minted(secret.kind);
  return is_token && (secret.rules.empty() || policy::any_covers(secret.rules, rule));
}

}  // namespace

HeaderRule HeaderRules::make(const Actor& actor, const HeaderRuleSpec& spec) const {
  if (spec.rule.protocol() != policy::Protocol::http || spec.rule.is_any_host() || spec.rule.is_range())
    fail(Code::invalid_request,
         "a header cannot be set for '{}': a header rule must be an HTTP or HTTPS rule for a named host",
         spec.rule.str());
  policy::Slots{.headers = {spec.header}}.validate();
  HeaderRule rule{.rules = {spec.rule},
                  .header = spec.header,
                  .placeholder = policy::make_placeholder("", random_text(29))};
  for (const auto& part : spec.parts) {
    if (has_control(part.text))
      fail(Code::invalid_request, "the header {} has a control character", quote(spec.header));
    if (part.secret.empty()) continue;
    const SecretRecord secret = secrets_.find(actor.project, part.secret);
    if (secret.kind == policy::SecretKind::aws || secret.kind == policy::SecretKind::postgres)
      fail(Code::invalid_request, "the secret {} is of the kind {}, which no header can carry", secret.name,
           policy::kind_name(secret.kind));
    if (secret.rules.empty())
      actor.require(
          Role::admin,
          fmt::format("choose the host for the secret {}, which was stored without any hosts", secret.name));
    require_known_slots(actor, secret, {.headers = {spec.header}});
    if (!may_go(secret, spec.rule)) {
      fail(Code::forbidden,
           "a header for '{}' would widen the secret {}, which is stored for {} and may be sent nowhere else",
           spec.rule.str(), secret.name, policy::describe(secret.rules));
    }
    rule.secrets.push_back(secret.name);
  }
  const std::string text = encode(spec.parts);
  if (text.size() > kMaxHeaderBytes || spec.parts.size() > kMaxParts)
    fail(Code::invalid_request, "the header {} is too long, or its value refers to too many secrets",
         quote(spec.header));
  rule.parts = vault_.seal(text, header_purpose(actor.project, rule));
  return rule;
}

std::vector<policy::Credential> HeaderRules::credentials(const std::string& project,
                                                         const std::vector<HeaderRule>& rules) const {
  std::vector<policy::Credential> all;
  for (const auto& rule : rules) {
    const policy::Credential plain{
        .placeholder = rule.placeholder,
        .rules = rule.rules,
        .slots = {.allow_other_credentials = true},
        .sealing_key = vault_.derive_key(
            fmt::format("earned by\n{}\n{}", header_purpose(project, rule), rule.placeholder))};
    // One for each secret, so that each is masked in replies and named in the audit log.
    std::vector<policy::Credential> each;
    std::optional<std::string> value = "";
    for (const auto& part :
         decode<std::vector<HeaderPart>>(vault_.open(rule.parts, header_purpose(project, rule)))) {
      const auto secret = part.secret.empty() ? std::nullopt : catalog_.find_secret(project, part.secret);
      if (!part.secret.empty() && (!secret || !may_go(*secret, rule.rules.at(0)))) value.reset();
      if (!value) break;
      if (secret) {
        policy::Credential& credential = each.emplace_back(plain);
        std::tie(credential.name, credential.value, credential.expires_at) =
            std::tuple(secret->name, secrets_.for_gateway(*secret).value, secret->expires_at);
      }
      *value += secret ? each.back().value : part.text;
    }
    if (!value) continue;
    if (each.empty()) {
      each.push_back(plain);
      // What is written there, after a word such as "Bearer", is a key all the same.
      if (policy::is_usual_slot(rule.header)) each.back().value = value->substr(value->rfind(' ') + 1);
    }
    // The last one's header stands, so only that one needs the whole text.
    for (auto& credential : each) credential.sets = {rule.header, &credential == &each.back() ? *value : ""};
    std::ranges::move(each, std::back_inserter(all));
  }
  return all;
}

}  // namespace airlock::service
