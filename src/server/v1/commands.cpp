#include "base/os/process.h"
#include "base/units.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

using service::OutputEvent;

BOOST_DEFINE_FIXED_ENUM_CLASS(ExecMode, uint8_t, wait, stream, detach)
BOOST_DEFINE_FIXED_ENUM_CLASS(CommandState, uint8_t, running, exited)

struct ExecBody {
  std::vector<std::string> argv;
  StringMap env;
  std::string workdir;
  std::string user;
  std::optional<int64_t> timeout_ms;
  std::optional<service::TerminalSize> tty;
  std::optional<std::string> term;
  std::optional<std::string> stdin_;
  std::optional<std::string> stdin_base64;
  bool open_stdin = false;
  ExecMode mode = ExecMode::wait;
  uint64_t max_output_bytes = 4 * kMiB;
  std::string id;
  std::string reader;
};
BOOST_DESCRIBE_STRUCT(ExecBody, (),
                      (argv, env, workdir, user, timeout_ms, tty, term, stdin_, stdin_base64, open_stdin,
                       mode, max_output_bytes, id, reader))

struct AcknowledgeBody {
  std::string reader;
  uint64_t offset = 0;
};
BOOST_DESCRIBE_STRUCT(AcknowledgeBody, (), (reader, offset))

BOOST_DEFINE_FIXED_ENUM_CLASS(OutputStream, uint8_t, stdout, stderr)

struct CloseBody {
  OutputStream stream = OutputStream::stdout;
};
BOOST_DESCRIBE_STRUCT(CloseBody, (), (stream))

struct SignalBody {
  std::string signal = "SIGKILL";
  bool descendants = true;
};
BOOST_DESCRIBE_STRUCT(SignalBody, (), (signal, descendants))

CommandState state_of(const service::CommandInfo& command) {
  return command.exit ? CommandState::exited : CommandState::running;
}

void add_exit(json::object& view, const std::optional<service::CommandExit>& exit) {
  view["exit_code"] = exit ? json::value(exit->exit_code) : nullptr;
  view["signal"] = exit && exit->signal != 0 ? json::value(signal_name(exit->signal)) : nullptr;
  view["timed_out"] = exit && exit->timed_out;
  view["oom_killed"] = exit && exit->oom_killed;
  view["ended_at"] = exit ? json::value(format_time(exit->ended_at)) : nullptr;
}

json::object command_view(const service::CommandInfo& command) {
  json::object view{{"id", command.id},
                    {"state", name_of(state_of(command))},
                    {"argv", to_json(command.argv)},
                    {"user", command.user},
                    {"pid", command.pid},
                    {"tty", command.tty},
                    {"started_at", format_time(command.started_at)},
                    {"output_bytes", command.output_bytes}};
  add_exit(view, command.exit);
  return view;
}

json::object event_view(const OutputEvent& event) {
  json::object view{{"type", "exit"}, {"offset", event.offset}};
  if (event.kind == OutputEvent::exit) {
    add_exit(view, event.status);
  } else if (event.kind == OutputEvent::gap) {
    view["type"] = "gap";
    view["missed"] = event.missed;
  } else {
    view["type"] = event.kind == OutputEvent::out ? "stdout" : "stderr";
    view["base64"] = to_base64(event.bytes);
  }
  return view;
}

Task<> send_output(Exchange& exchange, service::Attachment& attachment, bool follow, AsyncMutex& writing) {
  for (;;) {
    const OutputEvent event = co_await attachment.next(follow);
    const auto lock = co_await writing.lock();
    if (event.kind != OutputEvent::end) co_await exchange.write_line(event_view(event));
    if (event.kind == OutputEvent::end || event.kind == OutputEvent::exit)
      co_return co_await exchange.end_stream();
  }
}

// So that a client does not take a command that waits for disk space for one that hangs.
Task<> send_notices(Exchange& exchange, service::Sandbox& sandbox, AsyncMutex& writing) {
  for (bool paused = false;;) {
    while (sandbox.is_paused_for_space() == paused) co_await sandbox.wait_for_change();
    paused = !paused;
    const auto lock = co_await writing.lock();
    const char* message = paused ? service::kPausedForSpace : "the sandbox is running again";
    co_await exchange.write_line(json::object{{"type", "notice"}, {"message", message}});
  }
}

