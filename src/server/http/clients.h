// The TCP connections that are open, and what each may take. Every project has a share of its own, so a
// client can starve only its own project. Those that have shown no key or token share one more, where the
// oldest gives way to a newcomer, so that nobody can lock others out by holding connections open.
#pragma once

#include <list>
#include <map>
#include <string>
#include <vector>

#include "base/units.h"

namespace airlock::server {

inline constexpr size_t kMaxUnauthenticated = 512;
// For requests' bodies and commands' output that are held whole.
inline constexpr size_t kMaxBufferedBytes = 256 * kMiB;

class Clients {
 public:
  // A connection's place, among the unauthenticated ones at first. The socket must outlive it.
  class ConnectionSlot {
   public:
    ConnectionSlot(Clients& clients, int socket);
    ConnectionSlot(const ConnectionSlot&) = delete;
    ConnectionSlot& operator=(const ConnectionSlot&) = delete;
    ~ConnectionSlot();

    // It is cut off when any of `keys` is removed. Throws too_many_requests.
    void move_to(const std::string& share, std::vector<std::string> keys);
    // Returns false, having taken nothing, if the share has not that much left.
    bool take_bytes(size_t count);
    void give_back_bytes();

   private:
    friend class Clients;
    void join(const std::string& share);
    void leave();

    Clients& clients_;
    int socket_;
    std::string share_;
    std::list<ConnectionSlot*>::iterator place_;
    std::vector<std::string> keys_;
    size_t bytes_ = 0;
  };

  explicit Clients(size_t max_for_each) : max_for_each_(max_for_each) {}

  void cut_off(const std::string& key);
  size_t count() const;

 private:
  struct Share {
    std::list<ConnectionSlot*> slots;  // Oldest first.
    size_t bytes = 0;
  };

  size_t max_for_each_;
  std::map<std::string, Share> shares_;
};

}  // namespace airlock::server
