// Keeps a model's provider from being a way round the policy. It is shown each piece of a request before that
// is sent on, so a provider never gets the whole of a request that is refused.
#pragma once

#include <set>

#include "base/error.h"
#include "gateway/http/decoder.h"
#include "gateway/http/frame_header.h"
#include "gateway/providers/provider_request.h"
#include "policy/policy.h"

namespace airlock::gateway {

class ProviderGuard {
 public:
  // Null unless the request's path is one that models are served at, whatever its host. The rulebook and the
  // request must outlive the guard.
  static std::unique_ptr<ProviderGuard> for_request(const policy::Rulebook& rulebook,
                                                    const policy::Request& request, const http::Head& head);
  enum class Api : uint8_t { anthropic, openai, gemini };
  ProviderGuard(const policy::Rulebook& rulebook, const policy::Request& request, Api api,
                const http::Head& head);

  // The next piece of the body, or of a WebSocket's frames. Throws `forbidden`.
  void inspect(std::string_view piece);
  // Throws `forbidden` if the rulebook has come to forbid what it has let pass.
  void review();

  bool has_refused() const { return has_refused_; }
  // The JSON with which this API refuses a request, so that its clients show the message.
  std::string error_body(const std::string& message) const;

 private:
  enum class Text : uint8_t { not_begun, json, other };

  ProviderRequestReader::Findings findings();
  void read_body(std::string_view piece);
  void read_undecoded(std::string_view piece);
  void read_frames(std::string_view bytes);
  void read_text(std::string_view text);
  void note_tool(const std::string& what);
  void note_download(const std::string& url);
  [[noreturn]] void refuse(const std::string& reason);

  const policy::Rulebook& rulebook_;
  const policy::Request& request_;
  Api api_;
  std::string coding_;
  bool reads_any_body_ = false;
  bool is_labelled_json_ = false;
  std::optional<Decoder> decoder_;
  std::optional<ProviderRequestReader> undecoded_reader_;
  bool has_undecoded_text_ = false;
  std::string partial_header_;
  std::optional<WebSocketHeader> frame_;
  uint64_t frame_offset_ = 0;
  Text text_ = Text::not_begun;
  std::optional<ProviderRequestReader> reader_;
  bool is_unreadable_ = false;

  std::optional<std::string> first_tool_;
  std::set<std::string> first_downloads_;
  bool has_refused_ = false;
};

}  // namespace airlock::gateway
