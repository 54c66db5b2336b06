// What sandboxes are using, and what becomes of them.
#include <algorithm>
#include <thread>

#include "base/units.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

json::array sample(const client::Client& client, const Strings& sandboxes) {
  if (sandboxes.empty()) return client.list("/v1/stats");
  json::array samples;
  for (const auto& sandbox : sandboxes)
    samples.push_back(client.call("GET", client::sandbox_path(sandbox) + "/stats"));
  return samples;
}

// Of one core. The count starts anew with each guest.
uint64_t cpu_percent(const json::value& earlier, const json::value& later) {
  const int64_t elapsed = parse_time(text_of(later, "time")) - parse_time(text_of(earlier, "time"));
  const uint64_t used =
      number_of(later, "cpu_ms") - std::min(number_of(earlier, "cpu_ms"), number_of(later, "cpu_ms"));
  return used * 100 / std::max<int64_t>(elapsed, 1);
}

}  // namespace

void show_stats(const Strings& sandboxes, const ListOptions& format) {
  const auto client = connect();
  json::array samples = sample(client, sandboxes);
  std::map<std::string, json::value> earlier;
  for (const auto& each : samples) earlier[text_of(each, "id")] = each;
  if (!format.quiet &&
      std::ranges::any_of(samples, [](const json::value& each) { return each.at("state") == "running"; })) {
    std::this_thread::sleep_for(1s);
    samples = sample(client, sandboxes);
  }
  for (auto& each : samples) {
    const uint64_t percent = cpu_percent(earlier.emplace(text_of(each, "id"), each).first->second, each);
    each.as_object()["cpu_percent"] = percent;
    if (!each.at("error").is_null())
      complain(fmt::format("cannot measure {}: {}", text_of(each, "id"), text_of(each, "error")));
  }
  print_list(samples, format, {"ID", "NAME", "STATE", "CPU", "MEMORY", "DISK", "SENT", "RECEIVED"},
             [](const json::value& each) -> Strings {
               const auto share = [&](const std::string& field) {
                 return format_bytes(number_of(each, field + "_bytes")) + "/" +
                        format_mib(number_of(each, field + "_mib"));
               };
               return {text_of(each, "id"),
                       text_of(each, "name"),
                       text_of(each, "state"),
                       text_of(each, "cpu_percent") + "%",
                       share("memory"),
                       share("disk"),
                       format_bytes(number_of(each, "sent_bytes")),
                       format_bytes(number_of(each, "received_bytes"))};
             });
}

void show_events(const ListOptions& format, bool follow) {
  const auto print = [&](const json::value& event) {
    if (format.json) return print_line(compact_json(event));
    const std::string line = fmt::format(
        "{}  {:<19}  {}  {}  {}", text_of(event, "time"), text_of(event, "type"), text_of(event, "id"),
        event.at("name") != event.at("id") ? text_of(event, "name") : "", text_of(event, "reason"));
    print_line(printable(format.quiet ? text_of(event, "id") : trim(line)));
  };
  if (!follow) return connect().for_each("/v1/events", print);
  auto events = connect().open("GET", "/v1/events?follow=true&after=0");
  while (const auto event = events.read_line()) print(*event);
}

}  // namespace airlock::cli
