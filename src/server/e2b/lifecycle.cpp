// A sandbox's deadline, its pauses and its end, and its metrics. E2B's "paused" is suspended here.
#include "server/e2b/handlers.h"
#include "server/e2b/settings.h"

namespace airlock::server::e2b {
namespace {

using State = SandboxState;

constexpr size_t kKeptSamples = 720;

struct ConnectRequest {
  std::optional<int64_t> timeout;
  std::optional<bool> memory, autoPause;
  std::optional<uint32_t> cpuCount;
  std::optional<uint64_t> memoryMB;
};
BOOST_DESCRIBE_STRUCT(ConnectRequest, (), (timeout, memory, autoPause, cpuCount, memoryMB))

struct PauseRequest {
  std::optional<bool> memory, requireHealthyGuest;
};
BOOST_DESCRIBE_STRUCT(PauseRequest, (), (memory, requireHealthyGuest))

struct TimeoutRequest {
  int64_t timeout = -1;
};
BOOST_DESCRIBE_STRUCT(TimeoutRequest, (), (timeout))

struct RetentionRequest {
  std::optional<int64_t> pausedRetentionSeconds;
};
BOOST_DESCRIBE_STRUCT(RetentionRequest, (), (pausedRetentionSeconds))

struct RefreshRequest {
  int64_t duration = 15;
};
BOOST_DESCRIBE_STRUCT(RefreshRequest, (), (duration))

}  // namespace

bool is_alive(const SandboxRecord& record) { return record.has_guest() || record.state == State::suspended; }

Task<> wait_until_stable(service::Sandbox& sandbox) {
  const SandboxRecord& record = sandbox.record();
  if (record.state == State::running && record.lifetime.deadline && *record.lifetime.deadline <= now_ms())
    co_await race(sandbox.wait_for_change(), sleep_for(1s));
  co_await sandbox.wait_for_pending_changes();
}

Task<Handle> find_sandbox(Adapter& adapter, Exchange& exchange) {
  Handle sandbox =
      co_await adapter.service.sandboxes().find(exchange.caller.project, exchange.path_parameters.at("id"));
  exchange.call_record.logs = {sandbox->record().id};
  co_await wait_until_stable(*sandbox);
  if (!is_alive(sandbox->record()))
    fail(Code::sandbox_not_found, "sandbox {} is {}", sandbox->record().id, name_of(sandbox->record().state));
  co_return sandbox;
}

Task<Handle> find_running(Adapter& adapter, Exchange& exchange) {
  Handle sandbox = co_await find_sandbox(adapter, exchange);
  if (sandbox->record().state != State::running)
    fail(Code::wrong_state, "sandbox {} is paused", sandbox->record().id);
  co_return sandbox;
}

Task<bool> wake(const Actor& actor, service::Sandbox& sandbox, int64_t seconds, service::SnapshotUse use) {
  const SandboxRecord& now = sandbox.record();
  const bool was_paused = now.state != State::running;
  const bool cold =
      needs_cold_boot(now) || (use == service::SnapshotUse::cold_boot && now.state == State::suspended);
  const auto error = co_await attempt(cold ? sandbox.boot_from_disk(actor) : sandbox.wake(actor));
  // Another caller may have been quicker.
  if (error && now.state != State::running) throw Error(*error);
  co_await sandbox.change_client_settings([&](service::ClientSettings& settings) {
    // One that was made to last for ever still does.
    if (settings.lifetime.ttl_ms > 0 &&
        (was_paused || settings.lifetime.deadline < now_ms() + (seconds * 1000)))
      set_deadline(settings.lifetime, seconds);
  });
  co_return was_paused;
}

Task<> connect_sandbox(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<ConnectRequest>(exchange);
  const int64_t seconds = valid_timeout(body.timeout.value_or(default_timeout(exchange)));
  const Handle sandbox = co_await find_sandbox(adapter, exchange);
  const SandboxRecord& now = sandbox->record();
  if (body.cpuCount.value_or(now.cpus) != now.cpus ||
      body.memoryMB.value_or(now.memory_mib) != now.memory_mib)
    unsupported("a change to a sandbox's size");
  const bool was_paused =
      co_await wake(exchange.caller, *sandbox, seconds,
                    body.memory == false ? service::SnapshotUse::cold_boot : service::SnapshotUse::restore);
  if (!now.e2b || now.e2b->user.empty() || body.autoPause) {
    const std::string user = co_await default_account(*sandbox);
    co_await sandbox->change_client_settings([&](service::ClientSettings& settings) {
      if (!settings.e2b) settings.e2b = with_new_tokens(adopted_settings(sandbox->record()), exchange.caller);
      settings.e2b->user = user;
      if (body.autoPause) settings.lifetime.on_deadline = *body.autoPause ? Expiry::suspend : Expiry::remove;
    });
  }
  co_await hand_out_tokens(adapter, *sandbox, exchange.caller);
  co_await exchange.reply(was_paused ? 201 : 200, connection_view(adapter, now));
}

Task<> pause_sandbox(Adapter& adapter, Exchange& exchange) {
  const auto body = co_await read_request<PauseRequest>(exchange);
  const Handle sandbox = co_await find_running(adapter, exchange);
  if (body.requireHealthyGuest == true) co_await sandbox->stat({"/"});
  // First, so that no crash can leave it paused and due to be removed. A resume gives it a deadline again.
  const auto deadline = sandbox->record().lifetime.deadline;
  const auto mark = [&](std::optional<int64_t> until, bool without_memory) {
    return sandbox->change_client_settings([=, &exchange](service::ClientSettings& settings) {
      settings.lifetime.deadline = until;
      if (!settings.e2b && without_memory)
        settings.e2b = with_new_tokens(adopted_settings(sandbox->record()), exchange.caller);
      if (settings.e2b) settings.e2b->paused_without_memory = without_memory;
    });
  };
  co_await mark(std::nullopt, body.memory == false);
  if (const auto error = co_await attempt(sandbox->suspend(exchange.caller))) {
    // In a cluster it may be suspended already, and only its upload has failed.
    if (sandbox->record().has_guest()) co_await mark(deadline, false);
    throw Error(*error);
  }
  co_await exchange.reply_no_content();
}

Task<> set_timeout(Adapter& adapter, Exchange& exchange) {
  const int64_t seconds = valid_timeout((co_await read_request<TimeoutRequest>(exchange)).timeout);
  const Handle sandbox = co_await find_running(adapter, exchange);
  exchange.call_record.detail["ttl_ms"] = seconds * 1000;
  co_await sandbox->change_client_settings(
      [&](service::ClientSettings& settings) { set_deadline(settings.lifetime, seconds); });
  co_await exchange.reply_no_content();
}

Task<> set_paused_retention(Adapter& adapter, Exchange& exchange) {
  const auto seconds =
      valid_retention((co_await read_request<RetentionRequest>(exchange)).pausedRetentionSeconds);
  const Handle sandbox = co_await find_sandbox(adapter, exchange);
  exchange.call_record.detail["paused_retention_seconds"] = to_json(seconds);
  co_await sandbox->change_client_settings([&](service::ClientSettings& settings) {
    if (!settings.e2b) settings.e2b = with_new_tokens(adopted_settings(sandbox->record()), exchange.caller);
    settings.e2b->paused_retention_seconds = seconds;
    settings.e2b->paused_at = now_ms();
  });
  co_await exchange.reply_no_content();
}

Task<> refresh_sandbox(Adapter& adapter, Exchange& exchange) {
  const int64_t seconds = valid_timeout((co_await read_request<RefreshRequest>(exchange)).duration);
  const Handle sandbox = co_await find_running(adapter, exchange);
  co_await wake(exchange.caller, *sandbox, seconds);
  co_await exchange.reply_no_content();
}

Task<> kill_sandbox(Adapter& adapter, Exchange& exchange) {
  const Handle sandbox =
      co_await adapter.service.sandboxes().find(exchange.caller.project, exchange.path_parameters.at("id"));
  co_await sandbox->remove(exchange.caller);
  co_await exchange.reply_no_content();
}

// A sample is taken when someone asks, so that an idle guest is left asleep.
Task<> get_metrics(Adapter& adapter, Exchange& exchange) {
  const auto start = static_cast<int64_t>(exchange.number("start", 0));
  const auto end = static_cast<int64_t>(exchange.number("end", INT64_MAX));
  const Handle sandbox = co_await find_sandbox(adapter, exchange);
  const int64_t now = now_ms();
  std::optional<service::ResourceUse> use;
  if (sandbox->record().state == State::running) use = co_await sandbox->measure_resources();

  if (!adapter.metrics.contains(sandbox->record().id)) {
    std::set<std::string> existing;
    for (const auto& status : co_await adapter.service.sandboxes().statuses()) existing.insert(status.id);
    std::erase_if(adapter.metrics, [&](const auto& entry) { return !existing.contains(entry.first); });
  }
  auto& samples = adapter.metrics[sandbox->record().id];
  if (use) {
    samples.push_back({{"timestamp", format_time(now)},
                       {"timestampUnix", now / 1000},
                       {"cpuCount", sandbox->record().cpus},
                       {"cpuUsedPct", use->cpu_percent},
                       {"memUsed", use->memory_used_bytes},
                       {"memTotal", use->memory_bytes},
                       {"memCache", use->memory_cache_bytes},
                       {"diskUsed", use->disk_used_bytes},
                       {"diskTotal", use->disk_bytes}});
  }
  if (samples.size() > kKeptSamples) samples.pop_front();
  json::array wanted;
  for (const auto& sample : samples) {
    if (const int64_t at = sample.at("timestampUnix").as_int64(); at >= start && at <= end)
      wanted.push_back(sample);
  }
  co_await exchange.reply(200, wanted);
}

}  // namespace airlock::server::e2b
