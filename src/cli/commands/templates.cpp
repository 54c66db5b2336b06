#include "cli/commands/templates.h"

#include <unistd.h>

#include "archive/ignore_file.h"
#include "base/os/files.h"
#include "base/units.h"
#include "cli/commands/overrides.h"
#include "cli/session/attach.h"
#include "cli/session/connect.h"
#include "cli/session/variables.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"

namespace airlock::cli {
namespace {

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

api::TemplateSettings settings_of(const TemplateOptions& options) {
  api::TemplateSettings settings{.name = options.name, .mode = api::ReplyMode::stream};
  set_size(settings, options.size);
  if (!options.start && !options.ready && !options.ready_port) {
    if (options.start_timeout)
      fail(Code::invalid_request, "--start-timeout needs --start, --ready or --ready-port");
    return settings;
  }
  api::Start start{.ready_port = options.ready_port};
  if (options.start) start.argv = parse_command(*options.start);
  if (options.ready) start.ready_argv = parse_command(*options.ready);
  if (options.start_timeout) start.timeout_ms = parse_duration(*options.start_timeout).count();
  settings.start = start;
  return settings;
}

api::Login login_of(const std::string& username) { return {username, read_hidden_value("Password: ")}; }

// Shows the events on standard error, and returns the template.
api::Template follow(client::Response events, bool only_work = false) {
  bool mid_line = false;
  const auto show = [&](const std::string& line) {
    report((std::exchange(mid_line, false) ? "\n" : "") + printable(line));
  };
  const ScopeExit end_line([&] {
    if (mid_line) report("");
  });
  while (const auto line = events.read_line()) {
    const auto event = client::parse_reply<api::TemplateEvent>(*line);
    const bool is_cached = event.cached.value_or(false);
    if (event.template_) return *event.template_;
    if (event.base64) {
      const std::string bytes = from_base64(*event.base64).value();
      write_all(STDERR_FILENO, bytes);
      mid_line = !bytes.ends_with('\n');
    } else if (event.type == api::TemplateEventType::step) {
      show(fmt::format("==> {}{}", is_cached ? "(cached) " : "", event.text.value_or("")));
    } else if (event.type == api::TemplateEventType::status && !(only_work && is_cached)) {
      show(event.text.value_or(""));
    }
  }
  fail(Code::unreachable, "the daemon's reply ended without a template");
}

void announce(const api::Template& made) {
  report("Digest: " + printable(made.digest));
  print_line(printable(made.name));
}

Path find_dockerfile(const Path& folder) {
  for (const char* name : {"Dockerfile", "Containerfile", "dockerfile"}) {
    if (fs::exists(folder / name)) return folder / name;
  }
  fail(Code::file_not_found, "{} has no Dockerfile: name one with --file", quote(folder.native()));
}

}  // namespace

std::string provide_image(const client::Client& client, const std::string& source) {
  const api::ImportTemplate body{
      {.mode = api::ReplyMode::stream}, with_absolute_path(source), api::Pull::missing};
  return follow(client.open(api::kImportTemplate(), body), /*only_work=*/true).name;
}

void import_template(const std::string& source, const TemplateOptions& options) {
  api::ImportTemplate body{settings_of(options), with_absolute_path(source)};
  if (options.username) body.login = login_of(*options.username);
  announce(follow(connect().open(api::kImportTemplate(), body)));
}

void build_template(const std::string& folder, const TemplateOptions& options, const BuildOptions& build,
                    const SandboxOptions& network) {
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
  api::BuildTemplate body{
      settings_of(options),  file == "-" ? read_all(STDIN_FILENO, kMiB) : read_file(file, kMiB),
      parse_env(build.args), build.target,
      build.no_cache,        build.pull ? api::Pull::always : api::Pull::missing};
  body.policy = policy_of(network);
  if (options.username) {
    const size_t at = options.username->rfind('@');
    if (at == std::string::npos) fail(Code::invalid_request, "for a build, --username takes USER@REGISTRY");
    body.logins[options.username->substr(at + 1)] = login_of(options.username->substr(0, at));
  }
  const IgnoreFile ignored = read_ignore_file(folder, file);
  announce(build_with_progress(connect(), body, [&](const ByteSink& send) {
    pack_tar(Path(folder) / ".", ".", send, [&](const std::string& name) { return ignored.judge(name); });
  }));
}

api::Template build_with_progress(const client::Client& client, api::BuildTemplate body,
                                  const std::function<void(const ByteSink&)>& pack_context) {
  body.mode = api::ReplyMode::stream;
  return follow(client.upload(api::kBuildTemplate(), [&](const ByteSink& send) {
    send(to_text(api::given_fields(body)) + "\n");
    pack_context(send);
  }));
}

IgnoreFile read_ignore_file(const Path& folder, const Path& dockerfile) {
  auto patterns =
      dockerfile == "-" ? std::nullopt : read_file_if_present(dockerfile.native() + ".dockerignore");
  if (!patterns) patterns = read_file_if_present(folder / ".dockerignore");
  if (patterns && patterns->find('\0') != std::string::npos)
    fail(Code::invalid_request, ".dockerignore has a NUL byte: save it as UTF-8, not as UTF-16");
  return IgnoreFile(patterns.value_or(""));
}

void list_templates(const ListOptions& format) {
  const auto to_row = [](const api::Template& item) -> Strings {
    return {item.name, item.digest.substr(0, 19), format_bytes(item.image_bytes), item.start ? "yes" : "no",
            item.created_at.str()};
  };
  print_list<api::Template>(connect().list(api::kListTemplates()), format,
                            {"NAME", "DIGEST", "SIZE", "WARM", "CREATED"}, to_row);
}

void inspect_template(const std::string& name) {
  print_json(connect().open(api::kGetTemplate(name)).read_json());
}

void list_builds(const ListOptions& format) {
  const auto to_row = [](const api::Build& build) -> Strings {
    return {build.id, build.template_, text_of(build.ended_at), build.actor,
            build.succeeded ? "succeeded" : "failed"};
  };
  print_list<api::Build>(connect().list(api::kListBuilds()), format,
                         {"ID", "TEMPLATE", "ENDED", "BY", "RESULT"}, to_row);
}

void print_build_log(const std::string& build_or_template) {
  const client::Client client = connect();
  std::string id = build_or_template;
  for (const auto& build : client.list(api::kListBuilds())) {
    if (text_of(build, "template") == build_or_template) id = text_of(build, "id");
  }
  const api::BuildDetail build = client.call(api::kGetBuild(id));
  std::string log(trim(build.log));
  replace_all(log, "\r\n", "\n");
  for (const auto line : split(log, '\n')) print_line(printable(line));
}

}  // namespace airlock::cli
