// Outbound connections of the CLI, of setup and to an OpenID provider, through libcurl. It follows the usual
// proxy variables. All of this blocks.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include <curl/curl.h>

#include "base/error.h"
#include "base/os/fd.h"

namespace airlock {

class Curl {
 public:
  explicit Curl(const std::string& url);
  // libcurl keeps a pointer to the buffer for errors.
  Curl(const Curl&) = delete;
  Curl& operator=(const Curl&) = delete;

  template <class Value>
  void set(CURLoption option, Value value) {
    if (const CURLcode code = curl_easy_setopt(get(), option, value); code != CURLE_OK)
      fail(Code::internal, "cannot set up libcurl: {}", curl_easy_strerror(code));
  }
  CURL* get() const { return handle_.get(); }
  // Why the latest call has failed with this code.
  std::string describe(CURLcode code) const;

  struct Reply {
    long status = 0;
    std::string body;
  };
  // Sends the request, with these lines among its headers. Throws `unreachable` or too_large.
  Reply perform(const std::vector<std::string>& headers, size_t most_bytes);

 private:
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle_;
};

// For a URL of HTTP, HTTPS or a file. Throws `unreachable`.
void download(const std::string& url, const Path& file, uint64_t most_bytes);

}  // namespace airlock
