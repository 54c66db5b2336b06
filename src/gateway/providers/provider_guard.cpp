#include "gateway/providers/provider_guard.h"

#include <algorithm>

#include "base/json.h"
#include "base/os/sockets.h"

namespace airlock::gateway {
namespace {

using Api = policy::ModelApi;

constexpr size_t kMaxKeptDownloads = 16;
// White space, and a byte-order mark.
constexpr std::string_view kLeadingBytes = " \t\r\n\xef\xbb\xbf";

std::string content_type_of(const http::Head& head) {
  return to_lower(head.headers.get("Content-Type").value_or(""));
}

// Gemini names a file that was uploaded to it by such a URL.
bool is_providers_own_file(const policy::Request& download, const policy::Request& request) {
  const auto& segments = download.path.split_segments();
  return download.host == request.host && download.port == request.port && !download.query &&
         segments.size() == 3 && segments[0].starts_with("v1") && segments[1] == "files";
}

}  // namespace

std::unique_ptr<ProviderGuard> ProviderGuard::for_request(const policy::Rulebook& rulebook,
                                                          const policy::Request& request,
                                                          const http::Head& head) {
  if (!request.is_websocket() && (request.method != "POST" || !head.framing.has_body())) return nullptr;
  const auto api = policy::model_api_at(request.path, content_type_of(head).starts_with("application/grpc"));
  // The provider gets the rebuilt head, which may lack headers that the guest has sent.
  return api ? std::make_unique<ProviderGuard>(rulebook, request, *api, policy::rebuild(request, head))
             : nullptr;
}

ProviderGuard::ProviderGuard(const policy::Rulebook& rulebook, const policy::Request& request, Api api,
                             const http::Head& head)
    : rulebook_(rulebook), request_(request), api_(api), coding_(content_coding(head)) {
  const std::string type = content_type_of(head);
  const auto& segments = request.path.loose_segments();
  // Gemini reads protocol buffers too, and a call's session can come as part of a form.
  reads_any_body_ = (api == Api::gemini && std::ranges::count(segments, "interactions") == 0) ||
                    contains(type, "grpc") ||
                    (contains(type, "multipart") && std::ranges::count(segments, "realtime") > 0);
  is_labelled_json_ = contains(type, "json") || (type.empty() && !request.is_websocket());
  if (!coding_.empty()) undecoded_reader_.emplace(findings());
}

ProviderRequestReader::Findings ProviderGuard::findings() {
  return {std::bind_front(&ProviderGuard::note_tool, this),
          std::bind_front(&ProviderGuard::note_download, this),
          [this](const std::string& name) { model_ = name.substr(0, 256); },
          [this] { asks_for_background_ = true; }};
}

void ProviderGuard::refuse(const std::string& reason) {
  has_refused_ = true;
  throw Error(Code::forbidden, reason);
}

void ProviderGuard::note_tool(const std::string& what) {
  if (!first_tool_) first_tool_ = what;
  if (const auto obstacle = rulebook_.provider_tools_obstacle())
    refuse(fmt::format("it asks for {}, and what a provider reaches is outside the network policy; {}", what,
                       *obstacle));
}

void ProviderGuard::note_download(const std::string& url) {
  // The query stays out of messages, as it does of the audit log.
  const std::string shown = quote(cut(url, '?').before);
  const auto download = policy::Request::for_url(url);
  if (!download) return note_tool(fmt::format("a download from {}, which no rule can judge", shown));
  if (is_providers_own_file(*download, request_)) return;
  if (first_downloads_.size() < kMaxKeptDownloads) first_downloads_.insert(url);
  const policy::Verdict verdict = rulebook_.judge(*download);
  if (verdict.decision == policy::Decision::allow) return;
  refuse(fmt::format(
      "it asks the provider to download {}, which is judged as the sandbox's own request: {}", shown,
      verdict.is_denied() ? verdict.reason
                          : "that needs an approval, so download it in the sandbox and send its bytes"));
}

void ProviderGuard::review() {
  if (first_tool_) note_tool(*first_tool_);
  for (const auto& url : first_downloads_) note_download(url);
}

// Other APIs have paths such as /messages too, and may be sent forms or files there. No provider reads those.
void ProviderGuard::read_text(std::string_view text) {
  decoded_bytes_ += text.size();
  if (text_ == Text::not_begun) {
    take_up_to(text, text.find_first_not_of(kLeadingBytes));
    if (text.empty()) return;
    // A server may read JSON under any label. Under its own, that may start with a comment, or be UTF-16 or
    // UTF-32.
    const bool may_be_read =
        reads_any_body_ || text.front() == '{' ||
        (is_labelled_json_ && contains(std::string_view("[/\0\xfe\xff", 5), text.substr(0, 1)));
    text_ = may_be_read ? Text::json : Text::other;
    reader_.emplace(findings());
  }
  if (text_ == Text::json) reader_.value().feed(text);
}

// A provider may ignore Content-Encoding, so the body is also read as it is, for as long as it parses.
void ProviderGuard::read_undecoded(std::string_view piece) {
  if (!undecoded_reader_) return;
  if (!has_undecoded_text_) take_up_to(piece, piece.find_first_not_of(kLeadingBytes));
  has_undecoded_text_ = has_undecoded_text_ || !piece.empty();
  try {
    undecoded_reader_->feed(piece);
  } catch (const Error& error) {
    if (error.code() != Code::bad_peer) throw;
    undecoded_reader_.reset();
  }
}

void ProviderGuard::read_body(std::string_view piece) {
  if (coding_.empty()) return read_text(piece);
  read_undecoded(piece);
  if (!decoder_) decoder_.emplace(coding_);
  while (text_ != Text::other && (!piece.empty() || decoder_->has_more())) read_text(decoder_->take(piece));
}

void ProviderGuard::read_frames(std::string_view bytes) {
  while (!bytes.empty()) {
    if (!frame_) frame_ = read_websocket_header(partial_header_, bytes);
    if (!frame_) return;
    std::string payload(take_up_to(bytes, frame_->length - frame_offset_));
    for (char& byte : payload) {
      if (!frame_->masking_key.empty())
        byte = static_cast<char>(byte ^ frame_->masking_key[frame_offset_ % 4]);
      ++frame_offset_;
    }
    if (!frame_->is_control()) read_text(payload);
    if (frame_offset_ < frame_->length) return;
    if (!frame_->is_control() && frame_->is_final()) text_ = Text::not_begun;
    frame_.reset();
    frame_offset_ = 0;
  }
}

void ProviderGuard::inspect(std::string_view piece) {
  if (is_unreadable_) return;
  try {
    request_.is_websocket() ? read_frames(piece) : read_body(piece);
  } catch (const Error& error) {
    if (error.code() != Code::bad_peer) throw;
    is_unreadable_ = true;
    note_tool(fmt::format("a use of a model's API that cannot be checked, since {}", error.what()));
  }
}

}  // namespace airlock::gateway
