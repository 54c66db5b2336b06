// The ports of a sandbox that have a preview URL, and the tokens that open the private ones. There is no I/O
// here.
#pragma once

#include "model/sandbox.h"

namespace airlock {

// Null if that port has none.
const Preview* find_preview(const SandboxRecord& sandbox, uint16_t port);
// One that is open already keeps its tokens, and whether it is public unless that is given.
Preview add_preview(SandboxRecord& sandbox, uint16_t port, std::optional<bool> is_public);
// Its tokens never work again. Throws port_not_found.
void remove_preview(SandboxRecord& sandbox, uint16_t port);

struct PreviewToken {
  // Empty unless it is a token for this preview.
  static std::optional<PreviewToken> verify(const Preview& preview, std::string_view text);
  // It is safe in a URL, a header and a cookie.
  std::string sign(const Preview& preview) const;

  int64_t expires_at = 0;
  std::string issuer;  // An actor's name.
};

}  // namespace airlock
