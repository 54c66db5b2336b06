#include "base/clock.h"
#include "server/e2b/network.h"
#include "server/e2b/request_bodies.h"
#include "server/e2b/templates/recipe.h"
#include "support.h"

namespace airlock::test {
namespace {

namespace e2b = server::e2b;

policy::Spec spec_of(const e2b::NetworkBody& body) {
  return e2b::policy_of(body, [](const policy::Rule&) { return true; });
}

TEST(E2bNetwork, AnAllowBeatsADenyForEveryAddress) {
  check_property([] {
    const auto ranges = [] {
      std::vector<std::string> texts(*rc::gen::inRange(0, 4));
      for (auto& text : texts)
        text = fmt::format("198.51.100.{}/{}", *rc::gen::inRange(0, 256), *rc::gen::inRange(23, 33));
      return texts;
    };
    const e2b::NetworkBody body{.allowOut = ranges(), .denyOut = ranges()};
    const auto address =
        policy::Address::try_parse(fmt::format("198.51.100.{}", *rc::gen::inRange(0, 256))).value();
    const auto has_it = [&](const std::string& text) {
      return policy::Cidr::parse(cut(text, ':').before).contains(address);
    };
    const bool is_allowed =
        std::ranges::any_of(*body.allowOut, has_it) || std::ranges::none_of(*body.denyOut, has_it);
    RC_ASSERT(std::ranges::none_of(spec_of(body).deny, has_it, &policy::Rule::str) == is_allowed);
  });
}

TEST(E2bNetwork, ADomainCannotSmuggleInARuleAndClosedMeansNoRules) {
  EXPECT_TRUE(spec_of({.allow_internet_access = false}).allow.empty());
  for (const std::string entry : {"tcp://a.test:22", "GET a.test", "@pip", "a.test/x"})
    EXPECT_THAT(error_of([&] { spec_of({.allowOut = {{entry}}, .allow_internet_access = false}); }),
                HasSubstr("is not an address"));
}

TEST(E2bNetwork, OnlyReferencesToSecretsAreFilledIn) {
  const auto rules_for = [](const std::string& value) {
    return e2b::header_rules_of(decode<e2b::NetworkBody>(
        R"({"rules": {"a.test": [{"transform": {"headers": {"X": ")" + value + "\"}}}]}}"));
  };
  const auto parts = rules_for("a${e2b.secrets.k}${b}").at(0).parts;
  EXPECT_THAT((std::array{parts.at(0).text, parts.at(1).secret, parts.at(2).text}),
              ElementsAre("a", "k", "${b}"));
  EXPECT_THAT(error_of([&] { rules_for("${e2b.identity.tokens.x}"); }), HasSubstr("only references"));
}

TEST(E2bRecipe, ARunsOwnUserLastsForThatStep) {
  const auto dockerfile =
      e2b::dockerfile_of("base", "me", {{"RUN", {"id", "root"}}, {"WORKDIR", {"/a $b"}}}, nullptr);
  std::vector<std::string> texts;
  for (const auto& step : dockerfile.stages.at(0).steps) texts.push_back(step.text);
  EXPECT_THAT(texts, ElementsAre("USER \"root\"", "RUN id", "USER \"me\"", R"(WORKDIR "/a \$b")"));
  EXPECT_THAT(error_of([] { e2b::dockerfile_of("base", "me", {{"ENV", {"A"}}}, nullptr); }),
              HasSubstr("step 1 lacks"));
}

Task<std::string_view> next_piece(std::string_view& rest, size_t size) {
  const std::string_view piece = rest.substr(0, size);
  rest.remove_prefix(piece.size());
  co_return piece;
}

Task<> read_form(std::string_view body, size_t piece_size, StringMap& files) {
  e2b::FormReader form([&] { return next_piece(body, piece_size); }, "multipart/form-data; boundary=\"xy\"");
  while (auto part = co_await form.next_part()) {
    std::string& content = files[(*part)["filename"]];
    for (auto piece = co_await form.read(); !piece.empty(); piece = co_await form.read()) content += piece;
  }
}

TEST(E2bForm, ContentSurvivesHoweverItIsSplitAndACutIsAnError) {
  check_property([] {
    const std::string content = text_from({"\r", "\n", "\r\n--x", "--", "z"}, 12);
    const std::string head = "--xy\r\nContent-Disposition: form-data; name=\"file\"; filename=";
    const std::string body = head + "\"a;b\"\r\n\r\n" + content + "\r\n" + head + "c\r\n\r\n\r\n--xy--";
    const size_t size = *rc::gen::inRange<size_t>(1, 40);
    StringMap files;
    run_loop(read_form(body, size, files));
    RC_ASSERT(files == StringMap({{"a;b", content}, {"c", ""}}));
    const std::string cut_off = body.substr(0, *rc::gen::inRange<size_t>(0, body.size()));
    RC_ASSERT_THROWS_AS(run_loop(read_form(cut_off, size, files)), Error);
  });
}

TEST(E2bTimes, AreReadWithAnyOffset) {
  EXPECT_EQ(parse_time("1970-01-01T02:00:01.5+02:00"), 1500);
  EXPECT_EQ(parse_time(format_time(1'700'000'000'123)), 1'700'000'000'123);
  EXPECT_THAT(error_of([] { parse_time("yesterday"); }), HasSubstr("yesterday"));
}

}  // namespace
}  // namespace airlock::test
