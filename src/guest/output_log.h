// The latest output of one command, addressed by offset.
//
// With nobody reading, the oldest bytes are dropped, and a reader that asks for them learns how many it
// missed. An attached reader never misses any: the log reports that it is full, and the command is made to
// wait.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <string>
#include <string_view>

namespace airlock::guest {

class OutputLog {
 public:
  enum class Source : uint8_t { out, err };
  struct Piece {
    Source source = Source::out;
    std::string_view bytes;  // Valid until the log next changes.
  };

  // Holds its place in the log for as long as it lives.
  class Reader {
   public:
    Reader(OutputLog& log, uint64_t offset);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { log_.readers_.erase(place_); }

    uint64_t missed() const { return missed_; }
    uint64_t offset() const { return *place_; }
    // Empty if it has caught up.
    Piece next();

   private:
    OutputLog& log_;
    std::list<uint64_t>::iterator place_;
    uint64_t missed_;
  };

  explicit OutputLog(size_t capacity) : capacity_(capacity) {}

  // Always accepts the bytes; the writer should wait while is_full().
  void append(Source source, std::string_view bytes);
  bool is_full() const;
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
  bool can_drop_oldest() const;
  void trim_to(size_t limit);

  size_t capacity_;
  size_t memory_ = 0;
  uint64_t end_ = 0;
  std::deque<Chunk> chunks_;
  std::list<uint64_t> readers_;
};

}  // namespace airlock::guest
