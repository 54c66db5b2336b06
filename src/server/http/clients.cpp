#include "server/http/clients.h"

#include <algorithm>

#include <sys/socket.h>

#include "base/error.h"

namespace airlock::server {
namespace {

// No project can have these names.
constexpr const char* kStrangers = "(strangers)";
constexpr const char* kLeaving = "(leaving)";

}  // namespace

Clients::ConnectionSlot::ConnectionSlot(Clients& clients, int socket) : clients_(clients), socket_(socket) {
  if (auto& strangers = clients.shares_[kStrangers].seats; strangers.size() >= kMaxStrangers) {
    ConnectionSlot& oldest = *strangers.front();
    // Its own coroutine notices, and ends.
    ::shutdown(oldest.socket_, SHUT_RDWR);
    oldest.leave();
    oldest.join(kLeaving);
  }
  join(kStrangers);
}

Clients::ConnectionSlot::~ConnectionSlot() { leave(); }

void Clients::ConnectionSlot::join(const std::string& share) {
  auto& seats = clients_.shares_[share_ = share].seats;
  place_ = seats.insert(seats.end(), this);
}

void Clients::ConnectionSlot::leave() {
  give_back_bytes();
  clients_.shares_[share_].seats.erase(place_);
}

void Clients::ConnectionSlot::move_to(const std::string& share, std::vector<std::string> keys) {
  if (share != share_ && clients_.shares_[share].seats.size() >= clients_.max_for_each_) {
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
    for (const ConnectionSlot* slot : share.seats) {
      if (std::ranges::count(slot->keys_, key) > 0) ::shutdown(slot->socket_, SHUT_RDWR);
    }
  }
}

size_t Clients::count() const {
  size_t total = 0;
  for (const auto& [name, share] : shares_) total += share.seats.size();
  return total;
}

}  // namespace airlock::server
