#include "guest/commands/output_log.h"

#include "guest/commands/named_readers.h"
#include "support.h"

namespace airlock::test {
namespace {

using guest::OutputLog;

std::string read_out(OutputLog::Reader& reader) {
  std::string bytes;
  for (auto piece = reader.next(); !piece.bytes.empty(); piece = reader.next()) bytes += piece.bytes;
  return bytes;
}

OutputLog::Source any_source() { return *rc::gen::element(OutputLog::Source::out, OutputLog::Source::err); }

TEST(OutputLog, ALateReaderGetsTheRestAndTheCountOfWhatItMissed) {
  check_property([](const std::vector<std::string>& writes) {
    OutputLog log(500);
    std::string all;
    for (const auto& bytes : writes) {
      log.append(any_source(), bytes);
      all += bytes;
      RC_ASSERT(log.memory() <= 500U && !log.is_full());
    }
    const size_t offset = *rc::gen::inRange<size_t>(0, all.size() + 1);
    OutputLog::Reader reader(log, offset);
    const auto first = reader.next();
    RC_ASSERT(std::string(first.bytes) + read_out(reader) == all.substr(offset + first.missed));
  });
}

TEST(OutputLog, AnAttachedReaderMissesNothingAndBoundsTheWriter) {
  check_property([](const std::vector<std::string>& writes) {
    OutputLog log(200);
    OutputLog::Reader reader(log, 0);
    std::string written;
    std::string read;
    for (const auto& bytes : writes) {
      while (log.is_full()) read += reader.next().bytes;
      log.append(any_source(), bytes);
      written += bytes;
    }
    RC_ASSERT(read + read_out(reader) == written);
  });
  OutputLog log(200);
  const OutputLog::Reader idle(log, 0);
  log.append(OutputLog::Source::out, std::string(300, 'x'));
  EXPECT_TRUE(log.is_full());
}

// In pieces that can be dropped one by one. Returns how many bytes that took.
size_t fill(OutputLog& log) {
  const uint64_t before = log.end();
  for (int i = 0; i < 100 && !log.is_full(); ++i)
    log.append(i % 2 == 0 ? OutputLog::Source::out : OutputLog::Source::err, std::string(100, 'x'));
  return log.end() - before;
}

TEST(OutputLog, AStalledReaderIsPassedOverOnlyForAHealthyOne) {
  OutputLog log(1000);
  OutputLog::Reader stalled(log, 0);
  fill(log);
  log.pass_over_stalled_readers();
  EXPECT_TRUE(log.is_full());
  {
    OutputLog::Reader healthy(log, 0);
    log.pass_over_stalled_readers();
    EXPECT_TRUE(log.is_full());
    for (int round = 0; round < 5; ++round) {
      const uint64_t behind = log.end() - healthy.offset();
      EXPECT_EQ(read_out(healthy).size(), behind);
      if (round == 0) log.pass_over_stalled_readers();
      EXPECT_GT(fill(log), 0U);
    }
  }
  EXPECT_TRUE(log.is_full());
  EXPECT_GT(stalled.next().missed, 0U);
}

TEST(NamedReaders, OneThatReconnectsAtAnyPointMissesNothing) {
  check_property([](const std::vector<std::string>& writes) {
    OutputLog log(200);
    guest::NamedReaders readers(log);
    auto reader = readers.connect("name", 0);
    std::string written;
    std::string arrived;
    for (const auto& bytes : writes) {
      while (log.is_full()) {
        const auto piece = reader->next();
        RC_ASSERT(piece.missed == 0U);
        if (*rc::gen::element(false, false, true)) {
          // The piece is lost on its way.
          readers.disconnect(reader, false);
          log.shrink();
          reader = readers.connect("name", arrived.size());
        } else {
          arrived += piece.bytes;
          readers.acknowledge("name", arrived.size());
        }
      }
      log.append(any_source(), bytes);
      written += bytes;
    }
    RC_ASSERT(arrived + read_out(*reader) == written);
  });
}

TEST(NamedReaders, AnAbsentOneHoldsTheCommandUntilItIsReleased) {
  OutputLog log(1000);
  guest::NamedReaders readers(log);
  readers.disconnect(readers.connect("name", 0), false);
  fill(log);
  EXPECT_EQ(readers.release({.absent_ms = 60'000}), 1U);
  EXPECT_TRUE(log.is_full());
  EXPECT_EQ(readers.release({.absent_ms = 0}), 0U);
  EXPECT_FALSE(log.is_full());
}

}  // namespace
}  // namespace airlock::test
