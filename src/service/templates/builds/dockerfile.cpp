#include "service/templates/builds/dockerfile.h"

#include <algorithm>
#include <set>

namespace airlock::service {
namespace {

// The instructions that are supported, each with its options.
const std::map<std::string, std::set<std::string>>& supported() {
  static const std::map<std::string, std::set<std::string>> table{
      {"FROM", {"platform"}},
      {"RUN", {"mount", "network", "security"}},
      {"COPY", {"from", "chown", "chmod", "link", "parents", "exclude"}},
      {"ADD", {"chown", "chmod", "link", "exclude", "checksum", "unpack", "keep-git-dir"}},
      {"ENV", {}},
      {"ARG", {}},
      {"WORKDIR", {}},
      {"USER", {}},
      {"SHELL", {}},
      {"CMD", {}},
      {"ENTRYPOINT", {}},
      {"ONBUILD", {}},
      // These only describe the image.
      {"LABEL", {}},
      {"MAINTAINER", {}},
      {"EXPOSE", {}},
      {"VOLUME", {}},
      {"STOPSIGNAL", {}},
      {"HEALTHCHECK", {"interval", "timeout", "start-period", "start-interval", "retries"}}};
  return table;
}

void check_run_option(const std::string& name, const std::string& value) {
  if ((name == "network" && !is_one_of(value, {"default", "none", "host"})) ||
      (name == "security" && !is_one_of(value, {"sandbox", "insecure"})))
    fail(Code::invalid_request, "RUN --{} cannot be {}", name, quote(value));
  if (name == "mount") mount_fields(value);
}

void check_options(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  std::set<std::string> seen;
  for (const auto& [name, value] : instruction.options) {
    if (!supported().at(keyword).contains(name))
      fail(Code::invalid_request, "{} --{} is not supported", keyword, printable(name));
    if (!seen.insert(name).second && !is_one_of(name, {"mount", "exclude"}))
      fail(Code::invalid_request, "{} has --{} twice", keyword, name);
    if (is_one_of(name, {"link", "parents", "unpack", "keep-git-dir"})) instruction.flag(name);
    if (keyword == "RUN") check_run_option(name, value);
  }
}

void check_syntax(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  if (!supported().contains(keyword))
    fail(Code::invalid_request, "the instruction {} is unknown", quote(keyword));
  if (instruction.arguments.empty() && keyword != "CMD" && keyword != "ENTRYPOINT")
    fail(Code::invalid_request, "{} needs an argument", keyword);
  if (keyword == "SHELL" && instruction.as_list().value_or(std::vector<std::string>()).empty())
    fail(Code::invalid_request, R"(SHELL needs a JSON array, such as ["/bin/bash", "-c"])");
}

// As Go's CSV reader has them: a field may be in quotes, where "" stands for one.
std::vector<std::string> comma_separated(std::string_view text) {
  std::vector<std::string> fields(1);
  for (bool is_quoted = false; !text.empty();) {
    const char next = take_up_to(text, 1)[0];
    if (next == '"' && is_quoted && text.starts_with('"')) {
      fields.back() += take_up_to(text, 1);
    } else if (next == '"' && (is_quoted || fields.back().empty())) {
      is_quoted = !is_quoted;
    } else if (next == ',' && !is_quoted) {
      fields.emplace_back();
    } else {
      fields.back() += next;
    }
  }
  return fields;
}

void add(Dockerfile& file, const Instruction& instruction) {
  check_syntax(instruction);
  if (instruction.keyword == "ONBUILD") parse_trigger(instruction.with_documents(), instruction.line);
  if (instruction.keyword != "FROM") {
    if (file.stages.empty() && instruction.keyword != "ARG")
      fail(Code::invalid_request, "only ARG can come before FROM");
    (file.stages.empty() ? file.global_args : file.stages.back().steps).push_back(instruction);
    return;
  }
  const auto words = file.lexicon.split_words(instruction.arguments);
  if (words.size() != 1 && (words.size() != 3 || to_upper(words[1]) != "AS"))
    fail(Code::invalid_request, "write it as FROM IMAGE, or FROM IMAGE AS NAME");
  const std::string name = words.size() == 3 ? to_lower(words[2]) : "";
  if (!name.empty() && (!is_letter(name[0]) || !is_word(name, "-_.") || file.find_stage(name)))
    fail(Code::invalid_request,
         "{} cannot name a stage, or names an earlier one: a stage's name must be unique, start with a "
         "letter, and have only letters, digits, '-', '_' and '.'",
         quote(name));
  file.stages.push_back({instruction, words[0], name});
}

}  // namespace

StringMap mount_fields(std::string_view text) {
  StringMap fields{{"type", "bind"}};
  for (const auto& field : comma_separated(text)) {
    const auto [raw_key, value] = cut(field, '=');
    std::string key = to_lower(raw_key);
    if (key == "dst" || key == "destination") key = "target";
    if (key == "src") key = "source";
    // Podman's, for labels and owners on its host.
    if (is_one_of(key, {"z", "relabel", "u"})) continue;
    if (!is_one_of(key, {"type", "from", "source", "target", "id", "env", "required", "mode", "uid", "gid",
                         "size", "sharing", "ro", "readonly", "rw", "readwrite"}))
      fail(Code::invalid_request, "RUN --mount has no field {}", quote(raw_key));
    fields[key] = value.value_or("");
  }
  return fields;
}

Instruction parse_trigger(std::string_view text, size_t line) {
  Lexicon lexicon;
  auto instructions = read_instructions(text, lexicon);
  if (instructions.size() != 1 || is_one_of(instructions[0].keyword, {"ONBUILD", "FROM", "MAINTAINER"}))
    fail(Code::invalid_request,
         "ONBUILD cannot have {}: it takes one instruction, other than ONBUILD, FROM or MAINTAINER",
         quote(text));
  check_syntax(instructions[0]);
  instructions[0].line = line;
  return instructions[0];
}

void require_supported(const Instruction& instruction) {
  try {
    check_options(instruction);
  } catch (const Error& error) {
    instruction.blame(error);
  }
}

void require_supported(const Stage& stage) {
  require_supported(stage.from);
  for (const auto& instruction : stage.steps) require_supported(instruction);
}

std::vector<std::string> sources_named_by(const Instruction& instruction) {
  std::vector<std::string> names;
  for (const auto& [name, value] : instruction.options) {
    if (name == "from") names.push_back(value);
    if (name == "mount" && !mount_fields(value)["from"].empty())
      names.push_back(mount_fields(value).at("from"));
  }
  return names;
}

Dockerfile Dockerfile::parse(std::string_view text) {
  Dockerfile file;
  const auto instructions = read_instructions(text, file.lexicon);
  if (instructions.size() > kMaxInstructions)
    fail(Code::too_large, "the Dockerfile has more than {} instructions", kMaxInstructions);
  for (const auto& instruction : instructions) {
    try {
      add(file, instruction);
    } catch (const Error& error) {
      instruction.blame(error);
    }
  }
  if (file.stages.empty()) fail(Code::invalid_request, "the Dockerfile has no FROM");
  return file;
}

std::optional<size_t> Dockerfile::find_stage(std::string_view name) const {
  const auto found = std::ranges::find(stages, to_lower(name), &Stage::name);
  return found != stages.end() && !name.empty() ? std::optional<size_t>(found - stages.begin())
                                                : std::nullopt;
}

size_t Dockerfile::find_target(const std::optional<std::string>& name) const {
  const auto found = name ? find_stage(*name) : stages.size() - 1;
  if (!found) fail(Code::invalid_request, "the Dockerfile has no stage named {}", quote(*name));
  return *found;
}

}  // namespace airlock::service
