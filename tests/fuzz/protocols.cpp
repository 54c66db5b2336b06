// The protocols that the gateway and the daemon read for the sake of credentials, git rules and budgets.
#include "policy/protocols/aws.h"
#include "policy/protocols/git_pack.h"
#include "policy/protocols/model_api.h"
#include "policy/protocols/model_usage.h"
#include "policy/protocols/postgres.h"
#include "policy/protocols/token_minting.h"
#include "policy/protocols/token_service.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

constexpr const char* kRealValue = "th3-r3al-v4lue";

policy::Request interpreted(const http::Head& head) {
  return policy::Request::interpret(head, {true, 443, "a.test"});
}

// A server's side of a login. Iterations of SCRAM are slow, so an input that asks for many is dropped.
void postgres_login(std::string_view input) {
  policy::PostgresAuthenticator login("app", kRealValue, "n");
  while (input.size() >= policy::PostgresMessage::kHeaderBytes) {
    const size_t size =
        policy::PostgresMessage::size_after(take_up_to(input, policy::PostgresMessage::kHeaderBytes));
    const std::string_view body = take_up_to(input, size);
    for (const auto attribute : split(body.substr(std::min<size_t>(4, body.size())), ',')) {
      if (attribute.starts_with("i=") && attribute.size() > 4) return;
    }
    require(!contains(login.answer(body), kRealValue) || body[3] == 3 || contains(body, kRealValue));
  }
}

}  // namespace

// A request, then the commands of a push and its pack.
void git_push(std::string_view input) {
  static const policy::Rulebook rulebook{{.allow = {policy::Rule::parse("GIT-PUSH a.test/app#agent/*")}}};
  const size_t piece_size = 1 + take_byte(input);
  const auto head = take_head(http::Parser::Expect::request, input);
  if (!head) return;
  policy::Request request = interpreted(*head);
  policy::PushReader in_pieces;
  for (std::string_view rest = input; !rest.empty();) {
    std::string_view piece = take_up_to(rest, piece_size);
    in_pieces.feed(piece);
  }
  policy::PushReader whole;
  whole.feed(input);
  require(whole.refs() == in_pieces.refs() && whole.is_done() == in_pieces.is_done());
  require(policy::read_pushed_commits(input, whole.refs()).size() <= 20);
  if (!request.git) return;
  request.git->refs = whole.refs();
  const policy::Verdict verdict = rulebook.judge(request);
  require(verdict.reason == printable(verdict.reason) && whole.refusal(verdict.reason).ends_with("0000"));
  for (const auto& update : whole.refs())
    require(verdict.is_denied() || (update.ref.starts_with("refs/heads/agent/") && !update.is_deletion()));
  if (const auto rule = policy::Rule::for_git(request)) require(policy::Rule::parse(rule->str()) == *rule);
}

// A signed request, then its body.
void aws_request(std::string_view input) {
  const size_t piece_size = 1 + take_byte(input);
  const bool has_value_already =
      contains(percent_decode(input).value_or(std::string(input)), "r3al") || contains(input, "r3al");
  const auto head = take_head(http::Parser::Expect::request, input);
  if (!head) return;
  const policy::Request request = interpreted(*head);
  http::Head outgoing = policy::rebuild(request, *head);
  const auto signature = policy::AwsSignature::find(outgoing);
  if (!signature) return;
  if (const auto source = policy::source_of_copy(request, outgoing)) require(source->read.tls);
  auto chunks = policy::sign_again(outgoing, *signature, {"ID", kRealValue, "token"}, input).chunks;
  require(has_value_already || !contains(http::serialize(outgoing), kRealValue));
  require(interpreted(outgoing).path.str() == request.path.str());
  if (!chunks) return;
  size_t size = 0;
  for (std::string_view rest = input; !rest.empty();)
    size += chunks->feed(take_up_to(rest, piece_size)).size();
  chunks->finish();
  require(size == input.size());
}

void postgres(std::string_view input) {
  if (take_byte(input) % 2 == 0) {
    policy::PostgresFraming().feed(input);
    return postgres_login(input);
  }
  const size_t size =
      policy::PostgresOpening::size_after(take_up_to(input, policy::PostgresOpening::kLengthBytes));
  const auto opening = policy::PostgresOpening::parse(input.substr(0, size));
  if (opening.type != policy::PostgresOpening::Type::startup) return;
  const std::string packet = policy::startup_packet(opening, {"app", "shop"});
  auto sent = policy::PostgresOpening::parse(std::string_view(packet).substr(4)).parameters;
  require(sent["user"] == "app" && sent["database"] == "shop" && !sent.contains("replication"));
}

void model_reply(std::string_view input) {
  const size_t piece_size = 1 + take_byte(input);
  const char* type = take_byte(input) % 2 == 0 ? "" : "application/vnd.amazon.eventstream";
  const auto read = [&](size_t size) {
    policy::UsageReader reader(type);
    for (std::string_view rest = input; !rest.empty();) reader.feed(take_up_to(rest, size));
    return reader.usage();
  };
  const policy::ReplyUsage usage = read(piece_size);
  require(usage.reported == read(input.size()).reported);
  require(policy::tokens_to_charge(usage, true, 1, 0s).total() >= usage.reported.total());
}

// A user's credential file, a token endpoint's reply, or a guest's call to such an endpoint.
void credential_file(std::string_view input) {
  const unsigned choice = take_byte(input) % 8;
  if (choice == 6) {
    const auto reply =
        policy::read_token_reply(policy::OAuthClient{.refresh_token = kRealValue}, 200, input, 0);
    require(!contains(reply.problem, kRealValue) && !has_control(reply.problem + reply.access_token));
  } else if (choice == 7) {
    const std::vector<policy::Credential> credentials{
        {.placeholder = "fake",
         .value = kRealValue,
         .kind = policy::MintedToken{policy::SecretKind::gcp, "https://a.test/token", "me"}}};
    const auto head = take_head(http::Parser::Expect::request, input);
    if (!head) return;
    const policy::Request request = policy::Request::interpret(*head, {false, 443});
    policy::ModelCall::recognise(request, *head);
    const auto answer = policy::answer_token_call(credentials, request, *head, input, 0);
    require(!answer || !contains(answer->body, kRealValue));
  } else {
    const auto kind = static_cast<policy::SecretKind>(choice);
    const std::string stored = policy::to_stored_text(policy::parse_credential(kind, input));
    require(policy::to_stored_text(policy::from_stored_text(kind, stored)) == stored);
  }
}

}  // namespace airlock::fuzz
