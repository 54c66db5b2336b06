#include "policy/request.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/os/sockets.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

// CDNs and frameworks let these override the host, path or method that was judged.
constexpr auto kReroutingHeaders = std::to_array<std::string_view>({"forwarded",
                                                                    "x-forwarded-host",
                                                                    "x-forwarded-server",
                                                                    "x-forwarded-port",
                                                                    "x-forwarded-proto",
                                                                    "x-forwarded-scheme",
                                                                    "x-forwarded-prefix",
                                                                    "x-forwarded-uri",
                                                                    "x-forwarded-path",
                                                                    "x-host",
                                                                    "x-original-host",
                                                                    "x-http-host-override",
                                                                    "x-original-url",
                                                                    "x-original-uri",
                                                                    "x-rewrite-url",
                                                                    "x-override-url",
                                                                    "x-http-method-override",
                                                                    "x-http-method",
                                                                    "x-method-override",
                                                                    "fastly-orig-host",
                                                                    "alt-used"});

constexpr auto kRebuiltHeaders =
    std::to_array<std::string_view>({"host", "expect", "content-length", "transfer-encoding"});

uint16_t default_port(bool tls) { return tls ? 443 : 80; }

HostName judged_name(std::string_view name) {
  try {
    return HostName::parse(name);
  } catch (const Error& error) {
    throw Error(Code::forbidden, error.what());
  }
}

HostName host_of(std::string_view authority, const Transport& transport) {
  const auto parts = split_host_port(authority);
  if (!parts) fail(Code::invalid_request, "{} is not a host and port", quote(authority));
  if (parts->port.value_or(transport.port) != transport.port) {
    fail(Code::forbidden, "the request names {} but was sent to port {}", quote(authority), transport.port);
  }
  if (const auto address = Address::try_parse(parts->host); address && address->is_v4()) {
    fail(Code::forbidden, "an IP address needs a rule of its own; to allow it, use --allow {}:{}",
         address->str(), transport.port);
  }
  return judged_name(parts->host);
}

void require_same(const HostName& host, const HostName& other, std::string_view where) {
  if (host != other)
    fail(Code::forbidden, "the Host header says {} but {} says {}", host.str(), where, other.str());
}

// CGI-style servers read '_' as '-'.
std::string as_servers_read(std::string_view header) {
  std::string key = to_lower(header);
  std::ranges::replace(key, '_', '-');
  return key;
}

// Without the header the origin would act on another method than the client meant, and with it on another
// than was judged.
void refuse_method_override(const http::Head& head) {
  for (const auto& [name, value] : head.headers) {
    if (is_one_of(as_servers_read(name), {"x-http-method-override", "x-http-method", "x-method-override"}) &&
        !equal_ignoring_case(value, head.method))
      fail(Code::forbidden,
           "the header {} asks for another method than the request's own, which is not allowed", name);
  }
}

// Empty if there are several, or if the Connection header has it removed.
std::string_view forwarded_content_type(const http::Head& head) {
  const auto removes_it = [](const http::Header& header) {
    return equal_ignoring_case(header.name, "Connection") && contains(to_lower(header.value), "content-type");
  };
  return head.headers.count("Content-Type") != 1 || std::ranges::any_of(head.headers, removes_it)
             ? ""
             : head.headers.get("Content-Type").value_or("");
}

}  // namespace

Request Request::interpret(const http::Head& head, const Transport& transport) {
  if (head.method != to_upper(head.method)) fail(Code::invalid_request, "the method must be in capitals");
  if (head.method == "CONNECT")
    fail(Code::forbidden, "CONNECT is not allowed: no proxy setting is needed here");
  if (head.method == kWebSocketMethod)
    fail(Code::invalid_request, "a WebSocket handshake must use the method GET");
  refuse_method_override(head);
  if (head.headers.count("Host") != 1) fail(Code::invalid_request, "a request needs exactly one Host header");
  const HostName host = host_of(head.headers.get("Host").value_or(""), transport);
  if (transport.tls) {
    if (transport.server_name.empty()) fail(Code::forbidden, "the TLS handshake named no server (SNI)");
    require_same(host, judged_name(transport.server_name), "the TLS handshake");
  }

  std::string target = head.target;
  if (!target.starts_with('/')) {
    const std::string_view scheme = transport.tls ? "https://" : "http://";
    if (!to_lower(target).starts_with(scheme)) {
      fail(Code::invalid_request, "the target {} is neither a path nor a URL that starts with {}",
           quote(target), scheme);
    }
    const size_t end = std::min(target.find_first_of("/?", scheme.size()), target.size());
    require_same(host, host_of(target.substr(scheme.size(), end - scheme.size()), transport), "the URL");
    target.erase(0, end);
    if (!target.starts_with('/')) target.insert(0, "/");
  }
  const auto [path, query] = cut(target, '?');
  const bool websocket = head.method == "GET" && http::upgrades_to(head, "websocket");
  Request request{websocket ? std::string(kWebSocketMethod) : head.method,
                  transport.tls,
                  host,
                  transport.port,
                  RequestPath::parse(path),
                  std::optional<std::string>(query)};
  request.git =
      GitRequest::recognise(request.method, request.path, request.query, forwarded_content_type(head));
  return request;
}

std::optional<Request> Request::for_url(std::string_view url) {
  url = cut(url, '#').before;
  const std::string scheme = to_lower(url.substr(0, url.find("://")));
  if ((scheme != "http" && scheme != "https") || scheme.size() == url.size() || has_control(url) ||
      contains(url, "\\"))
    return std::nullopt;
  url.remove_prefix(scheme.size() + 3);
  const std::string authority(take_up_to(url, url.find_first_of("/?")));
  const auto place = split_host_port(authority);
  if (!place) return std::nullopt;
  std::string target = (url.starts_with('/') ? "" : "/") + std::string(url);
  replace_all(target, " ", "%20");
  const bool tls = scheme == "https";
  try {
    return interpret({.method = "GET", .target = target, .headers = {{"Host", authority}}},
                     {tls, place->port.value_or(tls ? 443 : 80), place->host});
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool holds_for_each_ref(const Request& request, const std::function<bool(const Request&)>& passes) {
  if (!request.git || request.git->refs.size() < 2) return passes(request);
  Request one = request;
  return std::ranges::all_of(request.git->refs, [&](const RefUpdate& update) {
    one.git.value().refs = {update};
    return passes(one);
  });
}

std::string Request::authority() const {
  return port == default_port(tls) ? host.str() : fmt::format("{}:{}", host.str(), port);
}

bool is_managed_header(std::string_view name) {
  const std::string key = as_servers_read(name);
  const auto among = [&](const auto& names) { return std::ranges::find(names, key) != names.end(); };
  return among(http::kHopHeaders) || among(kReroutingHeaders) || among(kRebuiltHeaders);
}

http::Head rebuild(const Request& request, const http::Head& original) {
  http::Head head{.method = request.method, .target = request.target(), .framing = original.framing};
  head.headers.add("Host", request.authority());
  if (request.is_websocket()) {
    head.method = "GET";
    head.upgrade = "websocket";
  }
  http::Headers rest = original.headers;
  rest.remove_hop_headers();
  for (const auto& header : rest) {
    if (!is_managed_header(header.name)) head.headers.add(header.name, header.value);
  }
  // gRPC servers insist on it.
  if (equal_ignoring_case(original.headers.get("TE").value_or(""), "trailers"))
    head.headers.add("TE", "trailers");
  return head;
}

void strip_response_headers(http::Headers& headers) {
  headers.remove_hop_headers();
  headers.remove("Alt-Svc");
}

}  // namespace airlock::policy
