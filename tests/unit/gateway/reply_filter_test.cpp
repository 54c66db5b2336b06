#include <list>

#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "base/random.h"
#include "exchanges.h"
#include "gateway/http/decoder.h"
#include "gateway/http/frame_header.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;
using http::Framing;

Received receive(http::Head reply, std::string_view body, size_t piece_size = 4096, bool ends = true) {
  auto keyring = keyring_for();
  return Exchange(keyring, with_key()).receive(std::move(reply), body, piece_size, ends);
}

constexpr const char* kValueWithoutPrefix = "0f3a9c1e7b5d42e8a6c0913f";

// What the guest has been sent while the origin, whose secret has no public prefix, is silent after `body`.
std::string sent_without_prefix(std::string_view body, size_t piece_size = 999, http::Headers headers = {}) {
  auto keyring = keyring_for();
  auto credentials = keyring.credentials();
  credentials[0].value = kValueWithoutPrefix;
  keyring = {};
  keyring.replace(credentials);
  const http::Head reply{.status = 200, .headers = std::move(headers), .framing = {Framing::chunked}};
  return Exchange(keyring, with_key()).receive(reply, body, piece_size, false).body;
}

std::string grpc_message(const std::string& payload) {
  return "\0\0\0\0"s + static_cast<char>(payload.size()) + payload;
}

std::string masked(std::string text) {
  replace_all(text, kValue, kPlaceholder);
  return text;
}

// Each way in which an origin may spell `text`, with 0 to 2 bytes before it for base64.
std::vector<std::string> spellings(const std::string& text) {
  std::vector<std::string> all{"<" + text + ">", to_hex(text), to_upper(to_hex(text))};
  for (const char* before : {"", "x", "xy"}) {
    all.push_back(to_base64(before + text + "..."));
    all.push_back(with_url_alphabet(all.back()));
  }
  return all;
}

// An origin that serves the range that it is asked for.
Received fetch_range(const std::string& object, const std::string& range, http::Headers headers = {}) {
  auto keyring = keyring_for();
  http::Head request = with_key();
  request.headers.add("Range", "bytes=" + range);
  Exchange exchange(keyring, request);
  const auto [from, to] = cut(exchange.sent.headers.get("Range").value().substr(6), '-');
  const size_t second = parse_integer<size_t>(to.value()).value_or(object.size());
  const size_t first =
      from.empty() ? object.size() - std::min(second, object.size()) : parse_integer<size_t>(from).value();
  const std::string part = object.substr(first, from.empty() ? second : second + 1 - first);
  http::Head reply{.status = 206, .headers = headers};
  reply.headers.add("Content-Range",
                    fmt::format("bytes {}-{}/{}", first, first + part.size() - 1, object.size()));
  Received received = exchange.receive(reply, part);
  if (received.failure != "again") return received;
  exchange.filter.prepare(exchange.sent);
  EXPECT_FALSE(exchange.sent.headers.get("Range"));
  return exchange.receive({.status = 200, .headers = headers}, object);
}

std::string compressed(const std::string& coding, std::string text) {
  std::string packed(text.size() + (text.size() / 8) + 1024, '\0');
  size_t size = packed.size();
  auto* from = reinterpret_cast<uint8_t*>(text.data());
  auto* to = reinterpret_cast<uint8_t*>(packed.data());
  if (coding == "zstd") {
    size = ZSTD_compress(to, size, from, text.size(), 1);
  } else if (coding == "br") {
    BrotliEncoderCompress(1, 22, BROTLI_MODE_GENERIC, text.size(), from, &size, to);
  } else {
    z_stream stream{.next_in = from,
                    .avail_in = static_cast<uInt>(text.size()),
                    .next_out = to,
                    .avail_out = static_cast<uInt>(size)};
    deflateInit2(&stream, 1, Z_DEFLATED,
                 coding == "gzip"      ? 31
                 : coding == "deflate" ? 15
                                       : -15,
                 8, Z_DEFAULT_STRATEGY);
    deflate(&stream, Z_FINISH);
    size = stream.total_out;
    deflateEnd(&stream);
  }
  return packed.substr(0, size);
}

