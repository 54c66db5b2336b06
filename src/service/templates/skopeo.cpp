#include "service/templates/skopeo.h"

#include <algorithm>
#include <csignal>

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/sockets.h"
#include "base/units.h"

namespace airlock::service {
namespace {

constexpr uint64_t kMaxManifestBytes = 8 * kMiB;
constexpr const char* kSignaturePolicy = "/etc/containers/policy.json";
// Where a jailed skopeo sees things.
constexpr const char* kJailedSource = "/source";
constexpr const char* kJailedFolder = "/settings";
constexpr const char* kJailedOutput = "/out";

policy::Destination destination_of(const Reference& reference) {
  const HostPort place = split_host_port(reference.registry).value();
  policy::Destination destination{.address = policy::Address::try_parse(place.host),
                                  .port = place.port.value_or(443)};
  if (destination.address) {
    destination.protocol = policy::Protocol::tcp;
  } else {
    destination.host =
        policy::HostName::parse(place.host == "docker.io" ? "registry-1.docker.io" : place.host);
  }
  return destination;
}

// As Docker does, so that a registry of one's own needs no certificate.
bool is_on_loopback(const Reference& reference) {
  const std::string host = split_host_port(reference.registry).value().host;
  return host == "localhost" || (policy::Address::try_parse(host) && host.starts_with("127."));
}

// Its last line is: time="..." level=fatal msg="..."
std::string message_in(std::string_view log) {
  std::string message(trim(log));
  if (const size_t at = message.rfind(" msg=\""); at != std::string::npos && message.ends_with('"'))
    message = message.substr(at + 6, message.size() - at - 7);
  replace_all(message, "\\\"", "'");
  replace_all(message, "\\n", " ");
  return printable(message.substr(0, 2000));
}

}  // namespace

Skopeo::Skopeo(node::Node& node, const Policies& policies, Path folder, Source source, Actor actor,
               std::optional<api::Login> login, ImageOptions options)
    : node_(node),
      policies_(policies),
      folder_(std::move(folder)),
      source_(std::move(source)),
      actor_(std::move(actor)),
      login_(std::move(login)),
      options_(std::move(options)),
      readable_(source_.path) {
  if (!source_.reference) actor_.require_on_host("import from a path of the host");
}

void Skopeo::prepare() {
  const auto program = find_program("skopeo");
  if (!program) fail(Code::wrong_state, "skopeo is not installed: install that package");
  program_ = *program;
  create_tool_folder(folder_);
  write_all(create_tool_file(folder_ / "roots.pem").get(), read_file(node_.shims().egress().roots_file));
  json::object logins;
  if (login_ && source_.reference)
    logins[source_.reference->registry] = {{"auth", to_base64(login_->username + ":" + login_->password)}};
  write_all(create_tool_file(folder_ / "logins.json").get(), to_text(json::object{{"auths", logins}}));

  // What the operator demands of signatures holds for every pull.
  has_signature_policy_ = fs::exists(kSignaturePolicy);
  for (const char* path : {kSignaturePolicy, "/etc/containers/registries.d"}) {
    if (fs::exists(path)) host_settings_.push_back({path, path});
  }
  if (source_.reference) return;
  if (!fs::exists(source_.path)) fail(Code::image_not_found, "there is no such file or folder");
  if (fs::is_other(fs::status(source_.path))) fail(Code::image_invalid, "it is not a file or a folder");
  if (source_.transport.empty() && fs::is_directory(source_.path)) source_.transport = "oci";
  // A jailed tool has no capabilities, so even as root it could not read another user's private file.
  struct stat status{};
  check(::stat(source_.path.c_str(), &status), "examine {}", source_.path.native());
  reader_uid_ = status.st_uid;
}

// Debian 12's skopeo misreads what `docker save | gzip` gives.
Task<> Skopeo::undo_gzip() {
  const Path plain = folder_ / "archive.tar";
  wire::RunTool tool{.arguments = {"--decompress", "--stdout", "--force", kJailedSource},
                     .mounts = {{source_.path, kJailedSource}},
                     .file_bytes = options_.max_bytes,
                     .uid = reader_uid_};
  const Fd output = co_await offload([&] {
    std::string magic(2, '\0');
    if (fs::is_regular_file(source_.path)) read_some(open_file(source_.path, O_RDONLY).get(), magic);
    tool.program = find_program("gzip").value_or("");
    return magic == "\x1f\x8b" && !tool.program.empty() ? create_tool_file(plain) : Fd();
  });
  if (!output) co_return;
  co_await run(tool, output.get());
  readable_ = plain;
  reader_uid_.reset();
}

std::string Skopeo::locator(const std::string& digest) const {
  if (!source_.reference) return fmt::format("{}:{}{}", source_.transport, kJailedSource, source_.selector);
  const Reference& reference = *source_.reference;
  return fmt::format("docker://{}/{}{}", reference.registry, reference.repository,
                     digest.empty() ? ":" + reference.tag : "@" + digest);
}

// A registry may send its client on to any other host, for a token or for a layer.
wire::ToolNetwork Skopeo::network() const {
  SandboxRecord stand_in{.project = actor_.project};
  stand_in.policy.allow = {policy::Rule::for_all_of(destination_of(*source_.reference)),
                           policy::Rule::parse("*")};
  return {node_.shims().egress(), policies_.rulebook(stand_in, {})};
}

wire::RunTool Skopeo::command(const std::string& verb) const {
  const Path settings = is_jailed() ? kJailedFolder : folder_;
  wire::RunTool tool{
      .program = program_,
      .arguments = {"--override-os=linux", fmt::format("--override-arch={}", arch::kDebianName)},
      .env = {"SSL_CERT_FILE=" + (settings / "roots.pem").native()},
      .mounts = host_settings_,
      .file_bytes = options_.max_bytes};
  if (!has_signature_policy_) tool.arguments.emplace_back("--insecure-policy");
  if (is_jailed()) tool.arguments.push_back(fmt::format("--tmpdir={}", wire::kImagerSpool));
  tool.arguments.push_back(verb);
  if (is_jailed() || login_) tool.arguments.push_back("--authfile=" + (settings / "logins.json").native());
  if (!is_jailed() && is_on_loopback(*source_.reference))
    tool.arguments.emplace_back(verb == "copy" ? "--src-tls-verify=false" : "--tls-verify=false");
  if (!is_jailed()) return tool;

  for (const char* name : {"HOME", "TMPDIR", "XDG_RUNTIME_DIR"})
    tool.env.push_back(fmt::format("{}={}", name, wire::kImagerSpool));
  tool.mounts.push_back({folder_, kJailedFolder});
  if (source_.reference) {
    tool.network = network();
  } else {
    tool.mounts.push_back({readable_, kJailedSource});
    tool.uid = reader_uid_;
  }
  return tool;
}

Task<std::string> Skopeo::inspect(std::vector<std::string> arguments) {
  wire::RunTool tool = command("inspect");
  tool.arguments.insert(tool.arguments.end(), arguments.begin(), arguments.end());
  const Path file = folder_ / "inspected";
  const Fd output = co_await offload([&] { return open_file(file, O_WRONLY | O_CREAT | O_TRUNC); });
  co_await run(tool, output.get());
  co_return co_await offload([&] { return read_file(file, kMaxManifestBytes); });
}

Task<std::string> Skopeo::find_digest() {
  co_await offload([&] { prepare(); });
  if (!source_.reference) co_await undo_gzip();
  std::string manifest;
  // Only its content tells the two kinds of archive apart.
  const bool is_guess = !source_.reference && source_.transport.empty();
  for (const char* transport : {"docker-archive", "oci-archive"}) {
    if (is_guess) source_.transport = transport;
    const auto error = co_await attempt(store_result(
        inspect({"--raw", locator(source_.reference ? source_.reference->digest : "")}), manifest));
    if (!error) break;
    if (!is_guess || source_.transport == "oci-archive" ||
        std::string_view(error->what()).find("file does not exist") == std::string_view::npos)
      throw Error(*error);
  }
  std::string digest = "sha256:" + co_await offload([&] { return sha256(manifest); });
  if (source_.reference && !source_.reference->digest.empty() && digest != source_.reference->digest)
    fail(Code::image_invalid, "the registry sent a manifest with another digest, {}", digest);
  co_return digest;
}

Task<std::string> Skopeo::read_configuration(std::string digest) {
  return inspect({"--raw", "--config", locator(digest)});
}

// skopeo does not fetch a blob that an OCI layout has already, and does not look into it.
Task<> Skopeo::copy(std::string digest, Path into, std::vector<std::string> unwanted_blobs) {
  const Fd nowhere = co_await offload([&] {
    // A jailed skopeo has a uid of its own.
    for (const Path& folder : {into, into / "blobs", into / "blobs/sha256"}) {
      fs::create_directory(folder);
      fs::permissions(folder, fs::perms::all);
    }
    for (const auto& blob : unwanted_blobs) write_file(into / "blobs/sha256" / blob, "");
    return open_file("/dev/null", O_WRONLY);
  });
  // Relative, since a colon in the state folder's path would end the layout's.
  const Path layout = is_jailed() ? kJailedOutput : into.lexically_relative(folder_);
  wire::RunTool tool = command("copy");
  // The signature policy is applied to the source. A layout cannot hold signatures.
  tool.arguments.insert(tool.arguments.end(),
                        {"--quiet", "--remove-signatures", "--dest-oci-accept-uncompressed-layers",
                         locator(digest), fmt::format("oci:{}:image", layout.native())});
  tool.mounts.push_back({into, kJailedOutput, true});
  co_await run(tool, nowhere.get());
}

Task<> Skopeo::run(wire::RunTool tool, int output) {
  const ToolResult result =
      co_await (is_jailed() ? run_jailed(node_.layout().daemon_scratch(), tool, "", output)
                            : run_unjailed(tool, output));
  if (result.exit.code != 0) explain(result);
}

Task<ToolResult> Skopeo::run_unjailed(const wire::RunTool& tool, int output) const {
  SpawnOptions options{.argv = {tool.program}, .env = tool.env};
  options.argv.insert(options.argv.end(), tool.arguments.begin(), tool.arguments.end());
  // Go takes the first of two variables with one name.
  for (const auto& [name, value] : options_.proxy_env)
    options.env->push_back(fmt::format("{}={}", name, value));
  for (char** entry = environ; *entry != nullptr; ++entry) options.env->emplace_back(*entry);
  const Fd errors =
      co_await offload([&] { return open_file(folder_ / "errors", O_WRONLY | O_CREAT | O_TRUNC); });
  options.fds = {-1, output, errors.get()};
  options.prepare = [&] {
    const rlimit limit{tool.file_bytes, tool.file_bytes};
    check(::setrlimit(RLIMIT_FSIZE, &limit), "limit the size of files");
    // This follows the thread that forks, which is why that is the loop's own.
    check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "tie skopeo to the daemon");
    check(::chdir(folder_.c_str()), "enter skopeo's folder");
    ::umask(022);
  };
  const Spawning child = begin_spawn(options);
  Process process = Process::adopt(child.pid);
  const ExitStatus status = co_await process.exited();
  co_return co_await offload([&] {
    throw_if_spawn_failed(read_all(child.report.get(), 65536));
    return ToolResult{{status.code}, read_file(folder_ / "errors", kMaxManifestBytes)};
  });
}

