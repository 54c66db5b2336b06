#include "shim/egress/gateway_process.h"

#include <csignal>

#include "base/os/files.h"
#include "base/os/sockets.h"
#include "base/units.h"
#include "shim/spool.h"

namespace airlock::shim {
namespace {

// More than a gateway has flows and DNS queries, so that only one which misbehaves is held up.
constexpr size_t kMaxCalls = wire::kMaxFlows + 512;
// With many requests under way, the 7 freed blocks of each size that glibc keeps at hand are too few.
constexpr const char* kAllocatorSettings = "GLIBC_TUNABLES=glibc.malloc.tcache_count=256";
// A gateway that keeps dying is restarted less and less often.
constexpr Duration kFirstRestartDelay = 100ms;
constexpr Duration kLongestRestartDelay = 15s;
// Its tasks are itself and bubblewrap.
constexpr jail::Limits kGatewayLimits{
    .cpu_percent = 100, .memory_bytes = 512 * kMiB, .tasks = 4, .file_bytes = 0, .descriptors = 16384};

std::optional<wire::Failure> failure_of(const std::optional<Error>& error) {
  return error ? std::optional<wire::Failure>({error->code(), error->what()}) : std::nullopt;
}

}  // namespace

GatewayProcess::GatewayProcess(wire::Prepare request, const Path& folder,
                               const jail::NetworkNamespace& network, GatewayListeners listeners,
                               std::optional<uid_t> uid, Health& health, HostLease& lease)
    : request_(std::move(request)),
      folder_(folder),
      network_(network),
      listeners_(std::move(listeners)),
      uid_(uid),
      health_(health),
      lease_(lease),
      dialer_(request_.egress) {
  if (request_.audit_file) audit_.record_into(*request_.audit_file);
  launch();
}

void GatewayProcess::launch() {
  auto [settings, their_settings] = make_socket_pair();
  auto [uplink, their_uplink] = make_socket_pair();
  Pipe output = make_pipe();
  const Fd roots = open_file(request_.egress.roots_file, O_RDONLY);
  // In the order of wire::GatewayDescriptor.
  const std::vector<int> fds{-1,
                             output.write.get(),
                             output.write.get(),
                             their_settings.get(),
                             their_uplink.get(),
                             listeners_.web.get(),
                             listeners_.dns_tcp.get(),
                             listeners_.dns_udp.get(),
                             roots.get()};
  output_ = std::move(output.read);
  gateway_features_.reset();
  settings_ = std::make_unique<wire::Channel>(std::move(settings));
  uplink_ = std::make_unique<wire::Channel>(std::move(uplink));
  jail_.emplace(jail::Spec{.name = fmt::format("airlock-{}-gateway", folder_.filename().native()),
                           .limits = kGatewayLimits,
                           .cgroup_ledger = folder_ / wire::kCgroupsFile,
                           .program = request_.gateway_program,
                           .fds = fds,
                           .uid = uid_,
                           .env = {kAllocatorSettings}},
                network_);
}

Task<> GatewayProcess::run() {
  co_await race(keep_gateway_running(),
                keep_running("keep the audit log", [this] { return audit_.keep_up(); }));
}

Task<> GatewayProcess::keep_gateway_running() {
  const ScopeExit announce_end([this] { ended_.set(); });
  for (Duration delay = kFirstRestartDelay;; delay = std::min(2 * delay, kLongestRestartDelay)) {
    const auto begun = SteadyClock::now();
    if (is_running()) co_await serve_until_gone();
    if (elapsed_since(begun) > 2 * kLongestRestartDelay) delay = kFirstRestartDelay;
    if (!stopping_) co_await sleep_for(delay);
    if (!stopping_) co_await lease_.wait_for_extension();
    if (stopping_) co_return;
    if (const auto error = co_await attempt(relaunch()))
      report(std::string("cannot restart the gateway: ") + error->what());
  }
}

Task<> GatewayProcess::relaunch() {
  const auto lock = co_await settings_mutex_.lock();
  launch();
  if (latest_settings_) co_await send_settings();
  health_.count_gateway_restart();
}

Task<> GatewayProcess::serve_until_gone() {
  const ScopeExit account([&] {
    unconfirmed_.clear();
    audit_.close_unfinished();
    meter_.charge_pending();
  });
  TaskGroup tasks(co_await this_executor);
  TaskGroup relays(co_await this_executor);
  tasks.spawn(spool_output(std::move(output_), folder_ / wire::kGatewayLogFile));
  tasks.spawn(jail_->wait_until_started());
  const auto error = co_await attempt(relays.run_with(tasks.run_with(serve_uplink(tasks, relays))));
  if (!stopping_) report(std::string("the gateway is gone: ") + error.value().what());
  jail_.reset();
#ifdef AIRLOCK_SANITIZER_REPORTS
  // A gateway can write no file, and its log goes with its sandbox.
  const std::string log = read_file_if_present(folder_ / wire::kGatewayLogFile).value_or("");
  if (contains(log, "Sanitizer"))
    write_file(fmt::format(AIRLOCK_SANITIZER_REPORTS "/gateway.{}", ::getpid()), log);
#endif
}

void GatewayProcess::kill() {
  if (jail_) jail_->signal(SIGKILL);
}

std::optional<Error> GatewayProcess::obstacle(std::optional<uint64_t> record) const {
  if (lease_.has_ended())
    return Error(Code::insufficient_resources, "this host has lost touch with its cluster");
  return audit_.obstacle(record);
}

Task<> GatewayProcess::stop() {
  stopping_ = true;
  ::shutdown(settings_->io().fd(), SHUT_WR);
  co_await race(ended_.wait(), sleep_for(1s));
}

Task<> GatewayProcess::configure(wire::Configure settings) {
  const auto lock = co_await settings_mutex_.lock();
  if (latest_settings_ && settings.serial < latest_settings_->serial) co_return;
  dialer_.set_rulebook(settings.rulebook);
  audit_.set_limit(settings.audit_limit_bytes);
  latest_settings_ = std::move(settings);
  if (is_running()) co_await send_settings();
}

wire::Features GatewayProcess::features() const {
  wire::Features shared = wire::Features::of_this_program();
  if (gateway_features_)
    std::erase_if(shared.names, [&](const std::string& name) {
      return std::ranges::count(gateway_features_->names, name) == 0;
    });
  return shared;
}

Task<> GatewayProcess::check_and_send_settings() {
  if (!gateway_features_) gateway_features_ = co_await settings_->call(wire::ListFeatures{});
  wire::Configure& settings = latest_settings_.value();
  if (const auto missing = features().missing_from(settings.required_features); !missing.empty())
    fail(Code::wrong_state, "it is too old to enforce {}; install all of Airlock's programs from one release",
         join(missing, ", "));
  // The guest may have killed the gateway that saw it, before the daemon heard.
  if (health_.now().has_guessed_at_token) settings.has_guessed_at_token = true;
  co_await settings_->call(settings);
}

Task<> GatewayProcess::send_settings() {
  if (const auto error = co_await attempt(with_timeout(10s, "the gateway", check_and_send_settings()))) {
    // It may still be acting on the old settings.
    if (jail_) jail_->signal(SIGKILL);
    fail(Code::unreachable, "the gateway did not take its settings: {}", error->what());
  }
}

Task<> GatewayProcess::serve_uplink(TaskGroup& calls, TaskGroup& relays) {
  for (;;) {
    if (calls.size() > kMaxCalls) co_await calls.drain(kMaxCalls);
    // A gateway that reads no replies must not pile up calls.
    if (uplink_->backlog() > 0) co_await uplink_->flush();
    const wire::Call call = co_await uplink_->receive_call();
    if (call.is<wire::Report>()) {
      take_report(call.as<wire::Report>());
      if (!uplink_->has_whole_frame()) confirm_reports();
      continue;
    }
    confirm_reports();
    if (call.is<wire::ReportGuessAtToken>()) {
      health_.note_guess_at_token();
    } else if (call.is<wire::CheckBudget>()) {
      calls.spawn(reply_after(call.as<wire::CheckBudget>().id, meter_.check_budget()));
    } else if (call.is<wire::ReportTokens>()) {
      const auto report = call.as<wire::ReportTokens>();
      meter_.take(report);
      if (report.id != 0) calls.spawn(reply_after(report.id, meter_.wait_until_stored()));
    } else if (call.is<wire::Lookup>()) {
      calls.spawn(look_up(call.as<wire::Lookup>()));
    } else if (call.is<wire::QueryRecords>()) {
      calls.spawn(query_records(call.as<wire::QueryRecords>()));
    } else if (call.is<wire::Dial>()) {
      calls.spawn(dial(call.as<wire::Dial>(), relays));
    } else if (call.is<wire::Ask>()) {
      // Listed here, so that it is there for the withdrawal that may come next.
      const auto request = call.as<wire::Ask>();
      try {
        calls.spawn(
            ask(request, questions_.add(request, Duration(dialer_.rulebook().policy.ask_timeout_ms))));
      } catch (const Error& error) {
        calls.spawn(reply({.id = request.id}, error));
      }
    } else if (call.is<wire::Withdraw>()) {
      questions_.withdraw(call.as<wire::Withdraw>().id);
    } else {
      call.unsupported();
    }
  }
}

void GatewayProcess::take_report(wire::Report report) {
  if (report.wants_reply) unconfirmed_.push_back({.id = report.id, .failure = failure_of(obstacle())});
  audit_.take(std::move(report));
}

void GatewayProcess::confirm_reports() {
  audit_.write_taken();
  for (wire::UplinkReply& confirmation : unconfirmed_) {
    if (!confirmation.failure) confirmation.failure = failure_of(obstacle(confirmation.id));
    if (confirmation.failure) {
      uplink_->enqueue(confirmation);
    } else {
      uplink_->enqueue_frame(wire::FrameType::message, fmt::format(R"({{"id":{}}})", confirmation.id));
    }
  }
  unconfirmed_.clear();
}

Task<> GatewayProcess::look_up(wire::Lookup request) {
  if (const auto error = obstacle()) co_return co_await reply({.id = request.id}, error);
  wire::UplinkReply message{.id = request.id};
  const auto error = co_await attempt(store_result(dialer_.look_up(request.host), message.addresses));
  co_await reply(message, error);
}

Task<> GatewayProcess::query_records(wire::QueryRecords request) {
  if (const auto error = obstacle()) co_return co_await reply({.id = request.id}, error);
  std::string answer;
  const auto error =
      co_await attempt(store_result(dialer_.query_records(request.host, request.type), answer));
  co_await reply({.id = request.id, .dns_reply_base64 = to_base64(answer)}, error);
}

Task<> GatewayProcess::dial(wire::Dial request, TaskGroup& relays) {
  if (const auto error = obstacle()) co_return co_await reply({.id = request.id}, error);
  outbound::Dialer::Dialled dialled;
  if (const auto error = co_await attempt(store_result(dialer_.dial(request, relays), dialled)))
    co_return co_await reply({.id = request.id}, error);
  co_await reply({.id = request.id, .dialled = dialled.destination}, {},
                 wire::attach(std::move(dialled.socket)));
}

Task<> GatewayProcess::ask(wire::Ask request, std::string approval) {
  const auto error = co_await attempt(questions_.wait_for_answer(approval));
  if (!error) dialer_.admit_once(request.question.destination);
  co_await reply({.id = request.id, .approval = approval}, error);
}

Task<> GatewayProcess::reply_after(uint64_t id, Task<> work) {
  const auto error = co_await attempt(std::move(work));
  co_await reply({.id = id}, error);
}

Task<> GatewayProcess::reply(wire::UplinkReply message, std::optional<Error> error,
                             std::vector<Fd> attached) {
  message.failure = failure_of(error);
  co_await try_with_peer("answer the gateway", uplink_->send(message, std::move(attached)));
}

}  // namespace airlock::shim
