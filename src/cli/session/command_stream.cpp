#include "cli/session/command_stream.h"

#include <thread>

#include "base/random.h"
#include "base/units.h"
#include "cli/session/reconnect.h"
#include "cli/ui/output.h"

namespace airlock::cli {
namespace {

// The guest holds 4 MiB, counting this much more for each piece.
constexpr uint64_t kEventBytes = 64;
constexpr uint64_t kMostUnacknowledged = kMiB;
// A slow reader acknowledges less each second too, which shows the guest that it has not stalled.
constexpr uint64_t kLeastWorthAcknowledging = 16 * kKiB;

CommandStream::Event parse_event(const json::value& line) {
  const json::value& type = line.at("type");
  if (type == "stdout" || type == "stderr") {
    const auto data = client::parse_reply<api::DataEvent>(line);
    return {data.type, from_base64(data.base64).value()};
  }
  if (type == "gap") return {.missed = client::parse_reply<api::GapEvent>(line).missed};
  if (type == "exit") return {.exit = client::parse_reply<api::ExitStatus>(line)};
  if (type == "notice") print_notice(client::parse_reply<api::NoticeEvent>(line).message);
  return {};
}

}  // namespace

api::Exec with_command_id(api::Exec body) {
  body.id = random_id("cmd");
  return body;
}

CommandStream::CommandStream(client::Client client, std::string sandbox)
    : client_(std::move(client)), sandbox_(std::move(sandbox)), reader_(random_id()) {}

CommandStream CommandStream::start(client::Client client, std::string sandbox, api::Exec body,
                                   const std::optional<std::string>& idempotency_key) {
  CommandStream stream(std::move(client), std::move(sandbox));
  body = with_command_id(std::move(body));
  body.mode = api::ExecMode::stream;
  body.reader = stream.reader_;
  const client::Client keyed = stream.client_.with_header(api::kIdempotencyHeader, idempotency_key);
  retrying(keyed, [&] {
    stream.events_.emplace(keyed.open(api::kExec(stream.sandbox_), body));
    stream.command_ = client::parse_reply<api::CommandEvent>(stream.events_->read_line().value()).command.id;
  });
  return stream;
}

CommandStream CommandStream::read(client::Client client, std::string sandbox, std::string command,
                                  uint64_t offset, bool follow) {
  CommandStream stream(std::move(client), std::move(sandbox));
  stream.command_ = std::move(command);
  stream.offset_ = offset;
  stream.follow_ = follow;
  retrying(stream.client_, [&] { stream.open(); });
  return stream;
}

void CommandStream::open() {
  events_.emplace(
      client_.open(api::kReadOutput(sandbox_, command_).with({offset_, follow_, follow_ ? reader_ : ""})));
  events_->read_line();
  unacknowledged_ = 0;
}

void CommandStream::reconnect(const client::ConnectionLost& cause) {
  if (on_connection_change) on_connection_change(false);
  wait_for_daemon(client_, cause);
  retrying(client_, [&] {
    // Asking for output would wake a sandbox that someone has paused.
    while (client_.call(api::kGetSandbox(sandbox_)).state == SandboxState::paused)
      std::this_thread::sleep_for(1s);
    open();
  });
  if (on_connection_change) on_connection_change(true);
}

void CommandStream::acknowledge_if_due() {
  const bool is_slow = unacknowledged_ >= kLeastWorthAcknowledging && elapsed_since(acknowledged_at_) > 1s;
  if (!follow_ || (unacknowledged_ < kMostUnacknowledged && !is_slow)) return;
  for (;; std::this_thread::sleep_for(1s)) {
    try {
      client_.call(api::kAcknowledgeOutput(sandbox_, command_), {reader_, offset_});
      break;
    } catch (const client::ConnectionLost&) {
      throw;
    } catch (const Error& error) {
      // The command waits for this, so a passing refusal is tried again. The stream itself reports the
      // others.
      if (error.code() != Code::too_many_requests && error.code() != Code::timeout &&
          error.code() != Code::internal)
        break;
    }
  }
  unacknowledged_ = 0;
  acknowledged_at_ = SteadyClock::now();
}

std::optional<CommandStream::Event> CommandStream::read_event() {
  const auto line = events_->read_line();
  if (!line) return std::nullopt;
  Event event = parse_event(*line);
  const uint64_t length = event.missed + event.bytes.size();
  offset_ += length;
  unacknowledged_ += length + kEventBytes;
  return event;
}

std::optional<CommandStream::Event> CommandStream::next() {
  if (follow_ && !heartbeat_)
    heartbeat_ = std::make_unique<Heartbeat>(client_, CommandRef{sandbox_, command_}, reader_);
  if (heartbeat_) heartbeat_->set_busy(false);
  for (;;) {
    try {
      acknowledge_if_due();
      auto event = read_event();
      if (heartbeat_) heartbeat_->set_busy(true);
      return event;
    } catch (const client::ConnectionLost& lost) {
      reconnect(lost);
    }
  }
}

}  // namespace airlock::cli
