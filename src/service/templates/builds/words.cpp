#include "service/templates/builds/words.h"

#include <fnmatch.h>

namespace airlock::service {
namespace {

constexpr int kMaxNesting = 32;

bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

class Expander {
 public:
  Expander(std::string_view text, char escape, const StringMap& variables, bool reads_quotes,
           size_t& allowance)
      : whole_(text),
        rest_(text),
        escape_(escape),
        variables_(variables),
        reads_quotes_(reads_quotes),
        allowance_(allowance) {}

  // Up to `stop`, which it takes too, or else to the end. A pattern keeps its escapes, for the matcher.
  std::string read(std::optional<char> stop = {}, bool is_pattern = false) {
    if (++depth_ > kMaxNesting) refuse("its substitutions are nested too deeply");
    std::string result;
    while (!stop || !skip(*stop)) {
      if (rest_.empty() && stop) refuse(fmt::format("a closing {} is missing", *stop));
      if (rest_.empty()) break;
      const char c = take();
      if (c == '$') {
        result += substitute();
      } else if (c == escape_ && !rest_.empty()) {
        if (is_pattern || (!reads_quotes_ && rest_[0] != '$' && rest_[0] != escape_)) result += c;
        result += take();
      } else if (reads_quotes_ && (c == '\'' || c == '"')) {
        result += read_quoted(c);
      } else if (c != escape_) {
        result += c;
      }
    }
    --depth_;
    return result;
  }

 private:
  [[noreturn]] void refuse(std::string_view reason) const {
    fail(Code::invalid_request, "in {}, {}", quote(whole_), reason);
  }
  void spend(size_t bytes) {
    if (bytes > allowance_) fail(Code::invalid_request, "the variables expand to too much text");
    allowance_ -= bytes;
  }

  bool fits_pattern(const std::string& pattern, std::string_view text) {
    spend((pattern.size() + 1) * (text.size() + 1));
    return ::fnmatch(pattern.c_str(), std::string(text).c_str(), 0) == 0;
  }

  std::string without_affix(const std::string& value, const std::string& pattern, bool suffix, bool longest) {
    for (size_t step = 0; step <= value.size(); ++step) {
      const size_t length = longest ? value.size() - step : step;
      const size_t rest = value.size() - length;
      if (fits_pattern(pattern, std::string_view(value).substr(suffix ? rest : 0, length)))
        return value.substr(suffix ? 0 : length, rest);
    }
    return value;
  }

  std::string replaced(std::string_view value, const std::string& pattern, const std::string& by, bool all) {
    std::string result;
    for (bool searching = true; !value.empty();) {
      size_t length = searching ? value.size() : 0;
      while (length > 0 && !fits_pattern(pattern, value.substr(0, length))) --length;
      spend(by.size());
      result += length > 0 ? by : value.substr(0, 1);
      searching = searching && (all || length == 0);
      value.remove_prefix(std::max<size_t>(length, 1));
    }
    return result;
  }

  char take() {
    const char c = rest_.front();
    rest_.remove_prefix(1);
    return c;
  }
  bool skip(char c) { return rest_.starts_with(c) && take() == c; }

  std::string read_quoted(char mark) {
    std::string result;
    while (!skip(mark)) {
      if (rest_.empty()) refuse(fmt::format("a closing {} is missing", mark));
      const char c = take();
      if (mark == '"' && c == '$') {
        result += substitute();
      } else if (mark == '"' && c == escape_ &&
                 (rest_.starts_with('"') || rest_.starts_with('$') || rest_.starts_with(c))) {
        result += take();
      } else {
        result += c;
      }
    }
    return result;
  }

  // A number, one of the shell's special characters, or a name.
  std::string read_name() {
    if (!rest_.empty() && std::string_view("@*#?-$!").find(rest_[0]) != std::string_view::npos)
      return {take()};
    std::string name;
    const bool is_number = !rest_.empty() && is_digit(rest_[0]);
    while (!rest_.empty() && (is_number ? is_digit(rest_[0]) : is_word(rest_.substr(0, 1), "_")))
      name += take();
    return name;
  }

  std::string substitute() {
    const bool braced = skip('{');
    const std::string name = read_name();
    if (name.empty() && !braced) return "$";
    if (name.empty() || (braced && rest_.empty())) refuse("a substitution has no name, or no closing }");
    const auto found = variables_.find(name);
    std::string value = found != variables_.end() ? found->second : "";
    spend(value.size());
    if (!braced || skip('}')) return value;

    const bool needs_text = skip(':');
    const bool is_set = found != variables_.end() && (!needs_text || !value.empty());
    const char operation = rest_.empty() ? '}' : take();
    if (operation == '-' || operation == '+' || operation == '?') {
      const std::string word = read('}');
      if (operation == '?' && !is_set)
        refuse(fmt::format("{} {}", name, word.empty() ? "must be set" : printable(word)));
      if (operation == '+') return is_set ? word : "";
      return is_set ? value : word;
    }
    if (needs_text || (operation != '#' && operation != '%' && operation != '/'))
      refuse("a substitution is of an unknown kind");
    const bool doubled = skip(operation);
    const std::string pattern = read(operation == '/' ? '/' : '}', true);
    if (operation == '/') return replaced(value, pattern, read('}'), doubled);
    return without_affix(value, pattern, operation == '%', doubled);
  }

  std::string_view whole_;
  std::string_view rest_;
  char escape_;
  const StringMap& variables_;
  bool reads_quotes_;
  size_t& allowance_;
  int depth_ = 0;
};

}  // namespace

std::vector<std::string> Lexicon::split_words(std::string_view text) const {
  std::vector<std::string> words(1);
  char open_quote = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (open_quote == 0 && is_space(c)) {
      if (!words.back().empty()) words.emplace_back();
      continue;
    }
    words.back() += c;
    if (c == escape && open_quote != '\'' && at + 1 < text.size()) {
      words.back() += text[++at];
    } else if (c == open_quote) {
      open_quote = 0;
    } else if (open_quote == 0 && (c == '\'' || c == '"')) {
      open_quote = c;
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

std::string Lexicon::expand(std::string_view word, const StringMap& variables) const {
  return Expander(word, escape, variables, /*reads_quotes=*/true, *allowance).read();
}

std::string Lexicon::expand_document(std::string_view text, const StringMap& variables) const {
  return Expander(text, '\\', variables, /*reads_quotes=*/false, *allowance).read();
}

}  // namespace airlock::service
