#include "cli/agents/repository_settings.h"

#include <set>

#include "base/digest.h"
#include "base/os/files.h"
#include "base/os/home.h"
#include "base/units.h"
#include "cli/ui/output.h"
#include "cli/ui/terminal.h"
#include "policy/document.h"

namespace airlock::cli::agents {
namespace {

constexpr const char* kFileName = ".airlock.toml";

struct SettingsFile : policy::Spec {
  OptionalString dockerfile;
};
BOOST_DESCRIBE_STRUCT(SettingsFile, (policy::Spec), (dockerfile))

Path consent_folder() { return user_config_folder() / "consent"; }

// A link could otherwise have a file of the user's own shown in a message, or sent to a build.
bool is_file_inside(const Path& repository, const Path& file) {
  return fs::is_regular_file(file) &&
         *fs::canonical(file).lexically_relative(fs::canonical(repository)).begin() != "..";
}

// Each rule or setting as a line, such as "allow example.com".
std::set<std::string> lines_of(const policy::Spec& policy) {
  std::set<std::string> lines;
  for (const auto& [field, value] : api::given_fields(policy)) {
    for (const auto& item : value.is_array() ? value.get_array() : json::array(1, value))
      lines.insert(fmt::format("{} {}", std::string_view(field), text_of(item)));
  }
  return lines;
}

}  // namespace

RepositorySettings RepositorySettings::read(const Path& repository) {
  const Path path = repository / kFileName;
  if (!fs::exists(fs::symlink_status(path))) return {};
  if (!is_file_inside(repository, path))
    fail(Code::invalid_request, "{} must be a file of this repository", kFileName);
  const policy::Document document(kFileName, read_file(path, 256 * kKiB));
  const auto file = document.as<SettingsFile>();
  if (file.extends)
    document.refuse("extends",
                    "a repository cannot extend a saved policy, which could change without your consent");
  if (!file.host_ports.empty())
    document.refuse("host_ports", "a repository cannot open ports of the host: give --host-port instead");
  try {
    file.validate();
  } catch (const Error& error) {
    document.refuse("", error.what());
  }
  RepositorySettings settings{static_cast<const policy::Spec&>(file)};
  if (!file.dockerfile) return settings;
  if (!is_file_inside(repository, repository / *file.dockerfile))
    document.refuse("dockerfile", quote(*file.dockerfile) + " is not a file of this repository");
  settings.dockerfile_path = *file.dockerfile;
  settings.dockerfile = read_file(repository / *file.dockerfile, kMiB);
  return settings;
}

std::optional<RepositorySettings> RepositorySettings::accepted_as(const std::string& digest) {
  const auto text = !digest.empty() && from_hex(digest)
                        ? read_file_if_present(consent_folder() / (digest + ".json"))
                        : std::nullopt;
  return text ? std::optional(decode<RepositorySettings>(*text)) : std::nullopt;
}

std::string RepositorySettings::digest() const {
  // Only what is given, so that a field which a later release adds does not change the digest.
  return sha256(to_text(json::array{api::given_fields(policy), dockerfile_path, dockerfile})).substr(0, 32);
}

Strings RepositorySettings::widenings(const RepositorySettings& before) const {
  const auto old_lines = lines_of(before.policy);
  const auto new_lines = lines_of(policy);
  Strings found;
  for (const auto& line : new_lines) {
    if (!old_lines.contains(line) && !line.starts_with("deny ")) found.push_back(line);
  }
  for (const auto& line : old_lines) {
    if (!new_lines.contains(line) && (line.starts_with("deny ") || line.starts_with("ask ")))
      found.push_back("no longer " + line);
  }
  // The widest come last, where a long list cannot push them off the screen.
  const auto is_wide = [](const std::string& line) {
    return !line.starts_with("allow ") || contains(line, "*");
  };
  std::ranges::sort(found, {}, [&](const std::string& line) { return std::pair(is_wide(line), line); });
  if (!dockerfile.empty() && dockerfile != before.dockerfile)
    found.push_back(
        fmt::format("build {}, which {}: read it first, since it can pull images with this host's logins",
                    quote(dockerfile_path), before.dockerfile.empty() ? "is new" : "has changed"));
  return found;
}

RepositorySettings accept_repository_settings(const Path& repository, const OptionalString& consent) {
  RepositorySettings settings = RepositorySettings::read(repository);
  const Path latest = consent_folder() / ("repository-" + sha256(repository.native()));
  const auto before = RepositorySettings::accepted_as(read_file_if_present(latest).value_or(""))
                          .value_or(RepositorySettings());
  if (settings.digest() == before.digest()) return settings;
  if (const Strings widenings = settings.widenings(before);
      !widenings.empty() && consent != settings.digest()) {
    print_notice(fmt::format("this repository's {} would give the agent more access:\n{}", kFileName,
                             join(widenings, "\n")));
    if (!can_ask())
      fail(Code::forbidden, "to accept that, run this on a terminal, or add --consent {}", settings.digest());
    if (!confirm(widenings.size() == 1 ? "Accept that?" : fmt::format("Accept all {}?", widenings.size()),
                 Answer::no))
      fail(Code::forbidden, "nothing was started: change {}, or accept it", kFileName);
  }
  fs::create_directories(consent_folder());
  replace_file(consent_folder() / (settings.digest() + ".json"), encode(settings));
  replace_file(latest, settings.digest());
  return settings;
}

policy::Spec without_part(const policy::Spec& policy, const policy::Spec& part) {
  json::object fields = api::given_fields(policy);
  policy::Spec as_stored = part;
  // A sandbox's policy shows these two in another form.
  if (part.any_public_host) as_stored.allow.push_back(policy::Entry::parse("*"));
  for (auto& secret : as_stored.secrets) {
    if (secret.env == secret.name) secret.env.reset();
  }
  for (const auto& [field, unwanted] : api::given_fields(as_stored)) {
    json::array* items = fields[field].if_array();
    if (items == nullptr) fields.erase(field);
    if (items == nullptr) continue;
    const auto is_unwanted = [&](const json::value& item) {
      return std::ranges::count(unwanted.as_array(), item) > 0;
    };
    items->erase(std::remove_if(items->begin(), items->end(), is_unwanted), items->end());
  }
  return from_json<policy::Spec>(fields, UnknownFields::refuse);
}

}  // namespace airlock::cli::agents
