#include "net/http/message.h"

#include <algorithm>

#include <boost/beast/http/status.hpp>

#include "base/error.h"
#include "base/text.h"

namespace airlock::http {
namespace {

auto named(std::string_view name) {
  return [name](const Header& header) {
    return header.name.size() == name.size() && equal_ignoring_case(header.name, name);
  };
}

bool fits_on_a_line(std::string_view text) {
  return std::ranges::none_of(text, [](char c) { return is_control(c) && c != '\t'; });
}

std::vector<std::string> connection_options(const Headers& headers) {
  std::vector<std::string> options;
  for (const auto& header : headers) {
    if (!named("Connection")(header)) continue;
    for (const auto name : split(header.value, ',')) options.push_back(to_lower(trim(name)));
  }
  return options;
}

void append_field(std::string& text, const Header& header) {
  // The value is left out of the message: it may be a secret.
  if (!is_token(header.name) || !fits_on_a_line(header.value)) {
    fail(Code::invalid_request, "header {} has characters that HTTP does not allow", quote(header.name));
  }
  text.append(header.name).append(": ").append(header.value).append("\r\n");
}

std::string first_line(const Head& head) {
  if (head.status == 0) {
    if (!is_token(head.method) || has_control(head.target) || head.target.find(' ') != std::string::npos) {
      fail(Code::invalid_request, "the request line has characters that HTTP does not allow");
    }
    return fmt::format("{} {} HTTP/1.1\r\n", head.method, head.target);
  }
  namespace beast = boost::beast::http;
  const std::string_view usual = beast::obsolete_reason(beast::int_to_status(head.status));
  const bool own_reason = !head.reason.empty() && fits_on_a_line(head.reason);
  return fmt::format("HTTP/1.1 {} {}\r\n", head.status, own_reason ? head.reason : usual);
}

}  // namespace

void Headers::add(std::string_view name, std::string_view value) {
  constexpr size_t kUsualCount = 12;
  if (headers_.empty()) headers_.reserve(kUsualCount);
  headers_.push_back({std::string(name), std::string(value)});
}

void Headers::set(std::string_view name, std::string_view value) {
  remove(name);
  add(name, value);
}

void Headers::remove(std::string_view name) { std::erase_if(headers_, named(name)); }

std::optional<std::string_view> Headers::get(std::string_view name) const {
  const auto found = std::ranges::find_if(headers_, named(name));
  if (found == headers_.end()) return std::nullopt;
  return found->value;
}

size_t Headers::count(std::string_view name) const { return std::ranges::count_if(headers_, named(name)); }

void Headers::remove_hop_headers() {
  for (const auto& name : connection_options(*this)) remove(name);
  for (const auto name : kHopHeaders) remove(name);
}

bool upgrades_to(const Head& head, std::string_view protocol) {
  return !head.framing.has_body() && !head.http_1_0 &&
         std::ranges::count(connection_options(head.headers), "upgrade") > 0 &&
         equal_ignoring_case(head.headers.get("Upgrade").value_or(""), protocol);
}

bool is_token(std::string_view text) { return !text.empty() && is_word(text, "!#$%&'*+-.^_`|~"); }

std::string serialize(const Head& head) {
  constexpr size_t kUsualBytes = 512;
  std::string text = first_line(head);
  text.reserve(kUsualBytes);
  for (const auto& header : head.headers) {
    if (named("Transfer-Encoding")(header) || named("Connection")(header)) continue;
    if (named("Content-Length")(header) && head.framing.kind != Framing::none) continue;
    append_field(text, header);
  }
  if (head.framing.kind == Framing::sized) text += fmt::format("Content-Length: {}\r\n", head.framing.length);
  if (head.framing.kind == Framing::chunked) text += "Transfer-Encoding: chunked\r\n";
  if (!head.upgrade.empty()) {
    text += fmt::format("Connection: Upgrade\r\nUpgrade: {}\r\n", head.upgrade);
  } else if (!head.keep_alive) {
    text += "Connection: close\r\n";
  }
  text += "\r\n";
  return text;
}

std::string encode_last_chunk(const Headers& trailers) {
  std::string text = "0\r\n";
  for (const auto& trailer : trailers) append_field(text, trailer);
  return text + "\r\n";
}

std::string encode_chunk(std::string_view bytes) {
  // An empty chunk would end the body.
  if (bytes.empty()) return {};
  std::string chunk = fmt::format("{:x}\r\n", bytes.size());
  chunk.reserve(chunk.size() + bytes.size() + 2);
  chunk.append(bytes).append("\r\n");
  return chunk;
}

}  // namespace airlock::http
