#include "base/os/sparse_reader.h"

#include <algorithm>
#include <array>

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"

namespace airlock {
namespace {

bool starts_with_zeros(std::string_view bytes) {
  static constexpr std::array<char, SparseReader::kBlock> kZeros{};
  return std::string_view(kZeros.data(), kZeros.size()).starts_with(bytes.substr(0, kZeros.size()));
}

}  // namespace

SparseReader::SparseReader(int file)
    : file_(file),
      size_(check(::lseek(file, 0, SEEK_END), "measure a file")),
      buffer_(std::min(kLongestRun, size_)) {
  // Reading ahead would fill the page cache with the zeros of holes.
  ::posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
}

bool SparseReader::fill() {
  const off_t data = ::lseek(file_, static_cast<off_t>(offset_), SEEK_DATA);
  if (data < 0 && errno == ENXIO) return false;
  offset_ = check(data, "find a file's data") / kBlock * kBlock;
  if (static_cast<uint64_t>(data) >= size_) return false;
  const uint64_t hole = check(::lseek(file_, data, SEEK_HOLE), "find a file's holes");
  const size_t wanted =
      std::min({buffer_.size(), (hole - offset_ + kBlock - 1) / kBlock * kBlock, size_ - offset_});
  const size_t count =
      check(::pread(file_, buffer_.data(), wanted, static_cast<off_t>(offset_)), "read a file");
  if (count != wanted) fail(Code::internal, "a file shrank while it was read");
  unread_ = {buffer_.data(), count};
  return true;
}

std::optional<SparseReader::Run> SparseReader::next() {
  while (!unread_.empty() || fill()) {
    const bool zeros = starts_with_zeros(unread_);
    size_t length = kBlock;
    while (length < unread_.size() && starts_with_zeros(unread_.substr(length)) == zeros) length += kBlock;
    const Run run{offset_, unread_.substr(0, length)};
    offset_ += run.bytes.size();
    unread_.remove_prefix(run.bytes.size());
    if (!zeros) return run;
  }
  return std::nullopt;
}

}  // namespace airlock
