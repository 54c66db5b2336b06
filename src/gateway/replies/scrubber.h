// Replaces secrets in a stream of bytes with masks of the same length, however the stream is cut into pieces.
#pragma once

#include <functional>

#include "gateway/replies/wrapped_lines.h"
#include "net/http/message.h"
#include "policy/credentials/masks.h"

namespace airlock::gateway {

// Whether two earned values have overlapped in a reply to this sandbox. Chance does not do that, so the guest
// has made one of them up, and has guessed an end of the other.
struct Suspicion {
  bool has_seen_overlap = false;
  // Called before that reply is refused, so that the finding can outlive this gateway.
  std::function<void()> on_first_overlap = [] {};
};

// When a piece may end inside a secret, that end has to wait for the next piece. A guest that has an origin
// echo its guesses can see the wait, so the wait must not depend on anything that it could guess. The last
// word of a piece waits if it has the secret's public prefix, or always if the secret has none.
//
// A guest can have a host echo any text as a token, which then becomes a mask. If that mask could match a
// part of a stored secret, the guest could test guesses with it. So stored secrets are masked in a first
// pass, and earned values in what that leaves. A reply in which earned values overlap is refused as
// `forbidden`.
class Scrubber {
 public:
  // Both must outlive this. More masks may be added between pieces.
  Scrubber(const std::vector<policy::Mask>& masks, Suspicion& suspicion)
      : stored_(masks, suspicion, false), earned_(masks, suspicion, true) {}

  std::string feed(std::string_view bytes);
  // What was held back. The next piece begins a new stream.
  std::string finish();
  // For a stream whose end cannot be told from a cut. It is empty if what was held back has to be dropped.
  std::optional<std::string> finish_unless_cut_inside_secret();

  bool has_found_secret() const { return stored_.has_found_secret() || earned_.has_found_secret(); }

 private:
  class Pass {
   public:
    Pass(const std::vector<policy::Mask>& masks, Suspicion& suspicion, bool is_for_earned)
        : masks_(masks), suspicion_(suspicion), is_for_earned_(is_for_earned) {}

    // Whether it has anything to search for.
    bool has_masks();
    std::string feed(std::string_view bytes);
    std::string finish();
    bool has_found_secret() const { return has_found_secret_; }
    bool may_be_cut_inside_secret() const;

   private:
    // Where an earned value is, counted from the start of the stream.
    struct Match {
      uint64_t start;
      uint64_t end;
      size_t earned_id;
    };

    struct LastWord {
      size_t start;
      bool must_wait;
    };

    // Where a piece has a secret. A value that repeats itself is found at every offset, so this must stay
    // small.
    struct Replacement {
      size_t at;
      const policy::Mask* mask;
      bool is_in_joined_lines = false;
    };

    bool is_word_byte(char byte) const;
    // Calls `found` with a mask and an offset for each secret in `text` that ends after its first
    // `old_bytes`. None starts before `from`.
    void search(std::string_view text, size_t from, size_t old_bytes,
                const std::function<void(const policy::Mask&, size_t)>& found) const;
    void find_within_lines(std::string_view raw, size_t from, std::vector<Replacement>& found);
    void find_across_lines(const JoinedLines& joined, std::vector<Replacement>& found);
    bool has_earned_value_after(uint64_t offset) const;
    // With `joined`, the last word may span lines.
    LastWord last_word_of(std::string_view raw, const JoinedLines* joined = nullptr);
    void note_match(const policy::Mask& mask, size_t start, size_t length);
    void refuse_overlaps();

    const std::vector<policy::Mask>& masks_;
    Suspicion& suspicion_;
    bool is_for_earned_;
    size_t masks_seen_ = 0;
    // Indexes into masks_, shortest first: one secret may hold another, and the longer one's mask stands.
    std::vector<size_t> order_;
    // The classes of the bytes that secrets are made of. Only runs of these, called words, are searched.
    uint8_t word_classes_ = 0;
    // The end of the stream so far, in which a secret may have begun. Its first `kept_but_sent_` bytes did
    // not have to wait, and are kept only so that the rest of such a secret is recognised.
    uint64_t kept_offset_ = 0;
    std::string kept_raw_;
    std::string kept_masked_;
    size_t kept_but_sent_ = 0;
    std::vector<Match> matches_;  // Those that reach into the kept bytes.
    bool has_found_secret_ = false;
  };

  Pass stored_;
  Pass earned_;
};

// For text that is whole and has no length to keep, so each secret becomes its exact placeholder.
std::string scrub(std::string text, const std::vector<policy::Mask>& masks, Suspicion& suspicion);
void scrub(http::Headers& headers, const std::vector<policy::Mask>& masks, Suspicion& suspicion);

}  // namespace airlock::gateway
