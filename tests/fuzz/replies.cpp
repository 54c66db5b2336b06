// What passes between a guest and a secret's host or a model's API. The guest can often choose the reply too.
#include "base/digest.h"
#include "base/json.h"
#include "gateway/providers/provider_guard.h"
#include "gateway/replies/reply_filter.h"
#include "net/http/parser.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

constexpr const char* kSecret = "SECRETxx";

gateway::Keyring one_secret() {
  gateway::Keyring keyring;
  keyring.replace({{.name = "KEY",
                    .placeholder = "-fake-",
                    .value = kSecret,
                    .rules = {policy::Rule::parse("a.test")},
                    .slots = {.inject = "Authorization: {}"},
                    .sealing_key = sha256("")}});
  return keyring;
}

policy::Request request_in(const http::Head& head) {
  return policy::Request::interpret(head, {true, 443, "a.test"});
}

void filter_reply(http::Head request_head, std::string request_body, std::string_view input,
                  size_t piece_size) {
  const policy::Request request = request_in(request_head);
  gateway::Keyring keyring = one_secret();
  gateway::SecretUse secrets(keyring, request);
  secrets.refuse_other_credentials(request_head);
  secrets.add_to(request_head, &request_body);
  gateway::ReplyFilter filter(secrets, 256);
  filter.prepare(request_head);
  secrets.sign(request_head, request_body);
  std::optional<http::Head> head;
  do {
    head = take_head(http::Parser::Expect::response, input);
    if (!head) return;
  } while (!filter.open(*head));
  if (!head->framing.has_body() && head->status != 101) input = {};
  // A real connection holds a body to its length.
  if (head->framing.kind == http::Framing::sized) {
    if (input.size() < head->framing.length) return;
    input = input.substr(0, head->framing.length);
  }

  std::string output;
  while (!filter.is_complete()) {
    filter.give(take_up_to(input, piece_size));
    while (const auto bytes = filter.next()) {
      output += *bytes;
      if (output.size() > kMiB) return;
    }
  }
  const http::Head& sent = *filter.head();
  for (const auto& header : sent.headers) require(!contains(header.value, kSecret));
  if (sent.framing.kind == http::Framing::sized && sent.status != 101)
    require(output.size() == sent.framing.length);
  // Between messages, the bytes of a length can spell anything.
  require(head->status == 101 || gateway::message_framing(*head) || !contains(output, kSecret));
}

}  // namespace

void reply(std::string_view input) {
  const size_t piece_size = 1 + take_byte(input);
  filter_reply({.method = "POST", .target = "/token", .headers = {{"Host", "a.test"}}}, "", input,
               piece_size);
}

// A request with its ranges, cookies and sealed tokens, and then the reply to it.
void secret_exchange(std::string_view input) {
  const size_t piece_size = 1 + take_byte(input);
  const auto head = take_head(http::Parser::Expect::request, input);
  if (!head) return;
  const std::string body(take_up_to(input, head->framing.length));
  filter_reply(*head, body, input, piece_size);
}

void provider_request(std::string_view input) {
  const size_t piece_size = 1 + take_byte(input);
  const auto head = take_head(http::Parser::Expect::request, input);
  if (!head) return;
  const policy::Request request = request_in(*head);
  const policy::Rulebook rulebook{{.allow = {policy::Rule::parse("a.test")}}};
  const auto is_refused = [&](size_t size) {
    const auto guard = gateway::ProviderGuard::for_request(rulebook, request, *head);
    try {
      for (std::string_view rest = input; guard && !rest.empty();) guard->inspect(take_up_to(rest, size));
    } catch (const Error& error) {
      parse_json(policy::model_api_error(guard->api(), error.what()));
      return true;
    }
    return false;
  };
  const bool whole = is_refused(input.size());
  // How far a decoder gets before it finds damage does depend on the pieces.
  require(is_refused(piece_size) == whole || !gateway::content_coding(*head).empty());
}

}  // namespace airlock::fuzz
