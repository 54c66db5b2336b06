#include "store/artifacts/s3/pack.h"

#include <deque>
#include <future>

#include <fcntl.h>
#include <unistd.h>
#include <zstd.h>

#include "base/big_endian.h"
#include "base/os/extents.h"
#include "base/os/sparse_reader.h"
#include "base/text.h"
#include "base/units.h"
#include "store/vault.h"

namespace airlock::store {
namespace {

constexpr std::string_view kPackMagic = "airlock pack 1\n";
constexpr size_t kPage = SparseReader::kBlock;
constexpr size_t kFrameBytes = kMiB;
constexpr size_t kPartBytes = 8 * kMiB;
// One connection to S3 is far slower than a host can unpack.
constexpr size_t kPartsAhead = 4;

// A page is given as it is, as its XOR with the parent's, or as all zeros. The last two compress to almost
// nothing.
enum class PageKind : char { plain = 'P', difference = 'X', zeros = 'Z' };
constexpr size_t kEntryHeadBytes = 1 + 1 + 8 + 4;

[[noreturn]] void pack_damaged(const PackKey& key, std::string_view reason) {
  fail(Code::snapshot_damaged, "the pack {} in the bucket is damaged: {}", key.pack_id, reason);
}

std::string purpose_of_frame(const PackKey& key, size_t index) {
  return fmt::format("pack {} frame {}", key.pack_id, index);
}

void xor_into(std::span<char> target, std::string_view other) {
  std::transform(other.begin(), other.end(), target.begin(), target.begin(), std::bit_xor<char>());
}

// Goes through the pages of a file that are not all zeros.
class PageCursor {
 public:
  explicit PageCursor(const std::optional<Path>& path) {
    if (!path) return;
    file_ = open_file(*path, O_RDONLY);
    run_ = reader_.emplace(file_.get()).next();
  }

  // The largest number at the end.
  uint64_t offset() const { return run_ ? run_->offset : UINT64_MAX; }
  // Empty if that page is all zeros.
  std::string_view page_at(uint64_t at) const { return offset() == at ? run_->bytes.substr(0, kPage) : ""; }

  void pass(uint64_t at) {
    if (offset() != at) return;
    run_->offset += take_up_to(run_->bytes, kPage).size();
    if (run_->bytes.empty()) run_ = reader_->next();
  }

 private:
  Fd file_;
  std::optional<SparseReader> reader_;
  std::optional<SparseReader::Run> run_;
};

class PackWriter {
 public:
  PackWriter(const PackKey& key, const PartSink& sink) : key_(key), sink_(sink) {}

  void add_frame(std::string_view plain) {
    std::string packed(ZSTD_compressBound(plain.size()), '\0');
    const size_t size = ZSTD_compressCCtx(context_.get(), packed.data(), packed.size(),
                                          std::to_address(plain.begin()), plain.size(), 1);
    if (ZSTD_isError(size) != 0) fail(Code::internal, "cannot compress a pack: {}", ZSTD_getErrorName(size));
    packed.resize(size);
    const std::string frame = encrypt(key_.key, packed, purpose_of_frame(key_, frames_++));
    if (part_.size() >= kPartBytes) sink_(parts_++, std::exchange(part_, {}));
    part_ += big_endian(frame.size(), 4);
    part_ += frame;
  }

  void add_file(size_t index, const PackedFile& file) {
    const uint64_t size = fs::file_size(file.path);
    PageCursor own(file.path);
    PageCursor parent(file.parent);
    for (uint64_t at = 0; (at = std::min(own.offset(), parent.offset())) < size;
         own.pass(at), parent.pass(at)) {
      const size_t length = std::min(kPage, size - at);
      const std::string_view page = own.page_at(at);
      const std::string_view old = parent.page_at(at).substr(0, length);
      if (page == old) continue;
      if (page.empty() || old.empty()) {
        add_page(page.empty() ? PageKind::zeros : PageKind::plain, index, {at, length}, page);
        continue;
      }
      std::string difference(page);
      xor_into(difference, old);
      if (std::ranges::count(difference, '\0') > std::ranges::count(page, '\0')) {
        add_page(PageKind::difference, index, {at, length}, difference);
      } else {
        add_page(PageKind::plain, index, {at, length}, page);
      }
    }
  }

  // An empty frame is the end, so a pack that is cut short cannot pass for whole.
  void finish() {
    if (!entries_.empty()) add_frame(entries_);
    add_frame("");
    sink_(parts_, part_);
  }

 private:
  struct Entry {
    PageKind kind;
    size_t file;
    Extent extent;
    size_t length_at;  // In `entries_`.
  };

  void add_page(PageKind kind, size_t file, Extent page, std::string_view bytes) {
    if (!last_ || last_->kind != kind || last_->file != file || last_->extent.end() != page.offset ||
        last_->extent.bytes >= kGiB) {
      entries_ += static_cast<char>(kind) + big_endian(file, 1) + big_endian(page.offset, 8);
      last_ = {kind, file, {page.offset, 0}, entries_.size()};
    }
    entries_.replace(last_->length_at, 4, big_endian(last_->extent.bytes += page.bytes, 4));
    entries_ += bytes;
    if (entries_.size() < kFrameBytes) return;
    add_frame(entries_);
    entries_.clear();
    last_.reset();
  }

