#include "cli/arguments/spelling.h"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "base/text.h"

namespace airlock::cli {
namespace {

// By the word that would be typed, all that has to be typed for it.
using Choices = std::multimap<std::string, std::string>;

// What other programs call Airlock's commands.
std::string_view usual_synonym(std::string_view word) {
  if (word == "list") return "ls";
  if (is_one_of(word, {"remove", "delete", "destroy"})) return "rm";
  if (is_one_of(word, {"start", "unpause", "wake"})) return "resume";
  if (is_one_of(word, {"sh", "bash", "attach"})) return "shell";
  return word == "copy" ? "cp" : word;
}

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the other.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector table(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      table[i][j] = i == 0 || j == 0 ? i + j
                                     : std::min({table[i - 1][j] + 1, table[i][j - 1] + 1,
                                                 table[i - 1][j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        table[i][j] = std::min(table[i][j], table[i - 2][j - 2] + 1);
    }
  }
  return table[a.size()][b.size()];
}

// Of those that are equally near, the shortest.
std::optional<std::string> nearest(std::string_view word, const Choices& choices) {
  std::optional<std::string> best;
  std::pair<size_t, size_t> best_rank{1 + (word.size() / 5), SIZE_MAX};
  for (const auto& [name, whole] : choices) {
    const size_t distance = edit_distance(word.substr(0, 64), name);
    const bool is_start = word.size() >= 4 && name.starts_with(word);
    const std::pair rank(is_start ? std::min<size_t>(distance, 1) : distance, whole.size());
    if (rank < best_rank) std::tie(best_rank, best) = std::pair(rank, whole);
  }
  return best;
}

Choices commands_under(const CLI::App& command, const std::string& path) {
  Choices choices;
  for (const CLI::App* inner : command.get_subcommands({})) {
    choices.emplace(inner->get_name(), path + " " + inner->get_name());
    choices.merge(commands_under(*inner, path + " " + inner->get_name()));
  }
  return choices;
}

Choices options_of(const CLI::App& command) {
  Choices choices;
  for (const CLI::Option* option : command.get_options()) {
    for (const auto& name : option->get_lnames()) choices.emplace("--" + name, "--" + name);
  }
  return choices;
}

}  // namespace

std::optional<std::string> explain_unknown_word(const CLI::App& program,
                                                const std::vector<std::string>& words) {
  const CLI::App* command = &program;
  std::string path = "airlock";
  for (size_t at = 0; at < words.size() && words[at] != "--"; ++at) {
    const std::string& word = words[at];
    if (word == "--project") ++at;
    if (const std::string name(cut(word, '=').before);
        word.starts_with("--") && !options_of(*command).contains(name)) {
      const auto guess = nearest(name, options_of(*command));
      if (!guess) return std::nullopt;
      return fmt::format("{} has no option {}; did you mean {}?", path, quote(name), *guess);
    }
    if (word.starts_with('-') || command->get_subcommands({}).empty()) continue;
    const auto named =
        command->get_subcommands([&](const CLI::App* inner) { return inner->check_name(word); });
    if (named.empty()) {
      const auto guess = nearest(usual_synonym(to_lower(word)), commands_under(*command, path));
      return fmt::format("{} is not a command of {}; {}", quote(word), path,
                         guess ? fmt::format("did you mean '{}'?", *guess) : path + " --help lists them");
    }
    command = named.front();
    path += " " + word;
  }
  return std::nullopt;
}

}  // namespace airlock::cli
