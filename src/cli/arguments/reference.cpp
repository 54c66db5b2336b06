#include "cli/arguments/reference.h"

#include <algorithm>

#include "base/os/process.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

constexpr std::string_view kManual =
#include "airlock.1.in.inc"
    ;

std::string roff(std::string text) {
  replace_all(text, "\\", "\\e");
  replace_all(text, "-", "\\-");
  replace_all(text, "'", "\\(aq");
  return "\\&" + text;
}

Strings names_of(const CLI::Option& option) {
  Strings names;
  for (const auto& name : option.get_snames()) names.push_back("-" + name);
  for (const auto& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

bool takes_value(const CLI::Option& option) { return option.get_expected_min() > 0; }

std::string describe_commands(const CLI::App& command, const std::string& path) {
  std::string text;
  for (const CLI::App* inner : command.get_subcommands({}))
    text += describe_commands(*inner, path + " " + inner->get_name());
  if (!text.empty()) return text;

  std::string usage = path;
  for (const CLI::Option* option : command.get_options()) {
    if (option->check_lname("help") || option->check_lname("project")) continue;
    // CLI11 adds a range to the name of a value that has one.
    const std::string type = option->get_type_name();
    std::string names = join(names_of(*option), ", ");
    if (!names.empty() && takes_value(*option)) names += " " + type.substr(0, type.find(":INT"));
    if (option->get_positional()) {
      const std::string name = option->get_name(true) + (option->get_expected_max() > 2 ? "..." : "");
      usage += option->get_required() ? " " + name : " [" + name + "]";
      if (names.empty()) names = option->get_name(true);
    }
    text += fmt::format(".TP\n.B \"{}\"\n{}\n", roff(names), roff(option->get_description()));
  }
  return fmt::format(".SS \"{}\"\n{}.\n{}", roff(usage), roff(command.get_description()), text);
}

// From a daemon that is running already. Whatever goes wrong, a prompt is no place to say so.
Strings names_in(const api::Target& collection) {
  Strings names;
  try {
    if (!environment_variable("AIRLOCK_URL") && !is_daemon_running(admin::find_home())) return {};
    for (const auto& item : connect().list(collection))
      names.push_back(text_of(item, item.at("name").is_null() ? "id" : "name"));
  } catch (const Error&) {
    return {};
  }
  // A shell would read any other.
  std::erase_if(names, [](const std::string& name) { return !is_word(name, "-_.:/@"); });
  return names;
}

Strings values_for(const CLI::Option& option) {
  if (option.check_lname("project")) return names_in(api::kListProjects());
  if (option.check_lname("template")) return names_in(api::kListTemplates());
  if (option.check_lname("secret")) return names_in(api::kListSecrets());
  if (option.get_name(true) == "SANDBOX") return names_in(api::kListSandboxes());
  if (option.get_name(true) == "SNAPSHOT") return names_in(api::kListSnapshots());
  // Such as "suspend|remove".
  Strings choices;
  const std::string type = option.get_type_name();
  for (const auto choice : split(type, '|')) {
    if (!choice.empty() && to_lower(choice) == choice) choices.emplace_back(choice);
  }
  return choices;
}

Strings candidates_after(const CLI::App& program, std::span<const std::string> words, std::string_view last) {
  const CLI::App* command = &program;
  const CLI::Option* awaiting = nullptr;
  size_t positionals = 0;
  for (const auto& word : words) {
    if (word == "--") return {};
    if (std::exchange(awaiting, nullptr) != nullptr) continue;
    const auto inner =
        command->get_subcommands([&](const CLI::App* each) { return each->get_name() == word; });
    if (!inner.empty()) {
      command = inner.front();
    } else if (!word.starts_with('-')) {
      ++positionals;
    } else if (const CLI::Option* option = command->get_option_no_throw(word);
               option != nullptr && takes_value(*option)) {
      awaiting = option;
    }
  }
  if (awaiting != nullptr) return values_for(*awaiting);
  Strings candidates;
  if (last.starts_with('-')) {
    for (const CLI::Option* option : command->get_options())
      std::ranges::copy(names_of(*option), std::back_inserter(candidates));
    return candidates;
  }
  for (const CLI::App* inner : command->get_subcommands({})) candidates.push_back(inner->get_name());
  for (const CLI::Option* option :
       command->get_options([](const CLI::Option* each) { return each->get_positional(); })) {
    if (positionals-- == 0 || option->get_expected_max() > 1) return values_for(*option);
  }
  return candidates;
}

}  // namespace

int print_manual(const CLI::App& program) {
  std::string page(trim(kManual));
  replace_all(page, "%VERSION%", AIRLOCK_VERSION);
  replace_all(page, "%COMMANDS%", trim(describe_commands(program, "airlock")));
  print_line(page);
  return 0;
}

int print_completions(const CLI::App& program, const Strings& words) {
  if (words.empty()) return 0;
  for (const auto& candidate :
       candidates_after(program, std::span(words).first(words.size() - 1), words.back())) {
    if (candidate.starts_with(words.back())) print_line(candidate);
  }
  return 0;
}

}  // namespace airlock::cli
