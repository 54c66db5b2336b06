// What sandboxes are using, and what becomes of them.
#include <algorithm>
#include <thread>

#include "base/units.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

json::array sample(const client::Client& client, const Strings& sandboxes) {
  if (sandboxes.empty()) return client.list(api::kListStats());
  json::array samples;
  for (const auto& sandbox : sandboxes) samples.push_back(client.open(api::kGetStats(sandbox)).read_json());
  return samples;
}

// Of one core. The count starts anew with each guest.
uint64_t cpu_percent(const api::Stats& earlier, const api::Stats& later) {
  const uint64_t used = later.cpu_ms - std::min(earlier.cpu_ms, later.cpu_ms);
  return used * 100 / std::max<int64_t>(later.time.ms - earlier.time.ms, 1);
}

// Such as "claude-x 1200, gpt-y 80 (5000/9000)". In brackets is the budget, which forks share.
std::string describe_tokens(const TokenUsage& tokens) {
  Strings models;
  for (const auto& [model, count] : tokens.by_model)
    models.push_back(fmt::format("{} {}", model, count.total()));
  return (models.empty() ? "0" : join(models, ", ")) +
         (tokens.budget ? fmt::format(" ({}/{})", tokens.budget->spent, tokens.budget->limit) : "");
}

}  // namespace

void show_stats(const Strings& sandboxes, const ListOptions& format) {
  const auto client = connect();
  json::array samples = sample(client, sandboxes);
  std::map<std::string, api::Stats> earlier;
  for (const auto& item : samples) earlier[text_of(item, "id")] = client::parse_reply<api::Stats>(item);
  if (!format.quiet && std::ranges::any_of(earlier, [](const auto& each) {
        return each.second.state == SandboxState::running;
      })) {
    std::this_thread::sleep_for(1s);
    samples = sample(client, sandboxes);
  }
  std::vector<Strings> rows;
  for (auto& item : samples) {
    const auto stats = client::parse_reply<api::Stats>(item);
    const uint64_t percent = cpu_percent(earlier.emplace(stats.id, stats).first->second, stats);
    item.as_object()["cpu_percent"] = percent;
    if (stats.error) print_notice(fmt::format("cannot measure {}: {}", stats.id, *stats.error));
    rows.push_back({stats.id, text_of(stats.name), stats.state.str(), fmt::format("{}%", percent),
                    format_bytes(stats.memory_bytes) + "/" + format_mib(stats.memory_mib),
                    format_bytes(stats.disk_bytes) + "/" + format_mib(stats.disk_mib),
                    format_bytes(stats.sent_bytes), format_bytes(stats.received_bytes),
                    describe_tokens(stats.tokens)});
  }
  if (format.json) return print_json(samples);
  print_table({"ID", "NAME", "STATE", "CPU", "MEMORY", "DISK", "SENT", "RECEIVED", "TOKENS"}, std::move(rows),
              format);
}

void show_events(const ListOptions& format, bool follow) {
  const auto print = [&](const json::value& item) {
    if (format.json) return print_line(compact_json(item));
    const auto event = client::parse_reply<api::Event>(item);
    const std::string line =
        fmt::format("{}  {:<19}  {}  {}  {}", event.time.str(), event.type, event.id,
                    event.name != event.id ? text_of(event.name) : "", text_of(event.reason));
    print_line(printable(format.quiet ? event.id : trim(line)));
  };
  if (!follow) return connect().for_each(api::kReadEvents(), print);
  auto from_oldest = api::kReadEvents().with({.follow = true});
  from_oldest.add_parameters({{"after", 0}});
  auto events = connect().open(from_oldest);
  while (const auto event = events.read_line()) print(*event);
}

void show_usage(const Strings& labels, const OptionalString& since, const ListOptions& format) {
  const auto seconds = [](uint64_t ms) { return fmt::format("{:.1f}s", static_cast<double>(ms) / 1000); };
  const auto gib_hours = [](uint64_t mib_ms) {
    return fmt::format("{:.3f}", static_cast<double>(mib_ms) / 1024 / 3'600'000);
  };
  const auto to_row = [&](const api::UsageRecord& usage) -> Strings {
    return {usage.sandbox,
            text_of(usage.name),
            seconds(usage.guest_ms),
            seconds(usage.cpu_ms),
            gib_hours(usage.memory_mib_ms),
            gib_hours(usage.disk_mib_ms),
            format_bytes(usage.sent_bytes),
            format_bytes(usage.received_bytes),
            describe_tokens({usage.tokens}),
            text_of(usage.removed_at)};
  };
  print_list<api::UsageRecord>(
      connect().list(api::kListUsage().with({.since = since, .label = labels})), format,
      {"ID", "NAME", "TIME", "CPU", "MEMORY GIB-H", "DISK GIB-H", "SENT", "RECEIVED", "TOKENS", "REMOVED"},
      to_row);
}

}  // namespace airlock::cli
