#include "model/validation.h"

#include "base/clock.h"
#include "base/random.h"

namespace airlock {

void validate_name(std::string_view kind, std::string_view name) {
  if (name.empty() || name.size() > 128 || !is_word(name, "-_.") || !is_word(name.substr(0, 1), "_")) {
    fail(Code::invalid_request,
         "{} cannot name a {}: a name has up to 128 letters, digits, '_', '.' and '-', and starts with a "
         "letter, a digit or '_'",
         quote(name), kind);
  }
}

void validate_name(std::string_view kind, std::string_view name, std::string_view id_prefix) {
  validate_name(kind, name);
  if (name.starts_with(id_prefix) && name.size() == random_id(id_prefix).size() && is_word(name, ""))
    fail(Code::invalid_request, "{} cannot name a {}, since it looks like an id", quote(name), kind);
}

std::string template_name(std::string_view name) {
  constexpr std::string_view kLatest = ":latest";
  return std::string(name.ends_with(kLatest) ? name.substr(0, name.size() - kLatest.size()) : name);
}

void validate_template_name(std::string_view name) {
  if (name.size() > 400 || !is_word(name, "-_.:/@") || !is_word(name.substr(0, 1), "_") || name.empty() ||
      name != template_name(name)) {
    fail(Code::invalid_request,
         "{} cannot name a template: a name has up to 400 letters, digits and _ - . : / @, and starts with a "
         "letter, a digit or '_'",
         quote(name));
  }
  if (is_word(name, "")) validate_name("template", name, kSnapshotIdPrefix);
}

void validate_defaults(const ImageDefaults& defaults) {
  validate_env(defaults.env);
  validate_workdir(defaults.workdir);
  validate_c_string("the user", defaults.user);
  const std::string command = join(defaults.command(), " ");
  validate_c_string("the command", command);
  if (defaults.user.size() > 256 || command.size() > size_t{256} << 10)
    fail(Code::invalid_request, "the user's name or the command is too long");
}

void validate_duration(std::string_view field, int64_t ms) {
  if (ms != 0 && (ms < 1000 || Duration(ms) > std::chrono::days(3650)))
    fail(Code::invalid_request, "'{}' must be between a second and ten years, or 0 for never", field);
}

void validate_labels(const StringMap& labels) {
  if (labels.size() > 64) fail(Code::invalid_request, "there can be at most 64 labels");
  for (const auto& [key, value] : labels) {
    if (key.empty() || key.size() > 128 || !is_word(key, "-_./:")) {
      fail(Code::invalid_request,
           "{} is not a label's key: use up to 128 letters, digits and - _ . / :", quote(key));
    }
    if (value.size() > 4096 || value.find('\0') != std::string::npos || to_valid_utf8(value) != value) {
      fail(Code::invalid_request, "the label {} needs a value of UTF-8 text, up to 4096 bytes", quote(key));
    }
  }
}

void validate_env(const StringMap& env) {
  size_t bytes = 0;
  for (const auto& [name, value] : env) {
    if (name.empty() || has_control(name) || name.find('=') != std::string::npos) {
      fail(Code::invalid_request, "{} is not the name of an environment variable", quote(name));
    }
    validate_c_string("the variable " + printable(name), value);
    bytes += name.size() + value.size();
  }
  if (bytes > size_t{256} << 10) fail(Code::invalid_request, "the environment is larger than 256 KiB");
}

void validate_workdir(std::string_view path) {
  validate_c_string("the working directory", path);
  if (!path.empty() && (!path.starts_with('/') || path.size() > 4095))
    fail(Code::invalid_request, "a sandbox's working directory must be an absolute path, not {}",
         quote(path));
}

void validate_c_string(std::string_view field, std::string_view text) {
  if (text.find('\0') != std::string_view::npos) fail(Code::invalid_request, "{} has a NUL byte", field);
}

}  // namespace airlock