// It has one exit status for all failures.
void Skopeo::explain(const ToolResult& result) const {
  std::string message = message_in(result.errors);
  if (!source_.reference) replace_all(message, kJailedSource, printable(source_.path.native()));
  const auto mentions = [lower = to_lower(message)](std::initializer_list<std::string_view> phrases) {
    return std::ranges::any_of(phrases, [&](auto phrase) { return lower.find(phrase) != std::string::npos; });
  };
  if (mentions({"file too large"}) || result.exit.code == 128 + SIGXFSZ)
    fail(Code::too_large, "it is larger than the limit that airlock serve --max-image-size sets");
  if (mentions({"no space left"})) throw Error(Code::disk_full, message);
  if (mentions({"forbidden"}) && !result.exit.dial_failure.empty())
    throw Error(Code::forbidden, result.exit.dial_failure);
  if (mentions({"digest did not match", "does not match", "mismatch", "no image found"}) ||
      !source_.reference)
    throw Error(Code::image_invalid, message);
  if (mentions({"manifest unknown", "name unknown", "not found"}))
    throw Error(Code::image_not_found, message);
  if (mentions({"unauthorized", "denied", "authentication required", "invalid username"})) {
    fail(Code::forbidden, "{}\nIf the image's name is right, give a login for the registry with --username{}",
         message, actor_.is_on_host() ? ", or store a login with skopeo login" : "");
  }
  throw Error(Code::registry_unreachable, message);
}

}  // namespace airlock::service
