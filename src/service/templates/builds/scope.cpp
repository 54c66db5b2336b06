#include "service/templates/builds/scope.h"

#include <algorithm>

#include "base/os/arch.h"
#include "base/os/fd.h"
#include "base/os/file_mode.h"
#include "model/validation.h"
#include "service/templates/builds/download.h"

namespace airlock::service {
namespace {

// It is not part of any layer.
constexpr const char* kScriptPlace = "/dev/airlock-script";

// The name of its here-document is the next word.
bool is_bare_marker(std::string_view word) { return word == "<<" || word == "<<-"; }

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

Scope Scope::starting_from(const TemplateRecord& base) const {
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
  next.triggers_.clear();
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
  } else if (keyword == "ONBUILD") {
    triggers_.push_back(instruction.with_documents());
  } else if (keyword == "CMD") {
    defaults_.cmd = command();
    has_own_cmd_ = true;
  } else if (keyword == "ENTRYPOINT") {
    defaults_.entrypoint = command();
    // An inherited CMD was meant for another program.
    if (!has_own_cmd_) defaults_.cmd.clear();
  }
  validate_env(variables_);
  validate_defaults(defaults_);
}

SecretMount Scope::secret_mount(StringMap fields) const {
  SecretMount secret{.id = fields.contains("source") ? fields["source"] : fields["id"],
                     .target = fields["target"],
                     .env = fields["env"],
                     .required = fields.contains("required") && parse_flag("required", fields["required"])};
  if (secret.id.empty()) secret.id = Path(secret.target).filename();
  if (secret.id.empty()) fail(Code::invalid_request, "RUN --mount=type=secret needs an id or a target");
  if (secret.target.empty() && secret.env.empty())
    secret.target = "/run/secrets" / Path(secret.id).filename();
  if (!secret.target.empty()) secret.target = absolute(secret.target);
  const auto number = [&](const char* field, int base, uint32_t otherwise) {
    const auto value = fields.contains(field) ? parse_integer<uint32_t>(fields[field], base) : otherwise;
    if (!value) fail(Code::invalid_request, "a mount's {} cannot be {}", field, quote(fields[field]));
    return *value;
  };
  secret.mode = number("mode", 8, secret.mode) & 0777;
  secret.owner = fmt::format("{}:{}", number("uid", 10, 0), number("gid", 10, 0));
  return secret;
}

void Scope::add_mount(RunStep& step, std::string_view option) const {
  StringMap fields = mount_fields(option);
  for (auto& [key, value] : fields) {
    if (key != "from") value = expand(value);
  }
  const std::string type = to_lower(fields["type"]);
  if (type == "secret") return step.secrets.push_back(secret_mount(fields));
  if (type == "ssh") {
    if (!fields.contains("required") || !parse_flag("required", fields["required"])) return;
    fail(Code::invalid_request,
         "a required ssh mount is not supported, since a build gets no SSH agent: use HTTPS and --secret");
  }
  if (!is_one_of(type, {"bind", "cache", "tmpfs"}))
    fail(Code::invalid_request, "RUN --mount has no type {}", quote(type));
  if (fields["target"].empty()) fail(Code::invalid_request, "RUN --mount needs a target");
  const auto from = fields["from"].empty() ? std::nullopt : std::optional(fields["from"]);
  // A cache may be lost at any time, so a copy of what it starts with will do.
  step.mounts.push_back({type == "cache" && from ? "bind" : type, absolute(fields["target"]), from,
                         fields["source"].empty() ? "/" : fields["source"],
                         fields["id"].empty() ? absolute(fields["target"]) : fields["id"]});
}

RunStep Scope::run_step(const Instruction& instruction) const {
  RunStep step{.env = variables_,
               .workdir = defaults_.workdir,
               .user = defaults_.user,
               .without_network = instruction.option("network") == "none"};
  for (const auto& [name, value] : instruction.options) {
    if (name == "mount") add_mount(step, value);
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
    step.argv = instruction.as_list().value_or(in_shell(instruction.with_documents()));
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
                      .unpack_archives = instruction.flag("unpack", instruction.keyword == "ADD"),
                      .keep_parents = instruction.flag("parents")};
  words.pop_back();
  for (size_t i = 0; i < words.size(); ++i) {
    if (is_bare_marker(words[i])) {
      ++i;
    } else if (!words[i].starts_with("<<") || instruction.documents.empty()) {
      job.sources.push_back(expand(words[i]));
    }
  }
  if (const auto remote = std::ranges::find_if(job.sources, is_remote);
      remote != job.sources.end() && instruction.keyword == "COPY")
    fail(Code::invalid_request, "COPY cannot take a URL, {}: use ADD", quote(*remote));
  if (const auto checksum = instruction.option("checksum");
      checksum && (job.sources.size() != 1 || !is_remote(job.sources[0])))
    fail(Code::invalid_request, "--checksum can be used only when the source is exactly one URL");
  for (const auto& [name, value] : instruction.options) {
    if (name == "exclude") job.excluded.push_back(expand(value));
  }
  for (const auto& document : instruction.documents) {
    if (document.name.empty() || document.name.find('/') != std::string::npos || document.name == "." ||
        document.name == "..")
      fail(Code::invalid_request,
           "{} cannot name a file: a here-document's name must be a file name, without '/'",
           quote(document.name));
    job.documents[document.name] =
        document.expands ? lexicon_.expand_document(document.content, variables_) : document.content;
  }
  if (const std::string owner = expand(instruction.option("chown").value_or("")); !owner.empty())
    job.owner = owner;
  if (const std::string mode = expand(instruction.option("chmod").value_or("")); !mode.empty()) {
    changed_mode(0, mode);
    job.mode = mode;
  }
  return job;
}

}  // namespace airlock::service
