#include "admin/settings.h"

#include <algorithm>

#include <unistd.h>

#include "base/os/files.h"
#include "base/os/home.h"
#include "base/units.h"
#include "model/validation.h"
#include "net/url.h"
#include "policy/document.h"
#include "server/console/pages.h"

namespace airlock::admin {
namespace {

using Text = const std::string&;
using Texts = std::vector<std::string>;

SocketAddress parse_endpoint(Text text, std::optional<uint16_t> default_port = {}) {
  const bool bare_v6 = std::ranges::count(text, ':') > 1 && !text.starts_with('[');
  auto parts = bare_v6 ? HostPort{text} : split_host_port(text);
  const auto port = parts && parts->port ? parts->port : default_port;
  if (!parts || !port || parts->host.empty())
    fail(Code::invalid_request, "{} is not an IP address and a port", quote(text));
  return SocketAddress::from(parts->host == "localhost" ? "127.0.0.1" : parts->host, *port);
}

SocketAddress parse_own_endpoint(Text text) {
  const SocketAddress address = parse_endpoint(text);
  if (address.port() == 0 || address.str().starts_with("0.0.0.0:") || address.str().starts_with("[::]:"))
    fail(Code::invalid_request, "{} is no address that another host could connect to", quote(text));
  return address;
}

Duration parse_duration_within(Text text, Duration least, Duration most) {
  const Duration duration = parse_duration(text);
  if (duration < least || duration > most)
    fail(Code::invalid_request, "{} is not from {} to {} seconds", quote(text), least / 1s, most / 1s);
  return duration;
}

size_t parse_count(Text text, size_t least, size_t most) {
  const auto count = parse_integer<size_t>(text);
  if (!count || *count < least || *count > most)
    fail(Code::invalid_request, "{} is not a whole number from {} to {}", quote(text), least, most);
  return *count;
}

std::string one_of(const Texts& choices, Text text) {
  if (std::ranges::count(choices, to_lower(text)) == 0)
    fail(Code::invalid_request, "{} is not one of {}", quote(text), join(choices, ", "));
  return to_lower(text);
}

server::Level parse_level(Text text) {
  return from_json<server::Level>(json::string(one_of({"debug", "info", "warning", "error"}, text)),
                                  UnknownFields::refuse);
}

bool parse_boolean(Text text) {
  const std::string word = one_of({"true", "false", "yes", "no", "1", "0"}, text);
  return word == "true" || word == "yes" || word == "1";
}

// As a browser writes it in the header Origin.
std::string parse_origin(Text text) {
  auto url = Url::parse(to_lower(text));
  if (url && is_one_of(url->path, {"/console", "/console/"})) url->path.clear();
  if (!url || !url->is_web() || !url->is_origin() || url->has_login)
    fail(Code::invalid_request, "{} is not a scheme and a host, like https://airlock.example.com",
         quote(text));
  if (url->port == (url->scheme == "http" ? 80 : 443)) url->port.reset();
  return url->scheme + "://" + url->host_and_port();
}

void complete_openid(Settings& settings) {
  service::OpenIdOptions& openid = settings.service.openid;
  if (openid.issuer.empty()) return;
  if (openid.client_id.empty() || !settings.console_url || openid.group_roles.empty())
    fail(Code::invalid_request,
         "the setting oidc_issuer needs oidc_client_id, console_url and at least one oidc_group");
  openid.redirect_url = *settings.console_url + std::string(server::kConsolePath);
}

// clang-format off
constexpr auto kSettings = std::to_array<Setting>({
    {"home", Setting::path, "DIR", "The state folder (/var/lib/airlock for root, else ~/.local/state/airlock)",
     [](Settings& s, Text value) { s.home = value; }},
    {"listen", Setting::text, "ADDR:PORT", "Also serve the API on TCP, to holders of a key",
     [](Settings& s, Text value) { s.listen = parse_endpoint(value); }},
    {"tls_cert", Setting::path, "FILE", "Serve the TCP API over TLS, with this certificate chain in PEM",
     [](Settings& s, Text value) { s.tls_cert = value; }},
    {"tls_key", Setting::path, "FILE", "The certificate's private key (in the certificate's file)",
     [](Settings& s, Text value) { s.tls_key = value; }},
    {"preview_url", Setting::text, "URL", "The base URL whose domain ends each preview's host name (localhost, at the listener's port)",
     [](Settings& s, Text value) { s.previews = server::PreviewBase::parse(value); }},
    {"max_project_connections", Setting::text, "N", "The most connections that one project may have open (1024)",
     [](Settings& s, Text value) { s.max_project_connections = parse_count(value, 1, 1'000'000); }},
    {"metrics_listen", Setting::text, "ADDR:PORT", "Serve metrics and health checks at this address, with no API key",
     [](Settings& s, Text value) { s.metrics_listen = parse_endpoint(value); }},
    {"log_level", Setting::text, "LEVEL", "debug, info, warning or error (info)",
     [](Settings& s, Text value) { s.log_level = parse_level(value); }},
    {"log_file", Setting::path, "FILE", "Write the log to this file, and rotate it (standard error)",
     [](Settings& s, Text value) { s.log_file = value; }},
    {"audit_retention", Setting::text, "DURATION|forever", "How long a removed sandbox's audit log is kept (30d)",
     [](Settings& s, Text value) { s.service.audit_retention = value == "forever" ? 0ms : parse_duration(value); }},
    {"audit_limit", Setting::text, "SIZE", "Cut off a sandbox's network once its compressed audit log reaches this size (256M)",
     [](Settings& s, Text value) { s.service.audit_limit_bytes = parse_size_mib(value) * kMiB; }},

    {"console_url", Setting::text, "URL", "Where browsers reach the TCP listener, for sign-in links and OpenID Connect",
     [](Settings& s, Text value) { s.console_url = parse_origin(value); }},
    {"oidc_issuer", Setting::text, "URL", "Let people sign in to the console through this OpenID Connect provider",
     [](Settings& s, Text value) { service::require_secure_url(s.service.openid.issuer = value); }},
    {"oidc_client_id", Setting::text, "ID", "The console's client id at that provider",
     [](Settings& s, Text value) { s.service.openid.client_id = value; }},
    {"oidc_client_secret_file", Setting::path, "FILE", "A file with the client's secret, if it has one",
     [](Settings& s, Text value) { s.service.openid.client_secret_file = value; }},
    {"oidc_group", Setting::texts, "GROUP=PROJECT:ROLE", "Give a group's members a role in a project, or GROUP=operator",
     [](Settings& s, Text value) { s.service.openid.group_roles.push_back(GroupRole::parse(value)); }},
    {"oidc_groups_claim", Setting::text, "NAME", "The claim that lists a person's groups (groups)",
     [](Settings& s, Text value) { s.service.openid.groups_claim = value; }},
    {"oidc_name_claim", Setting::text, "NAME", "The claim that names a person in the audit log (email if it is verified, else sub)",
     [](Settings& s, Text value) { s.service.openid.name_claim = value; }},
    {"oidc_scopes", Setting::text, "WORDS", "The scopes to ask the provider for (openid email profile)",
     [](Settings& s, Text value) { s.service.openid.scopes = value; }},

    {"ceiling", Setting::path, "FILE|none", "A policy file that no sandbox can exceed (the last one given)",
     [](Settings& s, Text value) { s.service.ceiling_file = value == "none" ? "" : value; }},
    {"dns", Setting::texts, "ADDR[:PORT]", "The DNS servers that resolve allowed names (the host's own servers)",
     [](Settings& s, Text value) { s.service.node.dns_servers.push_back(parse_endpoint(value, 53).str()); }},
    {"upstream_ca", Setting::paths, "FILE", "Also trust these certificate authorities for origin servers",
     [](Settings& s, Text value) { s.service.node.upstream_cas.emplace_back(value); }},
    {"allow_private", Setting::texts, "CIDR", "Let allowed names resolve into this range",
     [](Settings& s, Text value) { s.service.node.allow_private.push_back(policy::Cidr::parse(value)); }},
    {"proxy", Setting::text, "URL|none", "Send all traffic through this HTTP proxy (HTTPS_PROXY)",
     [](Settings& s, Text value) { s.proxy = value; }},
    {"no_proxy", Setting::texts, "LIST", "Names and ranges to reach without the proxy (NO_PROXY)",
     [](Settings& s, Text value) { s.no_proxy = s.no_proxy ? *s.no_proxy + "," + value : value; }},
    {"proxy_any_host", Setting::boolean, "", "Allow the rule '*' through the proxy, although the addresses that it connects to cannot be checked",
     [](Settings& s, Text value) { s.proxy_any_host = parse_boolean(value); }},

    {"max_running", Setting::text, "N", "The most sandboxes that run or are paused at once (64 for each CPU)",
     [](Settings& s, Text value) { s.service.max_running = parse_count(value, 1, 1'000'000); }},
    {"pool", Setting::text, "N", "The most guests to keep ready for new sandboxes, as demand and memory allow (128)",
     [](Settings& s, Text value) { s.service.pool = parse_count(value, 0, 1024); }},
    {"disk_rate", Setting::text, "SIZE", "Limit each sandbox's disk I/O to this much per second",
     [](Settings& s, Text value) { s.service.node.engine.limits.disk_mib_per_second = parse_size_mib(value); }},
    {"network_rate", Setting::text, "SIZE", "Limit each sandbox's traffic to this much a second, each way",
     [](Settings& s, Text value) { s.service.node.engine.limits.network_mib_per_second = parse_size_mib(value); }},
    {"max_image_size", Setting::text, "SIZE", "The most that an image may unpack to (32G)",
     [](Settings& s, Text value) { s.service.images.max_bytes = parse_size_mib(value) * kMiB; }},

    {"engine", Setting::text, "NAME", "firecracker, qemu-kvm or qemu-emulated (the best that works)",
     [](Settings& s, Text value) { s.service.node.engine.engine = value; }},
    {"require_kvm", Setting::boolean, "", "Refuse to fall back to an emulated CPU",
     [](Settings& s, Text value) { s.service.node.engine.require_kvm = parse_boolean(value); }},
    {"firecracker", Setting::path, "FILE", "Use this binary (the one that airlock setup installed)",
     [](Settings& s, Text value) { s.service.node.engine.firecracker = value; }},
    {"trial_timeout", Setting::text, "DURATION", "How long KVM gets to boot a guest (20s)",
     [](Settings& s, Text value) { s.service.node.engine.trial_timeout = parse_duration(value); }},
    {"emulated_cpu", Setting::text, "MODEL", "QEMU's model of CPU, where one is emulated (Nehalem)",
     [](Settings& s, Text value) { s.service.node.engine.emulated_cpu = value; }},
    {"database", Setting::text, "URL", "Be one host of the cluster that has this PostgreSQL database",
     [](Settings& s, Text value) { s.database = value; }},
    {"bucket", Setting::text, "s3://NAME[/PREFIX]", "The cluster's bucket, reached with the usual AWS_* variables",
     [](Settings& s, Text value) { s.bucket = value; }},
    {"key_file", Setting::path, "FILE", "The cluster's master key: a file of 32 random bytes",
     [](Settings& s, Text value) { s.key_file = value; }},
    {"advertise", Setting::text, "ADDR:PORT", "The address at which the cluster's other hosts reach this one",
     [](Settings& s, Text value) { s.advertise = parse_own_endpoint(value); }},
    {"host_name", Setting::text, "NAME", "What this host is called in its cluster (the machine's name)",
     [](Settings& s, Text value) { validate_name("host", s.service.cluster.name = value); }},
    {"host_lease", Setting::text, "DURATION", "How long this host's guests run on without the cluster's database (60s)",
     [](Settings& s, Text value) { s.service.cluster.lease = parse_duration_within(value, 3s, 1h); }},
    {"keep_unused", Setting::text, "DURATION", "How long the bucket keeps data that nothing uses any more (1d)",
     [](Settings& s, Text value) { s.service.cluster.keep_unused = parse_duration_within(value, 1s, 24h * 3650); }},
    {"cluster_range", Setting::texts, "CIDR", "Never let a sandbox reach this range, even if allow_private opens it",
     [](Settings& s, Text value) { s.service.node.cluster_ranges.push_back(policy::Cidr::parse(value)); }},
    {"shim_cgroup", Setting::path, "DIR", "Move each sandbox into this cgroup, so that it outlives the daemon's container",
     [](Settings& s, Text value) { s.service.node.shim_cgroup = value; }},
});
// clang-format on

// No shell has seen a path that is in a file.
std::string resolved(const Setting& setting, std::string_view value, const Path& base) {
  if ((setting.kind != Setting::path && setting.kind != Setting::paths) || value == "none")
    return std::string(value);
  if (value.empty()) fail(Code::invalid_request, "the path is empty");
  const auto user_home = environment_variable("HOME");
  return (user_home && value.starts_with("~/") ? Path(*user_home) / value.substr(2)
                                               : fs::absolute(base / value))
      .lexically_normal();
}

std::optional<Texts> from_environment(const Setting& setting) {
  const auto text = environment_variable(setting.variable().c_str());
  if (!text) return std::nullopt;
  if (!setting.is_list()) return Texts{std::string(trim(*text))};
  Texts values;
  for (const auto item : split(*text, ',')) {
    if (!trim(item).empty()) values.emplace_back(trim(item));
  }
  return values;
}

class ConfigFile {
 public:
  explicit ConfigFile(const SettingFlags& flags) {
    const auto flag = flags.find("config");
    const auto named = flag != flags.end() ? flag->second.back() : environment_variable("AIRLOCK_CONFIG");
    const Path path = named ? fs::absolute(*named) : usual_path();
    folder_ = path.parent_path();
    if (named || fs::exists(path)) document_.emplace(path, read_file(path, kMiB));
  }

