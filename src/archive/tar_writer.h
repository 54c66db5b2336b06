// Writes a tar stream, entry by entry, with libarchive. It blocks.
#pragma once

#include <memory>

#include "archive/tar.h"

struct archive;

namespace airlock {

class TarWriter {
 public:
  // GNU's format is the more widely read. Only pax has room for extended attributes.
  enum class Format : uint8_t { gnu, pax };

  // The sink must outlive this.
  TarWriter(const ByteSink& sink, Format format);
  TarWriter(const TarWriter&) = delete;
  TarWriter& operator=(const TarWriter&) = delete;
  // Freeing the writer would pad and end a half-written archive, and so make it look whole.
  ~TarWriter() { abandoned_ = true; }

  // A regular file's content must follow, through write() or write_file().
  void add(const std::string& name, const FileMetadata& metadata);
  void add_hard_link(const std::string& name, const std::string& original, const FileMetadata& metadata);
  void write(std::string_view bytes);
  void write_file(const Path& path, uint64_t size);
  void finish();

 private:
  void write_header(const std::string& name, const FileMetadata& metadata, const char* original);
  void verify(ssize_t result);
  static ssize_t on_write(archive*, void* context, const void* bytes, size_t size);

  const ByteSink& sink_;
  bool abandoned_ = false;
  std::exception_ptr failure_;
  std::vector<char> buffer_;
  std::unique_ptr<archive, int (*)(archive*)> writer_;
};

}  // namespace airlock
