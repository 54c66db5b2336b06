#include "image/dockerfile.h"

#include <algorithm>
#include <set>

namespace airlock::image {
namespace {

// The instructions that are supported, each with its options.
const std::map<std::string, std::set<std::string>>& supported() {
  static const std::map<std::string, std::set<std::string>> table{
      {"FROM", {"platform"}},
      {"RUN", {"mount", "network"}},
      {"COPY", {"from", "chown", "chmod", "link"}},
      {"ADD", {"chown", "chmod", "link"}},
      {"ENV", {}},
      {"ARG", {}},
      {"WORKDIR", {}},
      {"USER", {}},
      {"SHELL", {}},
      {"CMD", {}},
      {"ENTRYPOINT", {}},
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
  if (name == "network" && value != "default")
    fail(Code::invalid_request, "RUN --network={} is not supported: the build's policy is for every step",
         printable(value));
  if (name != "mount") return;
  StringMap fields = mount_fields(value);
  const std::string type = fields["type"];
  if (type == "secret") {
    fail(Code::invalid_request,
         "RUN --mount=type=secret is not supported: with --secret NAME, every step can use $NAME through the "
         "gateway");
  }
  if (type != "bind" && ((type != "cache" && type != "tmpfs") || fields.contains("from")))
    fail(Code::invalid_request, "RUN --mount=type={} is not supported, only bind and an empty cache or tmpfs",
         printable(type));
  if (fields["target"].empty()) fail(Code::invalid_request, "RUN --mount needs a target");
}

void check_supported(const Instruction& instruction) {
  const std::string& keyword = instruction.keyword;
  const auto options = supported().find(keyword);
  if (options == supported().end())
    fail(Code::invalid_request, "the instruction {} is {}", quote(keyword),
         keyword == "ONBUILD" ? "not supported" : "unknown");
  for (const auto& [name, value] : instruction.options) {
    if (!options->second.contains(name))
      fail(Code::invalid_request, "{} --{} is not supported", keyword, printable(name));
    if (keyword == "RUN") check_run_option(name, value);
  }
  if (instruction.arguments.empty() && keyword != "CMD" && keyword != "ENTRYPOINT")
    fail(Code::invalid_request, "{} needs an argument", keyword);
  if (keyword == "SHELL" && instruction.as_list().value_or(std::vector<std::string>()).empty())
    fail(Code::invalid_request, R"(SHELL needs a JSON array, such as ["/bin/bash", "-c"])");
}

void add(Dockerfile& file, const Instruction& instruction) {
  check_supported(instruction);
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
    fail(Code::invalid_request, "{} cannot name a stage, or names an earlier one", quote(name));
  file.stages.push_back({instruction, words[0], name});
}

}  // namespace

StringMap mount_fields(std::string_view text) {
  StringMap fields{{"type", "bind"}, {"source", "/"}};
  for (const auto field : split(text, ',')) {
    const auto [raw_key, value] = cut(field, '=');
    const std::string key = to_lower(raw_key);
    fields[key == "dst" || key == "destination" ? "target"
           : key == "src"                       ? "source"
                                                : key] = value.value_or("");
  }
  return fields;
}

std::vector<std::string> sources_named_by(const Instruction& instruction) {
  std::vector<std::string> names;
  for (const auto& [name, value] : instruction.options) {
    if (name == "from") names.push_back(value);
    if (name == "mount" && mount_fields(value).contains("from"))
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

}  // namespace airlock::image
