#include "gateway/postgres.h"

#include <sys/socket.h>

#include "base/random.h"
#include "gateway/flow.h"
#include "gateway/tunnel.h"
#include "policy/protocols/postgres.h"

namespace airlock::gateway {
namespace {

using policy::PostgresMessage;
using policy::PostgresOpening;
using policy::PostgresPassword;

constexpr Duration kLoginTimeout = 60s;
constexpr size_t kMostLoginMessages = 256;

std::vector<policy::Credential> passwords_for(const Keyring& keyring,
                                              const policy::Destination& destination) {
  std::vector<policy::Credential> found;
  std::ranges::copy_if(
      keyring.credentials(), std::back_inserter(found), [&](const policy::Credential& credential) {
        return std::holds_alternative<PostgresPassword>(credential.kind) &&
               std::ranges::any_of(credential.rules,
                                   [&](const policy::Rule& rule) { return rule.grants(destination); });
      });
  return found;
}

class PostgresSession {
 public:
  PostgresSession(Context& context, MaybeTlsStream& guest, policy::Destination destination, Recording& record)
      : context_(context), guest_(guest), destination_(std::move(destination)), record_(record) {}
  PostgresSession(const PostgresSession&) = delete;
  PostgresSession& operator=(const PostgresSession&) = delete;
  ~PostgresSession() {
    if (cancel_key_) context_.cancel_keys.erase(*cancel_key_);
  }

  Task<> run() {
    const auto error = co_await attempt(serve());
    if (!error) co_return;
    if (is_relaying_) guest_.reset();
    if (!has_answered_) {
      // These states are for a rejected login and a failed connection.
      const std::string reply = policy::postgres_error(error->code() == Code::forbidden ? "28000" : "08006",
                                                       fmt::format("airlock: {}", error->what()));
      if (co_await try_with_peer("explain a refusal",
                                 with_timeout(30s, "the guest to read", guest_.write(reply))))
        co_await guest_.close();
    }
    throw Error(*error);
  }

 private:
  const PostgresPassword& account() const { return std::get<PostgresPassword>(credential_.kind); }

  Task<> serve() {
    Flow flow(context_, destination_, nullptr, record_);
    // Before the flow ends, since a change of policy waits for that.
    const ScopeExit let_go([&] {
      if (flow.is_revoked() && origin_) origin_->reset();
      origin_.reset();
    });
    co_await flow.guard(connect_and_relay(flow));
  }

  Task<> connect_and_relay(Flow& flow) {
    const PostgresOpening opening =
        co_await with_timeout(kLoginTimeout, "the client's login", read_opening());
    const bool cancels = opening.type == PostgresOpening::Type::cancel;
    if (cancels && !context_.cancel_keys.contains(destination_.host_text() + " " + opening.cancel_key))
      fail(Code::forbidden, "the query to cancel belongs to no session of this sandbox");
    co_await authorize_connection(flow, guest_);
    choose_credential(opening);
    const std::string first_packet = cancels ? policy::postgres_cancel_request(opening.cancel_key)
                                             : policy::startup_packet(opening, account());

    record_.note_begun();
    auto dialled = co_await context_.uplink.dial({.destination = destination_});
    origin_.emplace(std::move(dialled.socket));
    flow.set_resolved_destination(dialled.destination);
    co_await authorize_connection(flow, guest_);
    // The secret may have been withdrawn or rotated meanwhile. From here on, the flow watches for that.
    choose_credential(opening);
    co_await flow.begin([this] { require_same_account(); });
    co_await with_timeout(kLoginTimeout, "the server's TLS handshake", start_tls());
    co_await origin().write(first_packet);
    if (!cancels) co_await with_timeout(kLoginTimeout, "the server to accept the login", log_in());
    has_answered_ = is_relaying_ = true;
    http::Connection near(guest_);
    http::Connection far(origin());
    // The session is over when the server has closed it, whatever the client does.
    co_await race(relay_replies(far), pass_requests(near, far));
    co_await guest_.close();
  }

  Task<PostgresOpening> read_opening() {
    if (co_await starts_with_tls()) co_await accept_tls();
    // A client may ask for each kind of encryption once.
    for (int packets = 0; packets < 3; ++packets) {
      const size_t size =
          PostgresOpening::size_after(co_await read_exactly(guest_, PostgresOpening::kLengthBytes));
      PostgresOpening opening = PostgresOpening::parse(co_await read_exactly(guest_, size));
      if (opening.type == PostgresOpening::Type::startup || opening.type == PostgresOpening::Type::cancel)
        co_return opening;
      const bool agrees = opening.type == PostgresOpening::Type::wants_tls && !guest_.uses_tls();
      co_await guest_.write(agrees ? "S" : "N");
      if (agrees) co_await accept_tls();
    }
    fail(Code::invalid_request, "the client keeps asking for encryption");
  }

  // As a client does with sslnegotiation=direct.
  Task<bool> starts_with_tls() {
    co_await guest_.io().readable();
    char first = 0;
    co_return ::recv(guest_.io().fd(), &first, 1, MSG_PEEK) == 1 && first == kTlsHandshakeByte;
  }

