// The two halves of passing an exchange on to another HTTP server: one in a guest, or another host's daemon.
#pragma once

#include "server/http/exchange.h"

namespace airlock::server {

// It never returns, and fails if the client leaves.
Task<> pass_request_body(Exchange& exchange, http::Connection& server);

// Answers the exchange with the reply whose head has just been read. After a 101, the caller joins the two
// connections.
Task<> relay_reply(Exchange& exchange, http::Connection& server, http::Head reply, std::string upgrade);

}  // namespace airlock::server