TEST(ReplyFilter, NoWayOfSplittingAnEchoRevealsIt) {
  const auto echoes = spellings(kValue);
  const auto masks = spellings(kPlaceholder);
  check_property(
      [&] {
        const size_t form = *rc::gen::inRange<size_t>(0, echoes.size());
        const std::string before = text_from({"ghp_", "ab", "aba", " ", "\n", "67"}, 6) + " ";
        const std::string body = before + echoes[form] + " " + text_from({"ghp_ab", "XY", "."}, 3);
        const std::string expected = receive({.status = 200}, body).body;
        // The digits of base64 that the value shares with its neighbours stay.
        RC_ASSERT(expected.size() == body.size());
        RC_ASSERT(contains(expected, masks[form].substr(4, masks[form].size() - 10)));

        const size_t at = *rc::gen::inRange<size_t>(1, body.size());
        RC_ASSERT(receive({.status = 200, .framing = {Framing::chunked}}, body, at).body == expected);
        const std::string padding(*rc::gen::element<size_t>(0, 70'000), ' ');
        const size_t split = padding.size() + at;
        RC_ASSERT(fetch_range(padding + body, fmt::format("{}-{}", padding.size(), split - 1)).body +
                      fetch_range(padding + body, fmt::format("{}-", split)).body ==
                  expected);
        RC_ASSERT(fetch_range(padding + body + padding, fmt::format("-{}", at + padding.size()))
                      .body.substr(0, at) == expected.substr(body.size() - at));
      },
      150);
}

TEST(ReplyFilter, AnEchoThatIsSplitOrCutOffAtAnyOffsetShowsNothing) {
  for (const std::string& body : spellings(kValue)) {
    const std::string expected = receive({.status = 200}, body).body;
    for (size_t at = 1; at < body.size(); ++at) {
      SCOPED_TRACE(body.substr(0, at));
      EXPECT_EQ(fetch_range(body, fmt::format("0-{}", at - 1)).body +
                    fetch_range(body, fmt::format("{}-", at)).body,
                expected);
      const std::string cut_off =
          receive({.status = 200, .framing = {Framing::chunked}}, body.substr(0, at), 3, false).body;
      EXPECT_TRUE(expected.starts_with(cut_off));

      std::string frames = receive({.status = 101},
                                   gateway::websocket_frame(0x01, body.substr(0, at)) +
                                       gateway::websocket_frame(0x80, body.substr(at)),
                                   5)
                               .body;
      std::string message;
      std::string partial;
      for (std::string_view rest = frames; !rest.empty();)
        message += take_up_to(rest, gateway::read_websocket_header(partial, rest).value().length);
      EXPECT_EQ(message, expected);
    }
  }
}

std::string wrapped(std::string_view digits, size_t width, std::string_view line_break) {
  std::string lines;
  while (!digits.empty()) lines.append(take_up_to(digits, width)).append(line_break);
  return lines;
}

TEST(ReplyFilter, AnEchoThatIsWrappedIntoLinesIsMaskedHoweverItIsSplit) {
  check_property(
      [&] {
        const std::string text =
            std::string(*rc::gen::inRange<size_t>(0, 120), 'x') + kValue + std::string(60, '.');
        const std::string digits = *rc::gen::element(to_base64(text), to_hex(text));
        const size_t width = *rc::gen::element<size_t>(1, 2, 4, 15, 16, 32, 60, 64, 76);
        const std::string line_break = *rc::gen::element("\n"s, "\r\n"s, R"(\n)"s, R"(\r\n)"s, "\n    "s);
        const std::string body = wrapped(digits, width, line_break);
        const std::string expected = wrapped(receive({.status = 200}, digits).body, width, line_break);
        RC_ASSERT(expected != body);

        const size_t at = *rc::gen::inRange<size_t>(1, body.size());
        const http::Head chunked{.status = 200, .framing = {Framing::chunked}};
        RC_ASSERT(receive(chunked, body, 1).body == expected);
        RC_ASSERT(receive(chunked, body, at).body == expected);
        RC_ASSERT(expected.starts_with(receive(chunked, body.substr(0, at), 7, false).body));
        RC_ASSERT(fetch_range(body, fmt::format("0-{}", at - 1)).body +
                      fetch_range(body, fmt::format("{}-", at)).body ==
                  expected);
      },
      300);
}

TEST(ReplyFilter, AnEchoIsFoundAnywhereInBinaryData) {
  auto echoes = spellings(kValue);
  echoes.insert(echoes.end(), {kValue, wrapped(to_hex(kValue), 16, "\r\n")});
  check_property([&] {
    const auto binary = [] {
      return text_from({"\x80", "\xff\xfe\x90", "\xc3", "a\xe0", "seven77\x81", "\n\x99"}, 40);
    };
    const std::string echo = *rc::gen::elementOf(echoes);
    const std::string before = binary();
    const std::string after = binary();
    const std::string masked_echo = receive({.status = 200}, echo).body;
    RC_ASSERT(masked_echo != echo);
    const size_t piece_size = *rc::gen::inRange<size_t>(1, 400);
    RC_ASSERT(
        receive({.status = 200, .framing = {Framing::chunked}}, before + echo + after, piece_size).body ==
        before + masked_echo + after);
  });
}

TEST(ReplyFilter, OnlyALineThatLooksWrappedWaitsForTheNext) {
  const auto released = [](const std::string& piece) {
    return receive({.status = 200, .framing = {Framing::chunked}}, piece, 999, false).body;
  };
  const std::string digits(16, 'x');
  EXPECT_EQ(released("a " + digits + "ghp_\n"), "a ");
  EXPECT_EQ(sent_without_prefix("a " + digits + "\n"), "a ");
  for (const std::string& piece :
       {digits + "ghp_\n\n", "ghp_\n"s, "1\n2\n3\n"s, "{\"a\":1}\n"s, "data: g\r\n"s}) {
    EXPECT_EQ(released(piece), piece);
    EXPECT_EQ(sent_without_prefix(piece, 1), piece);
  }
}

TEST(ReplyFilter, NarrowLinesHideASecretThatHasNoPrefix) {
  for (size_t width = 1; width < 16; ++width) {
    const std::string body = wrapped(to_hex(kValueWithoutPrefix), width, "\n") + "\n";
    EXPECT_EQ(sent_without_prefix(body), wrapped(to_hex(std::string(kPlaceholder, 24)), width, "\n") + "\n");
  }
}

TEST(ReplyFilter, ABodyThatEndsWithItsConnectionInsideASecretCountsAsCut) {
  const http::Head reply{.status = 200, .framing = {Framing::until_close}};
  const Received cut_off = receive(reply, "key: " + std::string(kValue, 12));
  EXPECT_EQ(cut_off.body, "key: ");
  EXPECT_THAT(cut_off.failure, HasSubstr("cut off"));
  EXPECT_EQ(receive(reply, "a prefix such as ghp_").body, "a prefix such as ghp_");
}

// Each guess goes to a new gateway, as it would after a wake or in a fork.
TEST(ReplyFilter, WhatIsHeldBackTellsNothingOfASecret) {
  const auto size_sent = [](const std::string& guess) {
    return receive({.status = 200, .framing = {Framing::chunked}}, "guess " + guess, 99, false).body.size();
  };
  for (const std::string& value : {std::string(kValue), to_hex(kValue), to_base64(kValue)}) {
    for (size_t known = value == kValue ? 4 : 8; known < 25; ++known)
      EXPECT_EQ(size_sent(value.substr(0, known + 1)), size_sent(value.substr(0, known) + "Z")) << known;
  }
  const std::string value = kValueWithoutPrefix;
  for (size_t known = 0; known + 1 < value.size(); ++known) {
    for (const char guess : {value[known], 'Z', '_'})
      EXPECT_EQ(sent_without_prefix("guess " + value.substr(0, known) + guess), "guess ");
  }
  EXPECT_EQ(size_sent("tick"), "guess tick"s.size());
}

TEST(ReplyFilter, NoGuessOfUnderEightBytesChangesHowALineOrAReplyEnds) {
  for (size_t length = 1; length < 8; ++length) {
    const std::string line = std::string(kValueWithoutPrefix, length) + "\n";
    EXPECT_EQ(sent_without_prefix(line), line);
    const std::string body(kValue, 4 + length);
    EXPECT_EQ(receive({.status = 200, .framing = {Framing::until_close}}, body).body, body);
  }
}

TEST(ReplyFilter, AMessageWithALengthPrefixDoesNotWaitForTheNext) {
  for (const auto& [type, message] : {std::pair("application/connect+proto", grpc_message("word")),
                                      {"application/grpc-web+proto", grpc_message("word")},
                                      {"application/vnd.amazon.eventstream", "\0\0\0\x08word"s}})
    EXPECT_EQ(sent_without_prefix(message + message, 3, {{"Content-Type", type}}), message + message);
}

TEST(ReplyFilter, ARangeIsWhatTheGuestAskedFor) {
  const std::string object = random_bytes(200'000);
  const Received part = fetch_range(object, "100000-100009", {{"Content-MD5", "x"}});
  EXPECT_EQ(part.body, object.substr(100'000, 10));
  EXPECT_EQ(http::serialize(part.head),
            "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 100000-100009/200000\r\nContent-Length: "
            "10\r\n\r\n");
  EXPECT_EQ(fetch_range(object, "199990-999999").body, object.substr(199'990));
  EXPECT_EQ(fetch_range(object, "200000-").head.status, 416);
  EXPECT_EQ(fetch_range(object, "200000-").head.headers.get("Content-Range"), "bytes */200000");
}

TEST(ReplyFilter, RefusesAPartThatItDidNotWiden) {
  auto keyring = keyring_for();
  http::Head several = with_key();
  several.headers.add("Range", "bytes=0-5,6-9");
  Exchange exchange(keyring, several);
  EXPECT_FALSE(exchange.sent.headers.get("Range"));
  EXPECT_THAT(exchange.receive({.status = 206, .headers = {{"Content-Range", "bytes 0-2/9"}}}, "abc").failure,
              HasSubstr("only a part"));

  http::Head one = with_key();
  one.headers.add("Range", "bytes=900000-900002");
  EXPECT_THAT(
      Exchange(keyring, one)
          .receive({.status = 206, .headers = {{"Content-Range", "bytes 900000-900002/999999"}}}, "abc")
          .failure,
      HasSubstr("another range"));
  const http::Head sloppy{.status = 200, .headers = {{"Content-Range", "bytes 900000-900002/999999"}}};
  EXPECT_THAT(Exchange(keyring, one).receive(sloppy, "abc").failure, HasSubstr("another range"));
  const http::Head no_unit{.status = 206,
                           .headers = {{"Content-Range", "0-2/9"}, {"Content-Type", "application/json"}}};
  EXPECT_THAT(Exchange(keyring, one).receive(no_unit, "abc").failure, HasSubstr("not one range"));
  const http::Head list{.status = 206,
                        .headers = {{"Content-Range", "items 0-1/9"}, {"Content-Type", "application/json"}}};
  EXPECT_EQ(receive(list, "[1,2]").body, "[1,2]");
}

TEST(ReplyFilter, ACompressedDownloadStaysAsItIsUnlessItHoldsASecret) {
  const std::string text = to_hex(random_bytes(400'000));
  for (const std::string coding : {"gzip", "deflate", "raw", "br", "zstd"}) {
    SCOPED_TRACE(coding);
    const http::Head reply{.status = 200,
                           .headers = {{"Content-Encoding", coding == "raw" ? "deflate" : coding}}};
    const std::string clean = compressed(coding, text);
    const Received whole = receive(reply, clean);
    EXPECT_TRUE(whole.body == clean);
    EXPECT_EQ(whole.head.framing.length, clean.size());
    EXPECT_EQ(fetch_range(clean, "90000-90099", reply.headers).body, clean.substr(90'000, 100));

    const std::string echo = "<"s + kValue + ">";
    EXPECT_EQ(receive(reply, compressed(coding, echo), 1).body, masked(echo));
    const Received for_range = fetch_range(compressed(coding, echo), "3-9", reply.headers);
    EXPECT_EQ(std::pair(for_range.head.status, for_range.body), std::pair(200, masked(echo)));
    const Received late = receive(reply, compressed(coding, text + echo));
    EXPECT_THAT(late.failure, HasSubstr("holds a secret"));
    EXPECT_LT(late.body.size(), clean.size() - 200'000);
  }
}

TEST(Decoder, OnlySoManyLargeWindowsAreOpenAtOnce) {
  const std::string packed = compressed("br", to_hex(random_bytes(1000)));
  std::list<gateway::Decoder> decoders;
  const auto begin = [&] {
    std::string_view start = std::string_view(packed).substr(0, 9);
    decoders.emplace_back("br").take(start);
  };
  for (int count = 0; count < 16; ++count) begin();
  EXPECT_THAT(error_of(begin), HasSubstr("too many"));
  std::string_view rest = std::string_view(packed).substr(9);
  EXPECT_EQ(decoders.front().take(rest).size(), 2000);
  begin();
}

TEST(ReplyFilter, MasksControlFramesAndGrpcMessages) {
  EXPECT_EQ(receive({.status = 101}, gateway::websocket_frame(0x89, kValue), 1).body,
            gateway::websocket_frame(0x89, kPlaceholder));
  EXPECT_THAT(receive({.status = 101}, "\xc1\x01z").failure, HasSubstr("cannot be checked"));
  const http::Head grpc{.status = 200, .headers = {{"content-type", "application/grpc+proto"}}};
  const std::string messages = grpc_message(kValue + "g"s) + grpc_message("");
  EXPECT_EQ(receive(grpc, messages, 2).body, masked(messages));
  EXPECT_THAT(receive(grpc, "\1\0\0\0\1z"s).failure, HasSubstr("compressed"));
  const Received split = receive(grpc, grpc_message(std::string(kValue, 25)) + ">");
  EXPECT_EQ(split.body, "");
  EXPECT_THAT(split.failure, HasSubstr("in the middle of a secret"));
}

TEST(ReplyFilter, RefusesWhatItCannotRead) {
  const auto outcome = [](http::Headers headers, std::string_view body) {
    return receive({.status = 200, .headers = std::move(headers)}, body).failure;
  };
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip, br"}}, "x"), HasSubstr("cannot be checked"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}, {"Content-Encoding", "gzip"}}, "x"),
              HasSubstr("cannot be checked"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}}, "plain text"), HasSubstr("damaged"));
  EXPECT_THAT(outcome({{"Content-Encoding", "gzip"}}, "\x1f\x8b\x08"), HasSubstr("cut short"));
}

}  // namespace
}  // namespace airlock::test
