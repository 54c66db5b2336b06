// A URL's path, in a form where the path that is judged is the path that is sent.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock::policy {

using Segments = std::vector<std::string>;

// The segments as a server sees them that takes %2F and backslashes for slashes.
Segments split_again(const Segments& segments);

// The segments as the most forgiving server sees them: decoded again, split again and in lower case, without
// empty segments and ';' parameters.
Segments loosen(const Segments& segments);

class RequestPath {
 public:
  // Resolves dot segments, encoded ones too. Throws invalid_request for what servers disagree on: a dot
  // segment behind an encoded slash, a ';' or double encoding, and bad escapes.
  static RequestPath parse(std::string_view text);

  // What to send. Escapes are as the client wrote them.
  const std::string& str() const { return text_; }
  // Decoded. A trailing slash adds no segment.
  const Segments& segments() const { return segments_; }
  const Segments& split_segments() const { return split_segments_; }
  const Segments& loose_segments() const { return loose_segments_; }

 private:
  std::string text_;
  Segments segments_;
  Segments split_segments_;
  Segments loose_segments_;
};

}  // namespace airlock::policy
