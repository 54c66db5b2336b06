#include "cli/session/lease.h"

#include <array>
#include <csignal>

#include <poll.h>

#include "cli/git/pull.h"
#include "cli/session/reconnect.h"
#include "cli/ui/output.h"

namespace airlock::cli {

int64_t lease_ms_for(const client::Client& client) { return client.is_local() ? 10'000 : 60'000; }

Lease::Lease(client::Client client, api::Sandbox sandbox, bool shared)
    : client_(std::move(client)),
      sandbox_(std::move(sandbox)),

      kept_(sandbox_.lease_ms == 0),
      shared_(shared) {
  if (kept_) return;
  // The thread must take no signal that another thread is to relay.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  const ScopeExit restore([&] { ::pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  holder_ = std::jthread([this] { hold(); });
}

Lease::~Lease() {
  try {
    end();
  } catch (const std::exception& error) {
    // Without a daemon, the lease runs out by itself.
    if (as_error(std::current_exception()).code() != Code::unreachable) print_notice(error.what());
  }
  stop_.write.reset();
}

// Returns false when it is time to stop.
bool Lease::wait_for(int fd, int timeout_ms) const {
  std::array<pollfd, 2> watched{{{.fd = fd, .events = POLLIN}, {.fd = stop_.read.get(), .events = POLLIN}}};
  ::poll(watched.data(), watched.size(), timeout_ms);
  return watched[1].revents == 0;
}

void Lease::hold() const {
  // A sandbox that is kept at once needs no hold.
  while (wait_for(-1, 200)) {
    try {
      client::Response stream = client_.open(api::kRenewLease(id()).with({.hold = true}));
      while (wait_for(stream.socket(), -1) && !stream.read().empty()) {
      }
    } catch (const std::exception&) {
      // The daemon may be away, or too busy. The first two mean that the sandbox is gone, or has been kept.
      const Code code = as_error(std::current_exception()).code();
      if (code == Code::sandbox_not_found || code == Code::wrong_state || code == Code::unauthorized) return;
    }
  }
}

void Lease::keep() {
  retrying(client_, [&] { client_.call(api::kUpdateSandbox(id()), {.lease_ms = 0}); });
  kept_ = true;
}

void Lease::return_work_to(const Git& repository) {
  const api::UpdateSandbox body{.lease_check = all_pulled_check()};
  if (!kept_) retrying(client_, [&] { client_.call(api::kUpdateSandbox(id()), body); });
  repository_ = repository;
}

bool Lease::save_work() {
  std::string problem;
  bool has_failed = false;
  try {
    const auto [branch, left] = save_all_work(*repository_, client_, id());
    work_branch_ = branch;
    if (left.empty()) return true;
    problem = "no branch can hold some of its work: " + list_briefly(left);
  } catch (const std::exception&) {
    const Error error = as_error(std::current_exception());
    if (error.code() == Code::sandbox_not_found) return true;
    problem = fmt::format("its work could not be brought back: {}\nairlock pull {} tries again", error.what(),
                          id());
    has_failed = true;
  }
  print_notice(fmt::format("keeping sandbox {}, since {}", id(), problem));
  has_unsaved_work_ = true;
  keep();
  return !has_failed;
}

const OptionalString& Lease::bring_work_back() {
  if (!is_saved_) is_saved_ = !repository_ || save_work();
  return work_branch_;
}

bool Lease::end() {
  if (std::exchange(has_ended_, true)) return true;
  bring_work_back();
  try {
    // The lease would run out too, but this way the sandbox has gone by the time that we exit.
    if (!kept_ && !shared_) client_.call(api::kRemoveSandbox(id()));
  } catch (const Error& error) {
    if (error.code() != Code::sandbox_not_found && error.code() != Code::unreachable)
      print_notice(error.what());
  }
  return is_saved_.value();
}

}  // namespace airlock::cli
