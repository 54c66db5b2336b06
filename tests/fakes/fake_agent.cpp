// The agent of a fake guest. Its programs are true, false, echo, cat, hostname, printenv, sleep and curl, and
// a shell that runs a list of those.
#include <algorithm>

#include "base/random.h"
#include "fakes/fake_guest.h"

namespace airlock::test {
namespace {

using Words = std::vector<std::string>;

std::string absolute_in_guest(const std::string& path) { return Path("/root") / path; }

// If the policy has rules that ask, every request is held for an answer. None is ever sent.
void ask_for_approval(FakeState& state, std::string_view url, FakeCommand& command) {
  if (!state.rulebook || state.rulebook->policy.ask.empty()) return;
  const std::string_view host = cut(url.substr(url.find("://") + 3), '/').before;
  command.waits_for_approval = random_id("req");
  const wire::Question question{.destination = {.host = policy::HostName::parse(host), .port = 443},
                                .tls = true,
                                .method = "GET",
                                .target = "/"};
  state.approvals.items.push_back({command.waits_for_approval, now_ms(), now_ms() + 600'000, question});
  ++state.approvals.revision;
}

void run_program(FakeState& state, const Words& argv, const StringMap& env, FakeCommand& command) {
  const std::string& program = argv.at(0);
  const Words arguments(argv.begin() + 1, argv.end());
  const auto print_entry = [&](const StringMap& entries, const std::string& key, std::string_view end) {
    if (entries.contains(key)) command.output.append(entries.at(key)).append(end);
    command.exit_code = entries.contains(key) ? 0 : 1;
  };
  command.exit_code = program == "false" ? 1 : 0;
  if (program == "echo") {
    command.output += join(arguments, " ") + "\n";
  } else if (program == "hostname") {
    command.output += state.memory.hostname + "\n";
  } else if (program == "cat") {
    print_entry(state.memory.files, absolute_in_guest(arguments.at(0)), "");
  } else if (program == "printenv") {
    print_entry(env, arguments.at(0), "\n");
  } else if (program == "sleep") {
    command.sleeps_until = now_ms() + (1000 * parse_integer<int64_t>(arguments.at(0)).value());
  } else if (program == "curl") {
    ask_for_approval(state, arguments.back(), command);
  } else if (program != "true" && program != "false") {
    fail(Code::program_not_found, "program {} was not found", quote(program));
  }
}

void start_fake_command(FakeState& state, const wire::StartCommand& request) {
  FakeCommand command{{.id = request.id,
                       .argv = request.argv,
                       .user = "root",
                       .started_at = now_ms(),
                       .number = std::ssize(state.memory.commands) + 1}};
  if (is_one_of(request.argv.at(0), {"sh", "bash"})) {
    for (const auto line : split(request.argv.back(), ';')) {
      const auto words = split(trim(line), ' ');
      run_program(state, Words(words.begin(), words.end()), request.env, command);
    }
  } else {
    run_program(state, request.argv, request.env, command);
  }
  command.info.output_bytes = command.output.size();
  if (request.unlisted) command.info.number = 0;
  state.memory.commands.push_back(std::move(command));
}

void end_finished_commands(FakeState& state) {
  if (state.memory.is_frozen || !state.cpu_runs) return;
  for (FakeCommand& command : state.memory.commands) {
    if (!command.info.exit && command.sleeps_until <= now_ms() &&
        std::ranges::count(state.approvals.items, command.waits_for_approval, &wire::Approval::id) == 0)
      command.info.exit = {.exit_code = command.exit_code,
                           .ended_at = std::max(command.sleeps_until, command.info.started_at)};
  }
}

FakeCommand* find_command(FakeState& state, const std::string& id) {
  end_finished_commands(state);
  const auto found =
      std::ranges::find(state.memory.commands, id, [](const auto& each) { return each.info.id; });
  return found != state.memory.commands.end() ? &*found : nullptr;
}

FakeCommand& command_named(FakeState& state, const std::string& id) {
  FakeCommand* command = find_command(state, id);
  if (command == nullptr) fail(Code::command_not_found, "there is no command {}", quote(id));
  return *command;
}

Task<> send_command_output(FakeGuest& guest, wire::Channel& channel, wire::ReadOutput request) {
  const FakeCommand command = command_named(guest.state, request.id);
  co_await channel.send(command.info);
  if (request.offset < command.output.size())
    co_await channel.send_frame(wire::FrameType::data, command.output.substr(request.offset));
  while (request.follow && !command_named(guest.state, request.id).info.exit)
    co_await race(guest.wait_for_change(),
                  sleep_for(std::max(Duration(command.sleeps_until - now_ms()), 100ms)));
  if (const auto exit = command_named(guest.state, request.id).info.exit)
    co_await channel.send(wire::OutputNote{.exit = exit});
  co_await channel.send_frame(wire::FrameType::end, {});
}

const std::string& file_at(const FakeState& state, const std::string& path) {
  const auto found = state.memory.files.find(absolute_in_guest(path));
  if (found == state.memory.files.end()) fail(Code::file_not_found, "there is no file {}", quote(path));
  return found->second;
}

Task<> receive_file(FakeGuest& guest, wire::Channel& channel, wire::WritePath request) {
  co_await channel.send(wire::Done{});
  std::string content;
  for (auto frame = co_await channel.next(); frame.type != wire::FrameType::end;
       frame = co_await channel.next())
    content += frame.payload;
  guest.state.memory.files[absolute_in_guest(request.path)] = content;
  guest.flush();
  guest.note_change();
  co_await channel.send(wire::Uploaded{.flushed = true});
}

wire::Activity activity_of(const FakeMemory& memory) {
  int64_t last_ran = 0;
  for (const auto& command : memory.commands)
    last_ran = std::max(last_ran, command.info.exit ? command.info.exit->ended_at : now_ms());
  return {now_ms() - last_ran};
}

// For the calls that have one reply and no stream.
json::value reply_to(FakeGuest& guest, const wire::Call& call) {
  FakeMemory& memory = guest.state.memory;
  end_finished_commands(guest.state);
  if (call.is<wire::GetActivity>()) return to_json(activity_of(memory));
  if (call.is<wire::GetCommand>())
    return to_json(command_named(guest.state, call.as<wire::GetCommand>().id).info);
  if (call.is<wire::ListCommands>()) {
    wire::CommandList list;
    for (const auto& command : memory.commands) {
      if (command.info.number > 0 && !(command.info.exit && call.as<wire::ListCommands>().only_running))
        list.items.push_back(command.info);
    }
    return to_json(list);
  }
  if (call.is<wire::StatPath>()) {
    const std::string path = call.as<wire::StatPath>().path;
    if (path == "/") return to_json(wire::FileInfo{.type = FileType::folder, .mode = 0755});
    return to_json(
        wire::FileInfo{.type = FileType::file, .size = file_at(guest.state, path).size(), .mode = 0644});
  }
  if (call.is<wire::ConnectPort>()) fail(Code::port_closed, "nothing listens on that port");

  if (call.is<wire::Resync>()) {
    memory.hostname = call.as<wire::Resync>().hostname;
    memory.is_frozen = false;
    for (const auto& mount : call.as<wire::Resync>().mounts) guest.mount(mount);
  } else if (call.is<wire::UnmountVolumes>()) {
    for (const auto& drive : call.as<wire::UnmountVolumes>().drives) guest.unmount(drive);
  } else if (call.is<wire::Freeze>()) {
    memory.is_frozen = true;
  } else if (call.is<wire::Flush>() || call.is<wire::CloseVolumes>()) {
    guest.flush();
  } else if (call.is<wire::SignalCommand>()) {
    const auto request = call.as<wire::SignalCommand>();
    auto& exit = command_named(guest.state, request.id).info.exit;
    if (!exit) exit = {.exit_code = 128 + request.signal, .signal = request.signal, .ended_at = now_ms()};
  } else if (call.is<wire::AcknowledgeOutput>() || call.is<wire::ReleaseReaders>() ||
             call.is<wire::MeasureResources>()) {
    // It keeps all output, and uses nothing.
    return json::object();
  } else {
    call.unsupported();
  }
  guest.note_change();
  return json::object();
}

}  // namespace

Task<> answer_as_agent(FakeGuest& guest, wire::Channel& channel, wire::Call call) {
  while (!guest.state.cpu_runs || guest.agent_is_stalled) co_await guest.wait_for_change();
  if (call.is<wire::StartCommand>()) {
    const auto request = call.as<wire::StartCommand>();
    if (!request.once || find_command(guest.state, request.id) == nullptr)
      start_fake_command(guest.state, request);
    guest.note_change();
    co_await (request.follow ? send_command_output(guest, channel, {request.id, 0, true})
                             : channel.send(command_named(guest.state, request.id).info));
  } else if (call.is<wire::ReadOutput>()) {
    co_await send_command_output(guest, channel, call.as<wire::ReadOutput>());
  } else if (call.is<wire::WritePath>() && !call.as<wire::WritePath>().archive) {
    co_await receive_file(guest, channel, call.as<wire::WritePath>());
  } else if (call.is<wire::ReadPath>() && !call.as<wire::ReadPath>().archive) {
    const std::string content = file_at(guest.state, call.as<wire::ReadPath>().path);
    co_await channel.send(wire::Done{});
    if (!content.empty()) co_await channel.send_frame(wire::FrameType::data, content);
    co_await channel.send_frame(wire::FrameType::end, {});
  } else {
    co_await channel.send(reply_to(guest, call));
  }
}

}  // namespace airlock::test
