#include "gateway/providers/provider_guard.h"

#include <set>

#include "base/text.h"
#include "support.h"

namespace airlock::test {
namespace {

using namespace std::string_literals;

// The refusal, which must not depend on how the body is cut.
std::string provider_refusal(const std::string& path, const std::string& body,
                             const policy::Rulebook& book = {{.allow = rules({"a.test", "GET files.test"}),
                                                              .ask = rules({"asked.test"})}}) {
  const policy::Request request = https("POST", "a.test", path);
  std::set<std::string> outcomes;
  for (const size_t size : {1, 7, 100'000}) {
    const auto guard =
        gateway::ProviderGuard::for_request(book, request, {.framing = {http::Framing::chunked}});
    outcomes.insert(error_of([&] {
      for (std::string_view rest = body; guard && !rest.empty();) guard->inspect(take_up_to(rest, size));
    }));
  }
  EXPECT_EQ(outcomes.size(), 1) << body;
  return *outcomes.begin();
}

TEST(ProviderGuard, RefusesWhatTheProviderWouldRun) {
  const std::string gemini = "/v1beta/models/m:streamGenerateContent";
  const std::vector<std::pair<std::string, std::string>> requests{
      {"/v1/messages", R"({"tools":[{"name":"mine"},{"type":"web_fetch_20250910"}]})"},
      {"/v1/messages", R"({"tools":[{"type":"a_tool_of_next_year"}]})"},
      {"/anthropic/V1/%6Dessages/", R"({"tools":[],"t\u006fols":[{"type":"web_search_20250305"}]})"},
      {"/v1/messages", R"({"mcp_servers":[{"type":"url"}]})"},
      {"/v1/messages/batches", R"({"requests":[{"params":{"tools":[{"type":"code_execution_20250825"}]}}]})"},
      {"/v1/messages", "{\0\"\0"s},
      {"/v1/chat/completions", R"({"web_search_options":{}})"},
      {"/v1/chat/completions", R"({"model":"gpt-4o-search-preview"})"},
      {"/v1/responses", "\xef\xbb\xbf"s + R"({"tools":[{"type":"mcp"}]})"},
      {"/v1/responses", R"({} {"tools":[{"type":"shell","environment":{"type":"container_auto"}}]})"},
      {"/v1/responses", R"({"input":[{"content":[{"file_url":"gs://bucket/a"}]}]})"},
      {"/v1/batches", R"({"input_file_id":"file-1"})"},
      {gemini, R"({"tools":[{"googleSearch":{}},]})"},
      {gemini, R"(/* */{"tools":{"url_context":{}}})"},
      {gemini, R"({'tools':{'url_context':{}}})"},
      {gemini, "\x0a\x05proto"}};
  for (const auto& [path, body] : requests) {
    EXPECT_THAT(provider_refusal(path, body), HasSubstr("use --allow-provider-tools")) << body;
    EXPECT_EQ(provider_refusal(path, body, {{.allow = rules({"a.test"}), .allow_provider_tools = true}}),
              "(no error)");
    EXPECT_EQ(provider_refusal(path, body, {{.allow = rules({"*"})}}), "(no error)");
  }
}

TEST(ProviderGuard, NeitherAPartOfTheWebNorAPolicyAboveItsCeilingAllowsThem) {
  const std::string body = R"({"tools":[{"type":"web_search"}]})";
  EXPECT_THAT(provider_refusal("/responses", body, {{.allow = rules({"GET *"})}}),
              HasSubstr("--allow-provider-tools"));
  EXPECT_THAT(
      provider_refusal("/responses", body,
                       {.policy = {.allow = rules({"*"})}, .ceilings = {{rules({"a.test"}), {}, "project"}}}),
      HasSubstr("project's ceiling"));
}

TEST(ProviderGuard, AFalseContentEncodingHidesNothingAndOtherUploadsPass) {
  const policy::Rulebook book;
  const auto outcome = [&](const std::string& method, const std::string& path, http::Headers headers,
                           const std::string& body) {
    const policy::Request request = https(method, "a.test", path);
    const auto guard = gateway::ProviderGuard::for_request(
        book, request, {.headers = std::move(headers), .framing = {http::Framing::chunked}});
    return error_of([&] {
      for (std::string_view rest = body; guard && !rest.empty();) guard->inspect(take_up_to(rest, 2));
    });
  };
  for (const char* dropped : {"Content-Encoding", "close"}) {
    EXPECT_THAT(outcome("POST", "/messages", {{"Content-Encoding", "deflate"}, {"Connection", dropped}},
                        R"({"mcp_servers":[{}]})"),
                HasSubstr("an MCP server"));
  }
  EXPECT_EQ(outcome("PUT", "/bucket/messages.log", {}, "[2026-01-01] text"), "(no error)");
  EXPECT_EQ(outcome("POST", "/batches", {{"Content-Type", "video/mp4"}}, "\0\0\0 ftyp"s), "(no error)");
  EXPECT_EQ(
      outcome("POST", "/messages.Service/Invoke", {{"Content-Type", "application/grpc"}}, "\0\0\0\0\0"s),
      "(no error)");
}

TEST(ProviderGuard, JudgesADownloadAsTheGuestsOwn) {
  for (const std::string shape :
       {R"({"messages":[{"content":[{"type":"tool_result","content":[{"source":{"url":"URL"}}]}]}]})",
        R"({"messages":[{"content":[{"image_url":{"url":"URL"}}]}]})",
        R"({"input":[{"output":[{"image_url":"URL"}]}]})",
        R"({"contents":{"parts":{"fileData":{"file_uri":"URL"}}}})"}) {
    const auto refusal = [&](const std::string& url) {
      std::string body = shape;
      replace_all(body, "URL", url);
      return provider_refusal("/v1/responses", body);
    };
    EXPECT_THAT(refusal(R"(HTTPS:\/\/Evil.test./a?private)"),
                testing::AllOf(HasSubstr("--allow evil.test"), testing::Not(HasSubstr("private"))));
    EXPECT_THAT(refusal("https://asked.test/"), HasSubstr("needs an approval"));
    for (const std::string& url :
         {"https://files.test@evil.test/"s, R"(https://files.test\\@evil.test/)"s, " https://evil.test"s,
          "evil.test/a"s, std::string(9000, ' ') + "https://evil.test"})
      EXPECT_THAT(refusal(url), HasSubstr("--allow-provider-tools")) << url;
    for (const std::string& url :
         {"https://files.test/a b.png"s, "data:image/png;base64," + std::string(20'000, 'A'), "files/abc"s})
      EXPECT_EQ(refusal(url), "(no error)") << url;
  }
}

TEST(ProviderGuard, TextAndTheCallersOwnToolsAndDataPass) {
  for (
      const char* body :
      {R"({"messages":[{"content":"fetch https://evil.test"},{"content":[{"type":"text","text":"https://evil.test"}]}]})",
       R"({"messages":[{"content":[{"type":"tool_use","input":{"image_url":"https://evil.test","tools":[{"type":"x"}]}}]}]})",
       R"({"tools":[{"name":"web_search","input_schema":{"type":"object","properties":{"mcp_servers":{}}}},{"type":"bash_20250124"}]})",
       R"({"tools":[{"type":"function","function":{"name":"f"}},{"functionDeclarations":[{"name":"google_search"}]}]})",
       R"({"model":"nousresearch/hermes","mcp_servers":[],"web_search_options":null})", "To=123&Body=a+form"})
    EXPECT_EQ(provider_refusal("/v1/messages", body), "(no error)") << body;
  EXPECT_EQ(provider_refusal("/v1/workshop", R"({"tools":[{"type":"hammer"}]})"), "(no error)");
}

}  // namespace
}  // namespace airlock::test
