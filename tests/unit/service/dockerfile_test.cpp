#include "service/templates/builds/scope.h"
#include "support.h"

namespace airlock::test {
namespace {

struct Staged {
  explicit Staged(const std::string& text, const StringMap& given = {}, const TemplateRecord& base = {})
      : file(service::Dockerfile::parse(text)), scope(service::Scope(file, given).starting_from(base)) {
    require_supported(file.stages.back());
    for (const auto& step : file.stages.back().steps) scope.apply(step);
  }
  const service::Instruction& last() const { return file.stages.back().steps.back(); }

  service::Dockerfile file;
  service::Scope scope;
};

std::string command_of(const std::string& text) {
  const Staged staged(text);
  return join(staged.scope.run_step(staged.last()).argv, "|");
}

TEST(Dockerfile, JoinsContinuedLines) {
  EXPECT_EQ(command_of("FROM x\nRUN a \\  \n  # gone \\\n\n  b # kept\\\nc"), "/bin/sh|-c|a   b # keptc");
  EXPECT_EQ(command_of("FROM x\nRUN a \\\\\nRUN b \\"), "/bin/sh|-c|b");
  EXPECT_EQ(command_of("#syntax=a\n # Escape = `\nFROM x\nRUN c:\\ `\nd"), "/bin/sh|-c|c:\\ d");
  EXPECT_EQ(command_of("# note\n# escape=`\nFROM x\nRUN a `"), "/bin/sh|-c|a `");
}

TEST(Dockerfile, ReadsTheSameHoweverItWasSaved) {
  const std::string clean = "FROM x\nRUN cat <<A \\\n  > f\none\n\nA\n";
  std::string windows = "\xef\xbb\xbf" + clean;
  replace_all(windows, "\n", "\r\n");
  for (const std::string& text : {clean, windows, std::string("from\tx\n  Run  cat <<A \\\n  > f\none\n\nA")})
    EXPECT_EQ(command_of(text), "/bin/sh|-c|cat <<A   > f\none\n\nA");
}

TEST(Dockerfile, TellsListsAndDocumentsFromShellText) {
  EXPECT_EQ(command_of("FROM x\nRUN [\"a\", \"<<b\"]"), "a|<<b");
  EXPECT_EQ(command_of("FROM x\nRUN [ -f 'a' ] && cat <<<b \"<<c\""),
            "/bin/sh|-c|[ -f 'a' ] && cat <<<b \"<<c\"");
  EXPECT_EQ(command_of("FROM x\nSHELL [\"b\", \"-c\"]\nRUN <<-'E'\n\t# $a \\\n\tE"), "b|-c|# $a \\\n");
}

TEST(Dockerfile, RefusesByNameAndLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"FROM x\n\n# c\nRUN a \\\n b\nfrob x", "line 6 of the Dockerfile: the instruction 'FROB' is unknown"},
      {"FROM x\nCOPY --frob a b", "line 2 of the Dockerfile: COPY --frob is not supported"},
      {"FROM x\nCOPY --link --link a b", "--link twice"},
      {"FROM x\nCOPY --parents=maybe a b", "true or false"},
      {"FROM x\nRUN --mount=type=cache,taget=/a a", "no field 'taget'"},
      {"FROM x\nRUN --network=other a", "--network cannot be 'other'"},
      {"FROM x\nRUN <<E\na", "line 2 of the Dockerfile: the here-document 'E' has no end"},
      {"RUN a", "line 1 of the Dockerfile: only ARG"},
      {"FROM x AS a\nFROM y AS A", "names an earlier one"},
      {"FROM x\nSHELL bash", "JSON array"},
      {"FROM x\nENV A", "has no '='"},
      {"FROM x\nENV A=\"b", "closing \""},
      {"FROM x\nENV A=\"${B:?give B}\"", "B give B"},
      {std::string("F\0R\0", 4), "UTF-16"},
      {"# nothing", "has no FROM"}};
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { Staged staged(each.first); }), HasSubstr(each.second));
}

TEST(Words, ExpandAsInDocker) {
  const StringMap variables{{"A", "foobarbaz"}, {"EMPTY", ""}};
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"($A-${A}x$NONE)", "foobarbaz-foobarbazx"},
      {R"('$A'"\$A\n"\$A\ $)", R"($A$A\n$A $)"},
      {"${EMPTY:-a}${EMPTY-b}${NONE-${A:+c}}", "ac"},
      {"${EMPTY:+a}${EMPTY+b}", "b"},
      {"${A#f*b} ${A##f*b} ${A%b*} ${A%%b*}", "arbaz az foobar foo"},
      {"${A/ba/fo} ${A//ba/fo}", "fooforbaz fooforfoz"}};
  for (const auto& [word, meaning] : cases) EXPECT_EQ(service::Lexicon().expand(word, variables), meaning);
}

