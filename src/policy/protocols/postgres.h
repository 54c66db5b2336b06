// PostgreSQL's wire protocol, as far as a login and the framing of what follows.
#pragma once

#include <optional>
#include <string>

#include "policy/credentials/credentials.h"

namespace airlock::policy {

// The first packet on a connection, or the first after TLS has been agreed.
struct PostgresOpening {
  enum class Type : uint8_t { startup, cancel, wants_tls, wants_gssapi };

  static constexpr size_t kLengthBytes = 4;
  // How many bytes follow the packet's length. Both functions throw invalid_request.
  static size_t size_after(std::string_view length);
  static PostgresOpening parse(std::string_view after_length);

  Type type = Type::startup;
  uint32_t version = 0;
  StringMap parameters;
  std::string cancel_key;  // As the server's BackendKeyData had it.
};

std::string postgres_tls_request();
std::string postgres_cancel_request(std::string_view key);
// An ErrorResponse that ends the connection.
std::string postgres_error(std::string_view sql_state, std::string_view message);

// Whether the client asks for this user and this database.
bool is_login_for(const PostgresOpening& startup, const PostgresPassword& account);
// The client's settings, for the stored user and database. Throws `forbidden` for replication, which would
// reach the other databases too.
std::string startup_packet(const PostgresOpening& startup, const PostgresPassword& account);

// A message from a server, of a size that a login can have.
struct PostgresMessage {
  static constexpr size_t kHeaderBytes = 5;
  // How many bytes follow the type and the length. Throws bad_peer.
  static size_t size_after(std::string_view header);

  std::string bytes() const;

  char type = 0;
  std::string body;
};

// Answers a server's requests for authentication. It may be used only over TLS that was verified, since a
// server can ask for the password itself.
class PostgresAuthenticator {
 public:
  // `nonce` is random, printable and without commas.
  PostgresAuthenticator(std::string user, std::string password, std::string nonce)
      : user_(std::move(user)), password_(std::move(password)), nonce_(std::move(nonce)) {}

  // Takes the body of an Authentication message, and returns the bytes to send, if any. Throws bad_peer.
  std::string answer(std::string_view request);
  bool is_logged_in() const { return step_ == Step::logged_in; }

 private:
  enum class Step : uint8_t { start, sent_nonce, sent_proof, authenticated, logged_in };

  void advance(Step from, Step to);
  std::string first_scram_message() const { return "n=,r=" + nonce_; }
  std::string prove(std::string_view challenge);

  std::string user_;
  std::string password_;
  std::string nonce_;
  std::string server_signature_;
  Step step_ = Step::start;
};

// Follows the lengths of a server's messages, however they are cut into pieces.
class PostgresFraming {
 public:
  void feed(std::string_view bytes);
  bool is_between_messages() const { return left_ == 0 && header_.empty(); }

 private:
  std::string header_;
  uint64_t left_ = 0;
};

}  // namespace airlock::policy
