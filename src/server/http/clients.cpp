#include "server/http/clients.h"

#include <algorithm>

#include <sys/socket.h>

#include "base/error.h"

namespace airlock::server {
namespace {

// No project can have these names.
constexpr const char* kUnauthenticated = "(unauthenticated)";
constexpr const char* kLeaving = "(leaving)";

}  // namespace

Clients::ConnectionSlot::ConnectionSlot(Clients& clients, int socket) : clients_(clients), socket_(socket) {
  if (auto& unauthenticated = clients.shares_[kUnauthenticated].slots;
      unauthenticated.size() >= kMaxUnauthenticated) {
    ConnectionSlot& oldest = *unauthenticated.front();
    // Its own coroutine notices, and ends.
    ::shutdown(oldest.socket_, SHUT_RDWR);
    oldest.leave();
    oldest.join(kLeaving);
  }
  join(kUnauthenticated);
}

Clients::ConnectionSlot::~ConnectionSlot() { leave(); }

void Clients::ConnectionSlot::join(const std::string& share) {
  auto& slots = clients_.shares_[share_ = share].slots;
  place_ = slots.insert(slots.end(), this);
}

void Clients::ConnectionSlot::leave() {
  give_back_bytes();
  clients_.shares_[share_].slots.erase(place_);
}

void Clients::ConnectionSlot::move_to(const std::string& share, std::vector<std::string> keys) {
  if (share != share_ && clients_.shares_[share].slots.size() >= clients_.max_for_each_) {
    fail(Code::too_many_requests,
         "this project has {} connections open, which is this host's max_project_connections: "
         "close some, and try again",
         clients_.max_for_each_);
  }
  leave();
  join(share);
  keys_ = std::move(keys);
}

bool Clients::ConnectionSlot::take_bytes(size_t count) {
  size_t& taken = clients_.shares_[share_].bytes;
  if (count > kMaxBufferedBytes - taken) return false;
  taken += count;
  bytes_ += count;
  return true;
}

void Clients::ConnectionSlot::give_back_bytes() {
  clients_.shares_[share_].bytes -= std::exchange(bytes_, 0);
}

void Clients::cut_off(const std::string& key) {
  for (const auto& [name, share] : shares_) {
    for (const ConnectionSlot* slot : share.slots) {
      if (std::ranges::count(slot->keys_, key) > 0) ::shutdown(slot->socket_, SHUT_RDWR);
    }
  }
}

size_t Clients::count() const {
  size_t total = 0;
  for (const auto& [name, share] : shares_) total += share.slots.size();
  return total;
}

}  // namespace airlock::server
