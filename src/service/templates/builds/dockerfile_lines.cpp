#include "service/templates/builds/dockerfile_lines.h"

#include <algorithm>

namespace airlock::service {
namespace {

constexpr size_t kMaxBytes = size_t{1} << 20;

Halves cut_word(std::string_view text) {
  const size_t end = std::min(text.find_first_of(" \t"), text.size());
  return {text.substr(0, end), trim(text.substr(end))};
}

// As in BuildKit, an option loses its quotes and escapes before its variables are filled in.
std::string take_option(std::string_view& rest, char escape) {
  std::string word;
  for (char open_quote = 0; !rest.empty() && (open_quote != 0 || (rest[0] != ' ' && rest[0] != '\t'));) {
    const char next = take_up_to(rest, 1)[0];
    if (next == escape) {
      word += take_up_to(rest, 1);
    } else if (open_quote == 0 ? next == '"' || next == '\'' : next == open_quote) {
      open_quote = open_quote == 0 ? next : '\0';
    } else {
      word += next;
    }
  }
  rest = trim(rest);
  return word;
}

class LineReader {
 public:
  LineReader(std::string_view text, Lexicon& lexicon) : lines_(split(text, '\n')), lexicon_(lexicon) {
    for (auto& line : lines_) {
      while (line.ends_with('\r')) line.remove_suffix(1);
    }
  }

  std::vector<Instruction> run() {
    while (next_ < lines_.size() && read_directive(trim(lines_[next_]))) ++next_;
    std::vector<Instruction> instructions;
    while (skip_comments()) {
      Instruction& instruction =
          instructions.emplace_back(Instruction{.line = next_ + 1, .text = read_continued()});
      try {
        take_apart(instruction);
      } catch (const Error& error) {
        instruction.blame(error);
      }
      if (instruction.text.empty()) instructions.pop_back();
    }
    return instructions;
  }

 private:
  bool read_directive(std::string_view line) {
    if (!line.starts_with('#')) return false;
    const auto [raw_name, value] = cut(line.substr(1), '=');
    const std::string name = to_lower(trim(raw_name));
    if (!value || (name != "escape" && name != "syntax" && name != "check")) return false;
    if (name != "escape") return true;
    if (trim(*value) != "\\" && trim(*value) != "`")
      Instruction{.line = next_ + 1}.blame({Code::invalid_request, "the escape character must be \\ or `"});
    lexicon_.escape = trim(*value).front();
    return true;
  }

  // And empty lines. Returns whether any line is left.
  bool skip_comments() {
    while (next_ < lines_.size() && (trim(lines_[next_]).empty() || trim(lines_[next_]).starts_with('#')))
      ++next_;
    return next_ < lines_.size();
  }

  std::string read_continued() {
    std::string joined;
    for (bool more = true; more && skip_comments();) {
      const std::string_view line = lines_[next_++];
      const size_t last = line.find_last_not_of(" \t");
      more = line[last] == lexicon_.escape && (last == 0 || line[last - 1] != lexicon_.escape);
      joined += more ? line.substr(0, last) : line;
    }
    return std::string(trim(joined));
  }

  void take_apart(Instruction& instruction) {
    const auto [keyword, after] = cut_word(instruction.text);
    instruction.keyword = to_upper(keyword);
    std::string_view rest = after.value_or("");
    while (rest.starts_with("--")) {
      const std::string word = take_option(rest, lexicon_.escape);
      if (word == "--") break;
      const auto [name, value] = cut(std::string_view(word).substr(2), '=');
      instruction.options.emplace_back(name, value.value_or(""));
    }
    instruction.arguments = rest;
    const std::string acting =
        instruction.keyword == "ONBUILD" ? to_upper(cut_word(rest).before) : instruction.keyword;
    if (is_one_of(acting, {"RUN", "COPY", "ADD"}) && !instruction.as_list()) read_documents(instruction);
  }

  void read_documents(Instruction& instruction) {
    const auto words = Lexicon().split_words(instruction.arguments);
    for (size_t i = 0; i < words.size(); ++i) {
      std::string_view word = words[i];
      word.remove_prefix(std::min(word.find_first_not_of("0123456789"), word.size()));
      if (!word.starts_with("<<")) continue;
      const bool strips_tabs = word.starts_with("<<-");
      word.remove_prefix(strips_tabs ? 3 : 2);
      if (word.empty() && i + 1 < words.size()) word = words[++i];
      if (word.empty() || word.find('<') != std::string_view::npos) continue;
      HereDocument document{std::string(word), "", word.find_first_of("'\"") == std::string_view::npos};
      std::erase_if(document.name, [](char c) { return c == '\'' || c == '"' || c == '\\'; });
      for (;; ++next_) {
        if (next_ >= lines_.size())
          fail(Code::invalid_request, "the here-document {} has no end", quote(document.name));
        std::string_view line = lines_[next_];
        while (strips_tabs && line.starts_with('\t')) line.remove_prefix(1);
        if (line == document.name) break;
        document.content.append(line).append("\n");
      }
      ++next_;
      instruction.documents.push_back(std::move(document));
    }
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  Lexicon& lexicon_;
};

}  // namespace

std::optional<std::vector<std::string>> Instruction::as_list() const {
  if (!arguments.starts_with('[')) return std::nullopt;
  try {
    return decode<std::vector<std::string>>(arguments);
  } catch (const Error&) {
    return std::nullopt;  // It is for the shell then, as in: [ -f x ] && ...
  }
}

std::optional<std::string> Instruction::option(std::string_view name) const {
  const auto found =
      std::find_if(options.rbegin(), options.rend(), [&](const auto& each) { return each.first == name; });
  return found != options.rend() ? std::optional(found->second) : std::nullopt;
}

bool Instruction::flag(std::string_view name, bool otherwise) const {
  const auto value = option(name);
  return value ? parse_flag("--" + std::string(name), *value) : otherwise;
}

std::string Instruction::with_documents() const {
  std::string whole = arguments;
  for (const auto& document : documents) whole.append("\n").append(document.content).append(document.name);
  return whole;
}

bool parse_flag(std::string_view name, std::string_view value) {
  const std::string word = to_lower(value);
  if (!is_one_of(word, {"", "true", "t", "1", "false", "f", "0"}))
    fail(Code::invalid_request, "{} takes true or false, not {}", name, quote(value));
  return !is_one_of(word, {"false", "f", "0"});
}

void Instruction::blame(const Error& error) const {
  fail(error.code(), "line {} of the Dockerfile: {}", line, error.what());
}

std::vector<Instruction> read_instructions(std::string_view text, Lexicon& lexicon) {
  if (text.size() > kMaxBytes) fail(Code::too_large, "the Dockerfile is longer than {} bytes", kMaxBytes);
  if (text.find('\0') != std::string_view::npos)
    fail(Code::invalid_request, "the Dockerfile has a NUL byte: save it as UTF-8, not as UTF-16");
  return LineReader(without_bom(text), lexicon).run();
}

}  // namespace airlock::service
