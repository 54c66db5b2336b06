#include "base/error.h"

#include <array>
#include <system_error>

#include <sys/uio.h>
#include <unistd.h>

namespace airlock {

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

void report(std::string_view message) noexcept {
  char newline = '\n';
  const std::array<iovec, 2> line{{{const_cast<char*>(message.data()), message.size()}, {&newline, 1}}};
  [[maybe_unused]] const auto written = ::writev(STDERR_FILENO, line.data(), line.size());
}

}  // namespace airlock
