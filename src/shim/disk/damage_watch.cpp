#include "shim/disk/damage_watch.h"

#include <unistd.h>

namespace airlock::shim {
namespace {

constexpr size_t kLongestMessage = 4096;

struct BlockError {
  std::string device;
  std::string operation;
  std::string reason;
};
BOOST_DESCRIBE_STRUCT(BlockError, (), (device, operation, reason))

struct BlockErrorEvent {
  BlockError data;
};
BOOST_DESCRIBE_STRUCT(BlockErrorEvent, (), (data))

}  // namespace

void DamageWatch::read_console(std::string_view piece) {
  console_tail_ += piece;
  for (const auto& message : disk_.failure_messages) {
    const size_t at = console_tail_.find(message);
    if (at != std::string::npos) note(cut(std::string_view(console_tail_).substr(at), '\n').before);
  }
  // Enough for a message that began in this piece.
  console_tail_.erase(0, console_tail_.size() - std::min<size_t>(console_tail_.size(), 128));
}

Task<> DamageWatch::read_qmp_events(Fd socket) {
  FdStream stream(std::move(socket));
  // QEMU sends no event before this.
  if (!co_await try_with_peer("ask QEMU for its events", stream.write(R"({"execute":"qmp_capabilities"})")))
    co_return;
  std::string line;
  std::string buffer(1024, '\0');
  for (size_t count = 0; !co_await attempt(store_result(stream.read_some(buffer), count)) && count > 0;) {
    for (const char byte : std::string_view(buffer).substr(0, count)) {
      if (byte == '\n') read_event(std::exchange(line, ""));
      if (byte != '\n' && line.size() < kLongestMessage) line += byte;
    }
  }
}

void DamageWatch::read_event(std::string_view line) {
  if (line.find("\"BLOCK_IO_ERROR\"") == std::string_view::npos) return;
  const BlockError error = decode<BlockErrorEvent>(line).data;
  const bool is_writable = error.device == disk_.file || std::ranges::count(disk_.volumes, error.device) > 0;
  if (is_writable && error.operation == "write") note(error.reason);
}

void DamageWatch::note(std::string_view cause) {
  if (damaged_.is_set()) return;
  damaged_.set();
  health_.set_damage(fmt::format("a write to its disk failed on the host at {}: {}", format_time(now_ms()),
                                 printable(cause.substr(0, 150))));
}

Task<> DamageWatch::record_in(const Path& folder) {
  co_await damaged_.wait();
  while (::symlink(health_.now().damage->c_str(), (folder / wire::kDamageFile).c_str()) != 0)
    co_await sleep_for(1s);
}

}  // namespace airlock::shim
