#include "node/pool/warming.h"

#include "base/random.h"

namespace airlock::node {
namespace {

constexpr size_t kShownBytes = 2000;

struct Outcome {
  std::string output;  // Its end.
  int exit_code = 0;

  std::string last_words() const {
    std::string text;
    for (const auto line : split(trim(output), '\n')) text += "\n" + printable(line);
    return trim(text).empty() ? "" : ". Its last output:" + text;
  }
};

wire::StartCommand command_in(const TemplateRecord& source, std::vector<std::string> argv) {
  return {.id = random_id("cmd"),
          .argv = std::move(argv),
          .env = source.defaults.env,
          .workdir = source.defaults.workdir,
          .user = source.defaults.user,
          .follow = true,
          .unlisted = true,
          .shared_env = source.defaults.env};
}

Task<> collect(vm::AgentCall& call, Outcome& outcome) {
  vm::OutputEvent event;
  while ((event = co_await call.next_until_exit()).kind != vm::OutputEvent::exit) {
    outcome.output += event.bytes;
    outcome.output.erase(0, outcome.output.size() - std::min(outcome.output.size(), kShownBytes));
  }
  outcome.exit_code = event.status.exit_code;
}

Task<> run_to_end(vm::Agent& agent, wire::StartCommand command, Outcome& outcome) {
  const auto call = co_await agent.connect();
  co_await call->begin(command);
  outcome = {};
  co_await collect(*call, outcome);
}

Task<> poll_until_ready(vm::Agent& agent, const TemplateRecord& source, Outcome& check) {
  const WarmStart& start = source.start.value();
  while (start.ready_port) {
    const auto error = co_await attempt(discard_result(agent.call(wire::ConnectPort{*start.ready_port})));
    if (!error) break;
    if (error->code() != Code::port_closed) throw Error(*error);
    co_await sleep_for(100ms);
  }
  while (!start.ready_argv.empty()) {
    co_await run_to_end(agent, command_in(source, start.ready_argv), check);
    if (check.exit_code == 0) break;
    co_await sleep_for(250ms);
  }
}

// One that ends well may have left its server in the background.
Task<> watch_start(vm::AgentCall& call, Outcome& outcome, bool has_check) {
  co_await collect(call, outcome);
  if (outcome.exit_code != 0)
    fail(Code::build_failed, "it exited with status {}{}", outcome.exit_code, outcome.last_words());
  if (has_check) co_await wait_forever();
}

Task<> run_start(vm::Agent& agent, const TemplateRecord& source) {
  const WarmStart& start = source.start.value();
  wire::StartCommand command = command_in(source, start.argv);
  command.unlisted = false;
  command.resident = true;
  const auto call = co_await agent.connect();
  co_await call->begin(command);

  const bool has_check = start.ready_port || !start.ready_argv.empty();
  Outcome started;
  Outcome checked;
  auto ready = race(watch_start(*call, started, has_check),
                    has_check ? poll_until_ready(agent, source, checked) : wait_forever());
  if (co_await race(discard_result(std::move(ready)), sleep_for(Duration(start.timeout_ms)))) co_return;
  fail(Code::build_failed, "after {} s it {}{}", start.timeout_ms / 1000,
       has_check ? "was not ready" : "had not ended; a server needs --ready-port or --ready",
       (started.output.empty() ? checked : started).last_words());
}

}  // namespace

Task<> fill_caches(vm::Agent& agent, const TemplateRecord& source) {
  if (source.warm_up.empty()) co_return;
  Outcome ignored;
  // A template that was built on another may no longer have the program.
  co_await try_to(
      "run the warm-up command of " + source.name,
      with_timeout(3min, "the warm-up", run_to_end(agent, command_in({}, source.warm_up), ignored)));
}

Task<> run_idle_commands(vm::Agent& agent) {
  Outcome ignored;
  // Between them, the two take the agent through a change of the shared environment and both kinds of reply.
  wire::StartCommand with_variables = command_in({}, {"bash", "-c", "echo"});
  with_variables.shared_env = with_variables.env = {{"AIRLOCK_WARMING", "1"}};
  wire::StartCommand with_delayed_reply = command_in({}, {"true"});
  with_delayed_reply.may_delay_reply = true;
  for (wire::StartCommand command : {with_variables, with_delayed_reply}) {
    command.timeout_ms = 10'000;
    co_await try_to("warm a pooled guest with " + command.argv.front(), run_to_end(agent, command, ignored));
  }
}

Task<> start_and_await(vm::Agent& agent, const TemplateRecord& source) {
  if (!source.start) co_return;
  if (const auto error = co_await attempt(run_start(agent, source)))
    fail(Code::build_failed, "the start command of the template {} failed: {}", quote(source.name),
         error->what());
}

}  // namespace airlock::node
