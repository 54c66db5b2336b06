#include "gateway/replies/yaml_scalars.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxLevels = 64;
constexpr size_t kMaxYamlKeyBytes = 64;

std::string_view strip(std::string_view text, std::string_view bytes) {
  take_up_to(text, text.find_first_not_of(bytes));
  return text.substr(0, text.find_last_not_of(bytes) + 1);
}

// Drops a comment, quotes, a tag, an anchor, and the sign that a block of lines follows.
std::string_view bare_value(std::string_view text) {
  text = trim(text.substr(0, text.find(" #")));
  while (!text.empty() && contains("!&|>", text.substr(0, 1))) text = trim(cut(text, ' ').after.value_or(""));
  return strip(text, "\"'\\");
}

// Where the colon after the entry's key is, if it has a key.
size_t end_of_key(std::string_view entry) {
  const size_t after_quote = std::min(entry.find("\":"), entry.size()) + 1;
  return std::min({entry.find(": "), after_quote, entry.ends_with(':') ? entry.size() - 1 : entry.size()});
}

// Up to the next sign of the flow style. Within quotes such a sign is only text.
std::string_view take_entry(std::string_view& line) {
  size_t length = 0;
  for (char quote = 0; length < line.size() && (quote != 0 || !contains("{}[],", line.substr(length, 1)));
       ++length) {
    if (line[length] == quote) {
      quote = 0;
    } else if (quote == 0 && (line[length] == '"' || line[length] == '\'')) {
      quote = line[length];
    }
  }
  return trim(take_up_to(line, length));
}

}  // namespace

std::vector<YamlScalars::Scalar> YamlScalars::in_line(std::string_view line) {
  const size_t indent = take_up_to(line, line.find_first_not_of(' ')).size();
  line = trim(without_bom(line));
  if (line.starts_with("---")) line = trim(line.substr(3));
  if (line.empty() || line.starts_with('#')) return {};
  while (!levels_.empty() && levels_.back().indent >= indent) levels_.pop_back();
  const Level parent = levels_.empty() ? Level{} : levels_.back();
  const bool is_item = line.starts_with("- ");
  if (is_item) line.remove_prefix(2);
  Level level{indent, parent.depth + (is_item ? 3 : 1)};

  std::vector<Scalar> scalars;
  // A brace at the start of a line opens the mapping that the line's indent has counted already.
  size_t depth = level.depth - (line.starts_with('{') ? 1 : 0);
  while (!line.empty()) {
    const std::string_view entry = take_entry(line);
    if (const size_t colon = end_of_key(entry); colon < entry.size()) {
      level.key = strip(entry.substr(0, std::min(colon, kMaxYamlKeyBytes)), "\"': ");
      scalars.push_back({level.key, depth, bare_value(entry.substr(colon + 1))});
    } else if (!is_item) {
      scalars.push_back({parent.key, parent.depth, bare_value(entry)});
    }
    const std::string_view sign = take_up_to(line, 1);
    if (sign == "{" || sign == "[") depth += sign == "{" ? 1 : 2;
    if (sign == "}" || sign == "]") depth -= std::min<size_t>(depth, sign == "}" ? 1 : 2);
  }
  if (levels_.size() < kMaxLevels) levels_.push_back(std::move(level));
  std::erase_if(scalars, [](const Scalar& scalar) { return scalar.text.empty(); });
  return scalars;
}

}  // namespace airlock::gateway