  Task<> accept_tls() {
    const std::string address = policy::synthetic_address(destination_.host.value()).str();
    co_await guest_.handshake(context_.certificates.for_guest(address, Certificates::Application::postgres));
  }

  void choose_credential(const PostgresOpening& opening) {
    const auto passwords = passwords_for(context_.keyring, destination_);
    if (passwords.empty()) fail(Code::forbidden, "the sandbox no longer has a secret for this server");
    const auto chosen = std::ranges::find_if(passwords, [&](const policy::Credential& credential) {
      return policy::is_login_for(opening, std::get<PostgresPassword>(credential.kind));
    });
    credential_ = chosen != passwords.end() ? *chosen : passwords.front();
    if (chosen == passwords.end())
      fail(Code::forbidden, "the secret {} is only for the user {} and the database {}", credential_.name,
           quote(account().user), quote(account().database));
    policy::require_unexpired(credential_, now_ms());
    record_->secrets = {credential_.name};
    masks_.clear();
    if (!policy::is_ordinary_word(credential_.value) &&
        !contains(account().user + account().database, credential_.value))
      policy::add_spellings(masks_, credential_.value, credential_.placeholder, std::nullopt);
  }

  // A session outlasts a new password, but not a change of its secret to another user or database.
  void require_same_account() const {
    const auto is_same = [&](const policy::Credential& latest) {
      const auto& other = std::get<PostgresPassword>(latest.kind);
      return latest.name == credential_.name && other.user == account().user &&
             other.database == account().database;
    };
    if (std::ranges::none_of(passwords_for(context_.keyring, destination_), is_same))
      fail(Code::forbidden, "the secret {} was withdrawn", credential_.name);
  }

  Task<> start_tls() {
    co_await origin().write(policy::postgres_tls_request());
    if (co_await read_exactly(origin(), 1) != "S")
      fail(Code::bad_peer, "{} does not offer TLS, without which no password is sent",
           destination_.host_text());
    co_await origin().handshake(
        context_.certificates.for_database(destination_.host.value(), account().ca_certificate));
    record_->tls = true;
  }

  // The guest gets all that the server says until it is ready for a query, but for its requests to
  // authenticate.
  Task<> log_in() {
    policy::PostgresAuthenticator authenticator(account().user, credential_.value, random_text(32));
    std::string for_guest;
    for (size_t count = 0; count < kMostLoginMessages; ++count) {
      const std::string header = co_await read_exactly(origin(), PostgresMessage::kHeaderBytes);
      const PostgresMessage message{header[0],
                                    co_await read_exactly(origin(), PostgresMessage::size_after(header))};
      if (message.type == 'R') {
        const std::string answer = authenticator.answer(message.body);
        if (!authenticator.is_logged_in()) {
          if (!answer.empty()) co_await origin().write(answer);
          continue;
        }
      }
      if (message.type == 'K' && !cancel_key_)
        cancel_key_ = context_.cancel_keys.insert(destination_.host_text() + " " + message.body);
      for_guest += message.bytes();
      if (message.type != 'Z' && message.type != 'E') continue;
      Scrubber scrubber(masks_, context_.keyring.suspicion);
      for_guest = scrubber.feed(for_guest);
      co_await guest_.write(for_guest + scrubber.finish());
      has_answered_ = true;
      if (message.type == 'Z') co_return;
      co_await guest_.close();
      fail(Code::bad_peer, "the server has refused the login");
    }
    fail(Code::bad_peer, "the server's login has too many messages");
  }

  Task<> relay_replies(http::Connection& server) {
    Scrubber scrubber(masks_, context_.keyring.suspicion);
    policy::PostgresFraming framing;
    for (auto piece = co_await server.read_raw(); !piece.empty(); piece = co_await server.read_raw()) {
      framing.feed(piece);
      std::string masked = scrubber.feed(piece);
      // No value spans two messages, and the client may be waiting for the end of this one.
      if (framing.is_between_messages()) masked += scrubber.finish();
      if (!masked.empty()) co_await guest_.write(masked);
    }
  }

  static Task<> pass_requests(http::Connection& client, http::Connection& server) {
    co_await client.pass_to(server);
    co_await wait_forever();
  }

  MaybeTlsStream& origin() { return origin_.value(); }

  Context& context_;
  MaybeTlsStream& guest_;
  policy::Destination destination_;
  Recording& record_;
  policy::Credential credential_;
  std::vector<policy::Mask> masks_;
  std::optional<MaybeTlsStream> origin_;
  std::optional<std::multiset<std::string>::iterator> cancel_key_;
  bool has_answered_ = false;
  bool is_relaying_ = false;
};

}  // namespace

bool has_postgres_secret(const Keyring& keyring, const policy::Destination& destination) {
  return !passwords_for(keyring, destination).empty();
}

Task<> serve_postgres(Context& context, MaybeTlsStream& guest, policy::Destination destination,
                      Recording& record) {
  record->host = destination.host_text();
  record->protocol = "postgres";
  PostgresSession session(context, guest, std::move(destination), record);
  co_await session.run();
}

}  // namespace airlock::gateway
