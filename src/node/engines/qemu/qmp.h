// A client of QEMU's control protocol. A guest may have taken QEMU over, so replies are bounded in size and
// time.
#pragma once

#include "base/async/stream.h"
#include "base/json.h"

namespace airlock::vm::qemu {

class Qmp {
 public:
  static Task<std::unique_ptr<Qmp>> connect(Path socket);
  explicit Qmp(Fd socket) : stream_(std::move(socket)) {}

  Task<> execute(std::string_view command, std::string_view arguments_json = "{}");
  // Needs the `events` capability, and must follow the command that began the migration.
  Task<> wait_for_migration();

 private:
  Task<json::object> read_message();
  Task<> read_reply(std::string_view command, int64_t id);
  Task<> read_until_migrated();

  FdStream stream_;
  ReadBuffer input_;
  int64_t last_id_ = 0;
  std::string migration_status_;
};

}  // namespace airlock::vm::qemu
