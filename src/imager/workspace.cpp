#include "imager/workspace.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/random.h"
#include "imager/archive_reader.h"
#include "imager/erofs.h"

namespace airlock::imager {

void Workspace::Unmap::operator()(char* start) const { ::munmap(start, size); }

std::string_view Workspace::map(int file) {
  const size_t size = check(::lseek(file, 0, SEEK_END), "measure a file");
  if (size == 0) return {};
  void* const start = ::mmap(nullptr, size, PROT_READ, MAP_SHARED, file, 0);
  if (start == MAP_FAILED) check(-1, "map a file");
  return {mappings_.emplace_back(static_cast<char*>(start), Unmap{size}).get(), size};
}

std::string_view Workspace::read(const Path& name) {
  return map(open_file(inputs_ / name, O_RDONLY | O_NONBLOCK).get());
}

std::string_view Workspace::decompress(std::string_view bytes) {
  if (bytes.empty()) return bytes;
  ArchiveReader reader(bytes, ArchiveReader::Expect::any_bytes);
  if (!reader.is_compressed()) return bytes;
  if (reader.next_entry() == nullptr) return {};
  const Fd file = open_file(spool_ / random_id(), O_RDWR | O_CREAT | O_EXCL);
  while (const auto piece = reader.next_piece()) {
    budget_.spend_on_spool(piece->bytes.size());
    write_all(file.get(), piece->bytes);
  }
  return map(file.get());
}

Tree Workspace::load(const wire::Stack& stack, TarKind kind) {
  Tree tree;
  for (const auto& layer : stack.image) erofs::read(read(layer), tree, budget_);
  for (const auto& layer : stack.layers) apply_tar(tree, decompress(read(layer)), kind, budget_);
  return tree;
}

}  // namespace airlock::imager
