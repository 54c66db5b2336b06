#include "node/engines/firecracker/api.h"

#include <algorithm>

#include "base/os/sockets.h"
#include "net/http/connection.h"

namespace airlock::vm::firecracker {
namespace {

// A full snapshot writes and flushes all of the guest's memory before it answers.
constexpr Duration kCallTimeout = 10min;

// Firecracker makes the socket itself, and gives no sign when it has.
Task<> poll_socket(const Path& socket) {
  for (Duration pause = 1ms; !connect_unix(socket); pause = std::min<Duration>(pause + 1ms, 20ms))
    co_await sleep_for(pause);
}

Task<> exchange(Fd socket, const http::Head& request, std::string_view body) {
  FdStream stream(std::move(socket));
  http::Connection connection(stream);
  co_await connection.write_head(request, body);
  const auto reply = co_await connection.read_head(http::Parser::Expect::response);
  if (!reply) fail(Code::unreachable, "Firecracker has ended");
  if (reply->status < 300) co_return;
  const std::string complaint = co_await connection.read_whole_body(65536);
  fail(Code::bad_peer, "Firecracker refused {} {}: {}", request.method, request.target,
       printable(complaint.substr(0, 1000)));
}

}  // namespace

Task<> Api::wait_until_listening() const {
  return with_timeout(60s, "Firecracker to start", poll_socket(socket_));
}

Task<> Api::call(std::string method, std::string path, json::object body) const {
  auto socket = connect_unix(socket_);
  if (!socket) fail(Code::unreachable, "Firecracker has ended");
  const std::string text = to_text(body);
  const http::Head request{.method = method,
                           .target = path,
                           .headers = {{"Content-Type", "application/json"}},
                           .framing = {http::Framing::sized, text.size()}};
  co_await with_timeout(kCallTimeout, "Firecracker", exchange(std::move(*socket), request, text));
}

}  // namespace airlock::vm::firecracker
