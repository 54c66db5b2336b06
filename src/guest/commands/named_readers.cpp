#include "guest/commands/named_readers.h"

#include <algorithm>

namespace airlock::guest {

NamedReaders::Handle NamedReaders::connect(const std::string& name, uint64_t offset) {
  if (name.empty()) return std::make_shared<OutputLog::Reader>(log_, offset);
  auto reader = std::make_shared<OutputLog::Reader>(log_, offset, OutputLog::Receipt::acknowledged);
  release({.reader = name});
  readers_[name] = {reader};
  return reader;
}

void NamedReaders::disconnect(const Handle& reader, bool has_all) {
  const auto found =
      std::ranges::find(readers_, reader, [](const auto& entry) { return entry.second.reader; });
  if (found != readers_.end() && !has_all) {
    reader->disconnect();
    found->second.absent_since = SteadyClock::now();
    return;
  }
  reader->release();
  if (found != readers_.end()) readers_.erase(found);
}

void NamedReaders::acknowledge(const std::string& name, uint64_t offset) {
  const auto found = readers_.find(name);
  if (found == readers_.end()) return;
  auto& [reader, absent_since] = found->second;
  reader->acknowledge(offset);
  if (absent_since) absent_since = SteadyClock::now();
}

size_t NamedReaders::release(const wire::ReleaseReaders& request) {
  size_t absent = 0;
  for (auto entry = readers_.begin(); entry != readers_.end();) {
    const auto& [reader, absent_since] = entry->second;
    if (request.reader ? entry->first == *request.reader
                       : absent_since && elapsed_since(*absent_since).count() >= request.absent_ms) {
      reader->release();
      entry = readers_.erase(entry);
    } else {
      absent += absent_since ? 1 : 0;
      ++entry;
    }
  }
  return absent;
}

void NamedReaders::release_all() {
  for (const auto& [name, entry] : std::exchange(readers_, {})) entry.reader->release();
}

}  // namespace airlock::guest
