#include "guest/output_log.h"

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
    RC_ASSERT(read_out(reader) == all.substr(offset + reader.missed()));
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

}  // namespace
}  // namespace airlock::test
