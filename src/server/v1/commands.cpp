#include "base/os/process.h"
#include "base/units.h"
#include "server/v1/handlers.h"

namespace airlock::server::v1 {
namespace {

using api::CommandState;
using api::ExecMode;
using api::OutputStream;
using service::OutputEvent;

CommandState state_of(const service::CommandInfo& command) {
  return command.exit ? CommandState::exited : CommandState::running;
}

api::ExitStatus exit_view(const std::optional<service::CommandExit>& exit) {
  if (!exit) return {};
  return {exit->exit_code, exit->signal != 0 ? std::optional(signal_name(exit->signal)) : std::nullopt,
          exit->timed_out, exit->oom_killed, api::Time{exit->ended_at}};
}

api::Command command_view(const service::CommandInfo& command) {
  return {{command.id,
           state_of(command),
           command.argv,
           command.user,
           command.pid,
           command.tty,
           {command.started_at},
           command.output_bytes},
          exit_view(command.exit)};
}

json::value event_view(const OutputEvent& event) {
  if (event.kind == OutputEvent::gap)
    return to_json(api::GapEvent{.offset = event.offset, .missed = event.missed});
  if (event.kind == OutputEvent::exit) {
    api::ExitEvent exit{exit_view(event.status)};
    exit.offset = event.offset;
    return to_json(exit);
  }
  const auto stream = event.kind == OutputEvent::out ? OutputStream::stdout : OutputStream::stderr;
  return to_json(api::DataEvent{stream, event.offset, to_base64(event.bytes)});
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
    co_await exchange.write_line(to_json(api::NoticeEvent{.message = message}));
  }
}

Task<> stream_events(Exchange& exchange, service::Sandbox& sandbox, service::Attachment& attachment,
                     bool follow, bool with_notices) {
  co_await exchange.begin_lines();
  co_await exchange.write_line(to_json(api::CommandEvent{.command = command_view(attachment.command)}));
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
  if (!reader.empty() && exchange.caller.is_on_host()) co_await sandbox.readers().release(reader);
  if (!reader.empty() && !exchange.caller.is_on_host()) sandbox.readers().note_absence();
  throw Error(*error);
}

struct Collected {
  void add(std::string_view more, size_t limit, Exchange& exchange) {
    const std::string_view kept = more.substr(0, limit - bytes.size());
    is_full = is_full || !exchange.may_buffer(kept.size());
    truncated = truncated || kept.size() < more.size() || (is_full && !more.empty());
    if (!is_full) bytes += kept;
  }
  std::string text() const { return to_valid_utf8(bytes); }
  api::ExactOutput exact() const { return text() != bytes ? std::optional(to_base64(bytes)) : std::nullopt; }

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
  const api::ExecResult result{command_view(attachment.command),
                               out.text(),
                               out.exact(),
                               out.truncated,
                               err.text(),
                               err.exact(),
                               err.truncated};
  co_await exchange.reply(200, to_json(result));
}

Task<> feed_stdin(service::Sandbox& sandbox, std::string command, std::optional<std::string> input,
                  bool close) {
  if (!input) co_return;
  const auto error =
      co_await attempt(sandbox.write_input({std::move(command), close, 0}, service::source_of(*input)));
  // A command is free not to read its input.
  if (error && error->code() != Code::wrong_state) throw Error(*error);
}

std::optional<std::string> input_of(const api::Exec& body) {
  if (!body.stdin_base64) return body.stdin_;
  if (body.stdin_) fail(Code::invalid_request, "give 'stdin' or 'stdin_base64', not both");
  auto bytes = from_base64(*body.stdin_base64);
  if (!bytes) fail(Code::invalid_request, "field 'stdin_base64' is not base64");
  return bytes;
}

const std::string& command_id(const Exchange& exchange) { return exchange.path_parameters.at("command"); }

}  // namespace

