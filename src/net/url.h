// URLs as people and their tools write them. Rules and guests' requests have strict parsers of their own, in
// policy/.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace airlock {

struct Url {
  // Empty unless the text has a scheme and a host. A character that should have been escaped counts as if it
  // had been.
  static std::optional<Url> parse(std::string_view text);

  bool is_web() const { return scheme == "http" || scheme == "https"; }
  // Whether it has nothing after its host and port, but for slashes.
  bool is_origin() const { return path.find_first_not_of('/') == std::string::npos && !query && !fragment; }
  // The host, in brackets if it is an IPv6 address, and the port if there is one.
  std::string host_and_port() const;

  std::string scheme;      // In lower case.
  bool has_login = false;  // The user and password are dropped, so that they cannot leak.
  std::string host;        // Unescaped, and without brackets.
  std::optional<uint16_t> port;
  // These three keep their escapes.
  std::string path;
  std::optional<std::string> query;
  std::optional<std::string> fragment;
};

// The names and values of a query, unescaped, with "+" read as a space. Throws invalid_request for a bad
// escape.
std::vector<std::pair<std::string, std::string>> parse_query(std::string_view text);

}  // namespace airlock
