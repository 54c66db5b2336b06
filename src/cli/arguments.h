#pragma once

namespace airlock::cli {

// Parses the command line, runs what it asks for, and returns the exit status.
int run_command_line(int argc, char** argv);

}  // namespace airlock::cli
