// Charges one call to a model's API with the tokens that it uses, and holds it to the sandbox's budget.
#pragma once

#include "gateway/context.h"
#include "gateway/providers/provider_guard.h"
#include "gateway/recording.h"
#include "policy/protocols/model_usage.h"

namespace airlock::gateway {

class CallMeter {
 public:
  // `guard` may be null. It, the context and the record must outlive this.
  CallMeter(Context& context, policy::ModelCall call, const ProviderGuard* guard, http::Framing framing,
            Recording& record)
      : context_(context), call_(std::move(call)), guard_(guard), framing_(framing), record_(record) {}
  CallMeter(const CallMeter&) = delete;
  CallMeter& operator=(const CallMeter&) = delete;
  // Charges what is left, however the call has ended.
  ~CallMeter();

  // Once the guard has seen the whole body: whether the path is only named like Anthropic's.
  bool is_for_another_api() const;
  // Throws if a budget is spent, or cannot be checked.
  Task<> admit();
  // Throws `forbidden` if there is a budget, and the reply will not say what the call has used.
  void require_countable();
  bool has_refused() const { return has_refused_; }
  policy::ModelApi api() const { return call_.api; }

  // Call it for each piece of the request's body, after the guard has seen that.
  void count_request(std::string_view piece);
  // The request is about to leave.
  void begin();
  // For a connection that the provider had closed before the request came.
  void note_never_received() { may_have_been_received_ = false; }
  void open_reply(const http::Head& reply);
  // Call it for each piece of the reply, and with an empty one at its end, before the guest gets that. Under
  // a budget, it waits at the reply's end until the charge is stored, so that no later call slips past it.
  Task<> read_reply(std::string_view piece);

 private:
  void decode_and_read(std::string_view piece);
  policy::TokenCount due() const;
  // What of the call is charged now: only what its reply has reported, or all that is due.
  enum class Charge : uint8_t { reported, all };
  wire::ReportTokens make_report(Charge charge);

  Context& context_;
  policy::ModelCall call_;
  const ProviderGuard* guard_;
  http::Framing framing_;  // Of the request.
  Recording& record_;
  uint64_t id_ = context_.uplink.new_id();
  bool has_refused_ = false;

  uint64_t request_bytes_ = 0;
  bool may_have_been_received_ = false;  // The whole request, by the provider.
  std::optional<SteadyClock::time_point> begun_;
  SteadyClock::time_point last_report_;
  int status_ = 0;
  bool is_stream_ = false;
  std::string coding_;
  std::optional<Decoder> decoder_;
  bool is_undecodable_ = false;
  std::optional<policy::UsageReader> reader_;
  bool is_whole_ = false;
  std::optional<std::string> model_;  // Once anything has been charged to it.
  policy::TokenCount charged_;
};

}  // namespace airlock::gateway
