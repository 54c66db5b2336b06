#include "gateway/providers/call_meter.h"

namespace airlock::gateway {
namespace {

constexpr Duration kProgressInterval = 1s;

}  // namespace

CallMeter::~CallMeter() {
  if (begun_) context_.uplink.report_tokens(make_report(Charge::all));
}

bool CallMeter::is_for_another_api() const {
  return call_.api == policy::ModelApi::anthropic && call_.model.empty() && !call_.uncountable &&
         guard_ != nullptr && guard_->model().empty() && !guard_->may_run_in_background();
}

void CallMeter::require_countable() {
  if (!context_.has_token_budget) return;
  const bool runs_later = guard_ != nullptr && guard_->may_run_in_background();
  if (!call_.uncountable && !runs_later) return;
  has_refused_ = true;
  fail(Code::forbidden, "the sandbox has a token budget, and the tokens of {} cannot be counted",
       call_.uncountable.value_or("a request that may run in the background"));
}

Task<> CallMeter::admit() {
  require_countable();
  if (!context_.has_token_budget) co_return;
  const auto error = co_await attempt(context_.uplink.check_budget());
  has_refused_ = error.has_value();
  if (error) throw Error(*error);
}

void CallMeter::count_request(std::string_view piece) {
  request_bytes_ += piece.size();
  may_have_been_received_ =
      piece.empty() || (framing_.kind == http::Framing::sized && request_bytes_ >= framing_.length);
  require_countable();
}

void CallMeter::begin() {
  if (call_.uncountable) return;
  begun_ = SteadyClock::now();
  context_.uplink.report_tokens(make_report(Charge::reported));
}

void CallMeter::open_reply(const http::Head& reply) {
  const std::string type = to_lower(reply.headers.get("Content-Type").value_or(""));
  status_ = reply.status;
  is_stream_ = contains(type, "stream");
  is_whole_ = !reply.framing.has_body();
  coding_ = content_coding(reply);
  reader_.emplace(type);
}

void CallMeter::decode_and_read(std::string_view piece) {
  policy::UsageReader& reader = reader_.value();
  if (coding_.empty()) return reader.feed(piece);
  try {
    if (!decoder_ && !is_undecodable_) decoder_.emplace(coding_);
    while (decoder_ && (!piece.empty() || decoder_->has_more())) reader.feed(decoder_->take(piece));
  } catch (const Error&) {
    is_undecodable_ = true;
    decoder_.reset();
  }
  reader.count_unreadable(piece.size());
}

Task<> CallMeter::read_reply(std::string_view piece) {
  if (!begun_) co_return;
  const bool had_report = reader_.value().usage().has_report;
  is_whole_ = piece.empty();
  decode_and_read(piece);
  const policy::ReplyUsage& usage = reader_.value().usage();
  if (!is_whole_ && !usage.has_ended) {
    if (usage.has_report != had_report || elapsed_since(last_report_) >= kProgressInterval)
      context_.uplink.report_tokens(make_report(Charge::reported));
  } else if (const auto report = make_report(Charge::all); report.charge != policy::TokenCount()) {
    if (context_.has_token_budget) co_return co_await context_.uplink.store_tokens(report);
    context_.uplink.report_tokens(report);
  }
}

policy::TokenCount CallMeter::due() const {
  const policy::ReplyUsage usage = reader_ ? reader_->usage() : policy::ReplyUsage();
  // A provider bills nothing for a request that it has refused, or never had.
  if (status_ >= 300 || (status_ == 0 && !may_have_been_received_)) return usage.reported;
  // Another API's route can have the name of a model's.
  const bool names_model =
      !call_.model.empty() || !usage.model.empty() || (guard_ != nullptr && !guard_->model().empty());
  if (!names_model && !usage.has_report && !is_stream_ && (is_whole_ || usage.has_ended)) return {};
  return policy::tokens_to_charge(usage, is_whole_,
                                  std::max(request_bytes_, guard_ != nullptr ? guard_->decoded_bytes() : 0),
                                  elapsed_since(begun_.value()));
}

wire::ReportTokens CallMeter::make_report(Charge charge) {
  last_report_ = SteadyClock::now();
  std::string model = model_.value_or(reader_ ? reader_->usage().model : "");
  if (model.empty() && guard_ != nullptr) model = guard_->model();
  if (model.empty()) model = call_.model;
  const policy::TokenCount all = due();
  const policy::TokenCount reported = reader_ ? reader_->usage().reported : policy::TokenCount();
  const policy::TokenCount more = policy::excess_over(charge == Charge::all ? all : reported, charged_);
  if (more != policy::TokenCount()) {
    charged_ = {charged_.input + more.input, charged_.output + more.output};
    model_ = model;
    record_->model = model;
    record_->tokens = charged_;
  }
  return {.call = id_, .model = model, .charge = more, .pending = policy::excess_over(all, charged_)};
}

}  // namespace airlock::gateway
