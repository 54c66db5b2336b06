// Range requests to a host that may echo a secret. Two ranges could each hold half of the secret, so the
// origin is asked for a margin on both sides. The margins are searched, and then cut off.
#pragma once

#include "net/http/message.h"

namespace airlock::gateway {

// The part of an object that a 206 reply holds.
struct ContentRange {
  // Throws bad_peer unless the reply holds exactly one range of bytes.
  static ContentRange of(const http::Head& reply);

  uint64_t first = 0;
  uint64_t end = 0;  // One past the last byte.
  std::optional<uint64_t> total;
};

// Some APIs page through lists with ranges of other units, such as "items 0-24/319". Those split no value.
// If bytes were asked for, any sign of a part counts.
bool is_range_of_bytes(const http::Head& reply, bool were_bytes_asked_for);

class WidenedRange {
 public:
  // Widens the range that `request` asks for. It is empty if there is none, and also if there are several,
  // which are removed: a server may always answer with the whole object.
  static std::optional<WidenedRange> apply(http::Head& request, uint64_t margin);
  static void remove_from(http::Head& request);

  // What the guest gets of the bytes that the origin has sent. It is empty if the guest's range lies past the
  // object's end. Throws bad_peer if the origin has sent too little for that.
  std::optional<ContentRange> guests_part(const ContentRange& sent) const;

 private:
  static std::optional<WidenedRange> parse(std::string_view header, uint64_t margin);
  std::string widened() const;

  std::optional<uint64_t> first_;  // Empty for the last `suffix_` bytes.
  std::optional<uint64_t> last_;
  uint64_t suffix_ = 0;
  uint64_t margin_ = 0;
};

}  // namespace airlock::gateway
