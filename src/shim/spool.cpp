#include "shim/spool.h"

#include <unistd.h>

#include "base/units.h"

namespace airlock::shim {
namespace {

constexpr size_t kKeptOutputBytes = 64 * kKiB;

// A full disk must not end the sandbox.
void write_if_possible(int file, std::string_view bytes) {
  [[maybe_unused]] const auto written = ::write(file, bytes.data(), bytes.size());
}

}  // namespace

Task<> spool_output(Fd pipe, Path file, std::function<void(std::string_view)> observe) {
  FdStream input(std::move(pipe));
  const Fd output = open_file(file, O_RDWR | O_CREAT | O_APPEND);
  std::string buffer(16 * kKiB, '\0');
  while (const size_t count = co_await input.read_some(buffer)) {
    const auto piece = std::string_view(buffer).substr(0, count);
    if (observe) observe(piece);
    write_if_possible(output.get(), piece);
    if (::lseek(output.get(), 0, SEEK_END) > static_cast<off_t>(2 * kKeptOutputBytes)) {
      ::lseek(output.get(), -static_cast<off_t>(kKeptOutputBytes), SEEK_END);
      const std::string latest = read_all(output.get(), kKeptOutputBytes);
      if (::ftruncate(output.get(), 0) == 0) write_if_possible(output.get(), latest);
    }
    // A serial port yields single bytes. Letting them gather also caps a flood, at 3 MB/s.
    co_await sleep_for(5ms);
  }
}

}  // namespace airlock::shim
