// One HTTP request, and the means to answer it.
#pragma once

#include "base/json.h"
#include "model/actor.h"
#include "net/http/connection.h"
#include "net/maybe_tls_stream.h"
#include "server/http/call_record.h"
#include "server/http/clients.h"
#include "server/http/errors.h"
#include "service/cluster/peers.h"
#include "service/sandboxes/lease.h"

namespace airlock::server {

// A client's connection, which can carry many exchanges.
struct ClientConnection {
  explicit ClientConnection(Fd fd) : socket(std::move(fd)) {}
  MaybeTlsStream socket;
  http::Connection http{socket};
  std::optional<Clients::ConnectionSlot>
      slot;  // The operator needs none.
             // On the sandboxes with remove_on_disconnect that it has made.
  std::vector<service::Lease::Hold> holds;
  // The same for those on other hosts, which last as long as these connections do.
  std::vector<std::unique_ptr<service::PeerConnection>> holds_elsewhere;
  bool is_from_peer = false;  // The other end is a daemon of the same cluster.
};

// All the headers between a cluster's daemons start with this, and no client or guest can send one.
inline constexpr std::string_view kPeerHeaderPrefix = "airlock-peer-";
// In a reply to a daemon: the code of the error, the caller's share of connections, and whether the
// connection now holds a sandbox.
inline constexpr std::string_view kPeerErrorHeader = "Airlock-Peer-Error";
inline constexpr std::string_view kPeerShareHeader = "Airlock-Peer-Share";
inline constexpr std::string_view kPeerHoldsHeader = "Airlock-Peer-Holds";
void remove_peer_headers(http::Headers& headers);

inline constexpr size_t kMaxJsonBytes = 16 * kMiB;
// Throws too_large for one that would take far more memory than its text.
json::value parse_request_json(std::string_view text);

class Exchange {
 public:
  Exchange(ClientConnection& connection, http::Head request);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // For the log. It is the client's own X-Request-Id, if that is a plain word.
  const std::string& id() const { return id_; }

  const http::Head& request() const { return request_; }
  ClientConnection& connection() { return connection_; }

  // Sets the caller, who has shown a key, or a token that was given to these keys. Throws too_many_requests.
  void admit(Actor actor, std::vector<std::string> keys);
  // The same for whoever visits a port of a project's guest. They cannot crowd out its keys.
  void admit_visitor(const std::string& project, std::vector<std::string> keys = {});
  // Counts memory that is held until the exchange ends, or releases it. Returns false if the project holds
  // too much.
  bool may_buffer(size_t bytes) { return !connection_.slot || connection_.slot->take_bytes(bytes); }
  void release_buffers();

  // Set by the server and the router, before a handler runs.
  Actor caller;
  std::string route = "unknown";  // For the log and the metrics, so it has none of the client's text.
  StringMap path_parameters;
  std::multimap<std::string, std::string> query;
  // For a handler to add to, before it replies.
  http::Headers reply_headers;
  CallRecord call_record;
  // The reply does this itself. Call it before work that sends data into a guest for as long as the client
  // likes.
  Task<> record_call();

  std::optional<std::string> parameter(const std::string& name) const;
  bool flag(const std::string& name) const;
  uint64_t number(const std::string& name, uint64_t otherwise, uint64_t least = 0,
                  uint64_t most = INT64_MAX) const;

  // Refuses unknown fields. No body at all reads as {}.
  template <class Body>
  Task<Body> read_json() {
    co_return from_json<Body>(co_await read_json_value(), UnknownFields::refuse);
  }
  Task<std::string> read_whole_body();
  // The next piece of a body that will be held whole, and so must not stall. Empty at its end.
  Task<std::string_view> read_body_to_keep();
  // Empty at the end of the body.
  Task<std::string_view> read_body();

  // In a cluster, a request that one host refuses can be given to another. This reads the body, for all of
  // them to read again.
  Task<> keep_body();
  const std::optional<std::string>& kept_body() const { return kept_body_; }
  // Whether nothing has been answered, and nothing of the body has been lost.
  bool can_start_over() const { return status_ == 0 && (kept_body_ || !has_sent_continue_); }
  void start_over();
  // A handler that answers errors itself must throw those for which this says yes.
  std::function<bool(const Error&)> will_be_retried = [](const Error&) { return false; };

  Task<> reply(int status, std::string_view content_type, std::string_view body);
  Task<> reply(int status, const json::value& body);
  Task<> reply_no_content(int status = 204);
  // Keeps it for the log, and gives the reply its retry hint.
  void note_error(const Error& error);
  const std::optional<Error>& error() const { return error_; }
  // Once a stream has begun, this can only add a last line, or leave the stream without its end.
  Task<> reply_error(const Error& error);

  Task<> begin_stream(std::string_view content_type);
  Task<> begin_lines() { return begin_stream(kJsonLines); }
  // Begins a reply with a head that is someone else's, or that switches protocols. An error adds nothing to
  // it.
  Task<> begin_relay(http::Head head);
  Task<> write(std::string_view bytes) { return connection_.http.write_body(bytes); }
  Task<> write_line(const json::value& line);
  Task<> end_stream();

  // A whole streamed reply, from a source whose last piece is empty.
  Task<> send_download(std::string_view content_type, std::function<Task<std::string_view>()> source);

  // Runs `work`, which is cancelled if the client leaves. The request's body must have been read.
  Task<> while_connected(Task<> work);
  template <class T>
  Task<T> while_connected(Task<T> work) {
    T result;
    co_await while_connected(store_result(std::move(work), result));
    co_return result;
  }
  // Whether the reply is complete and the connection can carry another request.
  bool can_go_on() const { return finished_ && keep_alive_; }
  int status() const { return status_; }

 private:
  static constexpr std::string_view kJsonLines = "application/x-ndjson";
  Task<json::value> read_json_value();
  void add_peer_headers(http::Headers& headers) const;
  http::Head make_head(int status, std::string_view content_type, http::Framing framing);

  ClientConnection& connection_;
  http::Head request_;
  std::string id_;
  std::optional<Error> error_;
  std::string share_;
  std::optional<std::string> kept_body_;
  std::string_view unread_body_;
  bool has_sent_continue_ = false;
  int status_ = 0;
  bool sending_lines_ = false;
  bool relaying_ = false;
  bool keep_alive_ = false;
  bool finished_ = false;
};

}  // namespace airlock::server
