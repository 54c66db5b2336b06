#include "gateway/replies/scrubber.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace airlock::gateway {
namespace {

using Encoding = policy::Mask::Encoding;

// The bytes of nearly all keys, also when they are encoded.
constexpr std::string_view kUsualPunctuation = "-_+/=.%\\~*:|";

// The class of each byte value, as one bit of a set. Words are made of whole classes, so that what is held
// back does not show which bytes a secret has.
constexpr auto kByteClasses = [] {
  std::array<uint8_t, 256> classes{};
  for (size_t index = 0; index < classes.size(); ++index) {
    const char byte = static_cast<char>(index);
    if (is_letter(byte) || is_digit(byte) || kUsualPunctuation.find(byte) != std::string_view::npos) {
      classes[index] = 1;
    } else if (byte == '\r' || byte == '\n') {
      classes[index] = 2;
    } else {
      classes[index] = byte == ' ' || is_control(byte) ? 4 : 8;
    }
  }
  return classes;
}();

// Unlike string_view's, this skips ahead by up to the secret's length.
size_t find(std::string_view text, std::string_view secret, size_t from) {
  const void* found = ::memmem(text.data() + from, text.size() - from, secret.data(), secret.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

// How many of the secret's first bytes `text` ends with, short of all of them.
size_t overlap(std::string_view text, std::string_view secret) {
  size_t start = text.size() - std::min(text.size(), secret.size() - 1);
  for (; (start = text.find(secret.front(), start)) != std::string_view::npos; ++start) {
    if (secret.starts_with(text.substr(start))) return text.size() - start;
  }
  return 0;
}

// The length of a secret's start that neither chance nor guessing produces: eight bytes after its public
// prefix, or half of a short secret.
size_t unguessable_length(const policy::Mask& mask) {
  const size_t eight_bytes = mask.encoding == Encoding::hex ? 16 : mask.encoding == Encoding::base64 ? 11 : 8;
  return mask.public_bytes + std::min(eight_bytes, (mask.secret.size() - mask.public_bytes + 1) / 2);
}

// Whether `text` may end inside the secret, to judge by no more than the secret's first `length` bytes.
bool may_end_inside(std::string_view text, const policy::Mask& mask, size_t length) {
  return contains(text.substr(text.size() - std::min(text.size(), mask.secret.size() - 1)),
                  std::string_view(mask.secret).substr(0, length));
}

// Where the first run of at least `length` ASCII bytes starts, or else the run that `text` ends with.
// Compressed data has no such run, and this passes over it by testing eight bytes at once, and only those
// that a run must cover.
size_t start_of_ascii_run(std::string_view text, size_t length) {
  constexpr uint64_t kHighBits = 0x8080'8080'8080'8080;
  const auto is_ascii = [&](size_t at) { return static_cast<uint8_t>(text[at]) < 0x80; };
  const auto start_of_run_before = [&](size_t at) {
    while (at > 0 && is_ascii(at - 1)) --at;
    return at;
  };
  uint64_t bytes = 0;
  if (length < sizeof bytes) return 0;
  for (size_t probe = 0; probe + sizeof bytes <= text.size(); probe += length - (sizeof bytes - 1)) {
    std::memcpy(&bytes, &text[probe], sizeof bytes);
    if ((bytes & kHighBits) != 0) continue;
    const size_t start = start_of_run_before(probe);
    size_t end = probe;
    while (end < text.size() && end - start < length && is_ascii(end)) ++end;
    if (end - start >= length) return start;
  }
  return start_of_run_before(text.size());
}

bool has_secret(std::string_view text, const std::vector<policy::Mask>& masks) {
  return std::ranges::any_of(masks, [&](const policy::Mask& mask) {
    return mask.secret.size() <= text.size() && contains(text, mask.secret);
  });
}

// How much of a secret's start makes the last word wait. Every stream of text would be delayed if a short
// line waited for no more reason than an unfinished word does.
size_t length_that_holds(const policy::Mask& mask, bool after_short_line) {
  const bool prefix_is_rare = mask.public_bytes > 0 && mask.encoding != Encoding::none;
  return after_short_line && !prefix_is_rare ? unguessable_length(mask) : mask.public_bytes;
}

}  // namespace

bool Scrubber::Pass::is_word_byte(char byte) const {
  return (kByteClasses[static_cast<uint8_t>(byte)] & word_classes_) != 0;
}

// It also learns of the masks that have been added since the last call.
bool Scrubber::Pass::has_masks() {
  if (masks_seen_ == masks_.size()) return !order_.empty();
  for (; masks_seen_ < masks_.size(); ++masks_seen_) {
    if (masks_[masks_seen_].earned_id.has_value() != is_for_earned_) continue;
    order_.reserve(masks_.size());
    order_.push_back(masks_seen_);
    uint8_t classes = 0;
    for (const char byte : masks_[masks_seen_].secret) classes |= kByteClasses[static_cast<uint8_t>(byte)];
    word_classes_ |= classes;
  }
  std::ranges::sort(order_, {}, [&](size_t index) { return masks_[index].secret.size(); });
  return !order_.empty();
}

void Scrubber::Pass::note_match(const policy::Mask& mask, size_t start, size_t length) {
  if (!mask.earned_id) return;
  const Match match{kept_offset_ + start, kept_offset_ + start + length, *mask.earned_id};
  // A value that repeats itself matches at every step of a run, which counts as one match.
  Match* last = matches_.empty() ? nullptr : &matches_.back();
  if (last != nullptr && last->earned_id == match.earned_id && last->start <= match.start &&
      match.start < last->end) {
    last->end = std::max(last->end, match.end);
  } else {
    matches_.push_back(match);
  }
}

void Scrubber::Pass::refuse_overlaps() {
  std::ranges::sort(matches_, {}, [](const Match& match) { return std::pair(match.start, ~match.end); });
  const Match* furthest = nullptr;
  for (const Match& match : matches_) {
    if (furthest != nullptr && match.end <= furthest->end) continue;
    if (furthest != nullptr && match.start < furthest->end && match.earned_id != furthest->earned_id) {
      if (!std::exchange(suspicion_.has_seen_overlap, true)) suspicion_.on_first_overlap();
      fail(Code::forbidden,
           "two cookies or tokens overlap in the reply, so one of them is treated as a guess at the other");
    }
    furthest = &match;
  }
}

void Scrubber::Pass::search(std::string_view text, size_t from, size_t old_bytes,
                            const std::function<void(const policy::Mask&, size_t)>& found) const {
  // A word that can hold a secret covers at least one of the places that are probed.
  const size_t shortest = masks_[order_.front()].secret.size();
  for (size_t probe = from + shortest - 1; probe < text.size(); probe += shortest) {
    if (!is_word_byte(text[probe])) continue;
    size_t start = probe;
    while (start > 0 && is_word_byte(text[start - 1])) --start;
    while (probe < text.size() && is_word_byte(text[probe])) ++probe;
    if (probe <= old_bytes || probe - start < shortest) continue;
    for (const size_t index : order_) {
      const std::string& secret = masks_[index].secret;
      if (secret.size() > probe - start) break;
      size_t at = std::max(start + secret.size(), old_bytes + 1) - secret.size();
      for (; (at = find(text.substr(0, probe), secret, at)) != std::string_view::npos; ++at)
        found(masks_[index], at);
    }
  }
}

void Scrubber::Pass::find_within_lines(std::string_view raw, size_t from, std::vector<Replacement>& found) {
  search(raw, from, kept_raw_.size(), [&](const policy::Mask& mask, size_t at) {
    const size_t size = mask.secret.size();
    found.push_back({at, &mask});
    note_match(mask, at, size);
    has_found_secret_ = true;
  });
}

void Scrubber::Pass::find_across_lines(const JoinedLines& joined, std::vector<Replacement>& found) {
  search(joined.text(), 0, 0, [&](const policy::Mask& mask, size_t at) {
    const size_t size = mask.secret.size();
    const size_t start = joined.offset_in_piece(at);
    const size_t end = joined.offset_in_piece(at + size - 1) + 1;
    const bool has_been_found = end - start == size || end <= kept_raw_.size();
    if (has_been_found) return;
    found.push_back({at, &mask, /*is_in_joined_lines=*/true});
    note_match(mask, start, end - start);
    has_found_secret_ = true;
  });
}

bool Scrubber::Pass::has_earned_value_after(uint64_t offset) const {
  return std::ranges::any_of(matches_, [&](const Match& match) { return match.end > offset; });
}

Scrubber::Pass::LastWord Scrubber::Pass::last_word_of(std::string_view raw, const JoinedLines* joined) {
  const std::string_view text = joined != nullptr ? joined->text() : raw;
  const auto start_of_last = [&](size_t count) {
    return joined != nullptr ? joined->offset_in_piece(text.size() - count) : raw.size() - count;
  };
  const size_t most = std::min(text.size(), masks_[order_.back()].secret.size() - 1);
  size_t word = 0;
  while (word < most && is_word_byte(text[text.size() - 1 - word])) ++word;
  const std::string_view last_word = text.substr(text.size() - word);
  const bool after_short_line = joined != nullptr && joined->ends_with_short_line();
  // Otherwise the wait would show whether the start of a planted value occurs inside a real one.
  bool must_wait = has_earned_value_after(kept_offset_ + start_of_last(word));
  for (const size_t index : order_) {
    const policy::Mask& mask = masks_[index];
    must_wait = must_wait || may_end_inside(last_word, mask, length_that_holds(mask, after_short_line));
    // The reply may break off before the rest of that value has come.
    if (const size_t count = overlap(last_word, mask.secret); count >= unguessable_length(mask))
      note_match(mask, start_of_last(count), raw.size() + 1 - start_of_last(count));
  }
  return {start_of_last(word), must_wait};
}

std::string Scrubber::Pass::feed(std::string_view bytes) {
  if (!has_masks() || bytes.empty()) return std::string(bytes);
  // This one copy is first searched as it came, and then masked in place.
  std::string text;
  text.reserve(kept_raw_.size() + bytes.size());
  const std::string_view raw = text.append(kept_raw_).append(bytes);
  std::vector<Replacement> found;
  // A secret of ASCII bytes lies within a run of those, also when it is broken into lines.
  const size_t from =
      is_word_byte('\x80') ? 0 : start_of_ascii_run(raw, masks_[order_.front()].secret.size());
  find_within_lines(raw, from, found);
  const auto joined = JoinedLines::of(raw, from);
  if (joined) find_across_lines(*joined, found);

  // A value that has only begun counts as a match for this piece alone, since the next may go on otherwise.
  std::vector<Match> whole_matches = matches_;
  size_t keep_from = raw.size();
  size_t send_until = raw.size();
  const auto keep = [&](const LastWord& word) {
    keep_from = std::min(keep_from, word.start);
    if (word.must_wait) send_until = std::min(send_until, std::max(word.start, kept_but_sent_));
  };
  keep(last_word_of(raw));
  if (joined) keep(last_word_of(raw, &*joined));
  // Else the value that it has planted would let it go on testing guesses at another, by the refusals below.
  if (suspicion_.has_seen_overlap && !whole_matches.empty())
    fail(Code::forbidden,
         "the sandbox appears to have made a guess at a cookie or a token, so replies that contain a cookie "
         "or a token are refused");
  refuse_overlaps();
  matches_ = std::move(whole_matches);

  kept_offset_ += keep_from;
  std::erase_if(matches_, [&](const Match& match) { return match.end <= kept_offset_; });
  kept_raw_ = raw.substr(keep_from);
  kept_masked_.copy(text.data(), kept_masked_.size());
  for (const auto& [at, mask, is_in_joined_lines] : found) {
    const std::string fitted = policy::fit_placeholder(mask->placeholder, mask->secret.size());
    if (is_in_joined_lines) {
      joined.value().overwrite(text, at, fitted);
    } else {
      text.replace(at, fitted.size(), fitted);
    }
  }
  kept_masked_ = text.substr(keep_from);
  text.resize(send_until);
  text.erase(0, std::exchange(kept_but_sent_, send_until - keep_from));
  return text;
}

std::string Scrubber::Pass::finish() {
  kept_raw_.clear();
  matches_.clear();
  return std::exchange(kept_masked_, {}).substr(std::exchange(kept_but_sent_, 0));
}

bool Scrubber::Pass::may_be_cut_inside_secret() const {
  if (kept_but_sent_ == kept_raw_.size()) return false;
  // A secret that is whole has been masked, and so is not taken for the start of a longer spelling.
  const auto joined = JoinedLines::of(kept_masked_);
  // What looks like a whole earned value may be a planted one, inside the start of a real one.
  return has_earned_value_after(kept_offset_) || std::ranges::any_of(order_, [&](size_t index) {
           const policy::Mask& mask = masks_[index];
           return may_end_inside(kept_masked_, mask, unguessable_length(mask)) ||
                  (joined && may_end_inside(joined->text(), mask, unguessable_length(mask)));
         });
}

std::string Scrubber::feed(std::string_view bytes) {
  std::string text = stored_.feed(bytes);
  return earned_.has_masks() ? earned_.feed(text) : std::move(text);
}

std::string Scrubber::finish() {
  const std::string rest = earned_.feed(stored_.finish());
  return rest + earned_.finish();
}

std::optional<std::string> Scrubber::finish_unless_cut_inside_secret() {
  if (stored_.may_be_cut_inside_secret()) return std::nullopt;
  const std::string rest = earned_.feed(stored_.finish());
  if (earned_.may_be_cut_inside_secret()) return std::nullopt;
  return rest + earned_.finish();
}

std::string scrub(std::string text, const std::vector<policy::Mask>& masks, Suspicion& suspicion) {
  if (!has_secret(text, masks)) return text;
  for (const bool earned : {false, true}) {
    std::vector<policy::Mask> found;
    for (const auto& mask : masks) {
      if (mask.earned_id.has_value() == earned && contains(text, mask.secret)) found.push_back(mask);
    }
    // Only for its refusal of overlaps. With the line end, no secret seems to be cut short.
    if (earned && found.size() > 1) Scrubber(found, suspicion).feed(text + "\n");
    // One secret may hold another.
    std::ranges::sort(found, std::greater(), [](const policy::Mask& mask) { return mask.secret.size(); });
    for (const policy::Mask& mask : found) replace_all(text, mask.secret, mask.placeholder);
  }
  return text;
}

void scrub(http::Headers& headers, const std::vector<policy::Mask>& masks, Suspicion& suspicion) {
  for (auto& header : headers) {
    for (std::string* text : {&header.name, &header.value}) {
      if (has_secret(*text, masks)) *text = scrub(std::move(*text), masks, suspicion);
    }
  }
}

}  // namespace airlock::gateway
