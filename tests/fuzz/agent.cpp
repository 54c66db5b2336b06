// What a guest that has taken over its agent sends to the daemon and the CLI.
#include "node/vm/agent.h"

#include "archive/tar.h"
#include "base/os/files.h"
#include "base/os/sockets.h"
#include "node/vm/free_pages.h"
#include "node/vm/shim_process.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

using Conversation = Task<>(vm::AgentCall&);

template <class Request>
Task<> ask(vm::AgentCall& call) {
  co_await call.begin(Request{});
}

Task<> follow_output(vm::AgentCall& call) {
  co_await call.begin(wire::StartCommand{});
  call.give_up_after(1h);
  vm::OutputEvent event;
  while (event.kind != vm::OutputEvent::exit) event = co_await call.next_until_exit();
  require(event.status.exit_code >= 0 && event.status.exit_code <= 255);
}

Task<> list_entries(vm::AgentCall& call) {
  co_await call.begin(wire::ChangeEntry{});
  for (auto piece = co_await call.read(); !piece.empty(); piece = co_await call.read()) {
    for (const auto& entry :
         wire::decode_message<std::vector<wire::Entry>>({wire::FrameType::message, piece}))
      format_time(entry.modified_at);
  }
}

Task<> upload(vm::AgentCall& call) {
  co_await call.begin(wire::WritePath{});
  co_await call.upload(vm::source_of("bytes"));
}

constexpr auto kConversations =
    std::to_array<Conversation*>({ask<wire::GetCommand>, ask<wire::ListChanges>, follow_output, list_entries,
                                  upload, ask<wire::ListCommands>, ask<wire::StatPath>, ask<wire::ReadWatch>,
                                  ask<wire::MeasureResources>, ask<wire::GetActivity>});

// The daemon's own client of the agent, on a socket that gives it the input and then ends.
Task<> converse(Conversation* conversation, std::string_view input) {
  auto [ours, theirs] = make_socket_pair();
  write_all(theirs.get(), input.substr(0, 65536));
  ::shutdown(theirs.get(), SHUT_WR);
  vm::ShimProcess shim("", Process(Fd()));
  vm::Agent agent(shim);
  vm::AgentCall call(agent, wire::Channel(std::move(ours)));
  const auto error = co_await attempt(conversation(call));
  if (!error) co_return;
  // It can neither write to a terminal, nor pass for the daemon, nor have its failure taken for a bug of
  // ours.
  require(!has_control(error->what()));
  for (const Code code :
       {Code::internal, Code::unauthorized, Code::forbidden, Code::sandbox_not_found, Code::quota_exceeded})
    require(error->code() != code);
}

void unpack(std::string_view archive) {
  const auto scratch = OwnedFolder::temporary(fs::temp_directory_path());
  const Path inside = scratch.path() / "inside";
  fs::create_directory(inside);
  const ScopeExit check_outside(
      [&] { require(std::distance(fs::directory_iterator(scratch.path()), {}) == 1); });
  unpack_tar([&] { return std::exchange(archive, {}); }, inside, {});
}

}  // namespace

void agent(std::string_view input) {
  const unsigned choice = take_byte(input) % (kConversations.size() + 1);
  choice == 0 ? unpack(input) : run_loop(converse(kConversations.at(choice - 1), input));
}

// A line with the agent's reply, and then bytes of which all of the guest's memory is made.
void page_map(std::string_view input) {
  constexpr uint64_t kMemoryBytes = uint64_t{16} << 20;
  const auto [reply, pattern] = cut(input, '\n');
  if (!pattern || pattern->empty()) return;
  const auto read = [&, bytes = *pattern](std::span<char> buffer, uint64_t offset) {
    require(offset <= kMemoryBytes && buffer.size() <= kMemoryBytes - offset);
    while (!buffer.empty()) buffer = buffer.subspan(bytes.copy(buffer.data(), buffer.size()));
  };
  uint64_t end = 0;
  for (const Extent& extent :
       vm::find_free_pages(decode<wire::PageMap>(reply), kMemoryBytes, {{0, kMemoryBytes}}, read)) {
    require(extent.offset >= end && extent.bytes > 0 && extent.end() <= kMemoryBytes);
    end = extent.end();
  }
}

}  // namespace airlock::fuzz