Task<> stream_events(Exchange& exchange, service::Sandbox& sandbox, service::Attachment& attachment,
                     bool follow, bool with_notices) {
  co_await exchange.begin_lines();
  co_await exchange.write_line(
      json::object{{"type", "command"}, {"command", command_view(attachment.command)}});
  AsyncMutex writing;
  auto output = send_output(exchange, attachment, follow, writing);
  if (!with_notices) co_return co_await std::move(output);
  co_await race_with_head_start(200ms, std::move(output), send_notices(exchange, sandbox, writing));
}

// Runs `streaming` until it ends or its client leaves, and then sees to the place of its named reader.
Task<> serve_reader(Exchange& exchange, service::Sandbox& sandbox, const std::string& reader,
                    Task<> streaming) {
  const auto error = co_await attempt(exchange.while_connected(std::move(streaming)));
  if (!error) co_return;
  // A connection to the Unix socket does not break by accident, so its client will not be back.
  if (!reader.empty() && exchange.caller.is_operator()) co_await sandbox.readers().release(reader);
  if (!reader.empty() && !exchange.caller.is_operator()) sandbox.readers().note_absence();
  throw Error(*error);
}

struct Collected {
  void add(std::string_view more, size_t limit, Exchange& exchange) {
    const std::string_view kept = more.substr(0, limit - bytes.size());
    is_full = is_full || !exchange.may_buffer(kept.size());
    truncated = truncated || kept.size() < more.size() || (is_full && !more.empty());
    if (!is_full) bytes += kept;
  }
  void add_to(json::object& view, const std::string& name) const {
    const std::string text = to_valid_utf8(bytes);
    view[name] = text;
    view[name + "_base64"] = text != bytes ? json::value(to_base64(bytes)) : nullptr;
    view[name + "_truncated"] = truncated;
  }

  std::string bytes;
  bool truncated = false;
  bool is_full = false;  // Its project has no more memory to spare.
};

Task<> reply_when_ended(Exchange& exchange, service::Attachment& attachment, size_t limit) {
  Collected out;
  Collected err;
  OutputEvent event;
  while ((event = co_await attachment.next()).kind != OutputEvent::exit) {
    // Only a retry can come too late for some of the output.
    if (event.kind == OutputEvent::gap) out.truncated = err.truncated = true;
    (event.kind == OutputEvent::err ? err : out).add(event.bytes, limit, exchange);
  }
  attachment.command.exit = event.status;
  attachment.command.output_bytes = event.offset;
  json::object view = command_view(attachment.command);
  out.add_to(view, "stdout");
  err.add_to(view, "stderr");
  co_await exchange.reply(200, view);
}

Task<> feed_stdin(service::Sandbox& sandbox, std::string command, std::optional<std::string> input,
                  bool close) {
  if (!input) co_return;
  const auto error =
      co_await attempt(sandbox.write_input({std::move(command), close, 0}, service::source_of(*input)));
  // A command is free not to read its input.
  if (error && error->code() != Code::wrong_state) throw Error(*error);
}

std::optional<std::string> input_of(const ExecBody& body) {
  if (!body.stdin_base64) return body.stdin_;
  if (body.stdin_) fail(Code::invalid_request, "give 'stdin' or 'stdin_base64', not both");
  auto bytes = from_base64(*body.stdin_base64);
  if (!bytes) fail(Code::invalid_request, "field 'stdin_base64' is not base64");
  return bytes;
}

const std::string& command_id(const Exchange& exchange) { return exchange.path_parameters.at("command"); }

}  // namespace

