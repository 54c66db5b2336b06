#include "net/http/connection.h"
#include "net/http/parser.h"
#include "support.h"

namespace airlock::test {
namespace {

using Expect = http::Parser::Expect;

struct Message {
  std::optional<http::Head> head;
  std::string body;
  bool done = false;
};

// Feeds the text `step` bytes at a time.
Message parse_http(std::string_view text, Expect expect = Expect::request, size_t step = 4096) {
  http::Parser parser(expect);
  ReadBuffer input;
  Message message;
  while (!text.empty()) {
    const size_t count = text.copy(input.prepare(step).data(), step);
    input.commit(count);
    text.remove_prefix(count);
    if (!message.head) message.head = parser.parse_head(input);
    while (message.head && !message.done) {
      const auto piece = parser.parse_body(input);
      if (!piece) break;
      message.body += *piece;
      message.done = piece->empty();
    }
  }
  return message;
}

TEST(Http, HowTheBytesArriveMakesNoDifference) {
  for (size_t step = 1; step < 100; ++step) {
    const auto message = parse_http(
        "POST /a HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: "
        "Chunked\r\n\r\n3;e=1\r\nabc\r\n2\r\nde\r\n0\r\nHost: y\r\n\r\n",
        Expect::request, step);
    ASSERT_TRUE(message.done) << step;
    EXPECT_EQ(message.body, "abcde");
    EXPECT_EQ(message.head.value().headers.count("host"), 1U);
  }
}

TEST(Http, AnEmptyChunkedBodyMayArriveByteByByte) {
  EXPECT_TRUE(
      parse_http("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", Expect::request, 1).done);
}

TEST(Http, AmbiguousFramingIsRefused) {
  for (const std::string headers :
       {"Content-Length: 1\r\nContent-Length: 1", "Content-Length: 1, 1", "Content-Length: +1",
        "Content-Length: 1\r\nTransfer-Encoding: chunked", "Transfer-Encoding: identity",
        "Transfer-Encoding: chunked, chunked", "Transfer-Encoding : chunked", "A: b\rContent-Length: 1"}) {
    EXPECT_NE(error_of([&] { parse_http("POST / HTTP/1.1\r\n" + headers + "\r\n\r\n"); }), "(no error)")
        << headers;
  }
  EXPECT_THAT(error_of([] { parse_http("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"); }),
              HasSubstr("ambiguous"));
}

TEST(Http, HeadsAndChunkHeadersAreBounded) {
  const std::string endless(200000, 'x');
  EXPECT_THAT(error_of([&] { parse_http("GET / HTTP/1.1\r\nA: " + endless); }), HasSubstr("longer than"));
  EXPECT_THAT(
      error_of([&] { parse_http("PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + endless); }),
      HasSubstr("longer than"));
}

TEST(Http, AReplyWithoutABodyKeepsItsLength) {
  const auto message = parse_http("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n", Expect::response_to_head);
  EXPECT_TRUE(message.done);
  EXPECT_EQ(http::serialize(message.head.value()), "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n");
}

TEST(Http, TextCannotBreakOutOfItsLine) {
  const http::Head head{.method = "GET", .target = "/", .headers = {{"A", "secret\r\nB: c"}}};
  EXPECT_EQ(error_of([&] { http::serialize(head); }), "header 'A' has characters that HTTP does not allow");
  EXPECT_EQ(http::serialize({.status = 403, .reason = "a\r\nB: c"}), "HTTP/1.1 403 Forbidden\r\n\r\n");
}

TEST(Http, WhatIsAcceptedReadsTheSameOnceRebuilt) {
  check_property([] {
    const std::string text = "PUT / HTTP/1.1\r\n" +
                             text_from({"Content-Length: 2\r\n", "Transfer-Encoding: chunked\r\n", "A: b\r\n",
                                        " fold\r\n", "\n", "\r"},
                                       3) +
                             "\r\n2\r\nab\r\n0\r\n\r\n";
    Message first;
    if (error_of([&] { first = parse_http(text); }) != "(no error)" || !first.done) return;
    const bool chunked = first.head->framing.kind == http::Framing::chunked;
    const Message second = parse_http(http::serialize(*first.head) +
                                      (chunked ? http::encode_chunk(first.body) + "0\r\n\r\n" : first.body));
    RC_ASSERT(second.done && second.body == first.body);
  });
}

struct Writes final : Stream {
  Task<size_t> read_some(std::span<char> /*buffer*/) override { co_return 0; }
  Task<> write(std::string_view bytes) override {
    each.emplace_back(bytes);
    co_return;
  }
  Task<> finish() override { co_return; }
  std::vector<std::string> each;
};

std::vector<std::string> gathered_writes(std::string body) {
  Writes writes;
  run_loop([](Stream& stream, std::string bytes) -> Task<> {
    http::Connection connection(stream);
    connection.gather();
    co_await connection.write_body("<");
    co_await connection.write_body(bytes);
    co_await connection.write_body(">");
    co_await connection.end_body();
  }(writes, std::move(body)));
  return writes.each;
}

TEST(Http, GatheringJoinsOnlySmallWritesAndKeepsTheirOrder) {
  const std::string large(20000, 'x');
  EXPECT_THAT(gathered_writes("small"), ElementsAre("<small>"));
  EXPECT_THAT(gathered_writes(large), ElementsAre("<", large, ">"));
}

}  // namespace
}  // namespace airlock::test
