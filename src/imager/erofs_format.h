// The parts of EROFS's layout on the disk that Airlock uses.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace airlock::imager::erofs {

static_assert(std::endian::native == std::endian::little);

inline constexpr uint64_t kBlockBytes = 4096;
inline constexpr uint64_t kSuperblockOffset = 1024;
// An inode's number is its offset in these.
inline constexpr uint64_t kSlotBytes = 32;

constexpr uint64_t round_up(uint64_t number, uint64_t unit) { return (number + unit - 1) / unit * unit; }

struct Superblock {
  uint32_t magic = 0xe0f5e1e2;
  uint32_t checksum = 0;
  uint32_t compatible_features = 0;
  uint8_t block_bits = 12;
  uint8_t extension_slots = 0;
  uint16_t root = 0;
  uint64_t inodes = 0;
  uint64_t built_at = 0;
  uint32_t built_at_ns = 0;
  uint32_t blocks = 0;
  uint32_t first_metadata_block = 0;
  uint32_t first_xattr_block = 0;
  std::array<char, 16> uuid{};
  std::array<char, 16> label{"airlock"};
  uint32_t incompatible_features = 0;
  std::array<char, 44> unused{};
};
static_assert(sizeof(Superblock) == 128);

// Both are of the long form. Content is in whole blocks, from `where`; with kTailInline, what does not fill a
// block follows the inode and its attributes instead, and must end in the block that it starts in.
inline constexpr uint16_t kBlocksOnly = 1;
inline constexpr uint16_t kTailInline = 5;

struct Inode {
  uint16_t format = kBlocksOnly;
  uint16_t xattr_count = 0;  // 0 for none. Otherwise 1 for their header, and 1 for each 4 bytes after it.
  uint16_t mode = 0;
  uint16_t reserved = 0;
  uint64_t size = 0;
  uint32_t where = 0;  // The first block, or a device's number.
  uint32_t serial = 0;
  uint32_t uid = 0;
  uint32_t gid = 0;
  int64_t modified = 0;
  uint32_t modified_ns = 0;
  uint32_t links = 0;
  std::array<char, 16> unused{};
};
static_assert(sizeof(Inode) == 64);

inline constexpr uint64_t kXattrHeaderBytes = 12;

// It is followed by the rest of its name, its value, and padding to 4 bytes.
struct Xattr {
  uint8_t name_bytes = 0;
  uint8_t prefix = 0;
  uint16_t value_bytes = 0;
};

// Each block of a folder has these, in the order of their names, and then the names with nothing between.
struct [[gnu::packed]] FolderEntry {
  uint64_t inode = 0;
  uint16_t name_offset = 0;
  uint8_t type = 0;
  uint8_t reserved = 0;
};
static_assert(sizeof(FolderEntry) == 12);

}  // namespace airlock::imager::erofs
