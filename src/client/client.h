// A blocking client of the REST API. Each call has its own connection, so threads can share a client.
#pragma once

#include <atomic>

#include "api/routes.h"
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
  std::string url() const { return url_.scheme + "://" + url_.host_and_port(); }
  bool is_local() const { return !socket_.empty(); }
  // Whether this client, or a copy of it, has ever reached its daemon.
  bool has_connected() const { return *has_connected_; }

  // A client whose every call has this header too, if there is a value.
  Client with_header(std::string_view name, const std::optional<std::string>& value) const;

  // Each of these takes a route of api/routes.h with its arguments, such as api::kGetSandbox(id).
  template <class R>
  Response open(const api::Call<R>& call, const typename R::Body& body = {}) const {
    if constexpr (std::derived_from<typename R::Body, api::None>) {
      return send(call, {});
    } else {
      return send(call, api::given_fields(body));
    }
  }
  template <class R>
  typename R::Result call(const api::Call<R>& call, const typename R::Body& body = {}) const {
    return open(call, body).template read_as<typename R::Result>();
  }
  // Sends what `produce` writes, as it writes it.
  Response upload(const api::Target& target, const std::function<void(const ByteSink&)>& produce) const;
  // Switches a connection to plain TCP.
  Response::Remainder tunnel(const api::Target& target) const;
  // All pages of a list. The items stay JSON, so that the fields of a newer daemon can be printed too.
  json::array list(const api::Target& target) const;
  // The same, for a list that need not fit in memory.
  void for_each(const api::Target& target, const std::function<void(const json::value&)>& take) const;

 private:
  Connection connect() const;
  http::Head head_for(const api::Target& target, http::Framing framing) const;
  Response send(const api::Target& target, const json::object& body) const;

  Path socket_;
  Url url_;
  std::shared_ptr<X509_STORE> authorities_;  // Null without TLS.
  http::Headers headers_;
  std::shared_ptr<std::atomic<bool>> has_connected_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace airlock::client