  const PackKey& key_;
  const PartSink& sink_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::string entries_;
  std::optional<Entry> last_;
  std::string part_{kPackMagic};
  size_t frames_ = 0;
  size_t parts_ = 0;
};

class PackReader {
 public:
  PackReader(const PackKey& key, const PartSource& source) : key_(key), source_(source) {}

  // Valid until the next frame.
  std::string_view next_frame() {
    if (unread_.empty()) load_part();
    const uint64_t length = from_big_endian(take_up_to(unread_, 4));
    const auto packed = decrypt(key_.key, take_up_to(unread_, length), purpose_of_frame(key_, frames_++));
    if (!packed) pack_damaged(key_, "it does not decrypt");
    const size_t size = ZSTD_decompress(plain_.data(), plain_.size(), packed->data(), packed->size());
    if (ZSTD_isError(size) != 0) pack_damaged(key_, "it does not decompress");
    return std::string_view(plain_).substr(0, size);
  }

 private:
  void load_part() {
    auto part = ahead_.empty() ? source_(parts_) : ahead_.front().get();
    if (!ahead_.empty()) ahead_.pop_front();
    if (!part) pack_damaged(key_, fmt::format("its part {} is missing", parts_));
    unread_ = part_ = std::move(*part);
    if (parts_++ == 0 && take_up_to(unread_, kPackMagic.size()) != kPackMagic)
      pack_damaged(key_, "it does not start as a pack of this version does");
    // Only the last part is short. A request for a part after that one just finds nothing.
    while (part_.size() >= kPartBytes && ahead_.size() < kPartsAhead)
      ahead_.push_back(std::async(std::launch::async, std::cref(source_), parts_ + ahead_.size()));
  }

  const PackKey& key_;
  const PartSource& source_;
  std::string part_;
  std::string_view unread_;
  std::deque<std::future<std::optional<std::string>>> ahead_;
  std::string plain_ = std::string(kFrameBytes + (2 * kPage), '\0');
  size_t frames_ = 0;
  size_t parts_ = 0;
};

void apply_entry(int file, PageKind kind, Extent extent, std::string_view bytes) {
  if (kind == PageKind::zeros) return punch_hole(file, extent);
  if (kind == PageKind::plain) return write_all_at(file, bytes, static_cast<off_t>(extent.offset));
  std::string pages(extent.bytes, '\0');
  check(::pread(file, pages.data(), pages.size(), static_cast<off_t>(extent.offset)),
        "read a snapshot's parent");
  xor_into(pages, bytes);
  write_all_at(file, pages, static_cast<off_t>(extent.offset));
}

}  // namespace

void write_pack(const PackKey& key, const std::map<std::string, PackedFile>& files, const PartSink& sink) {
  std::map<std::string, uint64_t> sizes;
  for (const auto& [name, file] : files) sizes[name] = fs::file_size(file.path);
  PackWriter writer(key, sink);
  writer.add_frame(encode(sizes));
  size_t index = 0;
  for (const auto& [name, file] : files) writer.add_file(index++, file);
  writer.finish();
}

void apply_pack(const PackKey& key, const PartSource& source, const Path& folder,
                const std::function<void(size_t)>& before_write) {
  PackReader reader(key, source);
  std::vector<std::pair<Fd, uint64_t>> files;
  for (const auto& [name, size] : decode<std::map<std::string, uint64_t>>(reader.next_frame())) {
    if (!is_word(name, "-_.") || name.starts_with('.'))
      pack_damaged(key, "it names a file outside its folder");
    files.emplace_back(open_file(folder / name, O_RDWR | O_CREAT), size);
    // Reading ahead would fill the page cache with the zeros of holes.
    ::posix_fadvise(files.back().first.get(), 0, 0, POSIX_FADV_RANDOM);
    check(::ftruncate(files.back().first.get(), static_cast<off_t>(size)), "size {}", name);
  }
  for (auto entries = reader.next_frame(); !entries.empty(); entries = reader.next_frame()) {
    before_write(entries.size());
    while (!entries.empty()) {
      const std::string_view head = take_up_to(entries, kEntryHeadBytes);
      if (head.size() < kEntryHeadBytes) pack_damaged(key, "an entry is cut short");
      const auto kind = static_cast<PageKind>(head[0]);
      const size_t index = from_big_endian(head.substr(1, 1));
      const Extent extent{from_big_endian(head.substr(2, 8)), from_big_endian(head.substr(10, 4))};
      const uint64_t length = kind == PageKind::zeros ? 0 : extent.bytes;
      if (index >= files.size() || extent.end() > files[index].second || length > entries.size())
        pack_damaged(key, "an entry is out of place");
      apply_entry(files[index].first.get(), kind, extent, take_up_to(entries, length));
    }
  }
}

}  // namespace airlock::store
