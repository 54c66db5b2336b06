// The files that one job reads, mapped into memory for as long as its trees point into them.
#pragma once

#include "imager/layer.h"
#include "wire/imager.h"

namespace airlock::imager {

class Workspace {
 public:
  // `spool` is a folder for what is decompressed.
  Workspace(Path inputs, Path spool, uint64_t max_bytes)
      : inputs_(std::move(inputs)), spool_(std::move(spool)), budget_(max_bytes) {}

  std::string_view read(const Path& name);
  // Bytes that are not compressed are returned as they are.
  std::string_view decompress(std::string_view bytes);
  Tree load(const wire::Stack& stack, TarKind kind = TarKind::layer);
  Budget& budget() { return budget_; }

 private:
  struct Unmap {
    size_t size;
    void operator()(char* start) const;
  };
  std::string_view map(int file);

  Path inputs_;
  Path spool_;
  Budget budget_;
  std::vector<std::unique_ptr<char, Unmap>> mappings_;
};

}  // namespace airlock::imager
