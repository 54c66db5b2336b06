#include "base/json.h"
#include "base/units.h"
#include "support.h"

namespace airlock::test {
namespace {

TEST(Text, PrintableEscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("é\x1b[2J\n\xc2\x9b\xff"), "é\\x1b[2J\\n\\xc2\\x9b\\xff");
}

TEST(Text, InvalidUtf8IsReplaced) {
  EXPECT_EQ(to_valid_utf8("aé€😀"), "aé€😀");
  for (const std::string bad : {"\xc0\xaf", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xe2\x82"})
    EXPECT_NE(to_valid_utf8(bad), bad);
}

TEST(Text, EncodingsRoundTrip) {
  check_property([](const std::string& bytes) {
    RC_ASSERT(from_base64(to_base64(bytes)).value() == bytes);
    RC_ASSERT(percent_decode(percent_encode(bytes)).value() == bytes);
    RC_ASSERT(decode<std::string>(encode(bytes)) == bytes);
    RC_ASSERT(to_valid_utf8(printable(bytes)) == printable(bytes));
  });
  EXPECT_FALSE(from_base64("a*=="));
  EXPECT_FALSE(percent_decode("%4"));
}

TEST(Units, SizesAndDurationsAreReadAsPeopleTypeThem) {
  for (const char* text : {"1536M", "1.5g", "1.5 GiB", "1536mb", " 1.5Gi"})
    EXPECT_EQ(parse_size_mib(text), 1536U) << text;
  for (const char* text : {"512", "G", "-1G", "1,5G", "0M", "1e9G"}) {
    EXPECT_THAT(error_of([&] { parse_size_mib(text); }), HasSubstr("is not a size")) << text;
  }
  for (const char* text : {"90", "90s", "1.5m", "90000ms"}) EXPECT_EQ(parse_duration(text), 90s) << text;
}

struct Inner {
  uint8_t small = 1;
};
BOOST_DESCRIBE_STRUCT(Inner, (), (small))
struct Outer {
  std::vector<Inner> items;
  std::string template_ = "default";
};
BOOST_DESCRIBE_STRUCT(Outer, (), (items, template_))

TEST(Json, ErrorsNameTheField) {
  const auto error = [](const char* text) {
    return error_of([&] { decode<Outer>(text, UnknownFields::refuse); });
  };
  EXPECT_EQ(error(R"({"items": [{}, {"small": 256}]})"),
            "field 'items[1].small' must be a whole number from 0 to 255");
  EXPECT_EQ(error(R"({"item": []})"), "unknown field 'item'; the fields here are: items, template");
  EXPECT_THAT(error("{} x"), HasSubstr("malformed JSON"));
}

TEST(Json, OurProgramsIgnoreUnknownFieldsAndKeepDefaults) {
  EXPECT_EQ(encode(decode<Outer>("\xef\xbb\xbf{\"items\": [{\"new\": 1}]}\r\n")),
            R"({"items":[{"small":1}],"template":"default"})");
}

}  // namespace
}  // namespace airlock::test
