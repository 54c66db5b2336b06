#include <fcntl.h>

#include "base/async/stream.h"
#include "cli/arguments.h"

int main(int argc, char** argv) {
  // If a standard descriptor were closed, our first socket would take its place, and be sent a command's
  // output.
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  airlock::ignore_sigpipe();
  return airlock::cli::run_command_line(argc, argv);
}
