// `airlock console`, and the subcommands of `airlock session`.
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/process.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"
#include "net/url.h"

namespace airlock::cli {

namespace {

// Other users can read a program's arguments, so the link goes through a file in the user's private folder.
void open_in_browser(const std::string& url) {
  const auto opener = find_program("xdg-open");
  const auto folder = environment_variable("XDG_RUNTIME_DIR");
  const bool has_desktop = environment_variable("DISPLAY") || environment_variable("WAYLAND_DISPLAY");
  if (!opener || !folder || !has_desktop || !url.starts_with("http") || !is_word(url, ":/.-_#=[]")) return;
  const Path page = Path(*folder) / "airlock-console.html";
  write_all(open_file(page, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600).get(),
            fmt::format("<!doctype html><meta http-equiv=\"refresh\" content=\"0; url={}\">\n", url));
  Process::spawn({.argv = {*opener, page}, .new_session = true}).disown();
}

}  // namespace

void open_console(bool only_print) {
  const api::SignInLink link = connect().call(api::kCreateSignInLink());
  print_line(printable(link.url));
  if (::isatty(STDOUT_FILENO) == 0) return;
  print_notice("this link signs one browser in, within the next ten minutes");
  if (!only_print) open_in_browser(link.url);
  const auto url = Url::parse(link.url);
  if (url && url->host == "127.0.0.1" && url->port && environment_variable("SSH_CONNECTION"))
    print_notice(fmt::format("from another machine, first forward the port: ssh -L {0}:127.0.0.1:{0} HOST",
                             *url->port));
}

void list_sessions(const ListOptions& format) {
  const auto to_row = [](const api::Session& session) -> Strings {
    Strings roles;
    for (const ProjectRole& held : session.roles)
      roles.push_back(held.role == Role::operator_ ? "operator" : held.project + ":" + text_of(held.role));
    return {session.id, session.actor, text_of(session.method), join(roles, ","),
            text_of(session.expires_at)};
  };
  print_list<api::Session>(connect().list(api::kListSessions()), format,
                           {"ID", "WHO", "BY", "ROLES", "EXPIRES"}, to_row);
}

}  // namespace airlock::cli
