#include "gateway/reply_filter.h"

#include "base/text.h"
#include "support.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;

// The body as the guest gets it, if it arrives in pieces of this size.
std::string filtered(http::Head reply, std::string_view body, size_t piece_size) {
  reply.framing = {http::Framing::chunked};
  const auto filter = gateway::ReplyFilter::open(reply, {{"abaabaXY", "fake"}});
  std::string output;
  for (; !body.empty(); body.remove_prefix(std::min(piece_size, body.size()))) {
    for (std::string_view piece = body.substr(0, piece_size); !piece.empty();) output += filter->take(piece);
  }
  return output + filter->finish();
}

TEST(ReplyFilter, HowABodyIsCutMakesNoDifference) {
  check_property([] {
    const std::string body = text_from({"a", "b", "aba", "XY", "abaabaXY"}, 12);
    std::string expected = body;
    replace_all(expected, "abaabaXY", "fake");
    RC_ASSERT(filtered({.status = 200}, body, *rc::gen::inRange<size_t>(1, 10)) == expected);
  });
}

TEST(ReplyFilter, HoldsBackOnlyWhatCouldBeASecret) {
  http::Head reply{.status = 200, .framing = {http::Framing::sized, 100}};
  const auto filter = gateway::ReplyFilter::open(reply, {{"abaabaXY", "fake"}});
  std::string_view piece = "data: aba\n\nab";
  EXPECT_EQ(filter->take(piece), "data: aba\n\n");
  EXPECT_EQ(reply.framing.kind, http::Framing::chunked);
}

TEST(ReplyFilter, FindsASecretAcrossWebSocketFrames) {
  const std::string frames = "\x01\x05<abaa\x89\x08"s + "abaabaXY\x80\x05" + "baXY>\x82\x01" + "a";
  for (const size_t size : {1, 100}) {
    EXPECT_EQ(filtered({.status = 101}, frames, size),
              "\x01\x01<\x89\x08"s + "fake****\x80\x05" + "fake>\x82\x01" + "a");
  }
  EXPECT_THAT(error_of([] { filtered({.status = 101}, "\xc1\x01z", 9); }), HasSubstr("cannot be checked"));
}

TEST(ReplyFilter, KeepsTheLengthOfAGrpcMessage) {
  const http::Head reply{.status = 200, .headers = {{"content-type", "application/grpc+proto"}}};
  EXPECT_EQ(filtered(reply, "\0\0\0\0\x09"s + "abaabaXYa\0\0\0\0\0"s, 2),
            "\0\0\0\0\x09"s + "fake****a\0\0\0\0\0"s);
  EXPECT_THAT(error_of([&] { filtered(reply, "\1\0\0\0\1z"s, 9); }), HasSubstr("compressed"));
}

TEST(ReplyFilter, RefusesWhatItCannotRead) {
  const auto outcome = [](http::Headers headers, std::string_view body) {
    return error_of([&] { filtered({.status = 200, .headers = headers}, body, 9); });
  };
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip, br"}}, ""), HasSubstr("cannot be checked"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}, {"Content-Encoding", "gzip"}}, ""),
              HasSubstr("cannot be checked"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}}, "plain text"), HasSubstr("damaged"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}}, "\x1f\x8b\x08"), HasSubstr("cut short"));
}

}  // namespace
}  // namespace airlock::test
