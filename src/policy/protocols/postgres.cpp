#include "policy/protocols/postgres.h"

#include <algorithm>

#include "base/big_endian.h"
#include "base/digest.h"
#include "base/units.h"

namespace airlock::policy {
namespace {

// What a packet has in place of a protocol's version.
constexpr uint32_t kCancelCode = 80877102, kTlsCode = 80877103, kGssapiCode = 80877104;
// The server's own limit.
constexpr size_t kMaxStartupBytes = 10000;
constexpr size_t kMaxLoginMessageBytes = 64 * kKiB;
// Each takes about a microsecond, in which the gateway does nothing else. A server's default is 4096.
constexpr int kMaxScramIterations = 1'000'000;
// The codes of an Authentication message.
enum AuthenticationCode : uint8_t {
  kAccepted = 0,
  kCleartext = 3,
  kMd5 = 5,
  kSasl = 10,
  kSaslContinue = 11,
  kSaslFinal = 12
};

std::string with_length(std::string_view body) { return big_endian(body.size() + 4, 4).append(body); }
std::string terminated(std::string_view text) { return std::string(text) + '\0'; }
std::string password_message(std::string_view body) { return "p" + with_length(body); }

std::string raw_hmac(std::string_view key, std::string_view text) {
  return from_hex(hmac_sha256(key, text)).value();
}

std::string_view scram_attribute(std::string_view message, std::string_view name) {
  for (const auto attribute : split(message, ',')) {
    if (const auto [key, value] = cut(attribute, '='); key == name && value) return *value;
  }
  return "";
}

}  // namespace

size_t PostgresOpening::size_after(std::string_view length) {
  const uint64_t size = from_big_endian(length);
  if (size < 2 * kLengthBytes || size > kMaxStartupBytes)
    fail(Code::invalid_request, "the client does not speak PostgreSQL's protocol");
  return size - kLengthBytes;
}

PostgresOpening PostgresOpening::parse(std::string_view after_length) {
  const auto code = static_cast<uint32_t>(from_big_endian(take_up_to(after_length, 4)));
  if (code == kTlsCode) return {Type::wants_tls};
  if (code == kGssapiCode) return {Type::wants_gssapi};
  if (code == kCancelCode) return {.type = Type::cancel, .cancel_key = std::string(after_length)};
  if (code >> 16 != 3)
    fail(Code::invalid_request, "the client does not speak version 3 of PostgreSQL's protocol");
  PostgresOpening startup{Type::startup, code};
  while (after_length != std::string_view("\0", 1)) {
    const auto [name, after_name] = cut(after_length, '\0');
    const auto [value, rest] = cut(after_name.value_or(""), '\0');
    if (name.empty() || !rest) fail(Code::invalid_request, "the client's startup packet is malformed");
    startup.parameters[std::string(name)] = value;
    after_length = *rest;
  }
  return startup;
}

std::string postgres_tls_request() { return with_length(big_endian(kTlsCode, 4)); }
std::string postgres_cancel_request(std::string_view key) {
  return with_length(big_endian(kCancelCode, 4).append(key));
}

std::string postgres_error(std::string_view sql_state, std::string_view message) {
  return PostgresMessage{'E', terminated("SFATAL") + terminated("VFATAL") + "C" + terminated(sql_state) +
                                  "M" + terminated(printable(message)) + '\0'}
      .bytes();
}

bool is_login_for(const PostgresOpening& startup, const PostgresPassword& account) {
  const auto is_absent_or = [&](const char* name, const std::string& stored) {
    const auto given = startup.parameters.find(name);
    return given == startup.parameters.end() || given->second.empty() || given->second == stored;
  };
  return is_absent_or("user", account.user) && is_absent_or("database", account.database);
}

std::string startup_packet(const PostgresOpening& startup, const PostgresPassword& account) {
  std::string body = big_endian(startup.version, 4) + terminated("user") + terminated(account.user) +
                     terminated("database") + terminated(account.database);
  for (const auto& [name, value] : startup.parameters) {
    // A pooler may ignore the case of a name.
    const std::string key = to_lower(name);
    if (key == "replication" && !is_one_of(to_lower(value), {"false", "off", "no", "0"}))
      fail(Code::forbidden, "a connection for replication is not allowed, since it can copy every database");
    if (!is_one_of(key, {"user", "database", "replication"})) body += terminated(name) + terminated(value);
  }
  return with_length(body + '\0');
}

size_t PostgresMessage::size_after(std::string_view header) {
  const uint64_t size = from_big_endian(header.substr(1));
  if (size < 4 || size > kMaxLoginMessageBytes)
    fail(Code::bad_peer, "the server does not speak PostgreSQL's protocol");
  return size - 4;
}

std::string PostgresMessage::bytes() const { return type + with_length(body); }

void PostgresAuthenticator::advance(Step from, Step to) {
  if (std::exchange(step_, to) != from)
    fail(Code::bad_peer, "the server has taken the steps of a login out of order");
}

std::string PostgresAuthenticator::answer(std::string_view request) {
  if (request.size() < 4) fail(Code::bad_peer, "the server's request for a login is malformed");
  const uint64_t code = from_big_endian(take_up_to(request, 4));
  switch (code) {
    case kAccepted:
      // Once SCRAM has begun, the server has to prove that it knows the password too.
      advance(step_ == Step::start ? Step::start : Step::authenticated, Step::logged_in);
      return "";
    case kCleartext:
      advance(Step::start, Step::authenticated);
      return password_message(terminated(password_));
    case kMd5:
      advance(Step::start, Step::authenticated);
      return password_message(terminated("md5" + md5(md5(password_ + user_).append(request))));
    case kSasl: {
      advance(Step::start, Step::sent_nonce);
      if (std::ranges::count(split(request, '\0'), "SCRAM-SHA-256") == 0)
        fail(Code::bad_peer, "the server does not offer SCRAM-SHA-256");
      // With no channel binding.
      const std::string first = "n,," + first_scram_message();
      return password_message(terminated("SCRAM-SHA-256") + big_endian(first.size(), 4) + first);
    }
    case kSaslContinue:
      advance(Step::sent_nonce, Step::sent_proof);
      return password_message(prove(request));
    case kSaslFinal:
      advance(Step::sent_proof, Step::authenticated);
      if (!digests_match(scram_attribute(request, "v"), server_signature_))
        fail(Code::bad_peer, "the server has not proved that it knows the password");
      return "";
    default:
      fail(Code::bad_peer, "the server asks for a kind of login ({}) that needs no password", code);
  }
}

// As RFC 5802 has it.
std::string PostgresAuthenticator::prove(std::string_view challenge) {
  const std::string_view nonce = scram_attribute(challenge, "r");
  const auto salt = from_base64(scram_attribute(challenge, "s"));
  const int iterations = parse_integer<int>(scram_attribute(challenge, "i")).value_or(0);
  if (!nonce.starts_with(nonce_) || !salt || salt->empty() || iterations < 1 ||
      iterations > kMaxScramIterations)
    fail(Code::bad_peer, "the server's SCRAM challenge is malformed, or asks for too many iterations");
  const std::string salted = from_hex(pbkdf2_sha256(password_, *salt, iterations)).value();
  const std::string reply = fmt::format("c={},r={}", to_base64("n,,"), nonce);
  const std::string transcript = fmt::format("{},{},{}", first_scram_message(), challenge, reply);
  std::string proof = raw_hmac(salted, "Client Key");
  const std::string signature = raw_hmac(from_hex(sha256(proof)).value(), transcript);
  for (size_t at = 0; at < proof.size(); ++at) proof[at] = static_cast<char>(proof[at] ^ signature[at]);
  server_signature_ = to_base64(raw_hmac(raw_hmac(salted, "Server Key"), transcript));
  return fmt::format("{},p={}", reply, to_base64(proof));
}

void PostgresFraming::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    left_ -= take_up_to(bytes, left_).size();
    header_ += take_up_to(bytes, PostgresMessage::kHeaderBytes - header_.size());
    if (header_.size() == PostgresMessage::kHeaderBytes)
      left_ = std::max<uint64_t>(from_big_endian(std::exchange(header_, {}).substr(1)), 4) - 4;
  }
}

}  // namespace airlock::policy
