#pragma once

#include "base/json.h"
#include "client/connection.h"
#include "net/http/parser.h"

namespace airlock::client {

// A newer daemon may send fields that this client does not know.
template <class T>
T parse_reply(const json::value& reply) {
  return from_json<T>(reply, UnknownFields::ignore);
}

// A reply that is being read. It owns its connection, which stays open for as long as this lives.
class Response {
 public:
  // Reads the head. If the daemon answered with an error, throws that.
  explicit Response(Connection connection);

  const http::Headers& headers() const { return headers_; }
  // Empty at the end of the body. A body that was cut off throws instead.
  std::string_view read();
  // Passes on all the rest, piece by piece.
  void read_to(const std::function<void(std::string_view)>& sink);
  json::value read_json();
  template <class T>
  T read_as() {
    const json::value body = read_json();
    return body.is_null() ? T() : parse_reply<T>(body);
  }
  // For JSON Lines. An `error` event is thrown.
  std::optional<json::value> read_line();
  void wait_until_closed();
  // For poll().
  int socket() const { return connection_.socket(); }

  // After an upgrade: the connection, and what has already been read from it.
  struct Remainder {
    Connection connection;
    std::string unread;
  };
  Remainder take_over() && { return {std::move(connection_), std::string(input_.data())}; }

 private:
  bool fill();

  Connection connection_;
  http::Headers headers_;
  ReadBuffer input_;
  http::Parser parser_{http::Parser::Expect::response};
  std::string partial_line_;
};

}  // namespace airlock::client
