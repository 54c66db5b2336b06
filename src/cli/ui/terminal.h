// The user's terminal.
#pragma once

#include <optional>

#include <termios.h>

#include "model/guest.h"

namespace airlock::cli {

// The size of whichever standard stream is a terminal, or the usual size if none is.
TerminalSize terminal_size();

// Changes the mode of the terminal on standard input, if there is one, for as long as it lives.
class TerminalMode {
 public:
  enum Mode : uint8_t { raw, no_echo };
  explicit TerminalMode(Mode mode);
  TerminalMode(const TerminalMode&) = delete;
  TerminalMode& operator=(const TerminalMode&) = delete;
  ~TerminalMode();

 private:
  std::optional<termios> original_;
};

// Whether a person is there to answer a question.
bool can_ask();

enum class Answer : uint8_t { no, yes };
// Enter alone gives `usual`, and the end of input is no.
bool confirm(std::string_view question, Answer usual);

// From standard input. The prompt is only for a terminal.
std::string read_hidden_value(std::string_view prompt);

}  // namespace airlock::cli
