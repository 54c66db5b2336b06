#include "server/e2b/request_bodies.h"

#include "base/units.h"

namespace airlock::server::e2b {

Gunzip::Gunzip(service::AsyncSource source) : source_(std::move(source)), output_(128 * kKiB, '\0') {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  if (inflateInit2(&stream_, kGzipWindow) != Z_OK) fail(Code::internal, "cannot start zlib");
}

Task<std::string_view> Gunzip::read() {
  for (;;) {
    stream_.next_out = reinterpret_cast<Bytef*>(output_.data());
    stream_.avail_out = output_.size();
    const bool has_input = stream_.avail_in > 0;
    const int result = inflate(&stream_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
      fail(Code::invalid_request, "the body is not gzip");
    // Another member may follow.
    if (result == Z_STREAM_END) inflateReset(&stream_);
    at_boundary_ = result == Z_STREAM_END || (at_boundary_ && !has_input);
    if (stream_.avail_out < output_.size())
      co_return std::string_view(output_).substr(0, output_.size() - stream_.avail_out);
    if (stream_.avail_in > 0) continue;
    const std::string_view piece = co_await source_();
    if (piece.empty() && !at_boundary_) fail(Code::invalid_request, "the body's gzip is cut off");
    if (piece.empty()) co_return piece;
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(std::to_address(piece.begin())));
    stream_.avail_in = piece.size();
  }
}

StringMap parameters_of(std::string_view header) {
  StringMap parameters;
  for (auto rest = cut(header, ';').after; rest;) {
    const auto [name, text] = cut(*rest, '=');
    std::string_view tail = trim(text.value_or(""));
    std::string value(trim(cut(tail, ';').before));
    if (tail.starts_with('"')) {
      value.clear();
      for (tail.remove_prefix(1); !tail.empty() && tail[0] != '"'; tail.remove_prefix(1)) {
        if (tail.starts_with("\\\\") || tail.starts_with("\\\"")) tail.remove_prefix(1);
        value += tail[0];
      }
      // As browsers and the SDKs write one.
      replace_all(value, "%22", "\"");
    }
    parameters[to_lower(trim(name))] = value;
    rest = cut(tail, ';').after;
  }
  return parameters;
}

FormReader::FormReader(service::AsyncSource source, std::string_view content_type)
    : source_(std::move(source)) {
  const std::string boundary = parameters_of(content_type)["boundary"];
  if (boundary.empty() || boundary.size() > 256) fail(Code::invalid_request, "the form has no boundary");
  delimiter_ = "\r\n--" + boundary;
}

Task<> FormReader::fill() {
  const std::string_view piece = co_await source_();
  if (piece.empty()) fail(Code::invalid_request, "the form is cut off");
  buffer_ += piece;
}

Task<std::string_view> FormReader::read() {
  buffer_.erase(0, std::exchange(consumed_, 0));
  while (buffer_.find(delimiter_) == std::string::npos && buffer_.size() <= delimiter_.size())
    co_await fill();
  const size_t end = buffer_.find(delimiter_);
  // What may be the start of a delimiter waits for more.
  consumed_ = end != std::string::npos ? end : buffer_.size() - delimiter_.size();
  co_return std::string_view(buffer_).substr(0, consumed_);
}

Task<std::optional<StringMap>> FormReader::next_part() {
  while (!(co_await read()).empty()) {
  }
  while (buffer_.size() < delimiter_.size() + 2) co_await fill();
  if (buffer_.substr(delimiter_.size(), 2) == "--") {
    while (!(co_await source_()).empty()) {
    }
    co_return std::nullopt;
  }
  size_t end = 0;
  while ((end = buffer_.find("\r\n\r\n", delimiter_.size())) == std::string::npos) {
    if (buffer_.size() > 64 * kKiB)
      fail(Code::invalid_request, "the headers of a part of the multipart form are too long");
    co_await fill();
  }
  consumed_ = end + 4;
  for (const auto line : split(std::string_view(buffer_).substr(0, end), '\n')) {
    const auto [name, value] = cut(line, ':');
    if (value && equal_ignoring_case(name, "Content-Disposition")) co_return parameters_of(*value);
  }
  co_return StringMap();
}

}  // namespace airlock::server::e2b
