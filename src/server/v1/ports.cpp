#include "model/previews.h"
#include "model/validation.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

uint16_t port_in(const Exchange& exchange) {
  const std::string& text = exchange.path_parameters.at("port");
  const uint16_t port = parse_integer<uint16_t>(text).value_or(0);
  if (port == 0) fail(Code::invalid_request, "{} is not a port: use a number from 1 to 65535", quote(text));
  return port;
}

}  // namespace

Task<> open_port(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::OpenPort>();
  const uint16_t port = port_in(exchange);
  if (body.token_ttl_ms == 0)
    fail(Code::invalid_request,
         "a token must expire, so 'token_ttl_ms' cannot be 0; for access without a token, make the port "
         "public");
  validate_duration("token_ttl_ms", body.token_ttl_ms);
  const auto sandbox = co_await find_sandbox(context, exchange);
  // Without `listen`, previews use the console's port, which closes with the daemon. Only a session's tokens
  // end then too, so other callers get none.
  if (!context.previews || (!context.url && exchange.caller.session.empty())) {
    fail(Code::wrong_state,
         "preview URLs need a daemon that listens on TCP: put listen = \"127.0.0.1:7700\" in the config "
         "file, and run airlock stop. Without --url, airlock port needs none");
  }
  const Preview preview = co_await sandbox->open_preview(port, body.public_);
  const auto expires_at = preview.public_ ? std::nullopt : std::optional(now_ms() + body.token_ttl_ms);
  exchange.call_record.detail = {
      {"port", port}, {"public", preview.public_}, {"token_expires_at", to_json(api::Time::of(expires_at))}};
  const auto token =
      expires_at ? std::optional(PreviewToken{*expires_at, exchange.caller.credential()}.sign(preview))
                 : std::nullopt;
  const api::OpenedPort opened{port, preview.public_,
                               context.previews->link_to({sandbox->record().id, port}, token), token,
                               api::Time::of(expires_at)};
  co_await exchange.reply(200, to_json(opened));
}

Task<> close_port(Context& context, Exchange& exchange) {
  const uint16_t port = port_in(exchange);
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await sandbox->close_preview(port);
  co_await exchange.reply_no_content();
}

Task<> tunnel(Context& context, Exchange& exchange) {
  if (!http::upgrades_to(exchange.request(), "tcp"))
    fail(Code::invalid_request, "a tunnel needs the headers 'Connection: Upgrade' and 'Upgrade: tcp'");
  const uint16_t port = port_in(exchange);
  const auto sandbox = co_await find_sandbox(context, exchange);
  const auto stream = co_await sandbox->connect(port);
  http::Connection guest(*stream);
  co_await exchange.begin_relay({.status = 101, .upgrade = "tcp"});
  co_await http::splice(exchange.connection().http, guest);
}

}  // namespace airlock::server::v1
