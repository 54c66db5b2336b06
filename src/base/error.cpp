#include "base/error.h"

#include <array>
#include <system_error>

#include <sys/uio.h>
#include <unistd.h>

namespace airlock {
namespace {

void (*report_sink)(std::string_view) = nullptr;

}  // namespace

void throw_error(Code code, fmt::string_view format, fmt::format_args args) {
  throw Error(code, fmt::vformat(format, args));
}

void throw_errno(fmt::string_view action, fmt::format_args args) {
  const int error = errno;
  fail_system(error, fmt::vformat(action, args));
}

void fail_system(int error, std::string_view action) {
  const Code code = error == ENOSPC || error == EDQUOT ? Code::disk_full : Code::internal;
  throw Error(code, fmt::format("cannot {}: {}", action, std::generic_category().message(error)), error);
}

Error as_error(const std::exception_ptr& exception) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return {Code::internal, error.what()};
  }
}

void redirect_reports(void (*sink)(std::string_view)) { report_sink = sink; }

void report(std::string_view message) noexcept {
  if (report_sink != nullptr) return report_sink(message);
  char newline = '\n';
  const std::array<iovec, 2> line{{{const_cast<char*>(message.data()), message.size()}, {&newline, 1}}};
  [[maybe_unused]] const auto written = ::writev(STDERR_FILENO, line.data(), line.size());
}

}  // namespace airlock
