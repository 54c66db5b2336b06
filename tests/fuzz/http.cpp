// What a guest sends to its gateway.
#include "base/text.h"
#include "gateway/certificates.h"
#include "gateway/dns/dns_message.h"
#include "gateway/http/http2_leg.h"
#include "net/http/connection.h"
#include "policy/credentials/credentials.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

// Gives the input in pieces, and drops what is written.
class Recorded final : public Stream {
 public:
  explicit Recorded(std::string_view input) : input_(input), piece_(1 + 16 * take_byte(input_)) {}

  Task<size_t> read_some(std::span<char> buffer) override {
    if (lets_others_run) co_await yield();
    const size_t count = input_.copy(buffer.data(), std::min(buffer.size(), piece_));
    input_.remove_prefix(count);
    for (int turn = 0; count == 0 && lets_others_run && turn < 16; ++turn) co_await yield();
    co_return count;
  }
  Task<> write(std::string_view) override { co_return; }
  Task<> finish() override { co_return; }

  bool lets_others_run = false;

 private:
  std::string_view input_;
  size_t piece_;
};

http::Head parse_again(const std::string& bytes) {
  ReadBuffer buffer;
  buffer.commit(bytes.copy(buffer.prepare(bytes.size()).data(), bytes.size()));
  const auto head = http::Parser(http::Parser::Expect::request).parse_head(buffer);
  require(head && buffer.data().empty());
  return *head;
}

// The request that an origin reads must be the one that was judged, and have the secret only where it
// belongs.
void judge(const http::Head& head) {
  using policy::Rule;
  static const std::vector<policy::Credential> credentials{
      {"KEY", "fake", "th3-r3al-v4lue", {Rule::parse("a.test/v1/**")}, {{"X-Mine"}, {"key"}, "Api-Key: {}"}}};
  static const policy::Rulebook rulebook{
      {.allow = {Rule::parse("*.test/*/x/**")}, .deny = {Rule::parse("GET */a/x/no")}}, credentials[0].rules};
  const policy::Transport transport{true, 443, "a.test"};
  const auto request = policy::Request::interpret(head, transport);
  const policy::Verdict verdict = rulebook.judge(request);
  require(verdict.reason == printable(verdict.reason));
  http::Head outgoing = policy::rebuild(request, head);
  const auto sent = policy::Request::interpret(parse_again(http::serialize(outgoing)), transport);
  require(sent.method == request.method && sent.host == request.host && sent.target() == request.target() &&
          sent.path.segments() == request.path.segments());

  policy::refuse_other_credentials(credentials, request, head);
  const bool added = !policy::add_credentials(credentials, request, outgoing, 0).names.empty();
  require(!added || request.path.segments().at(0) == "v1");
  if (const auto rule = Rule::for_only(request)) require(Rule::parse(rule->str()).matches(request));
}

Task<> read_requests(std::string_view input) {
  Recorded stream(input);
  http::Connection connection(stream);
  while (const auto head = co_await connection.read_head(http::Parser::Expect::request)) {
    judge(*head);
    const size_t size = (co_await connection.read_whole_body(SIZE_MAX)).size();
    require(head->framing.kind == http::Framing::chunked || size == head->framing.length);
  }
}

Task<> answer(std::shared_ptr<gateway::Http2Session> session, gateway::Http2Session::StreamHandle stream) {
  gateway::Http2Leg leg(std::move(session), true, std::move(stream));
  const http::Head head = leg.request();
  judge(head);
  co_await leg.send_head({.status = 200, .framing = {http::Framing::chunked}});
  uint64_t size = 0;
  for (auto piece = co_await leg.receive(); !piece.empty(); piece = co_await leg.receive()) {
    size += piece.size();
    // More than was announced would be read by an HTTP/1.1 origin as another request.
    require(head.framing.kind == http::Framing::chunked || size <= head.framing.length);
    co_await leg.send(piece);
  }
  co_await leg.end(leg.trailers());
}

Task<> accept_all(std::shared_ptr<gateway::Http2Session> session, TaskGroup& streams) {
  for (;;) streams.spawn(discard_result(attempt(answer(session, co_await session->accept()))));
}

Task<> serve_streams(std::string_view input) {
  const auto stream = std::make_shared<Recorded>(input);
  stream->lets_others_run = true;
  gateway::Http2Budget budget;
  const ScopeExit all_returned([&] { require(budget.held == 0); });
  const auto session =
      std::make_shared<gateway::Http2Session>(stream, gateway::Http2Session::Role::server, budget);
  TaskGroup streams(co_await this_executor);
  co_await streams.run_with(discard_result(race(session->run(), accept_all(session, streams))));
}

}  // namespace

void http1(std::string_view input) { run_loop(read_requests(input)); }

void http2(std::string_view input) { run_loop(serve_streams(input)); }

void hello_and_dns(std::string_view input) {
  static gateway::Certificates certificates{Fd()};
  std::string name = certificates.name_in_hello(input).value_or("");
  if (const auto query = gateway::DnsQuery::parse(input)) {
    require(!query->type().empty() && !query->answer(std::array{policy::Address()}, 1).empty());
    require(query->answer_from(input, 1, true).size() <= 512);
    name = query->name();
  }
  const auto host = policy::HostName::parse(name);
  require(is_word(host.str(), "-_.") && policy::HostName::parse(host.str()) == host);
}

}  // namespace airlock::fuzz
