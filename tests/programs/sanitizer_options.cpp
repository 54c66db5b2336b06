// The sanitizers' settings for the programs of the end-to-end tests, most of which get no environment.
// The leak check is off since it needs ptrace, which the jails refuse. The quarantine is small since the
// gateway's memory is limited.

#define AIRLOCK_COMMON_OPTIONS "detect_leaks=0:quarantine_size_mb=8:malloc_context_size=10:print_stacktrace=1"

namespace {

// The gateway can write no file, so its shim passes on what it reports.
[[clang::disable_sanitizer_instrumentation]] const char* options() {
#ifdef AIRLOCK_IS_GATEWAY
  return AIRLOCK_COMMON_OPTIONS ":symbolize=0";
#else
  return AIRLOCK_COMMON_OPTIONS
      ":external_symbolizer_path=/usr/bin/addr2line:log_path=" AIRLOCK_SANITIZER_REPORTS "/report";
#endif
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the sanitizers look for these
// names.
extern "C" const char* __asan_default_options() { return options(); }
extern "C" const char* __ubsan_default_options() { return options(); }
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
