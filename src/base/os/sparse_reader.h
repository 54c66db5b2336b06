// Reads the parts of a file that are not zeros, without touching its holes. It blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace airlock {

class SparseReader {
 public:
  static constexpr size_t kBlock = 4096;
  static constexpr size_t kLongestRun = size_t{1} << 20;
  // Whole blocks, none of which is all zeros. Only the file's last block can be short.
  struct Run {
    uint64_t offset = 0;
    std::string_view bytes;  // Valid until the next run.
  };

  // The descriptor must outlive this.
  explicit SparseReader(int file);
  uint64_t size() const { return size_; }
  std::optional<Run> next();

 private:
  bool fill();

  int file_;
  uint64_t size_;
  uint64_t offset_ = 0;  // Of `unread_`.
  std::string_view unread_;
  std::vector<char> buffer_;
};

}  // namespace airlock
