#include "cli/git/repository.h"

#include <algorithm>

#include <unistd.h>

#include "base/os/files.h"
#include "cli/git/lfs.h"
#include "cli/git/repository_scripts.h"
#include "cli/session/reconnect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

constexpr const char* kStaging = "/tmp/airlock-repo";

// Only objects cross, and some of what users take for their files is not in those.
void warn_of_what_stays(const Git& git) {
  if (!git.run({"ls-files", "--", ":(exclude,attr:filter=lfs)", ":(exclude,attr:!filter)",
                ":(exclude,attr:-filter)"})
           .empty())
    print_notice("files that go through a filter other than Git LFS arrive as git stores them");
  if (git.ask({"config", "--get-regexp", "^remote[.].*[.]promisor$"}))
    print_notice("this is a partial clone, so git first fetches the rest of its history");
  const auto untracked =
      git.ask({"ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"});
  const Strings names = words_of(untracked.value_or(""), '\0');
  if (!names.empty())
    print_notice("untracked files stay behind, unless you git add them: " + list_briefly(names));
}

}  // namespace

Repository::Repository(const Path& folder) : git_(folder) {
  head_ = git_.ask({"rev-parse", "--quiet", "--verify", "HEAD^{commit}"}).value_or("");
  warn_of_what_stays(git_);
  for (const auto& path : git_.submodules())
    submodules_.emplace_back(git_.folder() / path).path_in_parent_ = path;
}

void Repository::push_into(const client::Client& client, const std::string& sandbox, const std::string& owner,
                           const Path& folder) const {
  const auto send = [&](std::string_view name, const Fd& file) {
    const std::string path = fmt::format("{}/{}", kStaging, name);
    retrying(client, [&] {
      ::lseek(file.get(), 0, SEEK_SET);
      client.upload(api::kWriteFile(sandbox).with({path}),
                    [&](const ByteSink& sink) { read_to(file.get(), sink); });
    });
  };
  const auto send_output = [&](std::string_view name, const Strings& arguments, std::string_view input = {}) {
    const Fd output = temporary_file();
    git_.pipe(arguments, temporary_file(input).get(), output.get());
    send(name, output);
  };
  const std::string refs =
      git_.run({"for-each-ref", "--format=create %(refname) %(objectname)", "refs/heads", "refs/tags"});
  const auto content_of = [&](const char* name) {
    return read_file_if_present(git_.run({"rev-parse", "--path-format=absolute", "--git-path", name}))
        .value_or("");
  };
  std::string tips = (head_.empty() ? "" : head_ + "\n") + content_of("MERGE_HEAD");
  for (const auto line : split(refs, '\n')) {
    if (!line.empty()) tips.append(line.substr(line.rfind(' ') + 1)).append("\n");
  }
  send("refs", temporary_file(refs.empty() ? "" : refs + "\n"));
  // A pack, since a bundle of a shallow clone cannot be cloned.
  send_output("pack", {"pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout"}, tips);
  send("shallow", temporary_file(content_of("shallow")));
  send("merging", temporary_file(content_of("MERGE_HEAD")));
  if (git_.run({"rev-parse", "--is-inside-work-tree"}) == "true") {
    const std::string base = head_.empty() ? git_.run({"hash-object", "-t", "tree", "--stdin"}) : head_;
    send_output("patch", {"diff-index", "--patch", "--binary", "--ignore-submodules=dirty", base, "--"});
  }
  if (const Strings large = lfs_files(git_); !large.empty()) {
    send("uses-lfs", temporary_file());
    retrying(client, [&] {
      client.upload(api::kWriteArchive(sandbox).with({kStaging + std::string("/lfs")}),
                    [&](const ByteSink& sink) { pack_lfs_objects(git_, large, sink); });
    });
  }

  const auto setting = [&](const char* name) { return git_.ask({"config", name}).value_or(""); };
  scripts::run(client, sandbox,
               scripts::command_for(scripts::unpack(),
                                    {folder, kStaging, git_.run({"rev-parse", "--show-object-format"}), head_,
                                     git_.ask({"symbolic-ref", "--quiet", "HEAD"}).value_or(""),
                                     public_url(setting("remote.origin.url")).value_or(""),
                                     setting("user.name"), setting("user.email"), owner}),
               {.workdir = "/"});
  for (const auto& submodule : submodules_)
    submodule.push_into(client, sandbox, owner, folder / submodule.path_in_parent_);
}

void Repository::note_copies(const client::Client& client, const std::string& sandbox,
                             const Path& folder) const {
  scripts::run(client, sandbox, scripts::command_for(scripts::note_copies()), {.workdir = folder});
  for (const auto& submodule : submodules_)
    submodule.note_copies(client, sandbox, folder / submodule.path_in_parent_);
}

Strings arrived_submodules(const Git& git, const client::Client& client, const std::string& sandbox,
                           const Path& folder) {
  Strings paths = git.submodules();
  std::erase_if(paths, [&](const std::string& path) {
    const auto notes = api::kStatPath(sandbox).with({folder / path / ".git/airlock/commits"});
    try {
      retrying(client, [&] { return client.call(notes); });
      return false;
    } catch (const Error& error) {
      if (error.code() != Code::file_not_found && error.code() != Code::file_error) throw;
      return true;
    }
  });
  return paths;
}

std::string describe_place(const Path& folder) {
  return folder == kRepositoryFolder
             ? ""
             : " of the submodule " + quote(folder.lexically_relative(kRepositoryFolder).native());
}

}  // namespace airlock::cli
