// Guesses what a mistyped command or option was meant to be.
#pragma once

#include <optional>

#include <CLI/CLI.hpp>

namespace airlock::cli {

// For the first of the words that the program does not know. Empty if it knows all, or has no guess at an
// option.
std::optional<std::string> explain_unknown_word(const CLI::App& program,
                                                const std::vector<std::string>& words);

}  // namespace airlock::cli
