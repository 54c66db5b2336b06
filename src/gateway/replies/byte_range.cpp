#include "gateway/replies/byte_range.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::gateway {
namespace {

// Azure's storage prefers its own header, so that one comes first.
constexpr auto kRangeHeaders = std::to_array<std::string_view>({"x-ms-range", "Range"});
// A range that starts within this is read from the object's start, which saves a second request if the reply
// has to be searched for tokens.
constexpr uint64_t kNearStart = 64 * kKiB;
// No object is this large, and a margin can be added to it.
constexpr uint64_t kLargestOffset = uint64_t{1} << 62;

std::optional<uint64_t> parse_offset(std::string_view text) {
  const auto offset = parse_integer<uint64_t>(trim(text));
  return offset ? std::optional(std::min(*offset, kLargestOffset)) : std::nullopt;
}

bool names_bytes(std::string_view header) { return to_lower(trim(header)).starts_with("bytes"); }

}  // namespace

bool is_range_of_bytes(const http::Head& reply, bool were_bytes_asked_for) {
  const auto header = reply.headers.get("Content-Range");
  if (reply.status != 206) return were_bytes_asked_for && reply.status == 200 && header;
  if (were_bytes_asked_for || (header && names_bytes(*header))) return true;
  // Lists come as JSON, and some of their servers name no unit.
  const std::string type = to_lower(reply.headers.get("Content-Type").value_or(""));
  return !contains(type, "json") || contains(type, "multipart");
}

ContentRange ContentRange::of(const http::Head& reply) {
  const std::string_view header = trim(reply.headers.get("Content-Range").value_or(""));
  const auto [span, total] =
      cut(names_bytes(header) ? header.substr(std::min<size_t>(6, header.size())) : "", '/');
  const auto [first_text, last_text] = cut(span, '-');
  const auto first = parse_offset(first_text);
  const auto last = parse_offset(last_text.value_or(""));
  const ContentRange range{first.value_or(0), last.value_or(0) + 1, parse_offset(total.value_or(""))};
  if (!first || !last || *last < *first || range.total.value_or(range.end) < range.end ||
      (reply.framing.kind == http::Framing::sized && reply.framing.length != range.end - range.first))
    fail(Code::bad_peer, "the reply is not one range of bytes, so it cannot be checked for secrets");
  return range;
}

std::optional<WidenedRange> WidenedRange::parse(std::string_view header, uint64_t margin) {
  const auto [first, last] = cut(cut(header, '=').after.value_or(""), '-');
  WidenedRange range;
  range.margin_ = margin;
  range.first_ = parse_offset(first);
  const auto second = parse_offset(last.value_or(""));
  if (!last || (!range.first_ && !trim(first).empty()) || (!second && !trim(*last).empty()))
    return std::nullopt;
  if (range.first_ ? second && second < range.first_ : !second) return std::nullopt;
  if (range.first_) {
    range.last_ = second;
  } else {
    range.suffix_ = second.value();
  }
  return range;
}

std::string WidenedRange::widened() const {
  if (!first_) return fmt::format("bytes=-{}", suffix_ + margin_ + kNearStart);
  return fmt::format("bytes={}-{}", *first_ < kNearStart + margin_ ? 0 : *first_ - margin_,
                     last_ ? std::to_string(*last_ + margin_) : "");
}

std::optional<WidenedRange> WidenedRange::apply(http::Head& request, uint64_t margin) {
  for (const auto name : kRangeHeaders) {
    const auto header = request.headers.get(name);
    if (!header || !names_bytes(*header)) continue;
    const auto range = parse(*header, margin);
    remove_from(request);
    if (range) request.headers.set(name, range->widened());
    return range;
  }
  return std::nullopt;
}

void WidenedRange::remove_from(http::Head& request) {
  for (const auto name : kRangeHeaders) request.headers.remove(name);
  // They ask for a checksum of the range, which would cover the margins too.
  for (const char* name : {"x-ms-range-get-content-md5", "x-ms-range-get-content-crc64"})
    request.headers.remove(name);
}

std::optional<ContentRange> WidenedRange::guests_part(const ContentRange& sent) const {
  // An origin that names no total has reached the end if it stops short of what it was asked for.
  const bool reaches_end = sent.total ? sent.end == *sent.total : !last_ || sent.end <= *last_ + margin_;
  const uint64_t size = sent.total.value_or(reaches_end ? sent.end : 2 * kLargestOffset);
  const uint64_t first = first_.value_or(size - std::min(size, suffix_));
  if (first >= size) return std::nullopt;

  const uint64_t checked_from = sent.first == 0 ? 0 : sent.first + margin_;
  const uint64_t checked_to = reaches_end ? sent.end : sent.end - std::min(sent.end, margin_);
  const uint64_t end = std::min(last_ ? *last_ + 1 : size, checked_to);
  if (first < checked_from || end <= first)
    fail(Code::bad_peer,
         "the origin sent another range than it was asked for, so it cannot be checked for secrets");
  return ContentRange{first, end, sent.total};
}

}  // namespace airlock::gateway
