#include "server/preview/preview.h"

#include <algorithm>

#include "base/os/sockets.h"
#include "model/previews.h"
#include "model/validation.h"
#include "net/url.h"
#include "server/preview/port_proxy.h"

namespace airlock::server {
namespace {

// The name of both the query parameter and the cookie.
constexpr std::string_view kToken = "airlock_token";
constexpr std::string_view kTokenHeader = "X-Airlock-Token";

// Removes our items from a list of NAME=VALUE, and returns their values.
std::vector<std::string> take_tokens(std::string& list, std::string_view separator) {
  std::vector<std::string> tokens;
  std::vector<std::string> rest;
  for (const auto item : split(list, separator[0])) {
    const auto [name, value] = cut(trim(item), '=');
    if (name == kToken) {
      tokens.emplace_back(value.value_or(""));
    } else {
      rest.emplace_back(trim(item));
    }
  }
  if (!tokens.empty()) list = join(rest, separator);
  return tokens;
}

// A request as the guest is to see it, and the tokens that were taken out of it.
struct PreviewRequest {
  explicit PreviewRequest(const http::Head& original) : request(as_forwarded(original)) {
    const auto [path, query] = cut(original.target, '?');
    std::string parameters(query.value_or(""));
    in_query = take_tokens(parameters, "&");
    if (!in_query.empty()) request.target = std::string(path) + (parameters.empty() ? "" : "?") + parameters;

    request.headers.remove("Cookie");
    for (auto header : original.headers) {
      if (equal_ignoring_case(header.name, kTokenHeader)) in_header.push_back(header.value);
      if (!equal_ignoring_case(header.name, "Cookie")) continue;
      std::ranges::move(take_tokens(header.value, "; "), std::back_inserter(in_cookie));
      if (!header.value.empty()) request.headers.add(header.name, header.value);
    }
    request.headers.remove(kTokenHeader);
  }

