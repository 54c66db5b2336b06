#include "audit/journal.h"
#include "audit/reader.h"
#include "audit/repeats.h"
#include "support.h"

namespace airlock::test {
namespace {

std::vector<std::string> paths_in(audit::Reader reader) {
  std::vector<std::string> paths;
  while (!reader.is_at_end()) {
    for (const auto& record : reader.read(100)) paths.emplace_back(record.at("path").as_string());
  }
  return paths;
}

TEST(AuditLog, ACursorOutlastsRotationCompressionAndACopy) {
  const auto folder = scratch_folder();
  const audit::Log log(folder.path() / "a.jsonl");
  std::vector<std::string> expected;
  const auto append = [&] {
    expected.push_back(std::to_string(expected.size()));
    return log.append(audit::to_line({.path = expected.back(), .reason = std::string(100'000, 'x')}));
  };
  append();
  audit::Reader early(log, 0);
  ASSERT_EQ(early.read(9).size(), 1);
  while (!append()) {
  }
  log.compress_segments();
  while (!append()) {
  }
  append();
  EXPECT_EQ(log.segments().size(), 2);
  EXPECT_LT(allocated_bytes(log.segments()[0].path), 100'000);
  const audit::Log copy(folder.path() / "b.jsonl");
  log.copy_to(copy);
  EXPECT_EQ(paths_in({copy, 0}), expected);
  expected.erase(expected.begin());
  EXPECT_EQ(paths_in(early), expected);
  EXPECT_EQ(paths_in({log, early.offset()}), expected);
  EXPECT_THAT(error_of([&] { audit::Reader(log, early.offset() + 1); }), HasSubstr("not a cursor"));
  fs::remove(log.segments()[0].path);
  EXPECT_EQ(paths_in({log, early.offset()}).back(), expected.back());
}

TEST(AuditLog, ALineThatWasCutShortTakesNoOtherWithIt) {
  const auto folder = scratch_folder();
  const audit::Log log(folder.path() / "a.jsonl");
  log.append(audit::to_line({.path = "/torn"}).substr(0, 50));
  log.append(audit::to_line({.time = "2020-01-01T00:00:00.000Z", .path = "/old"}));
  log.append(audit::to_line({.verdict = AuditVerdict::allowed, .path = "/new"}));
  EXPECT_THAT(paths_in({log, 0}), ElementsAre("/old", "/new"));
  EXPECT_THAT(paths_in({log, 0, {.since = now_ms() - 60'000}}), ElementsAre("/new"));
  EXPECT_THAT(paths_in({log, 0, {.only_denied = true}}), ElementsAre("/old"));
}

TEST(AuditJournal, WhatWasUnderWayReachesTheLogOnlyOnceItsWriterHasGone) {
  const auto folder = scratch_folder();
  const audit::Log log(folder.path() / "a.jsonl");
  {
    audit::Journal journal(log);
    journal.add({{0, {.path = "/under-way"}}});
    for (uint64_t id = 1; id < 50; ++id) {
      journal.add({{id, {.path = "/done", .reason = std::string(50'000, 'x')}}});
      journal.remove({&id, 1});
    }
    audit::recover_journals(log);
    EXPECT_THAT(paths_in({log, 0}), ElementsAre());
  }
  for (int round = 0; round < 2; ++round) audit::recover_journals(log);
  EXPECT_THAT(paths_in({log, 0}), ElementsAre("/under-way"));
}

TEST(AuditRepeats, EachRefusalIsListedOrCountedAndAFloodHidesNoOtherHost) {
  audit::Repeats repeats;
  const auto now = SteadyClock::now();
  uint64_t listed = 0;
  for (int i = 0; i < 3000; ++i) {
    listed += repeats.admit({.host = "same.test", .duration_ms = i}, now) ? 1 : 0;
    listed += repeats.admit({.host = "paths.test", .path = std::to_string(i)}, now) ? 1 : 0;
  }
  EXPECT_EQ(listed, 110);
  EXPECT_TRUE(repeats.admit({.host = "new.test"}, now));
  const auto counts = repeats.take_counts();
  ASSERT_EQ(counts.size(), 2);
  EXPECT_EQ(listed + counts[0].count + counts[1].count, 6000);
  EXPECT_TRUE(repeats.admit({.host = "same.test"}, now + 1min));
}

}  // namespace
}  // namespace airlock::test
