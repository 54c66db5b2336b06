#include "client/response.h"

namespace airlock::client {
namespace {

[[noreturn]] void throw_daemon_error(const json::value& body) {
  Code code = Code::internal;
  boost::describe::enum_from_string(body.at("code").as_string().c_str(), code);
  throw Error(code, std::string(body.at("message").as_string()));
}

}  // namespace

Response::Response(Fd socket) : socket_(std::move(socket)) {
  std::optional<http::Head> head;
  while (!(head = parser_.parse_head(input_))) {
    if (!fill()) fail(Code::unreachable, "the daemon closed the connection without a reply");
  }
  if (head->status < 300) return;
  if (head->headers.get("Content-Type") != "application/json") {
    fail(Code::bad_peer, "the server is not an Airlock daemon: it answered {} {}", head->status,
         printable(head->reason));
  }
  throw_daemon_error(read_json());
}

bool Response::fill() {
  try {
    const size_t count = read_some(socket_.get(), input_.prepare(size_t{128} << 10));
    input_.commit(count);
    return count > 0;
  } catch (const Error& error) {
    if (error.system_error() != ECONNRESET) throw;
    return false;
  }
}

std::string_view Response::read() {
  for (;;) {
    if (const auto piece = parser_.parse_body(input_)) return *piece;
    if (fill()) continue;
    const auto reason = percent_decode(cut(parser_.chunk_extension(), '=').after.value_or("")).value_or("");
    throw Error(Code::unreachable, reason.empty() ? "the stream from the daemon broke off" : reason);
  }
}

json::value Response::read_json() {
  std::string body;
  for (auto piece = read(); !piece.empty(); piece = read()) body += piece;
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
