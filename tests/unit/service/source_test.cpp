#include "service/templates/source.h"

#include "support.h"

namespace airlock::test {
namespace {

TEST(Reference, HasDockersDefaults) {
  const auto whole = [](const char* text) {
    const auto reference = service::Reference::parse(text);
    return fmt::format("{} {} {}", reference.registry, reference.repository, reference.tag);
  };
  EXPECT_EQ(whole("python"), "docker.io library/python latest");
  EXPECT_EQ(whole("acme/tool:1.2"), "docker.io acme/tool 1.2");
  EXPECT_EQ(whole("localhost:5000"), "docker.io library/localhost 5000");
  EXPECT_EQ(whole("docker://Registry.Example:5000/a/b"), "registry.example:5000 a/b latest");
}

TEST(Reference, ItsFamiliarNameMeansTheSame) {
  EXPECT_EQ(service::Reference::parse("index.docker.io/library/python:latest").familiar(), "python");
  check_property([] {
    try {
      const auto first =
          service::Reference::parse(text_from({"a", ".b", "/", "library/", "docker.io/", "localhost", ":1",
                                               ":latest", "@sha256:" + std::string(64, '0')},
                                              6));
      const auto second = service::Reference::parse(first.familiar());
      RC_ASSERT(std::tie(first.registry, first.repository, first.tag, first.digest) ==
                std::tie(second.registry, second.repository, second.tag, second.digest));
    } catch (const Error& error) {
      RC_ASSERT(error.code() == Code::invalid_request);
    }
  });
}

TEST(Source, RefusesWhatSkopeoWouldTakeForSomethingElse) {
  for (const char* text : {"", "--help", "dir:/etc", "containers-storage:[x]a", "a b", "a:", "a@md5:1",
                           "oci:relative", "./x", "-x.y/a"})
    EXPECT_NE(error_of([&] { service::Source::parse(text); }), "(no error)") << text;
  EXPECT_EQ(service::Source::parse("/a/my image.tar.gz").default_name(), "local/my-image");
}

}  // namespace
}  // namespace airlock::test
