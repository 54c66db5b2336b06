#include "gateway/scrubber.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace airlock::gateway {
namespace {

// These count the bytes of a secret that follow its public prefix.
constexpr size_t kBytesThatHoldAWord = 3;
constexpr size_t kBytesThatRuleOutChance = 5;

// Unlike string_view's, this skips ahead by up to the secret's length.
size_t find(std::string_view text, std::string_view secret, size_t from) {
  const void* found = ::memmem(text.data() + from, text.size() - from, secret.data(), secret.size());
  return found != nullptr ? static_cast<const char*>(found) - text.data() : std::string_view::npos;
}

// How many of the secret's first bytes `text` ends with, short of all of them.
size_t overlap(std::string_view text, std::string_view secret) {
  size_t count = std::min(text.size(), secret.size() - 1);
  while (!secret.starts_with(text.substr(text.size() - count))) --count;
  return count;
}

// Whether `text` may end inside the secret, to judge by no more than `bytes` after its public prefix.
bool may_end_inside(std::string_view text, const policy::Mask& mask, size_t bytes) {
  return contains(text.substr(text.size() - std::min(text.size(), mask.secret.size() - 1)),
                  std::string_view(mask.secret).substr(0, mask.public_bytes + bytes));
}

}  // namespace

void Scrubber::Pass::learn_new_masks() {
  if (masks_seen_ == masks_.size()) return;
  for (; masks_seen_ < masks_.size(); ++masks_seen_) {
    if (masks_[masks_seen_].earned_id.has_value() != is_for_earned_) continue;
    order_.push_back(masks_seen_);
    for (const char byte : masks_[masks_seen_].secret) word_bytes_[static_cast<uint8_t>(byte)] = true;
  }
  std::ranges::sort(order_, {}, [&](size_t index) { return masks_[index].secret.size(); });
  // All letters and digits count, so that what is held back does not show which of them a secret has.
  for (char byte = '0'; byte <= 'z'; ++byte) {
    if (is_letter(byte) || is_digit(byte)) word_bytes_[static_cast<uint8_t>(byte)] = true;
  }
}

void Scrubber::Pass::note_match(const policy::Mask& mask, size_t start, size_t length) {
  if (!mask.earned_id) return;
  const Match match{released_ + start, released_ + start + length, *mask.earned_id};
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
      fail(Code::forbidden, "two cookies or tokens overlap in its reply, so one is a guess at the other");
    }
    furthest = &match;
  }
}

void Scrubber::Pass::mask_word(std::string_view raw, size_t start, size_t end, std::string& masked) {
  raw = raw.substr(0, end);
  for (const size_t index : order_) {
    const policy::Mask& mask = masks_[index];
    const std::string& secret = mask.secret;
    if (secret.size() > end - start) break;
    // What lies wholly in the held bytes has been found already.
    size_t at = std::max(start + secret.size(), held_raw_.size() + 1) - secret.size();
    for (; (at = find(raw, secret, at)) != std::string_view::npos; ++at) {
      masked.replace(at, secret.size(), policy::fit_placeholder(mask.placeholder, secret.size()));
      note_match(mask, at, secret.size());
      has_found_secret_ = true;
    }
  }
}

void Scrubber::Pass::mask_words(std::string_view raw, std::string& masked) {
  // A word that can hold a secret covers at least one of the places that are probed.
  const size_t shortest = masks_[order_.front()].secret.size();
  for (size_t probe = shortest - 1; probe < raw.size(); probe += shortest) {
    if (!is_word_byte(raw[probe])) continue;
    size_t start = probe;
    while (start > 0 && is_word_byte(raw[start - 1])) --start;
    while (probe < raw.size() && is_word_byte(raw[probe])) ++probe;
    if (probe - start >= shortest && probe > held_raw_.size()) mask_word(raw, start, probe, masked);
  }
}

void Scrubber::Pass::mask_across_lines(const JoinedLines& joined, std::string& masked) {
  for (const size_t index : order_) {
    const policy::Mask& mask = masks_[index];
    const size_t size = mask.secret.size();
    for (size_t at = 0; (at = find(joined.text(), mask.secret, at)) != std::string_view::npos; ++at) {
      const size_t start = joined.offset_in_piece(at);
      const size_t end = joined.offset_in_piece(at + size - 1) + 1;
      const bool has_been_found = end - start == size || end <= held_raw_.size();
      if (has_been_found) continue;
      joined.overwrite(masked, at, policy::fit_placeholder(mask.placeholder, size));
      note_match(mask, start, end - start);
      has_found_secret_ = true;
    }
  }
}

