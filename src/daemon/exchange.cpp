#include "daemon/exchange.h"

#include "base/units.h"

namespace airlock::daemon {
namespace {

constexpr size_t kMaxJsonBytes = 16 * kMiB;

// Arguments and file names can hold any bytes, but a reply must be UTF-8.
std::string json_line(const json::value& value) { return to_valid_utf8(to_text(value)) + "\n"; }

Task<> pass_on(const std::function<Task<std::string_view>()>& source, Exchange& exchange) {
  for (auto piece = co_await source(); !piece.empty(); piece = co_await source())
    co_await exchange.write(piece);
  co_await exchange.end_stream();
}

}  // namespace

int http_status_of(Code code) {
  switch (code) {
    case Code::invalid_request:
      return 400;
    case Code::unauthorized:
      return 401;
    case Code::forbidden:
      return 403;
    case Code::route_not_found:
    case Code::sandbox_not_found:
    case Code::template_not_found:
    case Code::secret_not_found:
    case Code::key_not_found:
    case Code::command_not_found:
    case Code::file_not_found:
    case Code::snapshot_not_found:
    case Code::port_not_found:
    case Code::policy_not_found:
    case Code::approval_not_found:
    case Code::image_not_found:
      return 404;
    case Code::method_not_allowed:
      return 405;
    case Code::name_taken:
    case Code::file_exists:
    case Code::wrong_state:
    case Code::idempotency_conflict:
      return 409;
    case Code::too_large:
      return 413;
    case Code::program_not_found:
    case Code::program_not_executable:
    case Code::user_not_found:
    case Code::file_error:
    case Code::insufficient_resources:
    case Code::snapshot_damaged:
    case Code::snapshot_incompatible:
    case Code::image_invalid:
    case Code::build_failed:
    case Code::registry_unreachable:
      return 422;
    case Code::unreachable:
    case Code::bad_peer:
    case Code::port_closed:
      return 502;
    case Code::timeout:
      return 504;
    case Code::disk_full:
      return 507;
    case Code::internal:
      break;
  }
  return 500;
}

json::object error_view(const Error& error) {
  return {{"code", name_of(error.code())}, {"message", error.what()}};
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

Task<std::string_view> Exchange::read_body() {
  if (!std::exchange(body_invited_, true)) co_await link_.http.invite_body(request_);
  co_return co_await link_.http.read_body();
}

Task<std::string> Exchange::read_whole_body() {
  if (request_.framing.length > kMaxJsonBytes)
    fail(Code::too_large, "the body is longer than {} bytes", kMaxJsonBytes);
  co_await link_.http.invite_body(request_);
  co_return co_await with_timeout(5min, "the request's body", link_.http.read_whole_body(kMaxJsonBytes));
}

Task<json::value> Exchange::read_json_value() {
  const std::string body = co_await read_whole_body();
  co_return body.empty() ? json::object() : parse_json(body);
}

http::Head Exchange::make_head(int status, std::string_view content_type, http::Framing framing) {
  status_ = status;
  keep_alive_ = request_.keep_alive && link_.http.body_was_read();
  http::Head head{.status = status, .keep_alive = keep_alive_, .headers = reply_headers, .framing = framing};
  if (!content_type.empty()) head.headers.add("Content-Type", content_type);
  // A guest's file must never be taken for a page of the API's origin.
  head.headers.add("X-Content-Type-Options", "nosniff");
  if (status == 401) head.headers.add("WWW-Authenticate", "Bearer");
  return head;
}

Task<> Exchange::reply(int status, std::string_view content_type, std::string_view body) {
  const http::Head head = make_head(status, content_type, {http::Framing::sized, body.size()});
  co_await link_.http.write_head(head, request_.method == "HEAD" ? "" : body);
  finished_ = true;
}

Task<> Exchange::reply(int status, const json::value& body) {
  co_await reply(status, "application/json", json_line(body));
}

Task<> Exchange::reply_no_content() {
  co_await link_.http.write_head(make_head(204, "", {}));
  finished_ = true;
}

Task<> Exchange::reply_error(const Error& error) {
  json::object body = error_view(error);
  if (status_ == 0) {
    co_await reply(http_status_of(error.code()), body);
  } else if (sending_lines_) {
    body["type"] = "error";
    co_await write_line(body);
  } else if (!relaying_) {
    // A chunk that is announced and never sent: every client sees a broken stream, and ours can read why.
    co_await link_.socket.write(fmt::format("1;error={}\r\n", percent_encode(error.what())));
  }
}

Task<> Exchange::begin_stream(std::string_view content_type) {
  // Without chunks, a stream that broke would look complete.
  if (request_.http_1_0) fail(Code::invalid_request, "this route streams its reply, which needs HTTP/1.1");
  sending_lines_ = content_type == kJsonLines;
  co_await link_.http.write_head(make_head(200, content_type, {http::Framing::chunked}));
}

Task<> Exchange::begin_relay(http::Head head) {
  status_ = head.status;
  relaying_ = true;
  head.keep_alive = keep_alive_ = request_.keep_alive && link_.http.body_was_read() && head.upgrade.empty();
  co_await link_.http.write_head(head);
}

Task<> Exchange::write_line(const json::value& line) { co_await write(json_line(line)); }

Task<> Exchange::end_stream() {
  co_await link_.http.end_body();
  finished_ = true;
}

Task<> Exchange::send_download(std::string_view content_type,
                               std::function<Task<std::string_view>()> source) {
  co_await begin_stream(content_type);
  co_await while_connected(pass_on(source, *this));
}

Task<> Exchange::while_connected(Task<> work) {
  if (!co_await race(std::move(work), wait_for_hangup(link_.socket.io())))
    fail(Code::unreachable, "the client has gone");
}

}  // namespace airlock::daemon