Task<> exec(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<ExecBody>();
  if (body.max_output_bytes > 64 * kMiB)
    fail(Code::invalid_request, "'max_output_bytes' can be at most 64 MiB; stream larger output");
  if (!body.reader.empty() && body.mode != ExecMode::stream)
    fail(Code::invalid_request, "'reader' is for the mode 'stream'");
  auto input = input_of(body);
  const auto sandbox = co_await find_sandbox(api, exchange);
  // A retry may wait in another way, and from another terminal.
  const json::array identity{
      "exec",    sandbox->record().id, to_json(body.argv), to_json(body.env), body.workdir,
      body.user, to_json(input)};
  StringMap env = body.env;
  const bool uses_term = body.tty && body.term && env.emplace("TERM", *body.term).second;
  sandbox->readers().note_return(body.reader);
  auto attachment = co_await sandbox->start_command(exchange.caller,
                                                    {.id = body.id,
                                                     .argv = body.argv,
                                                     .env = env,
                                                     .workdir = body.workdir,
                                                     .user = body.user,
                                                     .timeout_ms = body.timeout_ms,
                                                     .tty = body.tty,
                                                     .open_stdin = body.open_stdin || input,
                                                     .follow = body.mode != ExecMode::detach,
                                                     .reader = body.reader,
                                                     .may_replace_term = uses_term},
                                                    idempotency_of(exchange, to_text(identity)));
  auto feeding = feed_stdin(*sandbox, attachment.command.id, std::move(input), !body.open_stdin);
  if (body.mode == ExecMode::detach) {
    co_await exchange.while_connected(std::move(feeding));
    co_return co_await exchange.reply(202, command_view(attachment.command));
  }
  auto answering = body.mode == ExecMode::stream
                       ? stream_events(exchange, *sandbox, attachment, true, !body.reader.empty())
                       : reply_when_ended(exchange, attachment, body.max_output_bytes);
  co_await serve_reader(exchange, *sandbox, body.reader, both(std::move(feeding), std::move(answering)));
}

Task<> list_commands(Api& api, Exchange& exchange) {
  std::optional<CommandState> state;
  if (const auto text = exchange.parameter("state"))
    state = from_json<CommandState>(json::string(*text), UnknownFields::refuse, "state");
  const auto request = page_request(exchange);
  const auto sandbox = co_await find_sandbox(api, exchange);
  Page<service::CommandInfo> page;
  for (auto& command : co_await sandbox->commands()) {
    if (command.number <= request.after || (state && state_of(command) != state)) continue;
    if (page.items.size() == request.limit) {
      page.next = page.items.back().number;
      break;
    }
    page.items.push_back(std::move(command));
  }
  co_await exchange.reply(200, page_view(page, command_view));
}

Task<> get_command(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await exchange.reply(200, command_view(co_await sandbox->command(command_id(exchange))));
}

Task<> read_output(Api& api, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(api, exchange);
  const bool follow = exchange.flag("follow");
  const std::string reader = exchange.parameter("reader").value_or("");
  sandbox->readers().note_return(reader);
  auto attachment =
      co_await sandbox->read_output(command_id(exchange), exchange.number("offset", 0), follow, reader);
  co_await serve_reader(exchange, *sandbox, reader,
                        stream_events(exchange, *sandbox, attachment, follow, !reader.empty()));
}

Task<> acknowledge_output(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<AcknowledgeBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await exchange.while_connected(
      sandbox->readers().acknowledge({command_id(exchange), body.reader, body.offset}));
  co_await exchange.reply_no_content();
}

Task<> write_stdin(Api& api, Exchange& exchange) {
  const auto offset =
      exchange.parameter("offset") ? std::optional(exchange.number("offset", 0)) : std::nullopt;
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await exchange.record_call();
  const std::string writer = exchange.parameter("writer").value_or("");
  co_await sandbox->write_input({command_id(exchange), exchange.flag("close"), offset, writer},
                                body_of(exchange));
  co_await exchange.reply_no_content();
}

Task<> close_output(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<CloseBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await sandbox->close_output(command_id(exchange), body.stream == OutputStream::stderr);
  co_await exchange.reply_no_content();
}

Task<> signal_command(Api& api, Exchange& exchange) {
  const auto body = co_await exchange.read_json<SignalBody>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  exchange.call_record.detail["signal"] = body.signal;
  co_await sandbox->signal(command_id(exchange), parse_signal(body.signal), body.descendants);
  co_await exchange.reply_no_content();
}

Task<> resize_command(Api& api, Exchange& exchange) {
  const auto size = co_await exchange.read_json<service::TerminalSize>();
  const auto sandbox = co_await find_sandbox(api, exchange);
  co_await sandbox->resize(command_id(exchange), size);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
