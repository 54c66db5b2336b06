// Keeps a model's provider from being a way round the policy. It is shown each piece of a request before that
// is sent on, so a provider never gets the whole of a request that is refused.
#pragma once

#include <set>

#include "base/error.h"
#include "gateway/http/decoder.h"
#include "gateway/http/frame_header.h"
#include "gateway/providers/provider_request.h"
#include "policy/policy.h"
#include "policy/protocols/model_api.h"

namespace airlock::gateway {

class ProviderGuard {
 public:
  // Null unless the request's path is one that models are served at, whatever its host. The rulebook and the
  // request must outlive the guard.
  static std::unique_ptr<ProviderGuard> for_request(const policy::Rulebook& rulebook,
                                                    const policy::Request& request, const http::Head& head);
  ProviderGuard(const policy::Rulebook& rulebook, const policy::Request& request, policy::ModelApi api,
                const http::Head& head);

  // The next piece of the body, or of a WebSocket's frames. Throws `forbidden`.
  void inspect(std::string_view piece);
  // Throws `forbidden` if the rulebook has come to forbid what it has let pass.
  void review();

  bool has_refused() const { return has_refused_; }
  policy::ModelApi api() const { return api_; }
  // These three say what it has read so far.
  uint64_t decoded_bytes() const { return decoded_bytes_; }
  const std::string& model() const { return model_; }
  bool may_run_in_background() const { return asks_for_background_ || is_unreadable_; }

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
  policy::ModelApi api_;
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
  uint64_t decoded_bytes_ = 0;
  std::string model_;
  bool asks_for_background_ = false;
};

}  // namespace airlock::gateway
