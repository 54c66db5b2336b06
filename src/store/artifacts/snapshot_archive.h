// A snapshot as one stream, to move it to another host. docs/formats.md describes it. All of this blocks.
#pragma once

#include "base/digest.h"
#include "base/os/sparse_reader.h"
#include "model/snapshot.h"
#include "store/artifacts/manifest.h"

namespace airlock::store {

struct ArchiveHeader {
  Manifest manifest;
  InheritedConfig heritage;
};

class ArchiveWriter {
 public:
  ArchiveWriter(Path folder, ArchiveHeader header) : folder_(std::move(folder)), header_(std::move(header)) {}
  // About a megabyte. Empty at the end.
  std::string next();

 private:
  bool append_run(std::string& piece);

  Path folder_;
  ArchiveHeader header_;
  Sha256 digest_;
  bool begun_ = false;
  bool ended_ = false;
  size_t files_opened_ = 0;
  Fd file_;
  std::optional<SparseReader> reader_;
};

// The stream is a stranger's. Its faults are thrown as snapshot_damaged or snapshot_incompatible.
class ArchiveReader {
 public:
  // Called before any file is made, to throw unless the header is acceptable. It must check the files' names.
  using Admit = std::function<void(const ArchiveHeader&)>;

  ArchiveReader(Path folder, Admit admit) : folder_(std::move(folder)), admit_(std::move(admit)) {}
  void feed(std::string_view bytes);
  // Throws unless the stream was whole.
  ArchiveHeader finish();

 private:
  // Returns how many bytes of `input` it has used, which is 0 if it needs more.
  size_t take_record(std::string_view input);
  void take_header(std::string_view text);
  void take_run(std::string_view payload);

  Path folder_;
  Admit admit_;
  std::string unread_;
  Sha256 digest_;
  bool begun_ = false;
  bool ended_ = false;
  std::optional<ArchiveHeader> header_;
  std::vector<std::pair<Fd, uint64_t>> files_;  // With their sizes.
  std::pair<size_t, uint64_t> position_;        // The file and the offset that the last run ended at.
};

}  // namespace airlock::store
