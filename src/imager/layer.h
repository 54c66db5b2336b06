// Puts a tar archive's entries into a tree, by the rules of the OCI image specification.
#pragma once

#include "imager/tree.h"

namespace airlock::imager {

// How much more may be unpacked. It throws too_large when that runs out.
class Budget {
 public:
  explicit Budget(uint64_t max_bytes) : max_bytes_(max_bytes) {}
  void spend_on_entry(uint64_t bytes);
  // What is decompressed has an allowance of its own, since an entry's size says nothing of what is around
  // it.
  void spend_on_spool(uint64_t bytes);

 private:
  void spend(uint64_t& spent, uint64_t bytes) const;

  uint64_t max_bytes_;
  uint64_t content_bytes_ = 0;
  uint64_t spool_bytes_ = 0;
};

enum class TarKind : uint8_t {
  files,  // Every name is an ordinary one.
  layer,  // Whiteouts remove what is beneath.
};

// `tar` must outlive the tree. Throws image_invalid, with the cause.
void apply_tar(Tree& tree, std::string_view tar, TarKind kind, Budget& budget);

}  // namespace airlock::imager
