#include "image/scope.h"

#include <algorithm>

#include "base/arch.h"
#include "sandbox/validation.h"

namespace airlock::image {
namespace {

// It is not part of any layer.
constexpr const char* kScriptPlace = "/dev/airlock-script";

// The name of its here-document is the next word.
bool is_bare_marker(std::string_view word) { return word == "<<" || word == "<<-"; }

bool is_remote(std::string_view source) {
  return source.find("://") != std::string_view::npos || source.starts_with("git@");
}

}  // namespace

Scope::Scope(const Dockerfile& file, StringMap given) : lexicon_(file.lexicon), given_(std::move(given)) {
  for (const std::string side : {"BUILD", "TARGET"}) {
    variables_.insert({{side + "PLATFORM", fmt::format("linux/{}", arch::kDebianName)},
                       {side + "OS", "linux"},
                       {side + "ARCH", std::string(arch::kDebianName)},
                       {side + "VARIANT", ""}});
  }
  for (const auto& instruction : file.global_args) {
    try {
      apply(instruction);
    } catch (const Error& error) {
      instruction.blame(error);
    }
  }
  global_args_ = variables_;
}

Scope Scope::starting_from(const store::TemplateRecord& base) const {
  Scope next = *this;
  next.defaults_ = base.defaults;
  next.defaults_.env.emplace("PATH", wire::kDefaultPath);
  if (next.defaults_.workdir.empty()) next.defaults_.workdir = "/";
  next.variables_ = next.defaults_.env;
  next.shell_ = base.shell;
  return next;
}

Scope Scope::continued() const {
  Scope next = *this;
  next.has_own_cmd_ = false;
  return next;
}

std::string Scope::absolute(const std::string& path) const {
  return (Path(defaults_.workdir) / path).lexically_normal();
}

std::vector<std::string> Scope::in_shell(std::string command) const {
  auto argv = shell_.empty() ? std::vector<std::string>{"/bin/sh", "-c"} : shell_;
  argv.push_back(std::move(command));
  return argv;
}

void Scope::set_env(const std::string& arguments) {
  // All values are those from before this instruction.
  const StringMap before = variables_;
  const auto set = [&](std::string_view name, std::string_view value) {
    const std::string key = lexicon_.expand(name, before);
    variables_[key] = defaults_.env[key] = lexicon_.expand(value, before);
  };
  const auto words = lexicon_.split_words(arguments);
  if (words.size() > 1 && words[0].find('=') == std::string::npos)
    return set(words[0], trim(std::string_view(arguments).substr(words[0].size())));
  for (const auto& word : words) {
    const auto [name, value] = cut(word, '=');
    if (!value) fail(Code::invalid_request, "ENV takes NAME=VALUE, and {} has no '='", quote(word));
    set(name, *value);
  }
}

void Scope::declare_args(const std::string& arguments) {
  for (const auto& word : lexicon_.split_words(arguments)) {
    const auto [raw_name, value] = cut(word, '=');
    const std::string name = expand(raw_name);
    if (given_.contains(name)) {
      variables_[name] = given_.at(name);
    } else if (value) {
      variables_[name] = expand(*value);
    } else if (global_args_.contains(name)) {
      variables_[name] = global_args_.at(name);
    }
  }
}

void Scope::apply(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  const auto command = [&] {
    if (instruction.arguments.empty()) return std::vector<std::string>();
    return instruction.as_list().value_or(in_shell(instruction.arguments));
  };
  if (keyword == "ENV") {
    set_env(instruction.arguments);
  } else if (keyword == "ARG") {
    declare_args(instruction.arguments);
  } else if (keyword == "WORKDIR") {
    defaults_.workdir = absolute(expand(instruction.arguments));
    if (defaults_.workdir.size() > 1 && defaults_.workdir.ends_with('/')) defaults_.workdir.pop_back();
  } else if (keyword == "USER") {
    defaults_.user = expand(instruction.arguments);
  } else if (keyword == "SHELL") {
    shell_ = instruction.as_list().value();
  } else if (keyword == "CMD") {
    defaults_.cmd = command();
    has_own_cmd_ = true;
  } else if (keyword == "ENTRYPOINT") {
    defaults_.entrypoint = command();
    // An inherited CMD was meant for another program.
    if (!has_own_cmd_) defaults_.cmd.clear();
  }
  sandbox::validate_env(variables_);
  sandbox::validate_defaults(defaults_);
}

RunStep Scope::run_step(const Instruction& instruction) const {
  RunStep step{.env = variables_, .workdir = defaults_.workdir, .user = defaults_.user};
  for (const auto& [name, value] : instruction.options) {
    if (name != "mount") continue;
    StringMap fields = mount_fields(value);
    step.mounts.push_back({fields["type"], absolute(expand(fields["target"])),
                           fields.contains("from") ? std::optional(fields["from"]) : std::nullopt,
                           expand(fields["source"])});
  }
  const auto& documents = instruction.documents;
  const auto words = lexicon_.split_words(instruction.arguments);
  const bool is_only_a_document = documents.size() == 1 && words[0].starts_with("<<") &&
                                  words.size() == (is_bare_marker(words[0]) ? 2 : 1);
  if (is_only_a_document && documents[0].content.starts_with("#!")) {
    step.script = documents[0].content;
    step.argv = {kScriptPlace};
  } else if (is_only_a_document) {
    step.argv = in_shell(documents[0].content);
  } else {
    // The shell reads the documents itself.
    std::string command = instruction.arguments;
    for (const auto& document : documents)
      command.append("\n").append(document.content).append(document.name);
    step.argv = instruction.as_list().value_or(in_shell(command));
  }
  return step;
}

wire::CopyFiles Scope::copy_step(const Instruction& instruction) const {
  if (instruction.keyword == "WORKDIR") {
    return {.destination = defaults_.workdir,
            .owner = defaults_.user.empty() ? std::nullopt : std::optional(defaults_.user)};
  }
  auto words = instruction.as_list().value_or(lexicon_.split_words(instruction.arguments));
  if (words.size() < 2 || words.back().starts_with("<<"))
    fail(Code::invalid_request, "{} needs a source and a destination", instruction.keyword);
  wire::CopyFiles job{.destination = absolute(expand(words.back())),
                      .from_context = !instruction.option("from"),
                      .unpack_archives = instruction.keyword == "ADD"};
  words.pop_back();
  for (size_t i = 0; i < words.size(); ++i) {
    if (is_bare_marker(words[i])) {
      ++i;
    } else if (!words[i].starts_with("<<") || instruction.documents.empty()) {
      job.sources.push_back(expand(words[i]));
    }
  }
  if (const auto remote = std::ranges::find_if(job.sources, is_remote); remote != job.sources.end()) {
    fail(Code::invalid_request,
         "{} of a URL, {}, is not supported: fetch it with RUN, under the build's policy",
         instruction.keyword, quote(*remote));
  }
  for (const auto& document : instruction.documents) {
    if (document.name.empty() || document.name.find('/') != std::string::npos || document.name == "." ||
        document.name == "..")
      fail(Code::invalid_request, "{} cannot name a file", quote(document.name));
    job.documents[document.name] =
        document.expands ? lexicon_.expand_document(document.content, variables_) : document.content;
  }
  if (const std::string owner = expand(instruction.option("chown").value_or("")); !owner.empty())
    job.owner = owner;
  if (const auto mode = instruction.option("chmod")) {
    job.mode = parse_integer<uint32_t>(expand(*mode), 8);
    if (!job.mode || *job.mode > 07777)
      fail(Code::invalid_request, "--chmod is supported only in octal, like 755");
  }
  return job;
}

}  // namespace airlock::image