bool Scrubber::Pass::has_earned_value_after(uint64_t offset) const {
  return std::ranges::any_of(matches_, [&](const Match& match) { return match.end > offset; });
}

size_t Scrubber::Pass::bytes_to_release(std::string_view raw, const JoinedLines* joined) {
  const std::string_view text = joined != nullptr ? joined->text() : raw;
  const auto start_of_last = [&](size_t count) {
    return joined != nullptr ? joined->offset_in_piece(text.size() - count) : raw.size() - count;
  };
  const size_t most = std::min(text.size(), masks_[order_.back()].secret.size() - 1);
  size_t word = 0;
  while (word < most && is_word_byte(text[text.size() - 1 - word])) ++word;
  const std::string_view last_word = text.substr(text.size() - word);
  // Otherwise the wait would show whether the start of a planted value occurs inside a real one.
  bool holds_word = has_earned_value_after(released_ + start_of_last(word));
  size_t doubtful = 0;
  for (const size_t index : order_) {
    const policy::Mask& mask = masks_[index];
    const size_t count = overlap(last_word, mask.secret);
    holds_word = holds_word || may_end_inside(last_word, mask, kBytesThatHoldAWord);
    // The reply may break off before the rest of that value has come.
    if (count >= mask.public_bytes + kBytesThatRuleOutChance)
      note_match(mask, start_of_last(count), raw.size() + 1 - start_of_last(count));
    doubtful = std::max(doubtful, count);
  }
  return start_of_last(holds_word ? word : doubtful);
}

std::string Scrubber::Pass::feed(std::string bytes) {
  learn_new_masks();
  if (order_.empty() || bytes.empty()) return bytes;
  const std::string with_held = held_raw_.empty() ? "" : held_raw_ + bytes;
  const std::string_view raw = held_raw_.empty() ? bytes : with_held;
  std::string masked = std::move(held_masked_.append(bytes));
  mask_words(raw, masked);
  const auto joined = JoinedLines::of(raw, last_released_digits_);
  if (joined) mask_across_lines(*joined, masked);

  // A value that has only begun counts as a match for this piece alone, since the next may go on otherwise.
  std::vector<Match> whole_matches = matches_;
  size_t released = bytes_to_release(raw);
  if (joined) released = std::min(released, bytes_to_release(raw, &*joined));
  // Else the value that it has planted would let it go on testing guesses at another, by the refusals below.
  if (suspicion_.has_seen_overlap && !whole_matches.empty())
    fail(Code::forbidden,
         "the sandbox has made a guess at a cookie or a token, so it gets no reply that has one");
  refuse_overlaps();
  matches_ = std::move(whole_matches);

  released_ += released;
  last_released_digits_ = count_last_digits(raw.substr(0, released), last_released_digits_);
  std::erase_if(matches_, [&](const Match& match) { return match.end <= released_; });
  held_raw_ = raw.substr(released);
  held_masked_ = masked.substr(released);
  masked.resize(released);
  return masked;
}

std::string Scrubber::Pass::finish() {
  held_raw_.clear();
  last_released_digits_ = 0;
  matches_.clear();
  return std::exchange(held_masked_, {});
}

bool Scrubber::Pass::may_be_cut_inside_secret() const {
  const auto joined = JoinedLines::of(held_raw_, last_released_digits_);
  // What looks like a whole earned value may be a planted one, inside the start of a real one.
  return has_earned_value_after(released_) || std::ranges::any_of(order_, [&](size_t index) {
           return may_end_inside(held_raw_, masks_[index], kBytesThatRuleOutChance) ||
                  (joined && may_end_inside(joined->text(), masks_[index], kBytesThatRuleOutChance));
         });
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
  for (auto& header : headers)
    header = {scrub(std::move(header.name), masks, suspicion),
              scrub(std::move(header.value), masks, suspicion)};
}

}  // namespace airlock::gateway
