// The heads of HTTP messages, and how they are written in HTTP/1.1.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace airlock::http {

struct Header {
  std::string name;
  std::string value;
};

// Keeps order, case and repeats. Lookups ignore case.
class Headers {
 public:
  Headers() = default;
  Headers(std::initializer_list<Header> headers) : headers_(headers) {}

  void add(std::string_view name, std::string_view value);
  void set(std::string_view name, std::string_view value);
  void remove(std::string_view name);
  std::optional<std::string_view> get(std::string_view name) const;
  size_t count(std::string_view name) const;
  size_t size() const { return headers_.size(); }
  // Removes those that are meant only for the next hop.
  void remove_hop_headers();

  auto begin() const { return headers_.begin(); }
  auto end() const { return headers_.end(); }
  auto begin() { return headers_.begin(); }
  auto end() { return headers_.end(); }

 private:
  std::vector<Header> headers_;
};

// How the end of a body is known.
struct Framing {
  enum Kind : uint8_t { none, sized, chunked, until_close };
  Kind kind = none;
  uint64_t length = 0;

  bool has_body() const { return kind == sized ? length > 0 : kind != none; }
};

// A request has a method and a target; a response has a status and a reason.
struct Head {
  std::string method;
  std::string target;
  int status = 0;
  std::string reason;
  bool http_1_0 = false;
  bool keep_alive = true;
  Headers headers;
  Framing framing;
  std::string upgrade;  // For writing: the protocol to ask for, or to switch to.
};

// In lower case.
inline constexpr auto kHopHeaders =
    std::to_array<std::string_view>({"connection", "keep-alive", "proxy-connection", "proxy-authorization",
                                     "te", "trailer", "upgrade", "http2-settings"});

// Whether a request without a body asks for this protocol, or a reply switches to it.
bool upgrades_to(const Head& head, std::string_view protocol);

bool is_token(std::string_view text);

// Writes the framing headers from `head.framing`, whatever `head.headers` says; a message without a body
// keeps its Content-Length, as the reply to HEAD must. Throws if any text could break out of its line.
std::string serialize(const Head& head);
std::string encode_chunk(std::string_view bytes);
std::string encode_last_chunk(const Headers& trailers);
inline constexpr std::string_view kLastChunk = "0\r\n\r\n";

}  // namespace airlock::http
