#include "store/artifacts/snapshot_archive.h"

#include "base/big_endian.h"
#include "base/os/files.h"

namespace airlock::store {
namespace {

constexpr std::string_view kMagic = "airlock snapshot 1\n";
constexpr std::string_view kMagicStem = kMagic.substr(0, kMagic.rfind(' ') + 1);
constexpr char kHeader = 'H';
constexpr char kRun = 'R';
constexpr char kEnd = 'E';
constexpr size_t kRecordHeadBytes = 5;
constexpr size_t kRunHeadBytes = 9;
constexpr size_t kMaxRecordBytes = size_t{4} << 20;

std::string record_head(char kind, size_t length) { return kind + big_endian(length, 4); }

[[noreturn]] void damaged(std::string_view reason) {
  fail(Code::snapshot_damaged, "the snapshot file is damaged: {}", reason);
}

}  // namespace

bool ArchiveWriter::append_run(std::string& piece) {
  for (;;) {
    if (const auto run = reader_ ? reader_->next() : std::nullopt) {
      piece += record_head(kRun, kRunHeadBytes + run->bytes.size());
      piece += big_endian(files_opened_ - 1, 1) + big_endian(run->offset, 8);
      piece += run->bytes;
      return true;
    }
    const auto& files = header_.manifest.files;
    if (files_opened_ == files.size()) return false;
    file_ = open_file(folder_ / std::next(files.begin(), static_cast<ptrdiff_t>(files_opened_++))->first,
                      O_RDONLY);
    reader_.emplace(file_.get());
  }
}

std::string ArchiveWriter::next() {
  std::string piece;
  if (ended_) return piece;
  if (!std::exchange(begun_, true)) {
    const std::string header = to_text(
        json::object{{"manifest", to_json(header_.manifest)}, {"heritage", to_json(header_.heritage)}});
    piece = std::string(kMagic) + record_head(kHeader, header.size()) + header;
  }
  while (!ended_ && piece.size() < SparseReader::kLongestRun) ended_ = !append_run(piece);
  digest_.add(piece);
  if (ended_) piece += record_head(kEnd, 64) + digest_.hex();
  return piece;
}

void ArchiveReader::feed(std::string_view bytes) {
  unread_ += bytes;
  std::string_view input = unread_;
  while (const size_t used = take_record(input)) input.remove_prefix(used);
  unread_.erase(0, unread_.size() - input.size());
}

size_t ArchiveReader::take_record(std::string_view input) {
  if (ended_ && !input.empty()) damaged("something follows its end");
  if (!begun_) {
    if (input.size() < kMagic.size()) return 0;
    if (!input.starts_with(kMagicStem))
      fail(Code::snapshot_damaged, "this is not a file from airlock snapshot export");
    if (!input.starts_with(kMagic))
      fail(Code::snapshot_incompatible,
           "the snapshot file has a newer format than this Airlock knows: upgrade Airlock");
    begun_ = true;
    digest_.add(kMagic);
    return kMagic.size();
  }
  if (input.size() < kRecordHeadBytes) return 0;
  const uint64_t length = from_big_endian(input.substr(1, 4));
  if (length > kMaxRecordBytes) damaged("a record is too long");
  if (input.size() < kRecordHeadBytes + length) return 0;

  const std::string_view payload = input.substr(kRecordHeadBytes, length);
  if (input[0] == kHeader && !header_) {
    take_header(payload);
  } else if (input[0] == kRun && header_ && length > kRunHeadBytes) {
    take_run(payload);
  } else if (input[0] == kEnd && header_) {
    if (payload != digest_.hex()) damaged("it does not match its checksum");
    ended_ = true;
  } else {
    damaged("a record is out of place");
  }
  if (!ended_) digest_.add(input.substr(0, kRecordHeadBytes + length));
  return kRecordHeadBytes + length;
}

void ArchiveReader::take_header(std::string_view text) {
  try {
    auto fields = decode<std::map<std::string, json::value>>(text);
    header_ = {read_manifest(fields["manifest"]),
               from_json<InheritedConfig>(fields["heritage"], UnknownFields::ignore)};
    admit_(*header_);
  } catch (const Error& error) {
    if (error.code() == Code::invalid_request) damaged(error.what());
    throw;
  }
  for (const auto& [name, file] : header_->manifest.files) {
    make_sparse_file(folder_ / name, file.bytes);
    files_.emplace_back(open_file(folder_ / name, O_WRONLY), file.bytes);
    fs::permissions(folder_ / name, fs::perms(0444));
  }
}

void ArchiveReader::take_run(std::string_view payload) {
  const size_t index = from_big_endian(payload.substr(0, 1));
  const uint64_t offset = from_big_endian(payload.substr(1, 8));
  const std::string_view bytes = payload.substr(kRunHeadBytes);
  // In order and in whole blocks, so that a stream can neither go on for ever nor take more disk than its
  // length.
  if (index >= files_.size() || std::pair(index, offset) < position_ || offset > files_[index].second ||
      bytes.size() > files_[index].second - offset || offset % SparseReader::kBlock != 0 ||
      (bytes.size() % SparseReader::kBlock != 0 && offset + bytes.size() != files_[index].second)) {
    damaged("some data is out of place");
  }
  write_all_at(files_[index].first.get(), bytes, static_cast<off_t>(offset));
  position_ = {index, offset + bytes.size()};
}

ArchiveHeader ArchiveReader::finish() {
  if (!begun_) fail(Code::snapshot_damaged, "this is not a file from airlock snapshot export");
  if (!ended_) damaged("it is cut short");
  files_.clear();
  return header_.value();
}

}  // namespace airlock::store
