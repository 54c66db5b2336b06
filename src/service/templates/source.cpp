#include "service/templates/source.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/sockets.h"
#include "base/text.h"

namespace airlock::service {
namespace {

constexpr std::string_view kDockerHub = "docker.io";
constexpr std::string_view kOfficial = "library/";

bool is_component(std::string_view text) {
  return !text.empty() && is_word(text, "._-") && text == to_lower(text) && is_word(text.substr(0, 1), "") &&
         is_word(text.substr(text.size() - 1), "");
}

bool is_digest(std::string_view text) {
  return text.starts_with("sha256:") && text.size() == 71 &&
         text.find_first_not_of("0123456789abcdef", 7) == std::string_view::npos;
}

}  // namespace

Reference Reference::parse(std::string_view text) {
  const auto refuse = [&](std::string_view reason) {
    fail(Code::invalid_request, "{} is not an image's name: {}", quote(text), reason);
  };
  auto [rest, digest] = cut(text.starts_with("docker://") ? text.substr(9) : text, '@');
  Reference reference{.registry = std::string(kDockerHub), .tag = digest ? "" : "latest"};
  if (digest && !is_digest(*digest)) refuse("a digest is sha256: and 64 hex digits");
  reference.digest = digest.value_or("");
  if (const auto [first, others] = cut(rest, '/');
      others && (first.find_first_of(".:") != std::string_view::npos || first == "localhost")) {
    const auto place = split_host_port(first);
    if (!place || place->host.empty() || !is_word(place->host, ".-") || place->host.starts_with('-'))
      refuse("its registry must be HOST or HOST:PORT");
    if (first != "index.docker.io") reference.registry = to_lower(first);
    rest = *others;
  }
  const auto [repository, tag] = cut(rest, ':');
  if (tag && (tag->empty() || tag->size() > 128 || !is_word(*tag, "._-") || !is_word(tag->substr(0, 1), "_")))
    refuse("a tag has up to 128 letters, digits, '_', '.' and '-'");
  // The digest alone decides.
  if (tag && !digest) reference.tag = *tag;
  if (!std::ranges::all_of(split(repository, '/'), is_component) ||
      reference.registry.size() + repository.size() > 254)
    refuse("write it in lower case, as [REGISTRY/]NAME[:TAG]");
  const bool is_official = reference.registry == kDockerHub && repository.find('/') == std::string_view::npos;
  reference.repository = fmt::format("{}{}", is_official ? kOfficial : "", repository);
  return reference;
}

std::string Reference::familiar() const {
  std::string name = registry + "/" + repository;
  // "docker.io/a.b/c" is not "a.b/c".
  if (registry == kDockerHub && cut(repository, '/').before.find('.') == std::string_view::npos &&
      !repository.starts_with("localhost/")) {
    const bool is_official = repository.starts_with(kOfficial) && std::ranges::count(repository, '/') == 1;
    name = repository.substr(is_official ? kOfficial.size() : 0);
  }
  if (!digest.empty()) return name + "@" + digest;
  return tag == "latest" ? name : name + ":" + tag;
}

Source Source::parse(std::string_view text) {
  Source source;
  const auto [scheme, rest] = cut(text, ':');
  if (rest && (scheme == "oci" || scheme == "oci-archive" || scheme == "docker-archive")) {
    const std::string_view path = cut(*rest, ':').before;
    source = {
        .transport = std::string(scheme), .path = path, .selector = std::string(rest->substr(path.size()))};
  } else if (text.starts_with('/') || text.starts_with('.')) {
    source.path = text;
  } else {
    return {.reference = Reference::parse(text)};
  }
  if (!source.path.is_absolute() || has_control(text))
    fail(Code::invalid_request, "{} needs an absolute path, on the daemon's host", quote(text));
  return source;
}

std::string Source::default_name() const {
  if (reference) return reference->familiar();
  const Path normal = path.lexically_normal();
  std::string name = (normal.has_filename() ? normal : normal.parent_path()).filename();
  for (const std::string_view ending : {".gz", ".tar", ".tgz"}) {
    if (name.ends_with(ending)) name.resize(name.size() - ending.size());
  }
  std::ranges::replace_if(name, [](char c) { return !is_word({&c, 1}, "._-"); }, '-');
  return "local/" + name.substr(0, 200);
}

std::string Source::str() const {
  if (reference) return reference->familiar();
  return (transport.empty() ? "" : transport + ":") + path.native() + selector;
}

}  // namespace airlock::service
