#include "node/engines/qemu/qmp.h"

#include "base/os/sockets.h"

namespace airlock::vm::qemu {
namespace {

constexpr size_t kMaxMessageBytes = 65536;
constexpr Duration kCallTimeout = 60s;

std::string text_at(const json::value& message, std::string_view pointer) {
  boost::system::error_code ignored;
  const json::value* found = message.find_pointer(pointer, ignored);
  return found != nullptr && found->is_string() ? printable(found->get_string()) : "";
}

}  // namespace

Task<std::unique_ptr<Qmp>> Qmp::connect(Path socket) {
  auto connection = connect_unix(socket);
  if (!connection) fail(Code::unreachable, "QEMU has ended");
  auto qmp = std::make_unique<Qmp>(std::move(*connection));
  co_await qmp->execute("qmp_capabilities");
  co_return qmp;
}

Task<json::object> Qmp::read_message() {
  size_t end = 0;
  while ((end = input_.data().find('\n')) == std::string_view::npos) {
    if (input_.data().size() > kMaxMessageBytes) fail(Code::bad_peer, "QEMU sent an overlong message");
    const size_t count = co_await stream_.read_some(input_.prepare(4096));
    if (count == 0) fail(Code::unreachable, "QEMU has ended");
    input_.commit(count);
  }
  json::value message = parse_json(input_.data().substr(0, end));
  input_.consume(end + 1);
  if (!message.is_object()) fail(Code::bad_peer, "QEMU sent something other than a message");
  if (text_at(message, "/event") == "MIGRATION") migration_status_ = text_at(message, "/data/status");
  co_return std::move(message.get_object());
}

// Passes over the greeting, events, and the late replies of commands that timed out.
Task<> Qmp::read_reply(std::string_view command, int64_t id) {
  json::object reply;
  while (reply["id"] != json::value(id)) reply = co_await read_message();
  if (reply.contains("error"))
    fail(Code::bad_peer, "QEMU refused {}: {}", command, text_at(reply, "/error/desc"));
}

Task<> Qmp::execute(std::string_view command, std::string_view arguments_json) {
  const int64_t id = ++last_id_;
  const std::string request =
      fmt::format(R"({{"execute":"{}","arguments":{},"id":{}}})", command, arguments_json, id);
  co_await with_timeout(kCallTimeout, "QEMU", both(stream_.write(request), read_reply(command, id)));
}

Task<> Qmp::read_until_migrated() {
  while (migration_status_ != "completed") {
    if (migration_status_ == "failed") fail(Code::bad_peer, "QEMU could not load the saved state");
    co_await read_message();
  }
}

Task<> Qmp::wait_for_migration() {
  return with_timeout(kCallTimeout, "QEMU to load the saved state", read_until_migrated());
}

}  // namespace airlock::vm::qemu
