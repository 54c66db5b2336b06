#include "cli/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

namespace airlock::cli {

json::object terminal_size() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0)
      return {{"rows", size.ws_row}, {"cols", size.ws_col}};
  }
  return {{"rows", 24}, {"cols", 80}};
}

TerminalMode::TerminalMode(Mode mode) {
  termios settings{};
  if (::tcgetattr(STDIN_FILENO, &settings) != 0) return;
  original_ = settings;
  if (mode == raw) ::cfmakeraw(&settings);
  settings.c_lflag &= ~ECHO;
  check(::tcsetattr(STDIN_FILENO, TCSANOW, &settings), "set up the terminal");
}

TerminalMode::~TerminalMode() {
  if (original_) ::tcsetattr(STDIN_FILENO, TCSADRAIN, &*original_);
}

}  // namespace airlock::cli