  const Path& folder() const { return folder_; }

  void refuse_unknown_names() const {
    if (!document_) return;
    for (const auto& field : document_->value().as_object()) {
      std::string meant = to_lower(field.key());
      std::ranges::replace(meant, '-', '_');
      if (std::ranges::count(kSettings, std::string_view(field.key()), &Setting::name) > 0) continue;
      document_->refuse(field.key(), fmt::format("there is no setting {}; {}", quote(field.key()),
                                                 std::ranges::count(kSettings, meant, &Setting::name) > 0
                                                     ? "write it as " + meant
                                                     : "airlock serve --help lists them"));
    }
  }

  std::optional<Texts> values_of(const Setting& setting) const {
    const json::value* value = document_ ? document_->value().as_object().if_contains(setting.name) : nullptr;
    if (value == nullptr) return std::nullopt;
    Texts values;
    for (const auto& item :
         setting.is_list() && value->is_array() ? value->get_array() : json::array(1, *value)) {
      if (!item.is_string() && !item.is_bool() && !item.is_int64())
        refuse(setting, "it must be text in quotes, a whole number, true or false");
      values.push_back(item.is_string() ? std::string(trim(item.get_string())) : to_text(item));
    }
    return values;
  }

  [[noreturn]] void refuse(const Setting& setting, std::string_view message) const {
    document_.value().refuse(std::string(setting.name), fmt::format("{}: {}", setting.name, message));
  }

