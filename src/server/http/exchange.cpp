#include "server/http/exchange.h"

#include "base/random.h"

namespace airlock::server {
namespace {

constexpr Duration kLongestStall = 20s;
// The timeout for receiving or sending a body that is buffered whole.
constexpr Duration kLongestBody = 5min;
constexpr std::string_view kRequestIdHeader = "X-Request-Id";

[[noreturn]] void body_too_large() {
  fail(Code::too_large, "the body is longer than {} bytes", kMaxJsonBytes);
}

// Arguments and file names can hold any bytes, but a reply must be UTF-8.
std::string json_line(const json::value& value) { return to_valid_utf8(to_text(value)) + "\n"; }

Task<> pass_on(const std::function<Task<std::string_view>()>& source, Exchange& exchange) {
  for (auto piece = co_await source(); !piece.empty(); piece = co_await source())
    co_await exchange.write(piece);
  co_await exchange.end_stream();
}

}  // namespace

json::value parse_request_json(std::string_view text) {
  size_t values = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (in_string && text[at] == '\\')
      ++at;
    else if (text[at] == '"')
      in_string = !in_string;
    else if (!in_string && (text[at] == ',' || text[at] == '[' || text[at] == '{'))
      ++values;
  }
  if (values > kMaxJsonValues) fail(Code::too_large, "the JSON has more than {} values", kMaxJsonValues);
  return parse_json(text);
}

void remove_peer_headers(http::Headers& headers) {
  for (const auto& header : http::Headers(headers)) {
    if (to_lower(header.name).starts_with(kPeerHeaderPrefix)) headers.remove(header.name);
  }
}

Exchange::Exchange(ClientConnection& connection, http::Head request)
    : connection_(connection), request_(std::move(request)) {
  const std::string_view given = request_.headers.get(kRequestIdHeader).value_or("");
  id_ =
      !given.empty() && given.size() <= 128 && is_word(given, "-_.:") ? std::string(given) : random_id("req");
}

Exchange::~Exchange() { release_buffers(); }

void Exchange::release_buffers() {
  if (connection_.slot) connection_.slot->give_back_bytes();
}

void Exchange::admit(Actor actor, std::vector<std::string> keys) {
  caller = std::move(actor);
  connection_.slot.value().move_to(share_ = caller.project, std::move(keys));
}

void Exchange::admit_visitor(const std::string& project, std::vector<std::string> keys) {
  caller = {project, "visitor"};
  connection_.slot.value().move_to(share_ = project + " (visitors)", std::move(keys));
}

std::optional<std::string> Exchange::parameter(const std::string& name) const {
  if (query.count(name) > 1) fail(Code::invalid_request, "the parameter '{}' is given more than once", name);
  const auto found = query.find(name);
  if (found == query.end()) return std::nullopt;
  return found->second;
}

bool Exchange::flag(const std::string& name) const {
  const std::string value = to_lower(parameter(name).value_or("false"));
  if (value != "true" && value != "false")
    fail(Code::invalid_request, "the parameter '{}' must be true or false", name);
  return value == "true";
}

uint64_t Exchange::number(const std::string& name, uint64_t otherwise, uint64_t least, uint64_t most) const {
  const auto text = parameter(name);
  const auto value = text ? parse_integer<uint64_t>(*text) : otherwise;
  if (!value || *value < least || *value > most) {
    fail(Code::invalid_request, "the parameter '{}' must be a whole number from {} to {}", name, least, most);
  }
  return *value;
}

Task<> Exchange::keep_body() {
  if (!kept_body_) unread_body_ = kept_body_.emplace(co_await read_whole_body());
}

void Exchange::start_over() {
  if (kept_body_) unread_body_ = *kept_body_;
  reply_headers = {};
  call_record = {};
  error_.reset();
}

void Exchange::add_peer_headers(http::Headers& headers) const {
  if (!connection_.is_from_peer) return;
  remove_peer_headers(headers);
  if (error_) headers.add(kPeerErrorHeader, name_of(error_->code()));
  if (!share_.empty()) headers.add(kPeerShareHeader, share_);
  if (!connection_.holds.empty()) headers.add(kPeerHoldsHeader, "true");
}

Task<std::string_view> Exchange::read_body() {
  if (kept_body_) co_return std::exchange(unread_body_, {});
  if (!std::exchange(has_sent_continue_, true)) co_await connection_.http.send_100_continue(request_);
  co_return co_await connection_.http.read_body();
}

Task<std::string_view> Exchange::read_body_to_keep() {
  if (kept_body_) co_return std::exchange(unread_body_, {});
  auto piece = connection_.http.read_buffered_body();
  if (piece) has_sent_continue_ = true;
  if (!piece && !co_await race(store_result(read_body(), piece), sleep_for(kLongestStall)))
    fail(Code::too_slow, "nothing more of the body came for {} s", kLongestStall / 1s);
  if (!may_buffer(piece->size()))
    fail(Code::too_many_requests, "this project's requests hold {} of memory: try again when some have ended",
         format_bytes(kMaxBufferedBytes));
  co_return *piece;
}

