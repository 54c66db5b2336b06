#include "server/e2b/envd/envd.h"

namespace airlock::server::e2b {
namespace {

constexpr std::string_view kStreamType = "application/connect+json";
constexpr size_t kFrameHead = 5;
constexpr uint8_t kEndOfStream = 2;

struct RpcCode {
  std::string_view name;
  int status;
};

RpcCode rpc_code_of(Code code) {
  switch (code) {
    case Code::invalid_request:
    case Code::program_not_found:
    case Code::program_not_executable:
      return {"invalid_argument", 400};
    case Code::unauthorized:
    case Code::user_not_found:
      return {"unauthenticated", 401};
    case Code::file_not_found:
    case Code::command_not_found:
      return {"not_found", 404};
    case Code::file_exists:
      return {"already_exists", 409};
    case Code::wrong_state:
      return {"failed_precondition", 400};
    case Code::too_large:
    case Code::disk_full:
    case Code::quota_exceeded:
    case Code::host_full:
    case Code::too_many_requests:
      return {"resource_exhausted", 429};
    case Code::timeout:
    case Code::too_slow:
      return {"deadline_exceeded", 504};
    case Code::unavailable:
      return {"unavailable", 503};
    case Code::route_not_found:
      return {"unimplemented", 501};
    default:
      return {"internal", 500};
  }
}

json::object rpc_error_view(const Error& error) {
  return {{"code", rpc_code_of(error.code()).name}, {"message", error.what()}};
}

Task<> list_variables(EnvdRequest& envd) {
  co_await envd.exchange.reply(200, to_json(environment_of(envd.sandbox)));
}

}  // namespace

std::string EnvdRequest::user() const {
  if (const auto named = exchange.parameter("username"); named && !named->empty()) return *named;
  const auto [scheme, encoded] = cut(exchange.request().headers.get("Authorization").value_or(""), ' ');
  const std::string pair =
      equal_ignoring_case(scheme, "Basic") ? from_base64(encoded.value_or("")).value_or("") : "";
  const std::string_view name = cut(pair, ':').before;
  return name.empty() ? sandbox.record().e2b->user : std::string(name);
}

void EnvdRequest::require_running() const {
  if (sandbox.record().state != SandboxState::running) fail(Code::unreachable, "the sandbox no longer runs");
}

StringMap environment_of(const service::Sandbox& sandbox) {
  StringMap env = sandbox.environment();
  env.insert({{"E2B_SANDBOX", "true"},
              {"E2B_SANDBOX_ID", sandbox.record().id},
              {"E2B_TEMPLATE_ID", sandbox.record().e2b->template_id}});
  return env;
}

void describe_call(Exchange& exchange, const json::value& message) {
  for (const char* name : {"path", "source", "destination", "process", "signal"}) {
    const json::value* field = message.is_object() ? message.get_object().if_contains(name) : nullptr;
    // As text, since a record that is nested too deeply could not be read back.
    if (field != nullptr)
      exchange.call_record.detail[name] = to_valid_utf8(
          shorten(field->is_string() ? std::string(field->get_string()) : to_text(*field), 4096));
  }
}

Task<> serve_envd(EnvdRequest& envd, service::AuditLogs& audit) {
  using Kind = AuditKind;
  struct Handling {
    Method* method;
    std::optional<Audited> audited;
  };
  static const std::map<std::string_view, Handling> methods{
      {"POST /process.Process/Start", {start_process}},
      {"POST /process.Process/Connect",
       {connect_process, Audited{Kind::command, "read_output", kFoldsRepeats}}},
      {"POST /process.Process/List", {list_processes}},
      {"POST /process.Process/SendInput", {send_input, Audited{Kind::command, "write_stdin", kFoldsRepeats}}},
      {"POST /process.Process/StreamInput",
       {stream_input, Audited{Kind::command, "write_stdin", kFoldsRepeats}}},
      {"POST /process.Process/CloseStdin", {close_stdin, Audited{Kind::command, "close_stdin"}}},
      {"POST /process.Process/Update", {update_process, Audited{Kind::command, "resize", kFoldsRepeats}}},
      {"POST /process.Process/SendSignal", {send_signal, Audited{Kind::command, "signal"}}},
      {"POST /filesystem.Filesystem/Stat", {stat_entry}},
      {"POST /filesystem.Filesystem/MakeDir", {make_folder, Audited{Kind::file, "make_folder"}}},
      {"POST /filesystem.Filesystem/Move", {move_entry, Audited{Kind::file, "move"}}},
      {"POST /filesystem.Filesystem/ListDir", {list_folder, Audited{Kind::file, "list"}}},
      {"POST /filesystem.Filesystem/Remove", {remove_entry, Audited{Kind::file, "remove"}}},
      {"POST /filesystem.Filesystem/WatchDir", {watch_folder, Audited{Kind::file, "watch"}}},
      {"POST /filesystem.Filesystem/CreateWatcher", {create_watcher, Audited{Kind::file, "watch"}}},
      {"POST /filesystem.Filesystem/GetWatcherEvents", {read_watcher}},
      {"POST /filesystem.Filesystem/RemoveWatcher", {remove_watcher}},
      {"GET /files", {download_file, Audited{Kind::file, "read"}}},
      {"POST /files", {upload_files, Audited{Kind::file, "write"}}},
      {"GET /envs", {list_variables}}};
  const http::Head& request = envd.exchange.request();
  const std::string name = fmt::format("{} {}", request.method, cut(request.target, '?').before);
  const auto method = methods.find(name);
  if (method == methods.end()) fail(Code::route_not_found, "Airlock does not support {}", quote(name));
  if (is_rpc(request) &&
      request.headers.get("Content-Type").value_or("").find("json") == std::string_view::npos)
    unsupported("any codec but JSON");
  read_query(envd.exchange, {"path", "username", "signature", "signature_expiration"});
  if (const auto& audited = method->second.audited) envd.exchange.call_record.expect(audit, *audited);
  co_await method->second.method(envd);
}

bool is_rpc(const http::Head& request) {
  return request.target.starts_with("/process.") || request.target.starts_with("/filesystem.");
}

Task<> reply_rpc_error(Exchange& exchange, const Error& error) {
  if (exchange.request().headers.get("Content-Type").value_or("").starts_with(kStreamType)) {
    RpcStream stream(exchange);
    co_return co_await stream.end(error);
  }
  co_await exchange.reply(rpc_code_of(error.code()).status, rpc_error_view(error));
}

Task<std::optional<json::value>> RpcStream::receive() {
  for (;;) {
    size_t length = 0;
    for (size_t i = 1; i < kFrameHead && i < unread_.size(); ++i)
      length = length << 8 | static_cast<uint8_t>(unread_[i]);
    if (length > kMaxJsonBytes) fail(Code::too_large, "a message is longer than {} bytes", kMaxJsonBytes);
    if (unread_.size() >= kFrameHead + length) {
      if (unread_[0] != 0) unsupported("compressed messages");
      json::value message = parse_request_json(std::string_view(unread_).substr(kFrameHead, length));
      unread_.erase(0, kFrameHead + length);
      exchange_.release_buffers();
      co_return message;
    }
    // A stream may be silent between its messages, but not within one.
    const std::string_view piece =
        co_await (unread_.empty() ? exchange_.read_body() : exchange_.read_body_to_keep());
    if (piece.empty() && unread_.empty()) co_return std::nullopt;
    if (piece.empty()) fail(Code::invalid_request, "the request ends in the middle of a message");
    unread_ += piece;
  }
}

Task<> RpcStream::send_frame(uint8_t flags, const json::object& message) {
  const std::string text = to_valid_utf8(to_text(message));
  std::string frame(1, static_cast<char>(flags));
  for (const int shift : {24, 16, 8, 0}) frame += static_cast<char>(text.size() >> shift);
  const auto lock = co_await writing_.lock();
  if (exchange_.status() == 0)
    co_await exchange_.begin_relay({.status = 200,
                                    .headers = {{"Content-Type", std::string(kStreamType)}},
                                    .framing = {http::Framing::chunked}});
  co_await exchange_.write(frame + text);
}

Task<> RpcStream::send(json::object message) { co_await send_frame(0, message); }

Task<> RpcStream::end(std::optional<Error> error) {
  co_await send_frame(kEndOfStream, error ? json::object{{"error", rpc_error_view(*error)}} : json::object());
  co_await exchange_.end_stream();
}

Task<> RpcStream::keep_alive(const json::object& message) {
  const auto seconds =
      parse_integer<uint16_t>(exchange_.request().headers.get("Keepalive-Ping-Interval").value_or(""));
  for (;;) {
    co_await sleep_for(std::chrono::seconds(std::max<uint16_t>(seconds.value_or(50), 1)));
    co_await send(message);
  }
}

Task<> RpcStream::run(Task<> work, json::object keepalive) {
  const auto error = co_await attempt(
      exchange_.while_connected(discard_result(race(std::move(work), keep_alive(keepalive)))));
  // The sandbox has gone or is paused. The stream just breaks off then, and the SDK asks why.
  if (error && (error->code() == Code::unreachable || error->code() == Code::unavailable ||
                error->code() == Code::wrong_state || exchange_.status() == 0))
    throw Error(*error);
  co_await end(error);
}

}  // namespace airlock::server::e2b
