// Readers for the forms that an upload comes in. Each takes constant memory, and throws invalid_request.
#pragma once

#include <zlib.h>

#include "service/sandboxes/sandbox.h"

namespace airlock::server::e2b {

class Gunzip {
 public:
  explicit Gunzip(service::AsyncSource source);
  Gunzip(const Gunzip&) = delete;
  Gunzip& operator=(const Gunzip&) = delete;
  ~Gunzip() { inflateEnd(&stream_); }

  // Empty at the end.
  Task<std::string_view> read();

 private:
  service::AsyncSource source_;
  z_stream stream_{};
  std::string output_;
  bool at_boundary_ = true;
};

// multipart/form-data, by RFC 7578.
class FormReader {
 public:
  FormReader(service::AsyncSource source, std::string_view content_type);

  // Skips what is left of the last part, and returns the next one's parameters, such as "name". Empty at the
  // end.
  Task<std::optional<StringMap>> next_part();
  // Empty at the end of the part.
  Task<std::string_view> read();

 private:
  Task<> fill();

  service::AsyncSource source_;
  std::string delimiter_;
  std::string buffer_ = "\r\n";  // So that the first delimiter looks like the others.
  size_t consumed_ = 0;
};

// Those of a header such as: form-data; name="a".
StringMap parameters_of(std::string_view header);

}  // namespace airlock::server::e2b
