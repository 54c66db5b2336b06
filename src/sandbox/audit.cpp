#include "sandbox/audit.h"

#include <algorithm>

#include <sys/inotify.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock::sandbox {

AuditReader::AuditReader(const Path& file, int64_t offset)
    : file_(open_file(file, O_RDONLY | O_CREAT)), offset_(offset) {
  char before = '\n';
  if (offset != 0 && (::pread(file_.get(), &before, 1, offset - 1) != 1 || before != '\n')) {
    fail(Code::invalid_request, "'after' is not a cursor of this audit log");
  }
}

Task<std::vector<std::string>> AuditReader::read(size_t limit) {
  co_return co_await offload([&] {
    std::vector<std::string> records;
    // Far longer than the longest record that a shim writes.
    std::string block(size_t{256} << 10, '\0');
    for (size_t before = SIZE_MAX; before != records.size() && records.size() < limit;) {
      before = records.size();
      const ssize_t count =
          check(::pread(file_.get(), block.data(), block.size(), offset_), "read the audit log");
      auto lines = split(std::string_view(block).substr(0, count), '\n');
      lines.pop_back();  // Empty, or not yet complete.
      lines.resize(std::min(lines.size(), limit - records.size()));
      for (const auto line : lines) {
        records.emplace_back(line);
        offset_ += static_cast<int64_t>(line.size()) + 1;
      }
    }
    return records;
  });
}

Task<> AuditReader::wait_for_more() {
  if (!changes_) {
    changes_.emplace(Fd(check(::inotify_init1(IN_CLOEXEC), "watch the audit log")));
    check(::inotify_add_watch(changes_->fd(), path_of(file_.get()).c_str(), IN_MODIFY),
          "watch the audit log");
    // Something may have been added before the watch began.
    co_return;
  }
  std::vector<char> events(4096);
  co_await changes_->read_some(events);
}

}  // namespace airlock::sandbox
