#include "client/response.h"

namespace airlock::client {
namespace {

[[noreturn]] void throw_daemon_error(const json::value& body) {
  Code code = Code::internal;
  boost::describe::enum_from_string(body.at("code").as_string().c_str(), code);
  const std::string message(body.at("message").as_string());
  // As for a daemon that restarts, the same call may work again in a moment.
  if (code == Code::unavailable) throw ConnectionLost(message);
  throw Error(code, message);
}

}  // namespace

Response::Response(Connection connection) : connection_(std::move(connection)) {
  std::optional<http::Head> head;
  while (!(head = parser_.parse_head(input_))) {
    if (!fill()) throw ConnectionLost("the daemon closed the connection without a reply");
  }
  headers_ = head->headers;
  if (head->status < 300) return;
  if (head->headers.get("Content-Type") != "application/json") {
    const std::string answer = fmt::format("{} {}", head->status, printable(head->reason));
    if (head->status >= 502 && head->status <= 504)
      throw ConnectionLost("a proxy cannot reach the daemon: it answered " + answer);
    fail(Code::bad_peer, "the server is not an Airlock daemon: it answered {}", answer);
  }
  throw_daemon_error(read_json());
}

bool Response::fill() {
  const size_t count = connection_.receive(input_.prepare(size_t{128} << 10));
  input_.commit(count);
  return count > 0;
}

std::string_view Response::read() {
  for (;;) {
    if (const auto piece = parser_.parse_body(input_)) return *piece;
    if (fill()) continue;
    const auto reason = percent_decode(cut(parser_.chunk_extension(), '=').after.value_or("")).value_or("");
    if (reason.empty()) throw ConnectionLost("the stream from the daemon broke off");
    throw Error(Code::unreachable, reason);
  }
}

void Response::read_to(const std::function<void(std::string_view)>& sink) {
  for (auto piece = read(); !piece.empty(); piece = read()) sink(piece);
}

json::value Response::read_json() {
  std::string body;
  read_to([&](std::string_view piece) { body += piece; });
  return body.empty() ? json::value() : parse_json(body);
}

std::optional<json::value> Response::read_line() {
  size_t end = 0;
  while ((end = partial_line_.find('\n')) == std::string::npos) {
    const std::string_view piece = read();
    if (piece.empty()) return std::nullopt;
    partial_line_ += piece;
  }
  json::value line = parse_json(std::string_view(partial_line_).substr(0, end));
  partial_line_.erase(0, end + 1);
  const json::value* type = line.as_object().if_contains("type");
  if (type != nullptr && *type == "error") throw_daemon_error(line);
  return line;
}

void Response::wait_until_closed() {
  while (fill()) {
  }
}

}  // namespace airlock::client
