// Runs a command in a sandbox as if it were a local one.
#pragma once

#include "cli/commands/actions.h"
#include "cli/session/command_stream.h"
#include "cli/session/relay.h"

namespace airlock::cli {

struct Outcome {
  int status = 0;
  int own_signal = 0;  // The signal that we were sent, if the command died of it.
};

// The body of an exec call. It is apart from attach() so that bad options are refused before a sandbox is
// made.
api::Exec exec_body(const ExecOptions& options);

// Relays standard input, output, signals and the terminal's size until the command ends.
Outcome attach(const client::Client& client, const std::string& sandbox, const ExecOptions& options,
               OnHangup on_hangup = OnHangup::tell_command);

// The same for a running command that has a terminal, which is drawn again first.
Outcome reattach(const client::Client& client, const CommandRef& command);

// Oldest first.
std::vector<api::Command> running_commands(const client::Client& client, const std::string& sandbox);

// Returns the status, or dies of the signal: a shell stops a loop on Ctrl-C only if its child was killed by
// it.
int conclude(Outcome outcome);

// Writes a command's output to our own. Returns the exit status, if the stream has one. If our reader leaves,
// `on_closed` is told which stream it was; without it, that is an error.
std::optional<api::ExitStatus> print_output(CommandStream& output,
                                            const std::function<void(api::OutputStream)>& on_closed = {});

// The command line that has the user's own shell take these arguments, such as {"-l"}.
Strings in_users_shell(const Strings& arguments);

}  // namespace airlock::cli
