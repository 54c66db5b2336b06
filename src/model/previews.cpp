#include "model/previews.h"

#include <algorithm>

#include "base/digest.h"
#include "base/random.h"

namespace airlock {

const Preview* find_preview(const SandboxRecord& sandbox, uint16_t port) {
  const auto found = std::ranges::find(sandbox.previews, port, &Preview::port);
  return found != sandbox.previews.end() ? &*found : nullptr;
}

Preview add_preview(SandboxRecord& sandbox, uint16_t port, std::optional<bool> is_public) {
  auto& previews = sandbox.previews;
  if (find_preview(sandbox, port) == nullptr) previews.push_back({.port = port, .key = random_text(52)});
  if (previews.size() > 256) fail(Code::invalid_request, "a sandbox can have at most 256 open ports");
  Preview& preview = *std::ranges::find(previews, port, &Preview::port);
  preview.public_ = is_public.value_or(preview.public_);
  return preview;
}

void remove_preview(SandboxRecord& sandbox, uint16_t port) {
  if (std::erase_if(sandbox.previews, [&](const auto& preview) { return preview.port == port; }) == 0)
    fail(Code::port_not_found, "port {} of sandbox {} has no preview URL", port, sandbox.id);
}

std::string PreviewToken::sign(const Preview& preview) const {
  std::string claims = fmt::format("{}.{}", expires_at, issuer);
  std::ranges::replace(claims, ':', '-');
  return claims + "." + hmac_sha256(preview.key, claims).substr(0, 32);
}

std::optional<PreviewToken> PreviewToken::verify(const Preview& preview, std::string_view text) {
  const auto parts = split(text, '.');
  const auto expiry = parts.size() == 3 ? parse_integer<int64_t>(parts[0]) : std::nullopt;
  if (!expiry) return std::nullopt;
  PreviewToken token{*expiry, std::string(parts[1])};
  std::ranges::replace(token.issuer, '-', ':');
  return digests_match(text, token.sign(preview)) ? std::optional(token) : std::nullopt;
}

}  // namespace airlock