Task<std::string> Exchange::read_whole_body() {
  if (request_.framing.length > kMaxJsonBytes) body_too_large();
  std::string body;
  const auto begun = SteadyClock::now();
  for (auto piece = co_await read_body_to_keep(); !piece.empty(); piece = co_await read_body_to_keep()) {
    if (piece.size() > kMaxJsonBytes - body.size()) body_too_large();
    if (elapsed_since(begun) > kLongestBody)
      fail(Code::too_slow, "the body took more than {} s", kLongestBody / 1s);
    body += piece;
  }
  co_return body;
}

Task<json::value> Exchange::read_json_value() {
  const std::string body = co_await read_whole_body();
  co_return body.empty() ? json::object() : parse_request_json(body);
}

Task<> Exchange::record_call() {
  if (!call_record.is_expected()) co_return;
  StringMap arguments = path_parameters;
  arguments.insert(query.begin(), query.end());
  co_await call_record.write(caller, arguments, error_);
}

http::Head Exchange::make_head(int status, std::string_view content_type, http::Framing framing) {
  status_ = status;
  keep_alive_ = request_.keep_alive && connection_.http.body_was_read();
  http::Head head{.status = status, .keep_alive = keep_alive_, .headers = reply_headers, .framing = framing};
  if (!content_type.empty()) head.headers.add("Content-Type", content_type);
  // A guest's file must never be taken for a page of the API's origin.
  head.headers.add("X-Content-Type-Options", "nosniff");
  if (!reply_headers.get("Content-Security-Policy")) head.headers.add("Content-Security-Policy", "sandbox");
  if (!caller.session.empty()) head.headers.add("Cache-Control", "no-store");
  head.headers.add(kRequestIdHeader, id_);
  if (status == 401) head.headers.add("WWW-Authenticate", "Bearer");
  add_peer_headers(head.headers);
  return head;
}

Task<> Exchange::reply(int status, std::string_view content_type, std::string_view body) {
  co_await record_call();
  const http::Head head = make_head(status, content_type, {http::Framing::sized, body.size()});
  auto writing = connection_.http.write_head(head, request_.method == "HEAD" ? "" : body);
  co_await (connection_.slot ? with_timeout(kLongestBody, "the client to read", std::move(writing))
                             : std::move(writing));
  finished_ = true;
}

Task<> Exchange::reply(int status, const json::value& body) {
  co_await reply(status, "application/json", json_line(body));
}

Task<> Exchange::reply_no_content(int status) {
  co_await record_call();
  co_await connection_.http.write_head(make_head(status, "", {}));
  finished_ = true;
}

void Exchange::note_error(const Error& error) {
  error_ = error;
  if (const auto hint = retry_hint_of(error.code()))
    reply_headers.set("Retry-After", std::to_string(*hint / 1s));
}

Task<> Exchange::reply_error(const Error& error) {
  note_error(error);
  const api::ErrorBody body = error_view(error);
  if (status_ == 0) {
    co_await reply(http_status_of(error.code()), to_json(body));
  } else if (error.code() == Code::unavailable) {
    // A stream that just breaks off is one that its client can take up again.
  } else if (sending_lines_) {
    co_await write_line(to_json(api::ErrorEvent{body}));
    // A browser drops what it has not yet read of a stream that breaks, and so would lose that line.
    if (!caller.session.empty()) co_await end_stream();
  } else if (!relaying_) {
    // A chunk that is announced and never sent: every client sees a broken stream, and ours can read why.
    co_await connection_.socket.write(fmt::format("1;error={}\r\n", percent_encode(error.what())));
  }
}

Task<> Exchange::begin_stream(std::string_view content_type) {
  // Without chunks, a stream that broke would look complete.
  if (request_.http_1_0) fail(Code::invalid_request, "this route streams its reply, which needs HTTP/1.1");
  co_await record_call();
  sending_lines_ = content_type == kJsonLines;
  co_await connection_.http.write_head(make_head(200, content_type, {http::Framing::chunked}));
}

Task<> Exchange::begin_relay(http::Head head) {
  co_await record_call();
  status_ = head.status;
  relaying_ = true;
  add_peer_headers(head.headers);
  head.keep_alive = keep_alive_ =
      request_.keep_alive && connection_.http.body_was_read() && head.upgrade.empty();
  co_await connection_.http.write_head(head);
}

Task<> Exchange::write_line(const json::value& line) { co_await write(json_line(line)); }

Task<> Exchange::end_stream() {
  co_await connection_.http.end_body();
  finished_ = true;
}

Task<> Exchange::send_download(std::string_view content_type,
                               std::function<Task<std::string_view>()> source) {
  co_await begin_stream(content_type);
  co_await while_connected(pass_on(source, *this));
}

Task<> Exchange::while_connected(Task<> work) {
  if (!co_await race(std::move(work), wait_for_hangup(connection_.socket.io())))
    fail(Code::unreachable, "the client has gone");
}

}  // namespace airlock::server