  http::Head request;
  std::vector<std::string> in_query;
  std::vector<std::string> in_header;
  std::vector<std::string> in_cookie;
};

// Whether the key or the session that got a token still has access.
using IssuerCheck = std::function<bool(const std::string&)>;

std::optional<PreviewToken> valid_among(const std::vector<std::string>& texts, const Preview& preview,
                                        const IssuerCheck& is_valid) {
  for (const auto& text : texts) {
    auto token = PreviewToken::verify(preview, text);
    if (token && token->expires_at > now_ms() && is_valid(token->issuer)) return token;
  }
  return std::nullopt;
}

// A browser adds the cookie to what another guest's page asks for too, since previews can share a site.
bool is_from_another_page(const http::Head& request, const std::string& origin) {
  const auto site = request.headers.get("Sec-Fetch-Site").value_or("none");
  if (site == "same-origin") return false;
  const bool follows_link = request.method == "GET" && request.headers.get("Sec-Fetch-Dest") == "document";
  return request.headers.get("Origin").value_or(origin) != origin || (site != "none" && !follows_link);
}

// Returns who issued the token that lets it in, if it needs one.
std::vector<std::string> admit(const PreviewRequest& visitor, const Preview& preview,
                               const IssuerCheck& is_valid, const std::string& origin) {
  if (preview.public_) return {};
  for (const auto* texts : {&visitor.in_query, &visitor.in_header, &visitor.in_cookie}) {
    const auto token = valid_among(*texts, preview, is_valid);
    if (token && texts == &visitor.in_cookie && is_from_another_page(visitor.request, origin))
      fail(Code::forbidden, "another site's page may not use this preview");
    if (token) return {token->issuer};
  }
  fail(Code::unauthorized,
       "this preview is private, and needs a token that has not expired: airlock port --url gives one");
}

bool is_a_browsers_page(const http::Head& request) {
  return request.method == "GET" && request.upgrade.empty() &&
         request.headers.get("Accept").value_or("").find("text/html") != std::string_view::npos;
}

// The token moves from the address, which gets copied and logged, into a cookie.
Task<> hand_out_cookie(Exchange& exchange, const std::string& location, const std::string& token,
                       int64_t expires_at) {
  const std::string cookie =
      fmt::format("{}={}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{}", kToken, token,
                  ((expires_at - now_ms()) / 1000) + 1, location.starts_with("https") ? "; Secure" : "");
  co_await exchange.begin_relay(
      {.status = 303,
       .headers = {{"Location", location}, {"Set-Cookie", cookie}, {"Cache-Control", "no-store"}},
       .framing = {http::Framing::sized, 0}});
  co_await exchange.end_stream();
}

// Fails once the preview has been closed, or has been made private.
Task<> watch_preview(service::Sandbox& sandbox, Preview preview) {
  for (;;) {
    const auto* now = find_preview(sandbox.record(), preview.port);
    if (now == nullptr || now->key != preview.key || (preview.public_ && !now->public_))
      fail(Code::port_not_found, "this preview has been closed");
    co_await sandbox.wait_for_change();
  }
}

}  // namespace

PreviewBase PreviewBase::parse(std::string_view url) {
  const auto parts = Url::parse(to_lower(trim(url)));
  if (!parts || !parts->is_web() || !parts->is_origin() || parts->has_login || !is_word(parts->host, "-."))
    fail(Code::invalid_request, "{} is not a scheme and a domain, like https://preview.example.com",
         quote(url));
  PreviewBase base;
  base.scheme_ = parts->scheme;
  base.domain_ = parts->host;
  if (parts->port && parts->port != (base.scheme_ == "http" ? 80 : 443))
    base.port_ = fmt::format(":{}", *parts->port);
  return base;
}

std::string PreviewBase::origin_of(const Target& target) const {
  return fmt::format("{}://{}-{}.{}{}", scheme_, target.port, target.sandbox, domain_, port_);
}

std::string PreviewBase::link_to(const Target& target, const std::optional<std::string>& token) const {
  return origin_of(target) + (token ? fmt::format("/?{}={}", kToken, *token) : "/");
}

std::optional<PreviewBase::Target> PreviewBase::target_of(const http::Head& request) const {
  std::string host = to_lower(cut(request.headers.get("Host").value_or(""), ':').before);
  if (host.ends_with('.')) host.pop_back();
  const auto [label, domain] = cut(host, '.');
  const auto [number, sandbox] = cut(label, '-');
  const auto port = parse_integer<uint16_t>(number);
  if (domain != domain_ || !port || !sandbox || !sandbox->starts_with(kSandboxIdPrefix)) return std::nullopt;
  return Target{std::string(*sandbox), *port};
}

Task<> serve_preview(Exchange& exchange, service::Service& service, const PreviewBase& base,
                     PreviewBase::Target target) {
  const auto sandbox = co_await service.sandboxes().find_by_id(target.sandbox);
  const auto* found = sandbox ? find_preview(sandbox->record(), target.port) : nullptr;
  if (found == nullptr)
    fail(Code::port_not_found, "there is no preview at this address: airlock port --url opens one");
  const Preview preview = *found;
  const std::string origin = base.origin_of(target);
  PreviewRequest visitor(exchange.request());
  const IssuerCheck is_valid = [&](const std::string& issuer) {
    return service.sessions().is_valid(issuer, sandbox->record().project);
  };
  exchange.admit_visitor(sandbox->record().project, admit(visitor, preview, is_valid, origin));

  if (const auto token = valid_among(visitor.in_query, preview, is_valid);
      token && is_a_browsers_page(visitor.request)) {
    co_return co_await hand_out_cookie(exchange, origin + visitor.request.target, token->sign(preview),
                                       token->expires_at);
  }
  co_await record_port_visit(exchange, service.audit(), sandbox->record().id, target.port);
  visitor.request.headers.set("X-Forwarded-Proto", base.scheme());
  co_await race(proxy_to_port(exchange, *sandbox, target.port, visitor.request),
                watch_preview(*sandbox, preview));
}

}  // namespace airlock::server
