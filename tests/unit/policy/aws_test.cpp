#include "policy/protocols/aws.h"

#include "base/digest.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "support.h"

namespace airlock::test {
namespace {

// The figures of these tests are those of the examples in S3's API reference.
policy::AwsKeys example_keys() {
  return {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
}
constexpr const char* kGuestsCredential = "fake/20130524/us-east-1/s3/aws4_request";

policy::NewAwsSignature signed_again(http::Head& head, const policy::AwsKeys& keys = example_keys(),
                                     std::string_view body = "") {
  return policy::sign_again(head, policy::AwsSignature::find(head).value(), keys, body);
}

http::Head s3_request(std::string method, std::string target, http::Headers headers) {
  std::vector<std::string> names;
  for (const auto& header : headers) names.push_back(header.name);
  headers.add("X-Amz-Date", "20130524T000000Z");
  headers.add("Authorization", fmt::format("AWS4-HMAC-SHA256 Credential={}, SignedHeaders={}, Signature=0",
                                           kGuestsCredential, join(names, ";")));
  return {.method = std::move(method), .target = std::move(target), .headers = std::move(headers)};
}

std::string chunk_of(size_t size, std::string_view signature) {
  return fmt::format("{:x};chunk-signature={:0<64}\r\n{}\r\n", size, signature, std::string(size, 'a'));
}

TEST(Aws, SignsAHeaderAsS3sReferenceDoes) {
  auto head = s3_request("GET", "/test.txt",
                         {{"Host", "examplebucket.s3.amazonaws.com"},
                          {"Range", "bytes=0-9"},
                          {"x-amz-content-sha256", sha256("")}});
  EXPECT_EQ(signed_again(head).signature, "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_THAT(std::string(head.headers.get("Authorization").value()),
              HasSubstr("Credential=AKIAIOSFODNN7EXAMPLE/"));
}

TEST(Aws, PresignsAsS3sReferenceDoes) {
  http::Head head{
      .method = "GET",
      .target = fmt::format(
          "/test.txt?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential={}&X-Amz-Date=20130524T000000Z&"
          "X-Amz-Expires=86400&X-Amz-SignedHeaders=other&X-Amz-Signature=0",
          percent_encode(kGuestsCredential)),
      .headers = {{"Host", "examplebucket.s3.amazonaws.com"}}};
  signed_again(head);
  EXPECT_TRUE(head.target.ends_with(
      "=host&X-Amz-Signature=aeeed9bbccd4d02ee5c0109b86d86835f995330da4c265957d157751f604d404"))
      << head.target;
}

TEST(Aws, SignsChunksAsS3sReferenceDoes) {
  auto head = s3_request("PUT", "/examplebucket/chunkObject.txt",
                         {{"Host", "s3.amazonaws.com"},
                          {"Content-Encoding", "aws-chunked"},
                          {"Content-Length", "66824"},
                          {"x-amz-content-sha256", "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"},
                          {"x-amz-decoded-content-length", "66560"},
                          {"x-amz-storage-class", "REDUCED_REDUNDANCY"}});
  auto [seed, chunks] = signed_again(head);
  EXPECT_EQ(seed, "4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9");
  const std::string body = chunk_of(65536, "") + chunk_of(1024, "") + chunk_of(0, "");
  std::string output;
  for (std::string_view rest = body; !rest.empty();) {
    EXPECT_THROW(chunks.value().finish(), Error);
    output += chunks.value().feed(take_up_to(rest, 977));
  }
  EXPECT_TRUE(output ==
              chunk_of(65536, "ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648") +
                  chunk_of(1024, "0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497") +
                  chunk_of(0, "b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9"));
}

TEST(Aws, ACopyIsJudgedAsAReadOfItsSource) {
  const auto source = [](const std::string& host, const std::string& header) {
    const auto read = policy::source_of_copy(https("PUT", host, "/x"),
                                             {.target = "/x", .headers = {{"x-amz-copy-source", header}}});
    return read.value().read.authority() + read.value().read.target() +
           (read.value().needs_rule_for_path ? "?" : "");
  };
  EXPECT_EQ(source("mine.s3.eu-west-1.amazonaws.com", "/other/a%20b?versionId=1"),
            "other.s3.eu-west-1.amazonaws.com/a%20b");
  EXPECT_EQ(source("s3.test", "other%2Fkey"), "s3.test/other/key");
  EXPECT_EQ(source("mine.spaces.test", "mine/key"), "mine.spaces.test/key");
  EXPECT_EQ(source("mine.spaces.test", "other/key"), "mine.spaces.test/other/key?");
  for (const char* header : {"other/../mine/key", "arn:aws:s3:r:1:accesspoint/a/object/k", "other"})
    EXPECT_THAT(error_of([&] { source("s3.test", header); }), HasSubstr("cannot be judged"));
}

// A request as the suite writes it, whose target may have spaces. Returns it with its body.
std::pair<http::Head, std::string> request_of_suite(const Path& file) {
  std::string text = read_file(file);
  const size_t end = std::min(text.find("\n\n"), text.size());
  const std::string body = text.substr(std::min(end + 2, text.size()));
  text.resize(end);
  replace_all(text, "\n ", " ");
  const auto lines = split(trim(text), '\n');
  const auto [method, rest] = cut(lines[0].substr(0, lines[0].rfind(' ')), ' ');
  http::Head head{.method = std::string(method), .target = std::string(rest.value())};
  for (const auto line : std::span(lines).subspan(1))
    head.headers.add(cut(line, ':').before, cut(line, ':').after.value());
  return {head, body};
}

TEST(Aws, MatchesTheSigningTestSuite) {
  const auto suite = environment_variable("AIRLOCK_AWS_SIGNING_SUITE");
  if (!suite)
    GTEST_SKIP()
        << "AIRLOCK_AWS_SIGNING_SUITE must name tests/aws-signing-test-suite/v4 of awslabs/aws-c-auth";
  size_t signatures = 0;
  for (const Path& folder : fs::directory_iterator(*suite)) {
    const json::object context = parse_json(read_file(folder / "context.json")).as_object();
    auto fields = from_json<StringMap>(context.at("credentials"), UnknownFields::ignore);
    // Only S3 leaves paths as they are, and these cases are for another service.
    if (context.at("normalize") == false) {
      const std::string path = request_of_suite(folder / "request.txt").first.target;
      EXPECT_EQ(http::aws_canonical_path(path, "s3"),
                percent_decode(split(read_file(folder / "header-canonical-request.txt"), '\n').at(1)));
      continue;
    }
    // The gateway always signs the session token.
    if (context.contains("omit_session_token") && context.at("omit_session_token") == true) continue;
    for (const std::string form : {"header", "query"}) {
      auto [head, body] = request_of_suite(folder / (form + "-signed-request.txt"));
      EXPECT_EQ(
          signed_again(head, {fields["access_key_id"], fields["secret_access_key"], fields["token"]}, body)
              .signature,
          trim(read_file(folder / (form + "-signature.txt"))))
          << folder << " " << form;
      ++signatures;
    }
  }
  EXPECT_GE(signatures, 60U);
}

}  // namespace
}  // namespace airlock::test
