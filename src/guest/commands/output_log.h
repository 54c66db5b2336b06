// The latest output of one command, addressed by offset.
//
// With nobody reading, the oldest bytes are dropped, and a reader that asks for them learns how many it
// missed. While there are readers, the log reports that it is full instead, and the command is made to wait.
// The one exception is a reader that has stalled beside a healthy one: it misses output, so that it cannot
// freeze the other.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <optional>
#include <string>
#include <string_view>

namespace airlock::guest {

class OutputLog {
 public:
  enum class Source : uint8_t { out, err };
  // When a reader is done with bytes: once it has been given them, or once it has acknowledged them.
  enum class Receipt : uint8_t { implied, acknowledged };

  struct Piece {
    uint64_t missed = 0;  // That many bytes before these are no longer held.
    Source source = Source::out;
    std::string_view bytes;  // Valid until the log next changes.
  };

  // Holds its place in the log for as long as it lives, or until it is released.
  class Reader {
   public:
    Reader(OutputLog& log, uint64_t offset, Receipt receipt = Receipt::implied);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { log_.readers_.remove(this); }

    uint64_t offset() const { return offset_; }
    // Empty if it has caught up.
    Piece next();
    void acknowledge(uint64_t offset);
    // A reader whose connection has broken holds its place, but no other reader is passed over for its sake.
    void disconnect() { is_connected_ = false; }
    void release() { log_.readers_.remove(this); }

   private:
    friend class OutputLog;
    uint64_t first_needed() const { return acknowledged_.value_or(offset_); }
    bool is_healthy() const { return is_connected_ && !is_stalled_; }

    OutputLog& log_;
    uint64_t offset_;
    std::optional<uint64_t> acknowledged_;
    bool is_connected_ = true;
    bool is_stalled_ = false;
  };

  explicit OutputLog(size_t capacity) : capacity_(capacity) {}

  // Always accepts the bytes; the writer should wait while is_full().
  void append(Source source, std::string_view bytes);
  bool is_full() const;
  // Whether it is full although one of its readers has nearly caught up.
  bool keeps_a_reader_waiting() const;
  // If so, the readers that hold the oldest bytes count as stalled until they next make progress.
  void pass_over_stalled_readers();
  // Drops all that no reader still needs.
  void shrink() { trim_to(0); }

  uint64_t end() const { return end_; }
  size_t memory() const { return memory_; }

 private:
  struct Chunk {
    Source source;
    uint64_t offset;
    std::string bytes;
  };

  uint64_t begin() const { return chunks_.empty() ? end_ : chunks_.front().offset; }
  bool needs_oldest(const Reader& reader) const;
  bool can_drop_oldest() const;
  void trim_to(size_t limit);

  size_t capacity_;
  size_t memory_ = 0;
  uint64_t end_ = 0;
  std::deque<Chunk> chunks_;
  std::list<Reader*> readers_;
};

}  // namespace airlock::guest