Task<> exec(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::Exec>();
  if (body.max_output_bytes > 64 * kMiB)
    fail(Code::invalid_request, "'max_output_bytes' can be at most 64 MiB; stream larger output");
  if (!body.reader.empty() && body.mode != ExecMode::stream)
    fail(Code::invalid_request, "'reader' can only be used with the mode 'stream'");
  auto input = input_of(body);
  const auto sandbox = co_await find_sandbox(context, exchange);
  // A retry may wait in another way, and from another terminal.
  const json::array identity{
      "exec",    sandbox->record().id, to_json(body.argv), to_json(body.env), body.workdir,
      body.user, to_json(input)};
  StringMap env = body.env;
  const bool uses_term = body.tty && body.term && env.emplace("TERM", *body.term).second;
  sandbox->readers().note_return(body.reader);
  auto attachment = co_await sandbox->start_command(
      exchange.caller,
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
       .may_replace_term = uses_term,
       .may_delay_reply = body.mode == ExecMode::wait && !input && !body.open_stdin},
      idempotency_of(exchange, to_text(identity)));
  auto feeding = feed_stdin(*sandbox, attachment.command.id, std::move(input), !body.open_stdin);
  if (body.mode == ExecMode::detach) {
    co_await exchange.while_connected(std::move(feeding));
    co_return co_await exchange.reply(202, to_json(command_view(attachment.command)));
  }
  auto answering = body.mode == ExecMode::stream
                       ? stream_events(exchange, *sandbox, attachment, /*follow=*/true, !body.reader.empty())
                       : reply_when_ended(exchange, attachment, body.max_output_bytes);
  co_await serve_reader(exchange, *sandbox, body.reader, both(std::move(feeding), std::move(answering)));
}

Task<> list_commands(Context& context, Exchange& exchange) {
  const auto state = query_of(exchange, api::kListCommands).state;
  const auto request = page_request(exchange);
  const auto sandbox = co_await find_sandbox(context, exchange);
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

Task<> get_command(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await exchange.reply(200, to_json(command_view(co_await sandbox->command(command_id(exchange)))));
}

Task<> read_output(Context& context, Exchange& exchange) {
  const auto sandbox = co_await find_sandbox(context, exchange);
  const auto [offset, follow, reader] = query_of(exchange, api::kReadOutput);
  sandbox->readers().note_return(reader);
  auto attachment = co_await sandbox->read_output({command_id(exchange), offset, follow, reader});
  co_await serve_reader(exchange, *sandbox, reader,
                        stream_events(exchange, *sandbox, attachment, follow, !reader.empty()));
}

Task<> acknowledge_output(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::AcknowledgeOutput>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await exchange.while_connected(
      sandbox->readers().acknowledge({command_id(exchange), body.reader, body.offset}));
  co_await exchange.reply_no_content();
}

Task<> write_stdin(Context& context, Exchange& exchange) {
  const auto query = query_of(exchange, api::kWriteStdin);
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await exchange.record_call();

  co_await sandbox->write_input({command_id(exchange), query.close, query.offset, query.writer},
                                body_of(exchange));
  co_await exchange.reply_no_content();
}

Task<> close_output(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::CloseOutput>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await sandbox->close_output(command_id(exchange), body.stream == OutputStream::stderr);
  co_await exchange.reply_no_content();
}

Task<> signal_command(Context& context, Exchange& exchange) {
  const auto body = co_await exchange.read_json<api::SignalCommand>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  exchange.call_record.detail["signal"] = body.signal;
  co_await sandbox->signal({command_id(exchange), parse_signal(body.signal), body.descendants});
  co_await exchange.reply_no_content();
}

Task<> resize_command(Context& context, Exchange& exchange) {
  const auto size = co_await exchange.read_json<TerminalSize>();
  const auto sandbox = co_await find_sandbox(context, exchange);
  co_await sandbox->resize(command_id(exchange), size);
  co_await exchange.reply_no_content();
}

}  // namespace airlock::server::v1
