#include "cli/agents/summary.h"

#include "cli/ui/output.h"
#include "model/audit_record.h"
#include "policy/rule.h"

namespace airlock::cli::agents {
namespace {

constexpr size_t kMostRefusalsShown = 20;

struct Refusal {
  std::string example;
  std::string advice;
  uint64_t count = 0;
};

// The option that would allow a refused request or connection, quoted for a shell. Empty if none would.
// A reason can quote the guest, and its gateway may be hostile. So a rule is parsed, and must be for the
// refused host.
OptionalString option_to_allow(const AuditRecord& refusal) {
  if (refusal.reason.ends_with("to allow it, use --allow-provider-tools")) return "--allow-provider-tools";
  if (refusal.host == policy::kHostAlias && contains(refusal.reason, "use --host-port"))
    return fmt::format("--host-port {}", refusal.port);
  constexpr std::string_view kLeadIn = "to allow it, use --allow ";
  const size_t at = refusal.reason.rfind(kLeadIn);
  if (at == std::string::npos) return std::nullopt;
  std::string text = refusal.reason.substr(at + kLeadIn.size());
  std::erase(text, '\'');
  try {
    const auto rule = policy::Rule::parse(text);
    const bool is_for_that_host =
        rule.exact_host() ? rule.exact_host() == policy::HostName::parse(refusal.host)
                          : rule == policy::Rule::parse(fmt::format("{}:{}", refusal.host, refusal.port)) &&
                                rule.is_range();
    return is_for_that_host ? OptionalString("--allow " + shell_quote(rule.str())) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

std::string describe_changes(const Git& git, const std::string& branch, const std::string& format) {
  const std::string tip = "refs/heads/" + branch;
  const auto base = git.ask({"merge-base", "HEAD", tip});
  return git.with_limits()
      .ask({"diff-tree", "-r", "--find-renames", format,
            base ? *base : git.run({"hash-object", "-t", "tree", "--stdin"}), tip})
      .value_or("too many changes to list");
}

void report_refusals(const client::Client& client, const Strings& sandboxes, const std::string& since,
                     const std::string& target) {
  std::vector<Refusal> refusals;
  uint64_t not_shown = 0;
  const auto add = [&](const json::value& item) {
    const auto record = client::parse_reply<AuditRecord>(item);
    // A refused lookup is followed by its connection, and a refused request is recorded beside its
    // connection.
    if (record.kind != AuditKind::request &&
        (record.kind != AuditKind::connection || !is_one_of(record.protocol, {"tcp", "tls"})))
      return;
    const auto option = option_to_allow(record);
    const std::string advice =
        option ? fmt::format("airlock policy set {} --add {}", shell_quote(target), *option)
               : shorten(record.reason, 200);
    auto same = std::ranges::find(refusals, advice, &Refusal::advice);
    if (same == refusals.end() && refusals.size() < kMostRefusalsShown) {
      const std::string example = record.kind == AuditKind::request
                                      ? fmt::format("{} {}{}", record.method, record.host, record.path)
                                      : fmt::format("{}:{}", record.host, record.port);
      same = refusals.insert(refusals.end(), {shorten(example, 100), advice});
    }
    (same == refusals.end() ? not_shown : same->count) += record.count;
  };
  for (const auto& sandbox : sandboxes)
    client.for_each(api::kReadAudit(sandbox).with({.since = since, .denied = true}), add);
  if (refusals.empty()) return;
  Strings lines{"the sandbox was refused the following. Allow only what you trust:"};
  for (const auto& [example, advice, count] : refusals)
    lines.insert(lines.end(),
                 {printable(example) + (count > 1 ? fmt::format(" and {} more like it", count - 1) : ""),
                  "  " + printable(advice)});
  if (not_shown > 0)
    lines.push_back(fmt::format("and {} more, which airlock audit --denied lists", not_shown));
  print_notice(join(lines, "\n"));
}

}  // namespace airlock::cli::agents
