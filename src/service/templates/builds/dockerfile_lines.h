// From a Dockerfile's text to its instructions, whatever they mean. There is no I/O here.
#pragma once

#include "service/templates/builds/words.h"

namespace airlock::service {

struct HereDocument {
  std::string name;
  std::string content;  // Without the tabs that "<<-" strips.
  bool expands = false;
};

struct Instruction {
  // Its arguments, if they are a JSON array of strings.
  std::optional<std::vector<std::string>> as_list() const;
  // The last value of an option, such as "from".
  std::optional<std::string> option(std::string_view name) const;
  bool flag(std::string_view name, bool otherwise = false) const;
  // Its arguments and then its here-documents, as a shell or another Dockerfile would read them.
  std::string with_documents() const;
  // Throws the same error, with this instruction's place.
  [[noreturn]] void blame(const Error& error) const;

  size_t line = 0;
  std::string text;     // On one line.
  std::string keyword;  // In capitals.
  std::vector<std::pair<std::string, std::string>> options;
  std::string arguments;
  std::vector<HereDocument> documents;
};

// No value at all means true. Throws invalid_request.
bool parse_flag(std::string_view name, std::string_view value);

// Sets the lexicon's escape character, if the file chooses one. Throws invalid_request.
std::vector<Instruction> read_instructions(std::string_view text, Lexicon& lexicon);

}  // namespace airlock::service
