// A blocking client of the REST API. Each call has its own connection, so threads can share a client.
#pragma once

#include <atomic>

#include "archive/tar.h"
#include "client/response.h"

namespace airlock::client {

class Client {
 public:
  static Client for_socket(Path socket);
  // `url` is http://HOST[:PORT], or the same with https, where `authorities` can stand in for the system's.
  static Client for_url(std::string_view url, std::optional<std::string> key,
                        const std::optional<Path>& authorities);

  // Of one that was made with for_url.
  std::string url() const { return (tls_ ? "https://" : "http://") + authority(); }
  bool is_local() const { return !socket_.empty(); }
  // Whether this client, or a copy of it, has ever reached its daemon.
  bool has_connected() const { return *has_connected_; }

  // A client whose every call has this header too, if there is a value.
  Client with_header(std::string_view name, const std::optional<std::string>& value) const;

  // A null body is no body.
  Response open(std::string_view method, std::string_view target, const json::value& body = {}) const;
  json::value call(std::string_view method, std::string_view target, const json::value& body = {}) const;
  // Sends what `produce` writes, as it writes it.
  json::value upload(std::string_view method, std::string_view target,
                     const std::function<void(const ByteSink&)>& produce) const;
  Response open_upload(std::string_view method, std::string_view target,
                       const std::function<void(const ByteSink&)>& produce) const;
  // Switches a connection to plain TCP.
  Response::Remainder tunnel(std::string_view target) const;
  // All pages of a list.
  json::array list(std::string_view target) const;
  // The same, for one that need not fit in memory.
  void for_each(std::string_view target, const std::function<void(const json::value&)>& take) const;

 private:
  std::string authority() const;
  Fd open_socket() const;
  Connection connect() const;
  http::Head head_for(std::string_view method, std::string_view target, http::Framing framing) const;

  Path socket_;
  std::string host_;
  uint16_t port_ = 0;
  std::shared_ptr<SSL_CTX> tls_;
  http::Headers headers_;
  std::shared_ptr<std::atomic<bool>> has_connected_ = std::make_shared<std::atomic<bool>>();
};

// "/v1/sandboxes/ID", with the id escaped.
std::string sandbox_path(std::string_view id);
std::string snapshot_path(std::string_view id);
std::string command_path(std::string_view sandbox, std::string_view command);
// Adds an escaped query parameter.
std::string with_parameter(std::string_view target, std::string_view name, std::string_view value);

}  // namespace airlock::client
