// A client of one S3 bucket. Its calls block, may come from any thread, and throw bucket_failed.
#pragma once

#include <mutex>

#include "base/os/sockets.h"
#include "net/url.h"

namespace airlock {
class Curl;
}

namespace airlock::store {

class Bucket {
 public:
  // `url` is s3://NAME[/PREFIX]. The endpoint, the region and the credentials come from the usual AWS_*
  // variables.
  explicit Bucket(std::string url);
  ~Bucket();

  const std::string& url() const { return url_; }
  void put(const std::string& key, std::string_view bytes);
  // Empty if there is no such object.
  std::optional<std::string> get(const std::string& key);
  bool has(const std::string& key);
  void remove(const std::string& key);

  // Where the latest reply came from, if the operator has named an endpoint.
  std::optional<SocketAddress> own_server();

 private:
  struct Reply {
    long status = 0;
    std::string body;
  };

  // A missing object is a reply, and any other failure is thrown after a few tries.
  Reply request(const std::string& method, const std::string& key, std::string_view body = {});
  Reply send(const std::string& method, const std::string& key, std::string_view body);

  std::string url_;
  Url endpoint_;
  std::string path_prefix_;
  bool has_own_endpoint_ = false;
  std::string region_;
  std::string key_id_;
  std::string secret_key_;
  std::optional<std::string> session_token_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Curl>> idle_;  // They keep their connections open.
  std::optional<SocketAddress> server_;
};

}  // namespace airlock::store
