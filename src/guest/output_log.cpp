#include "guest/output_log.h"

#include <algorithm>

namespace airlock::guest {
namespace {

constexpr size_t kChunkBytes = 16384;
// Counted so that a command which alternates single bytes between its streams stays within the bound.
constexpr size_t kChunkOverhead = 64;

}  // namespace

OutputLog::Reader::Reader(OutputLog& log, uint64_t offset)
    : log_(log),
      place_(log.readers_.insert(log.readers_.end(), std::clamp(offset, log.begin(), log.end()))),
      missed_(*place_ - std::min(offset, *place_)) {}

OutputLog::Piece OutputLog::Reader::next() {
  if (offset() == log_.end()) return {};
  const Chunk& chunk = *std::prev(std::ranges::upper_bound(log_.chunks_, offset(), {}, &Chunk::offset));
  const std::string_view bytes = std::string_view(chunk.bytes).substr(offset() - chunk.offset);
  *place_ += bytes.size();
  return {chunk.source, bytes};
}

void OutputLog::append(Source source, std::string_view bytes) {
  if (bytes.empty()) return;
  if (chunks_.empty() || chunks_.back().source != source ||
      chunks_.back().bytes.size() + bytes.size() > kChunkBytes) {
    chunks_.push_back({source, end_, {}});
    memory_ += kChunkOverhead;
  }
  chunks_.back().bytes += bytes;
  memory_ += bytes.size();
  end_ += bytes.size();
  trim_to(capacity_);
}

bool OutputLog::can_drop_oldest() const {
  if (chunks_.empty()) return false;
  const uint64_t chunk_end = begin() + chunks_.front().bytes.size();
  return std::ranges::all_of(readers_, [&](uint64_t offset) { return offset >= chunk_end; });
}

bool OutputLog::is_full() const { return memory_ > capacity_ && !can_drop_oldest(); }

void OutputLog::trim_to(size_t limit) {
  while (memory_ > limit && can_drop_oldest()) {
    memory_ -= chunks_.front().bytes.size() + kChunkOverhead;
    chunks_.pop_front();
  }
}

}  // namespace airlock::guest
