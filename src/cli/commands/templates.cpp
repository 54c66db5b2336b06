#include "cli/commands/templates.h"

#include <unistd.h>

#include "archive/ignore_file.h"
#include "base/os/files.h"
#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"

namespace airlock::cli {
namespace {

std::string template_path(const std::string& name) {
  if (name.empty()) fail(Code::invalid_request, "the template's name is empty");
  return "/v1/templates/" + percent_encode(name);
}

// The daemon works in another folder.
std::string with_absolute_path(const std::string& source) {
  const auto [scheme, rest] = cut(source, ':');
  if (rest && (scheme == "oci" || scheme == "oci-archive" || scheme == "docker-archive"))
    return fmt::format("{}:{}", scheme, fs::absolute(rest->empty() ? "." : *rest).native());
  const bool is_archive = source.ends_with(".tar") || source.ends_with(".tar.gz") || source.ends_with(".tgz");
  const bool is_path = source.starts_with('.') || (is_archive && !rest);
  return is_path ? fs::absolute(source).lexically_normal().native() : source;
}

// As in a Dockerfile: a JSON array, or else a line for the shell.
Strings parse_command(const std::string& text) {
  try {
    if (trim(text).starts_with('[')) return decode<Strings>(text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is the shell's own "[".
  }
  return {"/bin/sh", "-c", text};
}

json::object template_body(const TemplateOptions& options) {
  json::object body = size_body(options.size);
  body.insert({{"name", to_json(options.name)}, {"mode", "stream"}});
  if (!options.start && !options.ready && !options.ready_port) {
    if (options.start_timeout)
      fail(Code::invalid_request, "--start-timeout needs --start, --ready or --ready-port");
    return body;
  }
  json::object start{{"ready_port", to_json(options.ready_port)}};
  if (options.start) start["argv"] = to_json(parse_command(*options.start));
  if (options.ready) start["ready_argv"] = to_json(parse_command(*options.ready));
  if (options.start_timeout) start["timeout_ms"] = parse_duration(*options.start_timeout).count();
  body["start"] = std::move(start);
  return body;
}

json::object login_of(std::string_view username) {
  return {{"username", username}, {"password", read_hidden_value("Password: ")}};
}

// Shows the events on standard error, and returns the template.
json::value follow(client::Response events, bool only_work = false) {
  bool mid_line = false;
  const auto show = [&](const std::string& line) {
    report((std::exchange(mid_line, false) ? "\n" : "") + printable(line));
  };
  const ScopeExit end_line([&] {
    if (mid_line) report("");
  });
  while (const auto event = events.read_line()) {
    const std::string type = text_of(*event, "type");
    if (type == "template") return event->at("template");
    if (type == "output") {
      const std::string bytes = bytes_in(*event);
      write_all(STDERR_FILENO, bytes);
      mid_line = !bytes.ends_with('\n');
    } else if (type == "step") {
      show(fmt::format("==> {}{}", event->at("cached") == true ? "(cached) " : "", text_of(*event, "text")));
    } else if (type == "status" && (!only_work || event->at("cached") == false)) {
      show(text_of(*event, "text"));
    }
  }
  fail(Code::unreachable, "the daemon's reply ended without a template");
}

void announce(const json::value& made) {
  report("Digest: " + printable(text_of(made, "digest")));
  print_line(printable(text_of(made, "name")));
}

Path find_dockerfile(const Path& folder) {
  for (const char* name : {"Dockerfile", "Containerfile", "dockerfile"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  fail(Code::file_not_found, "{} has no Dockerfile: name one with --file", quote(folder.native()));
}

}  // namespace

std::string provide_image(const client::Client& client, const std::string& source) {
  const json::object body{{"source", with_absolute_path(source)}, {"pull", "missing"}, {"mode", "stream"}};
  return text_of(follow(client.open("POST", "/v1/templates/import", body), true), "name");
}

void import_template(const std::string& source, const TemplateOptions& options) {
  json::object body = template_body(options);
  body["source"] = with_absolute_path(source);
  if (options.username) body["login"] = login_of(*options.username);
  announce(follow(connect().open("POST", "/v1/templates/import", body)));
}

void build_template(const std::string& folder, const TemplateOptions& options, const BuildOptions& build,
                    const TraitOptions& network) {
  if (!fs::is_directory(folder))
    fail(Code::file_not_found, "{} is not a folder to build from", quote(folder));
  if ((build.file == "-") + (network.policy == "-") + (options.username && ::isatty(STDIN_FILENO) == 0) > 1)
    fail(Code::invalid_request,
         "only one of the Dockerfile, the policy and the password can come from standard input");
  for (const auto& secret : network.secrets) {
    if (secret.starts_with("id=") && contains(secret, ","))
      fail(Code::invalid_request,
           "--secret takes a stored secret, so that its value stays outside the build: "
           "store it with airlock secret set NAME --for HOST, and give --secret ID=NAME");
  }
  const Path file = build.file ? Path(*build.file) : find_dockerfile(folder);
  json::object body = template_body(options);
  body.insert({{"dockerfile", file == "-" ? read_all(STDIN_FILENO, kMiB) : read_file(file, kMiB)},
               {"args", parse_env(build.args)},
               {"target", to_json(build.target)},
               {"no_cache", build.no_cache},
               {"pull", build.pull ? "always" : "missing"},
               {"policy", policy_body(network)}});
  if (options.username) {
    const size_t at = options.username->rfind('@');
    if (at == std::string::npos) fail(Code::invalid_request, "for a build, --username takes USER@REGISTRY");
    body["logins"] =
        json::object{{options.username->substr(at + 1), login_of(options.username->substr(0, at))}};
  }
  auto patterns = file == "-" ? std::nullopt : read_file_if_present(file.native() + ".dockerignore");
  if (!patterns) patterns = read_file_if_present(Path(folder) / ".dockerignore");
  if (patterns && patterns->find('\0') != std::string::npos)
    fail(Code::invalid_request, ".dockerignore has a NUL byte: save it as UTF-8, not as UTF-16");
  const IgnoreFile ignored(patterns.value_or(""));
  announce(follow(connect().open_upload("POST", "/v1/templates/build", [&](const ByteSink& send) {
    send(to_text(body) + "\n");
    pack_tar(Path(folder) / ".", ".", send, [&](const std::string& name) { return ignored.judge(name); });
  })));
}

void list_templates(const ListOptions& format) {
  print_list(connect().list("/v1/templates"), format, {"NAME", "DIGEST", "SIZE", "WARM", "CREATED"},
             [](const json::value& item) -> Strings {
               return {text_of(item, "name"), text_of(item, "digest").substr(0, 19),
                       format_bytes(number_of(item, "image_bytes")),
                       item.at("start").is_null() ? "no" : "yes", text_of(item, "created_at")};
             });
}

void inspect_template(const std::string& name) { print_json(connect().call("GET", template_path(name))); }

}  // namespace airlock::cli
