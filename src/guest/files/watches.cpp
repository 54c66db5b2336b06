#include "guest/files/watches.h"

#include <algorithm>
#include <array>
#include <deque>

#include <sys/inotify.h>
#include <unistd.h>

#include "base/async/stream.h"
#include "base/os/files.h"
#include "guest/files/entries.h"

namespace airlock::guest {
namespace {

using wire::FileEventKind;

// Half of the inotify instances that the kernel gives root.
constexpr size_t kMaxWatches = 64;
constexpr size_t kMaxUnreadEvents = 65536;
constexpr size_t kMaxEventBytes = size_t{1} << 20;
constexpr std::array<std::pair<uint32_t, FileEventKind>, 5> kKinds{
    {{IN_CREATE | IN_MOVED_TO, FileEventKind::create},
     {IN_MODIFY, FileEventKind::write},
     {IN_DELETE, FileEventKind::remove},
     {IN_MOVED_FROM, FileEventKind::rename},
     {IN_ATTRIB, FileEventKind::chmod}}};

}  // namespace

class Watches::Watch {
 public:
  explicit Watch(const wire::StartWatch& wanted)
      : request(wanted),
        entries_(wanted.user),
        top_(entries_.absolute(wanted.path)),
        inotify_(Fd(check(::inotify_init1(IN_CLOEXEC), "start a watch"))) {
    require_folder(top_);
    add("");
    if (lost_events_) fail(Code::file_error, "{} has too many folders to watch", quote(top_.native()));
  }

  Task<> gather() {
    for (;;) {
      co_await inotify_.readable();
      drain();
      changed.notify_all();
    }
  }

  void drain() {
    alignas(inotify_event) std::array<char, 16384> buffer;
    for (ssize_t count = 0; (count = ::read(inotify_.fd(), buffer.data(), buffer.size())) > 0;) {
      for (ssize_t at = 0; at < count;) {
        const auto& event = *reinterpret_cast<const inotify_event*>(&buffer.at(at));
        note(event);
        at += static_cast<ssize_t>(sizeof event + event.len);
      }
    }
  }

  bool has_news() const { return !unread_.empty() || lost_events_; }

  wire::FileEvents take() {
    if (unread_.empty() && std::exchange(lost_events_, false))
      fail(Code::file_error,
           "the watch on {} has missed events, since too many changes happened before they were read",
           quote(top_.native()));
    wire::FileEvents page;
    for (size_t bytes = 0; !unread_.empty() && bytes < kMaxEventBytes; unread_.pop_front()) {
      wire::FileEvent& event = page.items.emplace_back(std::move(unread_.front()));
      try {
        if (request.with_entries) event.entry = entries_.describe(top_ / event.name);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has gone again.
      }
      bytes += encode(event).size();
    }
    return page;
  }

  const wire::StartWatch request;
  Condition changed;
  Event stopped;

 private:
  // With `announce`, what came before a new folder's watch did counts as created.
  void add(const Path& name, bool announce = false) {
    uint32_t mask = IN_ONLYDIR;
    for (const auto& kind : kKinds) mask |= kind.first;
    const int watch = ::inotify_add_watch(inotify_.fd(), (top_ / name).c_str(), mask);
    if (watch < 0) return void(lost_events_ = lost_events_ || errno == ENOSPC);
    folders_[watch] = name;
    if (!request.recursive) return;
    std::error_code gone;
    for (fs::directory_iterator entry(top_ / name, gone), end; entry != end; entry.increment(gone)) {
      const Path child = name / entry->path().filename();
      if (announce) queue(child, FileEventKind::create);
      if (fs::is_directory(entry->symlink_status(gone))) add(child, announce);
    }
  }

  void note(const inotify_event& event) {
    if ((event.mask & IN_Q_OVERFLOW) != 0) lost_events_ = true;
    if ((event.mask & IN_IGNORED) != 0) folders_.erase(event.wd);
    if (event.len == 0 || !folders_.contains(event.wd)) return;
    const Path name = folders_.at(event.wd) / static_cast<const char*>(event.name);
    for (const auto& [bits, kind] : kKinds) {
      if ((event.mask & bits) != 0) queue(name, kind);
    }
    if (request.recursive && (event.mask & IN_ISDIR) != 0 && (event.mask & (IN_CREATE | IN_MOVED_TO)) != 0)
      add(name, (event.mask & IN_CREATE) != 0);
  }

  void queue(const Path& name, FileEventKind kind) {
    if (unread_.size() == kMaxUnreadEvents) return void(lost_events_ = true);
    unread_.push_back({name, kind});
  }

  Entries entries_;
  Path top_;
  Pollable inotify_;
  std::map<int, Path> folders_;
  std::deque<wire::FileEvent> unread_;
  bool lost_events_ = false;
};

Task<> Watches::keep_reading(std::shared_ptr<Watch> watch) {
  co_await race(watch->gather(), watch->stopped.wait());
}

void Watches::start(const wire::StartWatch& request) {
  try {
    readers_.spawn(keep_reading(watches_.emplace_back(std::make_shared<Watch>(request))));
  } catch (const fs::filesystem_error& error) {
    fail(Code::file_error, "cannot watch {}: {}", quote(request.path), error.code().message());
  }
  // A client that has vanished never stops its own.
  if (watches_.size() > kMaxWatches) stop(watches_.front()->request.id);
}

std::shared_ptr<Watches::Watch> Watches::find(const std::string& id) const {
  const auto found = std::ranges::find(watches_, id, [](const auto& watch) { return watch->request.id; });
  if (found == watches_.end()) fail(Code::file_not_found, "there is no watch {}", quote(id));
  return *found;
}

Task<wire::FileEvents> Watches::read(wire::ReadWatch request) {
  const auto watch = find(request.id);
  watches_.remove(watch);
  watches_.push_back(watch);
  watch->drain();
  if (!watch->has_news() && request.wait_ms > 0)
    co_await race(watch->changed.wait(), sleep_for(Duration(request.wait_ms)));
  co_return watch->take();
}

void Watches::stop(const std::string& id) {
  const auto watch = find(id);
  watch->stopped.set();
  watches_.remove(watch);
}

}  // namespace airlock::guest
