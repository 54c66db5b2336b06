// The manual page and the shells' completions. Both come from the parser itself, so they cannot fall behind
// it. Each returns the exit status.
#pragma once

#include <CLI/CLI.hpp>

namespace airlock::cli {

int print_manual(const CLI::App& program);
// `words` follow the program's name, and the last is the one to complete. With nothing printed, it is a
// file's name.
int print_completions(const CLI::App& program, const std::vector<std::string>& words);

}  // namespace airlock::cli
