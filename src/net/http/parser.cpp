#include "net/http/parser.h"

#include <algorithm>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/version.hpp>

#include "base/text.h"

namespace airlock::http {

namespace beast = boost::beast;
using beast::error_code;

class Parser::Engine {
 public:
  virtual ~Engine() = default;
  virtual size_t feed(std::string_view bytes, error_code& error) = 0;
  virtual bool finish() = 0;
  virtual bool done() const = 0;

  Head head;
  bool has_head = false;
  int empty_lines_to_skip = 0;
  std::string_view piece;
  std::string chunk_extension;
  Headers trailers;
};

namespace {

[[noreturn]] void head_too_large() {
  fail(Code::too_large, "the HTTP headers are longer than {} bytes or {} fields", kMaxHeadBytes, kMaxFields);
}

template <bool IsRequest>
class BeastEngine final : public Parser::Engine, beast::http::basic_parser<IsRequest> {
 public:
  explicit BeastEngine(bool skip_body) : skip_body_(skip_body) {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    this->skip(skip_body);
  }

  size_t feed(std::string_view bytes, error_code& error) override {
    return this->put(boost::asio::const_buffer(bytes.data(), bytes.size()), error);
  }

  bool finish() override {
    if (!has_head) return false;
    error_code error;
    this->put_eof(error);
    return !error;
  }

  bool done() const override { return this->is_done(); }

 private:
  using Text = beast::string_view;

  void on_request_impl(beast::http::verb, Text method, Text target, int version, error_code&) override {
    head.method = method;
    head.target = target;
    head.http_1_0 = version == 10;
  }

  void on_response_impl(int status, Text reason, int version, error_code& error) override {
    if (status < 100) error = beast::http::error::bad_status;
    head.status = status;
    head.reason = reason;
    head.http_1_0 = version == 10;
  }

  void on_field_impl(beast::http::field, Text name, Text value, error_code& error) override {
    if (++fields_ > kMaxFields) error = beast::http::error::header_limit;
    (has_head ? trailers : head.headers).add(name, value);
  }

#if BOOST_BEAST_VERSION >= 359
  // Before Boost 1.90, trailers came through on_field_impl().
  void on_trailer_field_impl(beast::http::field field, Text name, Text value, error_code& error) override {
    on_field_impl(field, name, value, error);
  }
#endif

  void on_header_impl(error_code&) override {
    has_head = true;
    head.keep_alive = this->keep_alive() && !head.http_1_0;
    const bool bodiless =
        skip_body_ || (!IsRequest && (head.status < 200 || head.status == 204 || head.status == 304));
    if (bodiless) return;
    if (this->chunked()) {
      head.framing = {Framing::chunked};
    } else if (const auto length = this->content_length()) {
      head.framing = {Framing::sized, *length};
    } else if (!IsRequest) {
      head.framing = {Framing::until_close};
    }
  }

  size_t on_body_impl(Text body, error_code&) override {
    piece = body;
    return body.size();
  }
  size_t on_chunk_body_impl(uint64_t, Text body, error_code& error) override {
    return on_body_impl(body, error);
  }
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text extension, error_code&) override { chunk_extension = extension; }
  void on_finish_impl(error_code&) override {}

  bool skip_body_;
  size_t fields_ = 0;
};

void refuse_ambiguous_framing(const Head& head) {
  const size_t lengths = head.headers.count("Content-Length");
  const size_t encodings = head.headers.count("Transfer-Encoding");
  if (lengths + encodings > 1) {
    fail(Code::invalid_request, "ambiguous framing: more than one Content-Length or Transfer-Encoding");
  }
  if (const auto length = head.headers.get("Content-Length"); length && !parse_integer<uint64_t>(*length)) {
    fail(Code::invalid_request, "ambiguous framing: Content-Length is not one number");
  }
  const auto encoding = head.headers.get("Transfer-Encoding");
  if (encoding && (head.http_1_0 || !equal_ignoring_case(*encoding, "chunked"))) {
    fail(Code::invalid_request,
         "ambiguous framing: the only Transfer-Encoding allowed is HTTP/1.1's chunked");
  }
}

// A peer that speaks something else would be left hanging while we wait for a blank line.
void refuse_foreign_start(std::string_view start) {
  const size_t newline = start.find('\n');
  const bool bare_newline = newline != std::string_view::npos && (newline == 0 || start[newline - 1] != '\r');
  const bool other_protocol =
      newline != std::string_view::npos && start.substr(0, newline).find("HTTP/") == std::string_view::npos;
  const bool binary = std::ranges::any_of(cut(start, ' ').before.substr(0, newline),
                                          [](char byte) { return byte != '\r' && is_control(byte); });
  if (bare_newline || other_protocol || binary || (!start.empty() && !is_letter(start[0])))
    throw Error(Code::invalid_request, kNotHttp);
}

}  // namespace

Parser::Parser(Expect expect) {
  if (expect == Expect::request) {
    engine_ = std::make_unique<BeastEngine<true>>(false);
    // Some clients send one after a body, which RFC 9112 has a server ignore.
    engine_->empty_lines_to_skip = 2;
  } else {
    engine_ = std::make_unique<BeastEngine<false>>(expect == Expect::response_to_head);
  }
}

Parser::Parser(Parser&&) noexcept = default;
Parser& Parser::operator=(Parser&&) noexcept = default;
Parser::~Parser() = default;

bool Parser::done() const { return engine_->done(); }

const Headers& Parser::trailers() const { return engine_->trailers; }

const std::string& Parser::chunk_extension() const { return engine_->chunk_extension; }

// Returns whether any input was consumed.
bool Parser::advance(ReadBuffer& input) {
  if (input.data().empty()) return false;
  error_code error;
  const size_t consumed = engine_->feed(input.data(), error);
  input.consume(consumed);
  const bool starved = error == beast::http::error::need_more;
  if (error == beast::http::error::header_limit || (starved && input.data().size() > kMaxHeadBytes)) {
    head_too_large();
  }
  if (error && !starved) fail(Code::invalid_request, "malformed HTTP: {}", error.message());
  return consumed > 0;
}

std::optional<Head> Parser::parse_head(ReadBuffer& input) {
  for (int& left = engine_->empty_lines_to_skip; left > 0 && input.data().starts_with('\r'); --left) {
    if (input.data().size() == 1) return std::nullopt;
    if (input.data()[1] == '\n') input.consume(2);
  }
  // Beast gets the head in one piece: it applies its limit to each piece, not to their sum.
  const std::string_view start = input.data().substr(0, kMaxHeadBytes);
  refuse_foreign_start(start);
  if (start.size() < kMaxHeadBytes && start.find("\r\n\r\n") == std::string_view::npos) return std::nullopt;
  advance(input);
  if (!engine_->has_head) head_too_large();
  refuse_ambiguous_framing(engine_->head);
  return std::move(engine_->head);
}

std::optional<std::string_view> Parser::parse_body(ReadBuffer& input) {
  engine_->piece = {};
  while (!done() && engine_->piece.empty()) {
    if (!advance(input)) return std::nullopt;
  }
  return engine_->piece;
}

void Parser::end_of_input() {
  if (!engine_->finish()) fail(Code::unreachable, "the connection closed in the middle of a message");
}

}  // namespace airlock::http
