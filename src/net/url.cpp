#include "net/url.h"

#include <boost/url/parse.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/rfc/pchars.hpp>

#include "base/error.h"
#include "base/text.h"

namespace airlock {
namespace {

namespace urls = boost::urls;

// Leaves delimiters and existing escapes alone.
std::string escape_the_illegal(std::string_view text, const char* also_legal) {
  const auto legal = urls::pchars + urls::grammar::lut_chars(also_legal);
  std::string escaped;
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool begins_escape = text[0] == '%' && percent_decode(text.substr(0, 3));
    escaped += begins_escape || legal(text[0]) ? std::string(1, text[0]) : percent_encode(text.substr(0, 1));
  }
  return escaped;
}

std::string as_written(const urls::pct_string_view& part) { return {part.data(), part.size()}; }

}  // namespace

std::optional<Url> Url::parse(std::string_view text) {
  const size_t scheme_end = text.find("://");
  if (scheme_end == std::string_view::npos) return std::nullopt;
  std::string escaped(take_up_to(text, scheme_end + 3));
  std::string_view authority = take_up_to(text, text.find_first_of("/?#"));
  // A user's name is often an email address, so only the last "@" ends the login.
  const bool has_login = !take_up_to(authority, authority.rfind('@') + 1).empty();
  escaped += escape_the_illegal(authority, "[]");
  // Boost 1.81 would take a name such as 1.2.3.4.example for the address that it starts with.
  if (!authority.starts_with('[')) replace_all(escaped, ".", "%2E");
  escaped += escape_the_illegal(text, "/?#");

  const auto parsed = urls::parse_uri(escaped);
  if (!parsed || parsed->encoded_host().empty()) return std::nullopt;
  // Boost 1.81 takes what follows a port's digits for the start of the path.
  if (!parsed->encoded_path().empty() && parsed->encoded_path().front() != '/') return std::nullopt;
  Url url{.scheme = to_lower(std::string(parsed->scheme())),
          .has_login = has_login,
          .host = parsed->host_address(),
          .path = as_written(parsed->encoded_path())};
  url.port = parse_integer<uint16_t>(std::string(parsed->port()));
  if (!url.port && !parsed->port().empty()) return std::nullopt;
  if (parsed->has_query()) url.query = as_written(parsed->encoded_query());
  if (parsed->has_fragment()) url.fragment = as_written(parsed->encoded_fragment());
  if (has_control(url.host)) return std::nullopt;
  return url;
}

std::string Url::host_and_port() const {
  return (contains(host, ":") ? "[" + host + "]" : host) + (port ? fmt::format(":{}", *port) : "");
}

std::vector<std::pair<std::string, std::string>> parse_query(std::string_view text) {
  std::string escaped = escape_the_illegal(text, "/?");
  replace_all(escaped, "+", "%20");
  const auto parsed = urls::parse_query(escaped);
  if (!parsed || !percent_decode(text))
    fail(Code::invalid_request, "{} has a bad percent escape", quote(text));
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& pair : *parsed) {
    if (!pair.key.empty() || pair.has_value) pairs.emplace_back(pair.key.decode(), pair.value.decode());
  }
  return pairs;
}

}  // namespace airlock
