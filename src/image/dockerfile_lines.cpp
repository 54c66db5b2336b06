#include "image/dockerfile_lines.h"

#include <algorithm>

namespace airlock::image {
namespace {

constexpr size_t kMaxBytes = size_t{1} << 20;

Halves cut_word(std::string_view text) {
  const size_t end = std::min(text.find_first_of(" \t"), text.size());
  return {text.substr(0, end), trim(text.substr(end))};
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
    for (const auto& word : lexicon_.split_words(rest)) {
      if (!word.starts_with("--")) break;
      rest = trim(rest.substr(word.size()));
      if (word == "--") break;
      const auto [name, value] = cut(std::string_view(word).substr(2), '=');
      instruction.options.emplace_back(name, value.value_or(""));
    }
    instruction.arguments = rest;
    const bool may_have_documents =
        instruction.keyword == "RUN" || instruction.keyword == "COPY" || instruction.keyword == "ADD";
    if (may_have_documents && !instruction.as_list()) read_documents(instruction);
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

void Instruction::blame(const Error& error) const {
  fail(error.code(), "line {} of the Dockerfile: {}", line, error.what());
}

std::vector<Instruction> read_instructions(std::string_view text, Lexicon& lexicon) {
  if (text.size() > kMaxBytes) fail(Code::too_large, "the Dockerfile is longer than {} bytes", kMaxBytes);
  if (text.find('\0') != std::string_view::npos)
    fail(Code::invalid_request, "the Dockerfile has a NUL byte: save it as UTF-8, not as UTF-16");
  return LineReader(without_bom(text), lexicon).run();
}

}  // namespace airlock::image
