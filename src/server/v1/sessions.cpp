// The routes for signing in to the console.
#include "server/console/browser.h"
#include "server/console/pages.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

// Anyone can send one.
constexpr uint64_t kLongestSignIn = 16 * kKiB;

api::Session session_view(const service::Sessions& sessions, const SessionRecord& session) {
  return {session.id,           session.actor,       session.method, sessions.roles_of(session),
          {session.created_at}, {session.expires_at}};
}

// TLS may also have ended at a proxy.
bool client_uses_tls(Exchange& exchange) {
  const http::Headers& headers = exchange.request().headers;
  return exchange.connection().socket.uses_tls() || headers.get("X-Forwarded-Proto") == "https" ||
         headers.get("Origin").value_or("").starts_with("https:");
}

std::string console_origin(Context& context, Exchange& exchange) {
  if (context.console_url) return *context.console_url;
  if (exchange.caller.is_on_host()) return context.local_origin();
  return fmt::format("{}://{}", client_uses_tls(exchange) ? "https" : "http",
                     exchange.request().headers.get("Host").value_or(""));
}

const std::string& own_session(const Exchange& exchange) {
  if (exchange.caller.session.empty())
    fail(Code::session_not_found, "this request was not made with a session of the console");
  return exchange.caller.session;
}

Task<service::NewSession> begin_session(service::Service& service, api::SignIn body, std::string host) {
  if (int{body.link.has_value()} + int{body.key.has_value()} + int{body.openid.has_value()} == 1) {
    service::Sessions& sessions = service.sessions();
    if (body.link) co_return co_await sessions.sign_in_by_link(*body.link, host);
    if (body.key)
      co_return co_await sessions.sign_in_by_key(service.keys().find_holder(trim(*body.key)), host);
    if (body.openid)
      co_return co_await sessions.sign_in_person(co_await service.openid().finish(*body.openid), host);
  }
  fail(Code::invalid_request, "give exactly one of 'link', 'key' and 'openid'");
}

}  // namespace

Task<> describe_sign_in(Context& context, Exchange& exchange) {
  co_await exchange.reply(200, to_json(api::SignInOptions{context.service.openid().host_name()}));
}

// The token is in the fragment, which a browser sends to no server and no proxy's log.
Task<> create_sign_in_link(Context& context, Exchange& exchange) {
  const std::string origin = console_origin(context, exchange);
  const auto link = co_await context.service.sessions().create_link(exchange.caller);
  const api::SignInLink view{fmt::format("{}{}#link={}", origin, kConsolePath, link.token),
                             {link.record.expires_at}};
  co_await exchange.reply(201, to_json(view));
}

Task<> begin_openid_sign_in(Context& context, Exchange& exchange) {
  require_same_origin(exchange.request(), context.console_url);
  co_await exchange.reply(200, to_json(co_await exchange.while_connected(context.service.openid().begin())));
}

Task<> sign_in(Context& context, Exchange& exchange) {
  const http::Head& request = exchange.request();
  require_same_origin(request, context.console_url);
  if (request.framing.kind == http::Framing::chunked || request.framing.length > kLongestSignIn)
    fail(Code::too_large, "the body must have a Content-Length of at most {} bytes", kLongestSignIn);
  const auto body = co_await exchange.read_json<api::SignIn>();
  const auto made = co_await exchange.while_connected(
      begin_session(context.service, body, std::string(request.headers.get("Host").value_or(""))));
  exchange.caller.name = made.record.actor;
  exchange.reply_headers.add("Set-Cookie",
                             session_cookie(made.record.id, made.cookie, client_uses_tls(exchange)));
  co_await exchange.reply(
      201, to_json(api::NewSession{session_view(context.service.sessions(), made.record), made.token}));
}

Task<> get_session(Context& context, Exchange& exchange) {
  const service::Sessions& sessions = context.service.sessions();
  co_await exchange.reply(200, to_json(session_view(sessions, sessions.get(own_session(exchange)))));
}

Task<> sign_out(Context& context, Exchange& exchange) {
  const std::string id = own_session(exchange);
  // The session's connections are cut, and this one has yet to carry the reply.
  exchange.admit(exchange.caller, {});
  co_await context.service.sessions().remove(exchange.caller, id);
  exchange.reply_headers.add("Set-Cookie", session_cookie(id, "", client_uses_tls(exchange)));
  co_await exchange.reply_no_content();
}

Task<> list_sessions(Context& context, Exchange& exchange) {
  const service::Sessions& sessions = context.service.sessions();
  const auto page = page_of(exchange, sessions.all(), &SessionRecord::created_at);
  co_await exchange.reply(200, page_view(page, std::bind_front(session_view, std::cref(sessions))));
}

Task<> remove_session(Context& context, Exchange& exchange) {
  co_await context.service.sessions().remove(exchange.caller, exchange.path_parameters.at("session"));
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
