#include "gateway/replies/reply_filter.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "gateway/http/decoder.h"

namespace airlock::gateway {
namespace {

using http::Framing;
using Length = TokenFields::Length;

// Room for a cookie that the same reply sets, and which is not known when the range is asked for.
constexpr size_t kLeastMargin = 4 * kKiB;

// For a body that is no longer the bytes that the origin has sent.
void remove_digests(http::Headers& headers) {
  for (const char* name :
       {"Content-MD5", "Content-Digest", "x-ms-content-crc64", "x-amz-checksum-crc32",
        "x-amz-checksum-crc32c", "x-amz-checksum-crc64nvme", "x-amz-checksum-sha1", "x-amz-checksum-sha256"})
    headers.remove(name);
}

// As gRPC-Web and Connect can have them. For gRPC itself, each message says whether it is.
bool has_compressed_messages(const http::Head& reply) {
  return !is_grpc(reply) &&
         std::ranges::any_of(std::array{"grpc-encoding", "Connect-Content-Encoding"}, [&](const char* name) {
           return !equal_ignoring_case(reply.headers.get(name).value_or("identity"), "identity");
         });
}

bool is_same_object(const http::Head& one, const http::Head& other) {
  return std::ranges::all_of(std::array{"ETag", "Last-Modified", "Content-Encoding"}, [&](const char* name) {
    return one.headers.get(name) == other.headers.get(name);
  });
}

}  // namespace

void ReplyFilter::prepare(http::Head& request) {
  request.headers.set("Accept-Encoding", "identity");
  request.headers.remove("Sec-WebSocket-Extensions");
  for (const char* name : {"grpc-accept-encoding", "Connect-Accept-Encoding"}) {
    if (request.headers.get(name)) request.headers.set(name, "identity");
  }
  if (is_grpc(request)) request.headers.set("grpc-accept-encoding", "identity");
  // A token's field can be recognised only if the body is read from its start.
  if (whole_object_for_ || (secrets_.may_be_issued_tokens() && !request.framing.has_body()))
    return WidenedRange::remove_from(request);
  // With a body, a Range header may say where an upload belongs.
  if (request.framing.has_body() || (request.method != "GET" && request.method != "POST")) return;
  size_t margin = kLeastMargin;
  // Line breaks can make the echo of a secret longer than the secret.
  for (const auto& mask : secrets_.masks())
    margin = std::max(margin, kMostBytesPerWrappedDigit * mask.secret.size());
  range_ = WidenedRange::apply(request, margin);
  may_repeat_ = request.method == "GET";
}

bool ReplyFilter::open(http::Head reply) {
  head_ = std::move(reply);
  end_is_doubtful_ = head_.framing.kind == Framing::until_close;
  const bool encoded = !content_coding(head_).empty();
  if (head_.framing.has_body() && is_range_of_bytes(head_, range_.has_value())) {
    if (!range_ || whole_object_for_ || (!may_repeat_ && needs_whole_object()))
      fail(Code::bad_peer, "the reply is only a part of an object, so it cannot be checked for secrets");
    if (needs_whole_object()) {
      whole_object_for_ = head_;
      return false;
    }
    choose_part(ContentRange::of(head_));
  } else if (whole_object_for_ && head_.status == 200 && is_same_object(head_, *whole_object_for_)) {
    const auto total = ContentRange::of(*whole_object_for_).total;
    if (total > 0U && (head_.framing.kind != Framing::sized || head_.framing.length == total))
      choose_part({0, *total, total});
  }
  if (has_compressed_messages(head_))
    fail(Code::bad_peer, "the reply's messages are compressed, so they cannot be checked for secrets");
  secrets_.seal_headers(head_.headers);

  const bool sized = head_.framing.kind == Framing::sized && head_.framing.has_body();
  const bool wants_start = encoded ? sized || part_
                                   : sized && !part_ && head_.framing.length <= gather_limit_ &&
                                         secrets_.token_sealer(head_, Length::any);
  if (!wants_start || finished_) decide_head();
  return true;
}

// A body can be decoded, and its token fields recognised, only from its start.
bool ReplyFilter::needs_whole_object() {
  return !content_coding(head_).empty() ||
         (ContentRange::of(head_).first > 0 && secrets_.token_sealer(head_, Length::same));
}

void ReplyFilter::choose_part(const ContentRange& sent) {
  position_ = sent.first;
  sent_end_ = sent.end;
  part_ = range_.value().guests_part(sent);
  if (part_) return;
  head_ = {.status = 416,
           .headers = {{"Content-Range", fmt::format("bytes */{}", sent.total.value_or(sent.end))}},
           .framing = {Framing::sized, 0}};
  finished_ = true;
}

Screening ReplyFilter::screening(Length length) {
  return {secrets_.scrubber(), secrets_.token_sealer(head_, length), end_is_doubtful_};
}

void ReplyFilter::decide_head() {
  const std::string coding = head_.framing.has_body() ? content_coding(head_) : "";
  if (head_.status == 101) {
    body_ = websocket_filter(secrets_.scrubber());
  } else if (!coding.empty()) {
    decide_head_of_encoded(coding);
  } else if (const auto framing = message_framing(head_)) {
    body_ = message_filter(*framing, secrets_.scrubber());
  } else if (input_ended_) {
    // The whole body is here, so tokens get placeholders that work, and the length can follow.
    if (secrets_.seal_tokens_in(head_, gathered_)) remove_digests(head_.headers);
    head_.framing.length = gathered_.size();
    body_ = plain_filter({secrets_.scrubber()});
  } else {
    body_ =
        plain_filter(screening(head_.framing.kind == Framing::sized || part_ ? Length::same : Length::any));
  }
  if (part_) describe_part();
  secrets_.scrub(head_.headers);
  head_.reason = secrets_.scrub(head_.reason);
}

// A download with nothing to hide stays as it is, and so keeps its length, its ranges and its checksums.
void ReplyFilter::decide_head_of_encoded(const std::string& coding) {
  if (!gathered_.empty() && is_clean(coding, screening(Length::any), gathered_, input_ended_)) {
    body_ = verifying_filter(coding, screening(Length::any));
    return;
  }
  body_ = decoding_filter(coding, screening(Length::any));
  part_.reset();
  remove_digests(head_.headers);
  for (const char* name : {"Content-Encoding", "Accept-Ranges"}) head_.headers.remove(name);
  head_.framing = {Framing::chunked};
}

void ReplyFilter::describe_part() {
  const auto [first, end, total] = part_.value();
  head_.status = 206;
  head_.reason.clear();
  head_.framing = {Framing::sized, end - first};
  head_.headers.set("Content-Range",
                    fmt::format("bytes {}-{}/{}", first, end - 1, total ? std::to_string(*total) : "*"));
  remove_digests(head_.headers);
}

void ReplyFilter::give(std::string_view piece) {
  input_ended_ = piece.empty();
  if (body_) {
    input_ = piece;
    return;
  }
  gathered_ += piece;
  if (!input_ended_ && gathered_.size() <= gather_limit_) return;
  decide_head();
  input_ = gathered_;
}

std::string ReplyFilter::cut_to_part(std::string bytes) {
  if (!part_) return bytes;
  const uint64_t start = std::exchange(position_, position_ + bytes.size());
  const uint64_t first = std::clamp(part_->first, start, position_);
  return bytes.substr(first - start, std::clamp(part_->end, start, position_) - first);
}

std::optional<std::string> ReplyFilter::next() {
  if (is_complete() || !body_) return std::nullopt;
  if (!input_.empty() || body_->has_more()) return cut_to_part(body_->take(input_));
  std::string().swap(gathered_);
  if (!input_ended_) return std::nullopt;

  std::string rest = body_->finish();
  if (part_ && position_ + rest.size() < sent_end_)
    fail(Code::bad_peer, "the reply is shorter than its range");
  finished_ = true;
  return cut_to_part(std::move(rest));
}

}  // namespace airlock::gateway
