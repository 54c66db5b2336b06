#include "policy/protocols/model_usage.h"

#include "base/big_endian.h"
#include "policy/protocols/model_api.h"
#include "support.h"

namespace airlock::test {
namespace {

using policy::TokenCount;

std::string events_of(std::initializer_list<std::string> events) {
  std::string text;
  for (const std::string& event : events) text += "event: any\r\ndata: " + event + "\r\n\r\n";
  return text;
}

policy::ReplyUsage usage_in(std::string_view reply, std::string_view type = "") {
  std::optional<policy::ReplyUsage> first;
  for (const size_t size : {reply.size(), size_t{1}, size_t{7}}) {
    policy::UsageReader reader(type);
    for (std::string_view rest = reply; !rest.empty();) reader.feed(take_up_to(rest, size));
    if (!first) first = reader.usage();
    EXPECT_TRUE(*first == reader.usage()) << size << " " << reply;
  }
  return first.value();
}

TokenCount charge_for(std::string_view reply, bool is_whole = true, Duration open_for = 0s) {
  return policy::tokens_to_charge(usage_in(reply), is_whole, 300, open_for);
}

constexpr const char* kAnthropicStart =
    R"({"type":"message_start","message":{"model":"claude-x","usage":{"input_tokens":5,"cache_read_input_tokens":200,)"
    R"("cache_creation_input_tokens":30,"cache_creation":{"ephemeral_5m_input_tokens":30},"output_tokens":1}}})";

TEST(ModelUsage, IsReadFromEachFormat) {
  const std::vector<std::pair<std::string, TokenCount>> replies{
      {events_of({kAnthropicStart, R"({"delta":{"text":"hello"}})", R"({"usage":{"output_tokens":40}})",
                  R"({"type":"message_stop"})"}),
       {235, 40}},
      {R"({"usage":{"prompt_tokens":9,"completion_tokens":4,"total_tokens":20,"prompt_tokens_details":{"cached_tokens":8}},"content":"a"})",
       {9, 11}},
      {events_of({R"({"choices":[{"delta":{"content":"a"}}],"usage":null})",
                  R"({"usage":{"prompt_tokens":9,"completion_tokens":4}})", "[DONE]"}),
       {9, 4}},
      {events_of(
           {R"({"type":"response.completed","response":{"output":[{"text":"a"}],"usage":{"input_tokens":7,"output_tokens":3}}})"}),
       {7, 3}},
      {R"({"usage":{"input_tokens":2,"output_tokens":1,"iterations":[{"input_tokens":90,"output_tokens":4},{"input_tokens":2,"output_tokens":1}]}})",
       {92, 5}},
      {R"([{"usageMetadata":{"promptTokenCount":6}},{"candidates":[{"content":{"parts":[{"text":"a"}]}}],)"
       R"("usageMetadata":{"promptTokenCount":6,"candidatesTokenCount":2,"thoughtsTokenCount":50}}])",
       {6, 52}}};
  for (const auto& [reply, expected] : replies) {
    EXPECT_EQ(charge_for(reply, true, 1h), expected) << reply;
    EXPECT_TRUE(usage_in(reply).has_ended) << reply;
  }
  EXPECT_EQ(usage_in(replies[0].first).model, "claude-x");
}

TEST(ModelUsage, IsReadFromBedrocksStreams) {
  const auto message = [](const std::string& payload) {
    return big_endian(payload.size() + 19, 4) + big_endian(3, 4) + "crc!abc" + payload + "crc!";
  };
  const std::string reply =
      message(fmt::format(R"({{"bytes":"{}","p":"abc"}})", to_base64(kAnthropicStart))) +
      message(R"({"usage":{"inputTokens":235,"outputTokens":8}})");
  EXPECT_EQ(usage_in(reply, "application/vnd.amazon.eventstream").reported, (TokenCount{235, 8}));
}

TEST(ModelUsage, WhatIsNotReportedIsEstimated) {
  const std::string text = fmt::format(R"({{"delta":{{"text":"{}"}}}})", std::string(600, 'x'));
  EXPECT_EQ(charge_for(events_of({kAnthropicStart, text}), false), (TokenCount{235, 201}));
  EXPECT_EQ(charge_for(events_of({text, "[DONE]"})), (TokenCount{100, 200}));
  EXPECT_EQ(charge_for("", false, 60s), (TokenCount{100, 3000}));
  EXPECT_EQ(charge_for(std::string(900, '\x0b')), (TokenCount{100, 300}));
}

TEST(ModelUsage, AReplyHasNotEndedBeforeItsLastEventHas) {
  EXPECT_FALSE(
      usage_in(R"(data: {"type":"response.completed","response":{"instructions":")" + std::string(999, 'x'))
          .has_ended);
}

TEST(ModelUsage, AModelCannotWriteItsOwnBill) {
  const auto usage = usage_in(
      R"({"content":[{"input":{"usage":{"input_tokens":1,"output_tokens":1}},"text":"\"usage\":{}"}]})");
  EXPECT_FALSE(usage.has_report);
}

TEST(ModelCall, IsToldByItsPath) {
  const auto call = [](const std::string& path) {
    return policy::ModelCall::recognise(https("POST", "a.test", path), {});
  };
  for (const char* path :
       {"/v1/messages?beta=true", "/V1//Messages/", "/openai/v1/chat/completions",
        "/backend-api/codex/responses", "/v1/embeddings", "/v1beta/models/gemini-x:streamGenerateContent",
        "/model/anthropic.claude/converse-stream"})
    EXPECT_FALSE(call(path).value().uncountable) << path;
  for (const char* path :
       {"/v1/messages/batches", "/v1/batches", "/v1/threads/t/runs",
        "/v1beta/models/g:generateContent?%24fields=candidates", "/v1beta/models/g:batchGenerateContent"})
    EXPECT_TRUE(call(path).value().uncountable) << path;
  for (const char* path :
       {"/v1/messages/count_tokens", "/v1beta/models/g:countTokens", "/api/channels/1/messages",
        "/v1/models/m:predict", "/realtime/v1/api/broadcast", "/"})
    EXPECT_FALSE(call(path)) << path;
}

}  // namespace
}  // namespace airlock::test
