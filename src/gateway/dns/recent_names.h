// The names that the guest has lately looked up. Raw TCP names no host, so only these can tell a user which
// rule a refused connection lacks.
#pragma once

#include <algorithm>
#include <deque>

#include "policy/address.h"

namespace airlock::gateway {

class RecentNames {
 public:
  void add(const policy::Address& address, std::string name) {
    newest_first_.emplace_front(address, std::move(name));
    if (newest_first_.size() > kMostKept) newest_first_.pop_back();
  }

  // The latest that was answered with this address.
  std::optional<std::string> name_of(const policy::Address& address) const {
    const auto found = std::ranges::find(newest_first_, address, &Answer::first);
    return found != newest_first_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  using Answer = std::pair<policy::Address, std::string>;
  static constexpr size_t kMostKept = 256;

  std::deque<Answer> newest_first_;
};

}  // namespace airlock::gateway
