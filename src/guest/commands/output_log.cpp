#include "guest/commands/output_log.h"

#include <algorithm>

namespace airlock::guest {
namespace {

constexpr size_t kChunkBytes = 16384;
// Counted so that a command which alternates single bytes between its streams stays within the bound.
constexpr size_t kChunkOverhead = 64;

}  // namespace

OutputLog::Reader::Reader(OutputLog& log, uint64_t offset, Receipt receipt)
    : log_(log), offset_(std::min(offset, log.end())) {
  if (receipt == Receipt::acknowledged) acknowledged_ = offset_;
  log.readers_.push_back(this);
}

OutputLog::Piece OutputLog::Reader::next() {
  const uint64_t missed = log_.begin() - std::min(offset_, log_.begin());
  offset_ += missed;
  if (offset_ == log_.end()) return {missed};
  const Chunk& chunk = *std::prev(std::ranges::upper_bound(log_.chunks_, offset_, {}, &Chunk::offset));
  const std::string_view bytes = std::string_view(chunk.bytes).substr(offset_ - chunk.offset);
  offset_ += bytes.size();
  if (!acknowledged_) is_stalled_ = false;
  return {missed, chunk.source, bytes};
}

void OutputLog::Reader::acknowledge(uint64_t offset) {
  if (offset <= first_needed()) return;
  acknowledged_ = std::min(offset, offset_);
  is_stalled_ = false;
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

bool OutputLog::needs_oldest(const Reader& reader) const {
  return reader.first_needed() < begin() + chunks_.front().bytes.size();
}

bool OutputLog::can_drop_oldest() const {
  const bool has_healthy = std::ranges::any_of(readers_, &Reader::is_healthy);
  return !chunks_.empty() && std::ranges::none_of(readers_, [&](const Reader* reader) {
    return needs_oldest(*reader) && !(reader->is_stalled_ && has_healthy);
  });
}

bool OutputLog::keeps_a_reader_waiting() const {
  const auto is_kept_waiting = [&](const Reader* reader) {
    return reader->is_healthy() && !needs_oldest(*reader) && end_ - reader->first_needed() <= capacity_ / 2;
  };
  return is_full() && std::ranges::any_of(readers_, is_kept_waiting);
}

void OutputLog::pass_over_stalled_readers() {
  if (!keeps_a_reader_waiting()) return;
  for (Reader* reader : readers_) reader->is_stalled_ = reader->is_stalled_ || needs_oldest(*reader);
}

bool OutputLog::is_full() const { return memory_ > capacity_ && !can_drop_oldest(); }

void OutputLog::trim_to(size_t limit) {
  while (memory_ > limit && can_drop_oldest()) {
    memory_ -= chunks_.front().bytes.size() + kChunkOverhead;
    chunks_.pop_front();
  }
}

}  // namespace airlock::guest