TEST(Scope, ArgumentsReachStepsButNotTheTemplate) {
  const Staged staged("ARG G=1\nARG H=2\nFROM x\nARG G A=3 B=4 TARGETARCH\nENV B=5 C=$B$H\nRUN x",
                      {{"A", "given"}, {"Z", "z"}});
  StringMap env = staged.scope.run_step(staged.last()).env;
  env.erase("PATH");
  EXPECT_EQ(env, (StringMap{{"A", "given"}, {"B", "5"}, {"C", "4"}, {"G", "1"}, {"TARGETARCH", "amd64"}}));
  EXPECT_FALSE(staged.scope.defaults().env.contains("A"));
}

TEST(Scope, TheLaterOfEnvAndArgWins) {
  const Staged staged("FROM x\nARG V=new\nRUN x", {}, {.defaults = {.env = {{"V", "old"}}}});
  EXPECT_EQ(staged.scope.run_step(staged.last()).env.at("V"), "new");
  EXPECT_EQ(staged.scope.defaults().env.at("V"), "old");
}

TEST(Scope, AShortFileCannotCostMuch) {
  for (const std::string word : {" B=$A", " B=${A/*x/}", " B=${A//?/$A}"}) {
    std::string text = "FROM x\nENV A=" + std::string(10000, 'a') + "\nENV";
    for (int i = 0; i < 2000; ++i) text += word;
    EXPECT_THAT(error_of([&] { Staged staged(text); }), HasSubstr("too much text")) << word;
  }
}

TEST(Scope, AnEntrypointDropsOnlyAnInheritedCmd) {
  const TemplateRecord base{.defaults = {.cmd = {"old"}}};
  EXPECT_THAT(Staged("FROM x\nENTRYPOINT [\"e\"]", {}, base).scope.defaults().command(), ElementsAre("e"));
  EXPECT_THAT(Staged("FROM x\nCMD c\nENTRYPOINT [\"e\"]", {}, base).scope.defaults().command(),
              ElementsAre("e", "/bin/sh", "-c", "c"));
}

TEST(Scope, ADestinationKeepsItsSlash) {
  const auto destination = [](const std::string& word) {
    const Staged staged("FROM x\nWORKDIR /a/\nWORKDIR b\nCOPY f " + word);
    return staged.scope.copy_step(staged.last()).destination;
  };
  EXPECT_EQ(destination("."), "/a/b/");
  EXPECT_EQ(destination("c"), "/a/b/c");
  EXPECT_EQ(destination("../../../c/"), "/c/");
}

TEST(Dockerfile, OptionsLoseTheirQuotesAndAMountIsReadAsCsv) {
  const Staged run(
      "FROM x\nARG D=/d\nRUN --mount='type=cache,\"target=$D/a,b\"' --network=\"none\" "
      "--mount=type=secret,id=a/b,required=false --mount=type=ssh --mount=type=secret,id=c,env=C,required "
      "true");
  const service::RunStep step = run.scope.run_step(run.last());
  EXPECT_EQ(std::tuple(step.mounts.size(), step.mounts.at(0).target, step.without_network),
            std::tuple(1, "/d/a,b", true));
  EXPECT_EQ(std::pair(step.secrets.at(0).target, step.secrets.at(0).required),
            std::pair(std::string("/run/secrets/b"), false));
  EXPECT_EQ(std::pair(step.secrets.at(1).target, step.secrets.at(1).required),
            std::pair(std::string(), true));

  const Staged copy("FROM x\nCOPY --parents=false --exclude=\"a b\" --exclude=c\\ d --link=true . /");
  const wire::CopyFiles job = copy.scope.copy_step(copy.last());
  EXPECT_FALSE(job.keep_parents);
  EXPECT_THAT(job.excluded, ElementsAre("a b", "c d"));
}

TEST(Dockerfile, OnbuildKeepsItsHereDocument) {
  const Staged staged("FROM x\nONBUILD RUN <<E\necho a\nE\nONBUILD COPY --chown=1 a b");
  ASSERT_EQ(staged.scope.triggers().size(), 2);
  EXPECT_EQ(service::parse_trigger(staged.scope.triggers()[0], 1).documents.at(0).content, "echo a\n");
  EXPECT_EQ(service::parse_trigger(staged.scope.triggers()[1], 1).option("chown"), "1");
  EXPECT_THAT(error_of([] { Staged("FROM x\nONBUILD FROM y"); }), HasSubstr("line 2"));
}

}  // namespace
}  // namespace airlock::test
