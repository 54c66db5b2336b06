#include "guest/commands/commands.h"

#include <algorithm>

#include <sys/wait.h>

#include "base/units.h"
#include "guest/system/boot.h"

namespace airlock::guest {
namespace {

constexpr size_t kRememberedCommands = 256;
constexpr size_t kRememberedOutputBytes = 16 * kMiB;
constexpr Duration kLongestReplyDelay = 50ms;
// With two, a sandbox that runs only one command neither makes nor removes a cgroup.
constexpr size_t kSpareCgroups = 2;

Task<> stream_output(Command& command, wire::Channel& channel, NamedReaders::Handle reader, bool follow) {
  bool has_all = false;
  const ScopeExit disconnect([&] {
    command.readers().disconnect(reader, has_all);
    command.note_progress();
  });
  channel.enqueue(command.info());
  auto sending = command.send_output(channel, *reader, follow);
  if (command.has_ended()) {
    co_await std::move(sending);
    has_all = true;
  } else {
    // A reader that has left must not keep a quiet command's log pinned.
    has_all = co_await race_with_head_start(200ms, std::move(sending), wait_for_hangup(channel.io()));
  }
}

}  // namespace

Task<> Commands::start(wire::Channel& channel, wire::StartCommand request) {
  if (request.once && started_once_.contains(request.id)) co_return co_await rejoin(channel, request);
  const auto command = std::make_shared<Command>(request, ++started_, take_cgroup(request.resident));
  if (request.once) started_once_.insert(request.id);
  const auto reader = request.follow ? command->readers().connect(request.reader, 0) : nullptr;
  commands_.push_back(command);
  running_.spawn(run(command, request.unlisted));
  if (request.may_delay_reply) co_await command->wait_until_ended(kLongestReplyDelay);
  if (const auto error = co_await attempt(command->wait_until_started())) {
    // It stays in the table until it has been reaped, or its cgroup could not be removed.
    co_await command->wait_until_ended();
    commands_.remove(command);
    started_once_.erase(request.id);
    throw Error(*error);
  }
  co_await (reader ? stream_output(*command, channel, reader, /*follow=*/true)
                   : channel.end_call(command->info()));
}

Task<> Commands::rejoin(wire::Channel& channel, wire::StartCommand request) {
  if (std::ranges::count(commands_, request.id, &Command::id) == 0) {
    fail(Code::command_not_found,
         "command {} has run under this idempotency key, and its result is no longer kept", request.id);
  }
  co_await (request.follow
                ? read_output(channel, {.id = request.id, .follow = true, .reader = request.reader})
                : channel.end_call(find(request.id)->info()));
}

Task<> Commands::read_output(wire::Channel& channel, wire::ReadOutput request) {
  const auto command = find(request.id);
  if (request.offset > command->log().end()) {
    fail(Code::invalid_request, "offset {} is past the output's end, which is at {}", request.offset,
         command->log().end());
  }
  const auto reader = command->readers().connect(request.reader, request.offset);
  command->note_progress();
  co_await stream_output(*command, channel, reader, request.follow);
}

void Commands::acknowledge(const wire::AcknowledgeOutput& request) const {
  const auto command = find(request.id);
  command->readers().acknowledge(request.reader, request.offset);
  command->note_progress();
}

wire::AbsentReaders Commands::release_readers(const wire::ReleaseReaders& request) const {
  wire::AbsentReaders left;
  for (const auto& command : commands_) {
    if (command->readers().empty()) continue;
    left.count += command->readers().release(request);
    command->note_progress();
  }
  return left;
}

void Commands::release_all_readers() const {
  for (const auto& command : commands_) {
    command->readers().release_all();
    command->note_progress();
  }
}

Task<> Commands::run(std::shared_ptr<Command> command, bool unlisted) {
  co_await command->run();
  // To the back, so that a long command is not the first to be forgotten.
  if (commands_.remove(command) > 0 && !unlisted) commands_.push_back(command);
  if (spare_cgroups_.empty()) tidy_up();
}

void Commands::tidy_up() {
  forget_old_commands();
  if_possible([&] {
    while (spare_cgroups_.size() < kSpareCgroups)
      spare_cgroups_.push_back(std::make_unique<CommandCgroup>(++cgroups_made_, /*resident=*/false));
  });
}

std::unique_ptr<CommandCgroup> Commands::take_cgroup(bool resident) {
  if (resident || spare_cgroups_.empty()) return std::make_unique<CommandCgroup>(++cgroups_made_, resident);
  auto cgroup = std::move(spare_cgroups_.front());
  spare_cgroups_.pop_front();
  return cgroup;
}

void Commands::forget_old_commands() {
  size_t count = 0;
  size_t bytes = 0;
  for (auto entry = commands_.end(); entry != commands_.begin();) {
    Command& command = **--entry;
    if (!command.is_over() || !command.readers().empty()) continue;
    bytes += command.log().memory();
    if (bytes > kRememberedOutputBytes) command.log().shrink();
    if (++count > kRememberedCommands) entry = commands_.erase(entry);
  }
}

std::shared_ptr<Command> Commands::find(const std::string& id) const {
  const auto found = std::ranges::find(commands_, id, &Command::id);
  if (found == commands_.end()) fail(Code::command_not_found, "the sandbox has no command {}", quote(id));
  return *found;
}

wire::CommandList Commands::list(bool only_running) const {
  wire::CommandList list;
  for (const auto& command : commands_) {
    if (!only_running || !command->has_ended()) list.items.push_back(command->info());
  }
  std::ranges::sort(list.items, {}, &wire::CommandInfo::number);
  return list;
}

wire::Activity Commands::activity() const {
  return {commands_are_alive() ? 0 : elapsed_since(last_reaped_).count()};
}

void Commands::reap_children() {
  int status = 0;
  for (pid_t pid = ::waitpid(-1, &status, WNOHANG); pid > 0; pid = ::waitpid(-1, &status, WNOHANG)) {
    last_reaped_ = SteadyClock::now();
    const auto found = std::find_if(commands_.rbegin(), commands_.rend(), [&](const auto& command) {
      return command->pid() == pid && !command->has_ended();
    });
    if (found != commands_.rend()) (*found)->on_exit(ExitStatus::from_wait_status(status));
  }
}

}  // namespace airlock::guest
