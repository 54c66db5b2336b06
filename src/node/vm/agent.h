// The daemon's side of the agent in a guest. The guest may have replaced that agent, so every reply is
// bounded, and can only ever fail the call that it belongs to.
#pragma once

#include <set>

#include "node/vm/shim.h"
#include "wire/agent.h"

namespace airlock::vm {

// Returns the next piece of an upload; an empty piece is the end.
using AsyncSource = std::function<Task<std::string_view>()>;
// The bytes must outlive it.
AsyncSource source_of(std::string_view bytes);

struct OutputEvent {
  enum Kind : uint8_t { out, err, gap, exit, end };
  Kind kind = end;
  uint64_t offset = 0;     // Where in the output this is.
  std::string_view bytes;  // Valid until the next event.
  uint64_t missed = 0;
  wire::CommandExit status;
};

class Agent;

// One call, which has its connection to itself. It must not outlive its Agent.
class AgentCall {
 public:
  AgentCall(Agent& agent, wire::Channel channel);
  AgentCall(const AgentCall&) = delete;
  AgentCall& operator=(const AgentCall&) = delete;
  ~AgentCall();

  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> begin(const Request& request) {
    co_return wire::decode_message<Reply>(co_await exchange(wire::make_call(request)));
  }

  // The next piece of a download; empty at its end.
  Task<std::string_view> read();
  Task<wire::Uploaded> upload(AsyncSource source);
  // For a call that streams both ways. An empty piece is the end.
  Task<> write(std::string_view piece);
  // Counts offsets from `offset`, which must be that of the request.
  void expect_output_from(uint64_t offset) { offset_ = offset; }
  // The guest enforces a command's timeout, but may have been subverted. Past this, waiting for it fails.
  void give_up_after(Duration limit);
  Task<OutputEvent> next_output();
  // The same for output that is followed, which cannot end before the command has.
  Task<OutputEvent> next_until_exit();

 private:
  static constexpr Duration kCallTimeout = 120s;
  Task<wire::Frame> exchange(wire::Call call);
  Task<wire::Frame> send_and_await_reply(const wire::Call& call);
  Task<> fail_when_unanswered();
  Task<wire::Frame> next();
  Task<wire::Frame> next_in_time();
  Task<> wait_until_overdue() const;
  Task<> send_all(AsyncSource source);

  Agent& agent_;
  wire::Channel channel_;
  uint64_t offset_ = 0;
  std::optional<Duration> deadline_;  // In the agent's uptime.
  uint64_t late_bytes_ = 0;
};

class Agent {
 public:
  static constexpr Duration kConnectTimeout = 30s;

  explicit Agent(Shim& shim) : shim_(shim) {}

  Task<std::unique_ptr<AgentCall>> connect(Duration timeout = kConnectTimeout);
  template <class Request, class Reply = typename Request::Reply>
  Task<Reply> call(const Request& request) {
    co_return co_await (co_await connect())->begin(request);
  }
  // Fetches the sockets for the next few calls.
  Task<> refill_spare_sockets();
  // For a guest that is booting.
  Task<> wait_until_listening();

  // Fails every call, now and later. A VMM that has ended sends no reset, so they would otherwise hang.
  void cut_off(Error reason);
  // Time does not count against a command while its guest is paused.
  void set_paused(bool paused);

 private:
  friend class AgentCall;
  [[noreturn]] void fail_unreachable() const;
  Duration uptime() const;

  Shim& shim_;
  std::vector<Fd> spare_sockets_;
  // The agent waits here for another call, which spares a guest a handshake and the end of a connection.
  std::optional<wire::Channel> idle_channel_;
  std::set<int> open_sockets_;
  std::optional<Error> cut_off_reason_;
  Duration earlier_uptime_{};
  std::optional<SteadyClock::time_point> running_since_ = SteadyClock::now();
};

}  // namespace airlock::vm
