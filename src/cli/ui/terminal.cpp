#include "cli/ui/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/fd.h"

namespace airlock::cli {

TerminalSize terminal_size() {
  for (const int fd : {STDOUT_FILENO, STDIN_FILENO, STDERR_FILENO}) {
    winsize size{};
    if (::ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) return {size.ws_row, size.ws_col};
  }
  return {};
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

bool can_ask() { return ::isatty(STDIN_FILENO) != 0 && ::isatty(STDERR_FILENO) != 0; }

bool confirm(std::string_view question, Answer usual) {
  write_all(STDERR_FILENO, fmt::format("{} {} ", question, usual == Answer::yes ? "[Y/n]" : "[y/N]"));
  std::string line(4096, '\0');
  line.resize(read_some(STDIN_FILENO, line));
  if (!line.empty() && trim(line).empty()) return usual == Answer::yes;
  return is_one_of(to_lower(trim(line)), {"y", "yes"});
}

// `echo`, editors and Windows all add to a token what was never part of it.
std::string read_hidden_value(std::string_view prompt) {
  std::string value;
  if (::isatty(STDIN_FILENO) == 0) {
    value = read_all(STDIN_FILENO, size_t{1} << 20);
  } else {
    const TerminalMode hidden(TerminalMode::no_echo);
    write_all(STDERR_FILENO, prompt);
    value.resize(4096);
    value.resize(read_some(STDIN_FILENO, value));
    write_all(STDERR_FILENO, "\n");
  }
  if (value.starts_with("\xff\xfe") || value.starts_with("\xfe\xff"))
    fail(Code::invalid_request, "the value is UTF-16: save it as UTF-8");
  return std::string(trim(without_bom(value)));
}

}  // namespace airlock::cli
