// The error policy. Expected absence is an optional. Bad input and faults of the environment are an Error,
// whose code is stable and whose message names the cause. Only a bug may abort.
#pragma once

#include <cerrno>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include <boost/describe/enum.hpp>
#include <fmt/core.h>

namespace airlock {

// These names appear in the REST API and in the wire protocols: add, but never rename. The macro takes at
// most 52.
BOOST_DEFINE_FIXED_ENUM_CLASS(Code, uint8_t, internal, invalid_request, unauthorized, forbidden,
                              route_not_found, method_not_allowed, sandbox_not_found, template_not_found,
                              secret_not_found, key_not_found, command_not_found, program_not_found,
                              program_not_executable, user_not_found, file_not_found, file_error, name_taken,
                              wrong_state, too_large, insufficient_resources, disk_full, unreachable,
                              bad_peer, timeout, snapshot_not_found, snapshot_damaged, snapshot_incompatible,
                              port_not_found, port_closed, idempotency_conflict, policy_not_found,
                              approval_not_found, image_not_found, image_invalid, build_failed, file_exists,
                              registry_unreachable, project_not_found, quota_exceeded, host_full,
                              too_many_requests, too_slow, not_ready, unavailable, sandbox_moved,
                              bucket_failed, host_not_found, volume_not_found, volume_in_use,
                              webhook_not_found, session_not_found, build_not_found)

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message, int system_error = 0)
      : std::runtime_error(message), code_(code), system_error_(system_error) {}

  Code code() const { return code_; }
  // The errno behind this error, or 0.
  int system_error() const { return system_error_; }

 private:
  Code code_;
  int system_error_;
};

// The bodies of fail() and check(). They are no templates, so that they are compiled only once.
[[noreturn]] void throw_error(Code code, fmt::string_view format, fmt::format_args args);
[[noreturn]] void throw_errno(fmt::string_view action, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(Code code, fmt::format_string<Args...> format, Args&&... args) {
  throw_error(code, format, fmt::make_format_args(args...));
}

// Throws "cannot <action>: <strerror>".
[[noreturn]] void fail_system(int error, std::string_view action);

// Passes on the result of a system call, or throws if it is negative. `action` follows the word "cannot".
template <class Result, class... Args>
Result check(Result result, fmt::format_string<Args...> action, Args&&... args) {
  if (result < 0) throw_errno(action, fmt::make_format_args(args...));
  return result;
}

// Any exception as an Error.
Error as_error(const std::exception_ptr& exception);

// Writes a line to standard error.
void report(std::string_view message) noexcept;
// For a program whose log has a form of its own. Call it while there is one thread; null undoes it.
void redirect_reports(void (*sink)(std::string_view message));

// Runs a function when the scope ends, unless dismissed. The function must not throw.
template <class Action>
class [[nodiscard]] ScopeExit {
 public:
  explicit ScopeExit(Action action) : action_(std::move(action)) {}
  ScopeExit(const ScopeExit&) = delete;
  ScopeExit& operator=(const ScopeExit&) = delete;
  ~ScopeExit() {
    if (armed_) action_();
  }
  void dismiss() { armed_ = false; }

 private:
  Action action_;
  bool armed_ = true;
};

}  // namespace airlock
