// Replaces secrets in a stream of bytes, however the stream is cut into pieces.
#pragma once

#include "policy/credentials.h"

namespace airlock::gateway {

class Scrubber {
 public:
  // For formats that count their bytes, `same` cuts the placeholder short or pads it with '*'.
  enum class Length : uint8_t { any, same };
  explicit Scrubber(const std::vector<policy::Mask>& masks, Length length = Length::any);

  // Holds back only an end that could be the start of a secret, and nothing once `last` says that none
  // follows.
  std::string feed(std::string_view bytes, bool last);

 private:
  struct Stage {
    policy::Mask mask;
    std::string held;
  };
  std::vector<Stage> stages_;
};

void scrub(http::Headers& headers, const std::vector<policy::Mask>& masks);

}  // namespace airlock::gateway
