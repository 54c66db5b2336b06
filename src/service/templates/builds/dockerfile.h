// A Dockerfile that Airlock can build, in stages. There is no I/O here.
#pragma once

#include "service/templates/builds/dockerfile_lines.h"

namespace airlock::service {

inline constexpr size_t kMaxInstructions = 1000;

struct Stage {
  Instruction from;
  std::string base;  // Not yet expanded.
  std::string name;  // In lower case; empty if it has none.
  std::vector<Instruction> steps;
};

struct Dockerfile {
  // Throws invalid_request, with the line. Options are left to require_supported().
  static Dockerfile parse(std::string_view text);
  // By name; the last one if none is given. Throws invalid_request.
  size_t find_target(const std::optional<std::string>& name) const;
  std::optional<size_t> find_stage(std::string_view name) const;

  Lexicon lexicon;
  std::vector<Instruction> global_args;
  std::vector<Stage> stages;
};

// Only for what is built. These throw invalid_request, with the line.
void require_supported(const Instruction& instruction);
void require_supported(const Stage& stage);
// What follows ONBUILD, as an instruction that is said to stand at `line`.
Instruction parse_trigger(std::string_view text, size_t line);

// The value of RUN's --mount, such as "type=cache,target=/x", by key.
StringMap mount_fields(std::string_view text);
// The stages and images that it takes files from.
std::vector<std::string> sources_named_by(const Instruction& instruction);

}  // namespace airlock::service
