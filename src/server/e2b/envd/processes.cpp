// envd's service "process.Process". It names a command by its PID, or by a tag.
#include <algorithm>
#include <csignal>

#include "base/os/process.h"
#include "base/units.h"
#include "server/e2b/envd/envd.h"

namespace airlock::server::e2b {
namespace {

using service::OutputEvent;

// A guest's whole list of commands must fit in one message.
constexpr size_t kMaxNoteBytes = 8 * kKiB;

struct ProcessConfig {
  std::string cmd;
  std::vector<std::string> args;
  StringMap envs;
  std::optional<std::string> cwd;
};
BOOST_DESCRIBE_STRUCT(ProcessConfig, (), (cmd, args, envs, cwd))

struct Pty {
  TerminalSize size;
};
BOOST_DESCRIBE_STRUCT(Pty, (), (size))

struct StartRequest {
  ProcessConfig process;
  std::optional<Pty> pty;
  std::optional<std::string> tag;
  std::optional<bool> stdin_;
};
BOOST_DESCRIBE_STRUCT(StartRequest, (), (process, pty, tag, stdin_))

struct Selector {
  std::optional<int64_t> pid;
  std::optional<std::string> tag;
};
BOOST_DESCRIBE_STRUCT(Selector, (), (pid, tag))

// The fields of every request that names a process.
struct ProcessRequest {
  Selector process;
  StringMap input;
  std::optional<Pty> pty;
  json::value signal;
};
BOOST_DESCRIBE_STRUCT(ProcessRequest, (), (process, input, pty, signal))

struct InputEvent {
  std::optional<ProcessRequest> start, data;
};
BOOST_DESCRIBE_STRUCT(InputEvent, (), (start, data))

// One that was started in another way has no note.
StartRequest start_of(const service::CommandInfo& command) {
  try {
    return decode<StartRequest>(command.note);
  } catch (const Error&) {
    if (command.argv.empty()) return {};
    return {{command.argv[0], {command.argv.begin() + 1, command.argv.end()}}};
  }
}

std::string note_for(StartRequest request) {
  if (encode(request).size() > kMaxNoteBytes) request.process = {.cmd = request.process.cmd.substr(0, 1024)};
  if (request.tag.value_or("").size() > 1024) fail(Code::invalid_request, "the tag is too long");
  return encode(request);
}

Task<service::CommandInfo> find_process(EnvdRequest& envd, Selector selector, bool only_running = true) {
  const auto commands = co_await envd.sandbox.commands({only_running});
  // The latest, since a PID is used again.
  const auto found = std::find_if(commands.rbegin(), commands.rend(), [&](const auto& command) {
    return selector.tag ? start_of(command).tag == selector.tag : command.pid == selector.pid;
  });
  if (found != commands.rend()) co_return *found;
  fail(Code::command_not_found, "there is no process {}",
       selector.tag ? quote(*selector.tag) : std::to_string(selector.pid.value_or(0)));
}

json::object event(std::string_view kind, json::object fields = {}) {
  return {{"event", json::object{{kind, std::move(fields)}}}};
}

Task<> send_events(RpcStream& stream, const service::Attachment& attachment) {
  co_await stream.send(event("start", {{"pid", attachment.command.pid}}));
  OutputEvent next;
  while ((next = co_await attachment.next()).kind != OutputEvent::exit) {
    const char* source = attachment.command.tty ? "pty" : next.kind == OutputEvent::err ? "stderr" : "stdout";
    if (!next.bytes.empty()) co_await stream.send(event("data", {{source, to_base64(next.bytes)}}));
  }
  if (next.status.timed_out) fail(Code::timeout, "the command's time was up");
  const bool exited = next.status.signal == 0;
  const std::string status = exited ? fmt::format("exit status {}", next.status.exit_code)
                                    : "signal: " + signal_name(next.status.signal);
  json::object end{{"exitCode", exited ? next.status.exit_code : -1}, {"exited", exited}, {"status", status}};
  if (next.status.exit_code != 0)
    end["error"] = status + (next.status.oom_killed ? ", for want of memory" : "");
  co_await stream.send(event("end", std::move(end)));
}

Task<> write_input(EnvdRequest& envd, std::string command, StringMap input, bool close = false) {
  const auto bytes = from_base64(input.empty() ? "" : input.begin()->second);
  if (!bytes) fail(Code::invalid_request, "the input is not base64");
  envd.require_running();
  co_await envd.sandbox.write_input({command, close}, service::source_of(*bytes));
}

Task<> reply_empty(EnvdRequest& envd) { co_await envd.exchange.reply(200, json::object()); }

}  // namespace

Task<> start_process(EnvdRequest& envd) {
  RpcStream stream(envd.exchange);
  const auto request = co_await stream.receive_only<StartRequest>();
  service::StartCommand command{.argv = request.process.args,
                                .env = request.process.envs,
                                .workdir = request.process.cwd.value_or(""),
                                .user = envd.user(),
                                .open_stdin = request.stdin_.value_or(true),
                                .follow = true,
                                .note = note_for(request)};
  command.argv.insert(command.argv.begin(), request.process.cmd);
  command.env.merge(environment_of(envd.sandbox));
  if (command.workdir == "~") command.workdir = "~/";
  if (!command.workdir.empty() && !command.workdir.starts_with('/') && !command.workdir.starts_with("~/"))
    command.workdir.insert(0, "~/");
  if (request.pty) command.tty = request.pty->size;
  const auto timeout =
      parse_integer<int64_t>(envd.exchange.request().headers.get("Connect-Timeout-Ms").value_or(""));
  if (timeout > 0) command.timeout_ms = timeout;

  service::Attachment attachment;
  if (const auto error = co_await attempt(
          store_result(envd.sandbox.start_command(envd.exchange.caller, command), attachment)))
    throw Error(error->code() == Code::file_not_found ? Code::invalid_request : error->code(), error->what());
  co_await stream.run(send_events(stream, attachment), event("keepalive"));
}

// As with envd, what it has written so far is not sent again.
Task<> connect_process(EnvdRequest& envd) {
  RpcStream stream(envd.exchange);
  const auto command = co_await find_process(envd, (co_await stream.receive_only<ProcessRequest>()).process,
                                             /*only_running=*/false);
  const auto attachment =
      co_await envd.sandbox.read_output({.id = command.id, .offset = command.output_bytes, .follow = true});
  co_await stream.run(send_events(stream, attachment), event("keepalive"));
}

Task<> list_processes(EnvdRequest& envd) {
  co_await read_unary<json::value>(envd);
  json::array processes;
  for (const auto& command : co_await envd.sandbox.commands({.only_running = true})) {
    const StartRequest start = start_of(command);
    processes.push_back(
        json::object{{"config", to_json(start.process)}, {"pid", command.pid}, {"tag", to_json(start.tag)}});
  }
  co_await envd.exchange.reply(200, json::object{{"processes", std::move(processes)}});
}

Task<> send_input(EnvdRequest& envd) {
  const auto request = co_await read_unary<ProcessRequest>(envd);
  co_await write_input(envd, (co_await find_process(envd, request.process)).id, request.input);
  co_await reply_empty(envd);
}

Task<> stream_input(EnvdRequest& envd) {
  RpcStream stream(envd.exchange);
  std::string command;
  while (const auto message = co_await stream.receive()) {
    const auto input = from_json<InputEvent>(*message, UnknownFields::ignore);
    if (input.start) command = (co_await find_process(envd, input.start->process)).id;
    co_await envd.exchange.record_call();
    if (input.data) co_await write_input(envd, command, input.data->input);
  }
  co_await stream.send({});
  co_await stream.end();
}

Task<> close_stdin(EnvdRequest& envd) {
  const auto request = co_await read_unary<ProcessRequest>(envd);
  co_await write_input(envd, (co_await find_process(envd, request.process)).id, {}, /*close=*/true);
  co_await reply_empty(envd);
}

Task<> update_process(EnvdRequest& envd) {
  const auto request = co_await read_unary<ProcessRequest>(envd);
  const auto command = co_await find_process(envd, request.process);
  if (request.pty) co_await envd.sandbox.resize(command.id, request.pty->size);
  co_await reply_empty(envd);
}

Task<> send_signal(EnvdRequest& envd) {
  const auto request = co_await read_unary<ProcessRequest>(envd);
  const bool kills = request.signal == "SIGNAL_SIGKILL" || request.signal == SIGKILL;
  if (!kills && request.signal != "SIGNAL_SIGTERM" && request.signal != SIGTERM)
    unsupported("signals but SIGKILL and SIGTERM");
  co_await envd.sandbox.signal(
      {(co_await find_process(envd, request.process)).id, kills ? SIGKILL : SIGTERM, false});
  co_await reply_empty(envd);
}

}  // namespace airlock::server::e2b
