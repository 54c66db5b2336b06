#include "cli/mcp/tools.h"

namespace airlock::cli::mcp {
namespace {

constexpr std::string_view kToolsJson =
#include "tools.json.inc"
    ;

struct SnapshotArguments {
  std::string sandbox = kFirstSandbox;
};
BOOST_DESCRIBE_STRUCT(SnapshotArguments, (), (sandbox))

struct ForkArguments {
  std::string sandbox = kFirstSandbox;
  uint16_t count = 1;
};
BOOST_DESCRIBE_STRUCT(ForkArguments, (), (sandbox, count))

struct RollbackArguments {
  std::string sandbox = kFirstSandbox;
  std::string snapshot;
};
BOOST_DESCRIBE_STRUCT(RollbackArguments, (), (sandbox, snapshot))

struct RemoveArguments {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(RemoveArguments, (), (name))

json::object take_snapshot(Call& call) {
  return text_block("Saved as " + call.resources.snapshot(call.arguments<SnapshotArguments>().sandbox));
}

json::object make_forks(Call& call) {
  const auto arguments = call.arguments<ForkArguments>();
  return text_block("New sandboxes: " + join(call.resources.fork(arguments.sandbox, arguments.count), ", "));
}

json::object return_to_snapshot(Call& call) {
  const auto arguments = call.arguments<RollbackArguments>();
  call.resources.roll_back(arguments.sandbox, arguments.snapshot);
  return text_block(fmt::format("{} is back at {}", arguments.sandbox, arguments.snapshot));
}

json::object remove_named(Call& call) {
  const std::string name = call.arguments<RemoveArguments>().name;
  call.resources.remove(name);
  return text_block("Removed " + name);
}

}  // namespace

void Call::on_cancel(std::function<void()> stop) {
  const std::scoped_lock lock(mutex_);
  stop_ = std::move(stop);
  if (cancelled_) stop_();
}

void Call::cancel() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(cancelled_, true) && stop_) stop_();
}

bool Call::is_cancelled() {
  const std::scoped_lock lock(mutex_);
  return cancelled_;
}

json::object text_block(std::string_view text) { return {{"type", "text"}, {"text", to_valid_utf8(text)}}; }

const json::array& tool_descriptions() {
  static const json::array descriptions = parse_json(kToolsJson).as_array();
  return descriptions;
}

Tool* find_tool(std::string_view name) {
  static const std::map<std::string_view, Tool*> tools{
      {"run_command", run_command}, {"read_output", read_output}, {"read_file", read_file},
      {"write_file", write_file},   {"edit_file", edit_file},     {"list_files", list_files},
      {"snapshot", take_snapshot},  {"fork", make_forks},         {"rollback", return_to_snapshot},
      {"remove", remove_named}};
  const auto found = tools.find(name);
  return found == tools.end() ? nullptr : found->second;
}

}  // namespace airlock::cli::mcp
