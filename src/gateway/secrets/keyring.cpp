#include "gateway/secrets/keyring.h"

#include <algorithm>

#include "base/error.h"
#include "base/units.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxFormerValues = 8;
constexpr size_t kMaxEarnedValues = 16;
// Every request to their hosts holds all their spellings.
constexpr size_t kMaxEarnedBytes = 64 * kKiB;

}  // namespace

void Keyring::replace(std::vector<policy::Credential> fresh) {
  for (auto& credential : fresh) {
    credential.spellings.reset();
    credential.spellings = std::make_shared<std::vector<policy::Mask>>(policy::spellings_of(credential));
  }
  for (auto& old : std::exchange(credentials_, std::move(fresh))) {
    if (std::ranges::count(credentials_, old.value, &policy::Credential::value) > 0) continue;
    if (former_.size() >= kMaxFormerValues) former_.erase(former_.begin());
    former_.push_back(std::move(old));
  }
}

void Keyring::remember_earned(const policy::Credential& earned) {
  const bool is_known =
      std::erase_if(earned_, [&](const auto& old) { return old.value == earned.value; }) > 0;
  if (!is_known && suspicion.has_seen_overlap)
    fail(Code::forbidden,
         "the sandbox appears to have guessed at a cookie or a token, so it gets no new ones");
  earned_.push_back(earned);
  size_t bytes = 0;
  for (const auto& each : earned_) bytes += each.value.size();
  while (earned_.size() > kMaxEarnedValues || bytes > kMaxEarnedBytes) {
    bytes -= earned_.front().value.size();
    earned_.erase(earned_.begin());
  }
}

void Keyring::add_remembered_masks(std::vector<policy::Mask>& masks, const policy::Request& request) const {
  policy::add_masks(masks, former_, request);
  policy::add_masks(masks, earned_, request);
}

}  // namespace airlock::gateway
