#include "shim/egress/token_meter.h"

#include "base/random.h"

namespace airlock::shim {
namespace {

constexpr Duration kLongestWaitForStorage = 5s;
// Long enough for a daemon to restart.
constexpr Duration kLongestWaitForCheck = 30s;

}  // namespace

void TokenMeter::take(const wire::ReportTokens& report) {
  policy::add_tokens(reading_.charged, report.model, report.charge);
  under_way_.erase(report.call);
  if (under_way_.size() >= wire::kMaxFlows) fail(Code::bad_peer, "it has too many calls to models under way");
  if (report.pending != policy::TokenCount())
    under_way_[report.call] = {.model = report.model.substr(0, 256), .pending = report.pending};
  publish();
}

void TokenMeter::charge_pending() {
  if (under_way_.empty()) return;
  for (const auto& [call, report] : std::exchange(under_way_, {}))
    policy::add_tokens(reading_.charged, report.model, report.pending);
  publish();
}

void TokenMeter::publish() {
  if (reading_.meter.empty()) reading_.meter = random_id();
  reading_.pending.clear();
  for (const auto& [call, report] : under_way_)
    policy::add_tokens(reading_.pending, report.model, report.pending);
  health_.set_tokens(reading_);
}

Task<> TokenMeter::wait_for_confirmation(uint64_t wait) {
  publish();
  while (confirmed_.latest_wait < wait) co_await confirmation_came_.wait();
}

Task<> TokenMeter::wait_until_stored() {
  co_await race(wait_for_confirmation(++reading_.latest_wait), sleep_for(kLongestWaitForStorage));
}

Task<> TokenMeter::check_budget() {
  reading_.latest_check = ++reading_.latest_wait;
  if (!co_await race(wait_for_confirmation(reading_.latest_check), sleep_for(kLongestWaitForCheck)))
    fail(Code::insufficient_resources,
         "the sandbox's token budget cannot be checked, since no daemon answers");
  if (confirmed_.refusal) throw Error(Code::forbidden, *confirmed_.refusal);
}

void TokenMeter::confirm(const wire::ConfirmReading& confirmation) {
  if (confirmation.latest_wait < confirmed_.latest_wait) return;
  confirmed_ = confirmation;
  confirmation_came_.notify_all();
}

}  // namespace airlock::shim
