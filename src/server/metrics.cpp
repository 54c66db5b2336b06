#include "server/metrics.h"

#include <algorithm>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace airlock::server {
namespace {

// They are made anew for each reading, so that a project which has gone leaves no series behind.
struct Gauges {
  void set(const std::string& name, const std::string& help, const prometheus::Labels& labels,
           uint64_t value) {
    prometheus::BuildGauge()
        .Name("airlock_" + name)
        .Help(help)
        .Register(registry)
        .Add(labels)
        .Set(static_cast<double>(value));
  }

  void add_project(const ProjectRecord& project, const Footprint& used) {
    const auto add = [&](const std::string& resource, uint64_t amount, std::optional<uint64_t> limit,
                         uint64_t unit) {
      const prometheus::Labels labels{{"project", project.name}, {"resource", resource}};
      set("project_usage", "What counts against a project's quota", labels, amount * unit);
      if (limit) set("project_quota", "A project's quota", labels, *limit * unit);
    };
    add("sandboxes", used.sandboxes, project.quota.sandboxes, 1);
    add("cpus", used.cpus, project.quota.cpus, 1);
    add("memory_bytes", used.memory_mib, project.quota.memory_mib, kMiB);
    add("disk_bytes", used.disk_mib, project.quota.disk_mib, kMiB);
  }

  void add_cluster(const service::Membership& membership) {
    using api::HostState;
    for (const auto state : {HostState::ready, HostState::draining, HostState::unreachable, HostState::lost})
      set("cluster_hosts", "The cluster's hosts", {{"state", std::string(name_of(state))}},
          std::ranges::count(membership.all(), state, api::state_of));
    set("cluster_hosts_wanted", "How many hosts the running sandboxes need, for an autoscaler", {},
        service::hosts_wanted(membership.all()));
    set("host_sandboxes", "The sandboxes that run or are paused on this host", {},
        membership.find(membership.own_id().value()).value_or(HostStatus()).guests);
  }

  prometheus::Registry registry;
};

bool is_about(const std::string& project, const prometheus::ClientMetric& series) {
  return std::ranges::any_of(
      series.label, [&](const auto& label) { return label.name == "project" && label.value == project; });
}

}  // namespace

struct Metrics::Totals {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests = prometheus::BuildCounter()
                                                          .Name("airlock_requests_total")
                                                          .Help("Requests that have ended")
                                                          .Register(registry);
  prometheus::Family<prometheus::Histogram>& durations =
      prometheus::BuildHistogram()
          .Name("airlock_request_duration_seconds")
          .Help("How long they took, to the end of the reply")
          .Register(registry);
  prometheus::Family<prometheus::Counter>& events =
      prometheus::BuildCounter().Name("airlock_events_total").Help("Lifecycle events").Register(registry);
  prometheus::Family<prometheus::Counter>& gateway_restarts =
      prometheus::BuildCounter()
          .Name("airlock_gateway_restarts_total")
          .Help("Gateways that died and were replaced")
          .Register(registry);
};

Metrics::Metrics(service::Service& service, const Clients& clients)
    : service_(service), clients_(clients), totals_(std::make_unique<Totals>()) {}

Metrics::~Metrics() = default;

void Metrics::count_request(const std::string& route, int status, std::chrono::duration<double> took) {
  totals_->requests.Add({{"route", route}, {"status", std::to_string(status)}}).Increment();
  totals_->durations
      .Add({{"route", route}},
           prometheus::Histogram::BucketBoundaries{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 10, 60})
      .Observe(took.count());
}

void Metrics::count_event(const std::string& project, const std::string& type) {
  totals_->events.Add({{"project", project}, {"type", type}}).Increment();
  if (type == "sandbox.gateway_restarted") totals_->gateway_restarts.Add({{"project", project}}).Increment();
}

Task<std::string> Metrics::render(std::optional<std::string> project) {
  const service::HostLoad load = co_await service_.measure_load();
  Gauges gauges;
  gauges.set("info", "Always 1", {{"version", AIRLOCK_VERSION}, {"engine", load.engine}}, 1);
  gauges.set("disk_free_bytes", "Room on the state folder's disk", {}, load.free_disk_bytes);
  gauges.set("memory_available_bytes", "The host's available memory", {}, load.available_memory_mib * kMiB);
  gauges.set("max_running", "The most sandboxes that may run or be paused", {}, load.max_running);
  gauges.set("connections", "Open TCP connections", {}, clients_.count());

  if (service::Cluster* cluster = service_.cluster()) gauges.add_cluster(cluster->membership());
  using State = SandboxState;
  std::map<std::pair<std::string, State>, uint64_t> counts;
  for (const auto& each : service_.projects().all()) {
    gauges.add_project(each, co_await service_.usage_of(each.name));
    for (const State state : {State::running, State::paused, State::suspended, State::dead})
      counts[{each.name, state}] = 0;
  }
  for (const auto& [key, count] : co_await service_.sandboxes().count()) counts[key] = count;
  for (const auto& [key, count] : counts)
    gauges.set("sandboxes", "Sandboxes",
               {{"project", key.first}, {"state", std::string(name_of(key.second))}}, count);

  auto families = gauges.registry.Collect();
  std::ranges::move(totals_->registry.Collect(), std::back_inserter(families));
  for (auto& family : families)
    std::erase_if(family.metric, [&](const auto& series) { return project && !is_about(*project, series); });
  std::erase_if(families, [](const auto& family) { return family.metric.empty(); });
  co_return prometheus::TextSerializer().Serialize(families);
}

}  // namespace airlock::server