 private:
  static Path usual_path() {
    if (::geteuid() == 0) return "/etc/airlock/config.toml";
    return user_config_folder() / "config.toml";
  }

  Path folder_;
  std::optional<policy::Document> document_;
};

void apply(const Setting& setting, const SettingFlags& flags, const ConfigFile& file, Settings& settings) {
  const auto flag = flags.find(setting.name);
  const auto given = flag != flags.end() ? flag->second : from_environment(setting);
  for (const auto& value : given ? *given : file.values_of(setting).value_or(Texts())) {
    // That undoes what a weaker source says. These two have one more source, and so have to be told.
    if (value == "none" && setting.name != "ceiling" && setting.name != "proxy") continue;
    try {
      setting.apply(settings, resolved(setting, value, given ? Path() : file.folder()));
    } catch (const Error& error) {
      if (!given) file.refuse(setting, error.what());
      fail(error.code(), "{}: {}", flag != flags.end() ? setting.flag() : setting.variable(), error.what());
    }
  }
}

}  // namespace

std::string Setting::flag() const {
  std::string word = fmt::format("--{}", name);
  std::ranges::replace(word, '_', '-');
  return word;
}

std::string Setting::variable() const { return "AIRLOCK_" + to_upper(name); }

std::optional<store::SharedStorageOptions> Settings::shared_storage() const {
  if (!database && !bucket && !key_file) return std::nullopt;
  if (!database || !bucket || !key_file)
    fail(Code::invalid_request,
         "a host of a cluster needs the settings database, bucket and key_file, and {} is missing",
         !database ? "database"
         : !bucket ? "bucket"
                   : "key_file");
  return store::SharedStorageOptions{*database, *bucket, *key_file};
}

std::span<const Setting> all_settings() { return kSettings; }

Settings load_settings(const SettingFlags& flags) {
  const ConfigFile file(flags);
  file.refuse_unknown_names();
  Settings settings;
  for (const Setting& setting : kSettings) apply(setting, flags, file, settings);
  if (settings.home.empty()) settings.home = default_home();
  // Whoever has given only a key expects TLS, and must not get plain HTTP.
  if (settings.tls_key && !settings.tls_cert)
    fail(Code::invalid_request, "the setting tls_key needs tls_cert");
  if (settings.console_url && !settings.listen)
    fail(Code::invalid_request, "the setting console_url needs listen");
  complete_openid(settings);
  return settings;
}

Path find_home() {
  const Setting& home = *std::ranges::find(kSettings, "home", &Setting::name);
  if (const auto given = from_environment(home))
    return given->front() == "none" ? default_home() : Path(resolved(home, given->front(), {}));
  Settings settings;
  apply(home, {}, ConfigFile({}), settings);
  return settings.home.empty() ? default_home() : settings.home;
}

std::vector<std::string> setting_variables() {
  Texts variables;
  if (const auto file = environment_variable("AIRLOCK_CONFIG"))
    variables.push_back("AIRLOCK_CONFIG=" + fs::absolute(*file).native());
  for (const Setting& setting : kSettings) {
    auto values = from_environment(setting);
    if (!values) continue;
    for (auto& value : *values) value = resolved(setting, value, {});
    variables.push_back(setting.variable() + "=" + join(*values, ","));
  }
  return variables;
}

}  // namespace airlock::admin
