#include "node/vm/agent.h"

#include <algorithm>

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/os/sockets.h"

namespace airlock::vm {
namespace {

using wire::FrameType;

constexpr uint64_t kMaxLateBytes = uint64_t{64} << 20;

// A guest must not be able to pass for the daemon, and say that a key is bad or a sandbox is gone.
Code sanitized_code(Code code) {
  switch (code) {
    case Code::invalid_request:
    case Code::command_not_found:
    case Code::program_not_found:
    case Code::program_not_executable:
    case Code::user_not_found:
    case Code::file_not_found:
    case Code::file_error:
    case Code::file_exists:
    case Code::wrong_state:
    case Code::disk_full:
    case Code::port_closed:
      return code;
    default:
      return Code::bad_peer;
  }
}

// Root in the guest may have ended a connection while it was idle.
bool is_quiet(int socket) {
  pollfd state{.fd = socket, .events = POLLIN};
  return ::poll(&state, 1, 0) == 0;
}

Task<std::string_view> take_piece(std::string_view& rest) {
  const std::string_view piece = rest.substr(0, size_t{64} << 10);
  rest.remove_prefix(piece.size());
  co_return piece;
}

}  // namespace

AsyncSource source_of(std::string_view bytes) {
  return [bytes]() mutable { return take_piece(bytes); };
}

AgentCall::AgentCall(Agent& agent, wire::Channel channel) : agent_(agent), channel_(std::move(channel)) {
  agent_.open_sockets_.insert(channel_.io().fd());
}

AgentCall::~AgentCall() {
  agent_.open_sockets_.erase(channel_.io().fd());
  if (!agent_.idle_channel_ && !agent_.cut_off_reason_ && channel_.take_offer())
    agent_.idle_channel_.emplace(std::move(channel_));
}

Task<wire::Frame> AgentCall::exchange(wire::Call call) {
  call.keep_open = true;
  wire::Frame reply{.type = FrameType::end};
  co_await race(store_result(send_and_await_reply(call), reply), fail_when_unanswered());
  co_return reply;
}

Task<wire::Frame> AgentCall::send_and_await_reply(const wire::Call& call) {
  // If this fails, so will the read, with a better message.
  co_await try_with_peer("send a call to an agent", channel_.send(call));
  co_return co_await next();
}

Task<> AgentCall::fail_when_unanswered() {
  // A connection that was kept from an earlier call has had no handshake to show that the guest's kernel is
  // alive.
  co_await sleep_for(Agent::kConnectTimeout);
  int unacknowledged_bytes = 0;
  check(::ioctl(channel_.io().fd(), SIOCOUTQ, &unacknowledged_bytes), "examine the connection to an agent");
  if (unacknowledged_bytes > 0) agent_.fail_unreachable();
  co_await sleep_for(kCallTimeout - Agent::kConnectTimeout);
  fail_timed_out("the sandbox's agent");
}

Task<wire::Frame> AgentCall::next() {
  try {
    co_return co_await channel_.next();
  } catch (const Error& error) {
    if (error.code() == Code::unreachable) agent_.fail_unreachable();
    throw Error(sanitized_code(error.code()), error.what());
  }
}

Task<std::string_view> AgentCall::read() {
  const wire::Frame frame = co_await next();
  if (frame.type == FrameType::end) co_return std::string_view();
  if (frame.type != FrameType::data || frame.payload.empty())
    fail(Code::bad_peer, "the agent sent something other than data");
  co_return frame.payload;
}

Task<> AgentCall::send_all(AsyncSource source) {
  for (bool more = true; more;) {
    const std::string_view piece = co_await source();
    if (piece.size() > wire::kMaxPayloadBytes)
      fail(Code::internal, "a piece of an upload is too large for a frame");
    more = !piece.empty();
    if (!co_await try_with_peer("upload to an agent",
                                channel_.send_frame(more ? FrameType::data : FrameType::end, piece)))
      break;
  }
  co_await wait_forever();
}

Task<wire::Uploaded> AgentCall::upload(AsyncSource source) {
  wire::Frame reply{.type = FrameType::end};
  // The reply can come at any time, if it is a failure.
  co_await race(store_result(next(), reply), send_all(std::move(source)));
  co_return wire::decode_message<wire::Uploaded>(reply);
}

Task<> AgentCall::write(std::string_view piece) {
  if (!co_await try_with_peer("write to an agent",
                              channel_.send_frame(piece.empty() ? FrameType::end : FrameType::data, piece)))
    agent_.fail_unreachable();
}

void AgentCall::give_up_after(Duration limit) { deadline_ = agent_.uptime() + limit; }

// A slow client is not the guest's fault: after the deadline it may still collect what the guest had
// buffered.
Task<> AgentCall::wait_until_overdue() const {
  const Duration due = std::max(deadline_.value(), agent_.uptime()) + 30s;
  while (agent_.uptime() < due) co_await sleep_for(std::max<Duration>(due - agent_.uptime(), 1s));
}

Task<wire::Frame> AgentCall::next_in_time() {
  const bool late = agent_.uptime() > deadline_.value();
  wire::Frame frame{.type = FrameType::end};
  const bool came = co_await race(store_result(next(), frame), wait_until_overdue());
  if (late) late_bytes_ += std::max<size_t>(frame.payload.size(), 64);
  if (!came || late_bytes_ > kMaxLateBytes)
    fail(Code::timeout, "timed out waiting for the command to end after its timeout");
  co_return frame;
}

Task<OutputEvent> AgentCall::next_output() {
  const wire::Frame frame = co_await (deadline_ ? next_in_time() : next());
  OutputEvent event{.offset = offset_};
  if (frame.type == FrameType::message) {
    const auto note = wire::decode_message<wire::OutputNote>(frame);
    event.kind = note.exit ? OutputEvent::exit : OutputEvent::gap;
    event.status = note.exit.value_or(wire::CommandExit());
    event.missed = note.missed;
    // A status of 256 would reach a shell as success.
    if (event.status.exit_code < 0 || event.status.exit_code > 255)
      fail(Code::bad_peer, "the agent sent an impossible exit code");
  } else if (frame.type != FrameType::end) {
    event.kind = frame.type == FrameType::data ? OutputEvent::out : OutputEvent::err;
    event.bytes = frame.payload;
  }
  offset_ += event.missed + event.bytes.size();
  co_return event;
}

Task<OutputEvent> AgentCall::next_until_exit() {
  const OutputEvent event = co_await next_output();
  if (event.kind == OutputEvent::end) fail(Code::bad_peer, "the output ended without the command's status");
  co_return event;
}

Task<> Agent::refill_spare_sockets() {
  constexpr size_t kCount = wire::MakeSockets::kUsualCount;
  spare_sockets_ = co_await shim_.fetch(wire::MakeSockets{kCount}, kCount);
}

Task<std::unique_ptr<AgentCall>> Agent::connect(Duration timeout) {
  if (auto idle = std::exchange(idle_channel_, std::nullopt); idle && is_quiet(idle->io().fd()))
    co_return std::make_unique<AgentCall>(*this, std::move(*idle));
  std::optional<Error> error;
  if (spare_sockets_.empty() && !cut_off_reason_) error = co_await attempt(refill_spare_sockets());
  if (cut_off_reason_) {
    spare_sockets_.clear();
    fail_unreachable();
  }
  // Only now, since the reason for a cut-off says more than a shim that has hung up.
  if (error) throw Error(*error);
  Fd socket = std::move(spare_sockets_.back());
  spare_sockets_.pop_back();
  // A socket that lingered would keep the namespace alive after its sandbox has gone.
  reset_on_close(socket.get());

  auto call = std::make_unique<AgentCall>(*this, wire::Channel(duplicate(socket.get())));
  if (co_await attempt(with_timeout(timeout, "the agent", shim_.dial_agent(std::move(socket)))))
    fail_unreachable();
  co_return call;
}

Task<> Agent::wait_until_listening() {
  // A booting guest has no way to tell us, and TCP's own retries would add up to a second.
  // Each try waits a little longer, since a guest nested in an emulator cannot answer within the first.
  for (Duration timeout = 50ms; co_await attempt(discard_result(connect(timeout)));
       timeout = std::min<Duration>(timeout + 3ms, 2s))
    co_await sleep_for(10ms);
}

void Agent::set_paused(bool paused) {
  earlier_uptime_ = uptime();
  running_since_ = paused ? std::nullopt : std::optional(SteadyClock::now());
}

Duration Agent::uptime() const {
  return earlier_uptime_ + (running_since_ ? elapsed_since(*running_since_) : 0s);
}

void Agent::cut_off(Error reason) {
  if (!cut_off_reason_) cut_off_reason_ = std::move(reason);
  spare_sockets_.clear();
  idle_channel_.reset();
  for (const int socket : open_sockets_) ::shutdown(socket, SHUT_RDWR);
}

void Agent::fail_unreachable() const {
  throw cut_off_reason_.value_or(Error(Code::unreachable, "the sandbox's agent does not answer"));
}

}  // namespace airlock::vm
