#include <vector>

#include <archive.h>

#include "archive/tar.h"
#include "base/error.h"

namespace airlock {

void read_decompressed(int file, const ByteSink& sink) {
  const std::unique_ptr<archive, decltype(&archive_read_free)> reader(archive_read_new(), archive_read_free);
  for (const auto support :
       {archive_read_support_filter_gzip, archive_read_support_filter_bzip2, archive_read_support_filter_xz,
        archive_read_support_filter_zstd, archive_read_support_format_raw})
    support(reader.get());
  std::vector<char> buffer(size_t{128} << 10);
  archive_entry* entry = nullptr;
  la_ssize_t count = archive_read_open_fd(reader.get(), file, buffer.size());
  if (count == ARCHIVE_OK) count = archive_read_next_header(reader.get(), &entry);
  while (count >= 0 && (count = archive_read_data(reader.get(), buffer.data(), buffer.size())) > 0)
    sink({buffer.data(), static_cast<size_t>(count)});
  if (count < 0) fail(Code::file_error, "the archive is empty, cut off or damaged");
}

}  // namespace airlock
