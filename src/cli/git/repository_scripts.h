// The shell scripts that work on a repository inside a sandbox. Whatever they print is the guest's.
//
// They keep notes in .git/airlock/:
//   commits, trees   what the host has, one id a line
//   from-host        those of the commits that the host has sent
//   edits            a commit of the user's uncommitted changes, as the sandbox got them
//   last-pull        the commit that the last pull made, with the sandbox's HEAD and branch at that time
//   arrival          the files as the sandbox got them, which `airlock diff` compares with
#pragma once

#include "cli/commands/actions.h"
#include "client/client.h"

namespace airlock::cli::scripts {

inline constexpr const char* kUncommittedSubject = "Uncommitted work in sandbox ";
inline constexpr const char* kEditsSubject = "Your uncommitted changes, as the sandbox got them";

// Makes the repository from files that have been uploaded. It is safe to repeat.
std::string unpack();
// Notes the files that have been copied into it since as the user's own.
std::string note_copies();
// Exits with 0 if the repository has nothing that the host lacks.
std::string check_all_pulled();
// Prints the id of a commit that has the working tree, lines of "KEY VALUE", an empty line, and a pack of
// what the host lacks. Its input is the host's commits. It adds nothing to the sandbox's own repository. Its
// arguments are a name, an email address and a subject for that commit, and "all" or "checked-out". With
// "all" the other branches come too, and it prints nothing if there is nothing new.
std::string pack_work();
// Its arguments are the commit that a pull has made, and the sandbox's tree and commits that it brought.
std::string note_pull();

// Prints the repository's owner, and then some commits that it has.
std::string describe_for_push();
// Its arguments are the path of a pack, a branch's name or nothing, that branch's commit in the pack, the
// host's shallow commits, and any word if it may check that branch out. It moves the branch only if no work
// is lost by that. It prints "moved", "has-it", "diverged", or "elsewhere" if the branch has the commit but
// is not checked out.
std::string receive_push();

Strings command_for(const std::string& script, const Strings& arguments = {});

// Runs a script, as root unless `body` names a user, and passes on what it complains of. `body` has more
// fields for the exec call.
void run(
    const client::Client& client, const std::string& sandbox, const Strings& command, api::Exec body,
    const ByteSink& output = [](std::string_view) {});

}  // namespace airlock::cli::scripts
