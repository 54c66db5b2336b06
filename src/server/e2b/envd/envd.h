// The stand-in for envd: files over plain HTTP, and the rest as Connect RPCs with the JSON codec.
#pragma once

#include "server/e2b/handlers.h"

namespace airlock::server::e2b {

// A request that has shown a running sandbox's token.
struct EnvdRequest {
  // The one that the request names, or else the sandbox's own.
  std::string user() const;
  // A call must not wake a sandbox that was paused meanwhile.
  void require_running() const;

  Exchange& exchange;
  service::Sandbox& sandbox;
};

Task<> serve_envd(EnvdRequest& envd, service::AuditLogs& audit);
// With the variables that E2B adds.
StringMap environment_of(const service::Sandbox& sandbox);

using Method = Task<>(EnvdRequest&);
Method start_process, connect_process, list_processes, send_input, stream_input, close_stdin, update_process,
    send_signal;
Method stat_entry, make_folder, move_entry, list_folder, remove_entry, watch_folder, create_watcher,
    read_watcher, remove_watcher;
Method download_file, upload_files;

// The sandbox whose token has signed the request's address. It is `id`, if that is given. Throws
// `unauthorized`.
Task<Handle> find_signer(Exchange& exchange, service::Service& service, std::string id);

// The attributes that hold a file's metadata start with this.
inline constexpr std::string_view kMetadataPrefix = "user.e2b.";
json::object metadata_of(const service::Entry& entry);

// Notes what a message acts on, for the call's audit record.
void describe_call(Exchange& exchange, const json::value& message);

bool is_rpc(const http::Head& request);
Task<> reply_rpc_error(Exchange& exchange, const Error& error);

template <class Message>
Task<Message> read_unary(EnvdRequest& envd) {
  const std::string body = co_await envd.exchange.read_whole_body();
  const json::value message = parse_request_json(body.empty() ? "{}" : body);
  describe_call(envd.exchange, message);
  co_return from_json<Message>(message, UnknownFields::ignore);
}

// One streaming call, in either direction.
class RpcStream {
 public:
  explicit RpcStream(Exchange& exchange) : exchange_(exchange) {}

  // Empty at the end of the request.
  Task<std::optional<json::value>> receive();
  template <class Message>
  Task<Message> receive_only() {
    const auto message = co_await receive();
    if (!message || co_await receive()) fail(Code::invalid_request, "the request must be one message");
    describe_call(exchange_, *message);
    co_return from_json<Message>(*message, UnknownFields::ignore);
  }

  Task<> send(json::object message);
  // Runs `work` for as long as the client stays, sends `keepalive` as often as the client has asked, and then
  // ends the stream.
  Task<> run(Task<> work, json::object keepalive);
  Task<> end(std::optional<Error> error = {});

 private:
  Task<> send_frame(uint8_t flags, const json::object& message);
  Task<> keep_alive(const json::object& message);

  Exchange& exchange_;
  std::string unread_;
  AsyncMutex writing_;
};

}  // namespace airlock::server::e2b
