#include "policy/protocols/model_api.h"

#include <algorithm>

#include "base/text.h"

namespace airlock::policy {
namespace {

// Gemini's and Vertex AI's paths end in MODEL:METHOD, and those of gRPC in METHOD.
std::optional<ModelCall> google_call(const std::string& last, bool is_grpc, bool is_googles_own) {
  const size_t colon = last.rfind(':');
  const std::string method = last.substr(colon + 1);
  if ((colon == std::string::npos && !is_grpc && !contains(method, "bidigeneratecontent")) ||
      (!contains_any(method, {"generatecontent", "embedcontent", "rawpredict"}) &&
       !(is_googles_own && method.starts_with("predict"))))
    return std::nullopt;
  ModelCall call{contains(method, "rawpredict") ? ModelApi::anthropic : ModelApi::gemini,
                 colon == std::string::npos ? "" : last.substr(0, colon)};
  if (call.model == "count-tokens") return std::nullopt;
  if (method == "batchgeneratecontent" || method.starts_with("async") || method == "predictlongrunning")
    call.uncountable = "a batch";
  return call;
}

// With one, Google leaves the usage out of its reply.
bool has_field_mask(const Request& request, const http::Head& head) {
  const std::string query = to_lower(percent_decode(request.query.value_or("")).value_or("fields="));
  return contains(query, "fields=") || head.headers.get("X-Goog-FieldMask");
}

std::optional<ModelCall> call_at(const Segments& path, bool is_grpc) {
  if (path.empty()) return std::nullopt;
  const std::string_view last = cut(path.back(), '.').before;
  const std::string before = path.size() > 1 ? path[path.size() - 2] : "";
  const auto has_segment = [&](const char* name) { return std::ranges::count(path, name) > 0; };
  if (auto call = google_call(path.back(), is_grpc, has_segment("publishers"))) return call;
  if (last == "batchpredictionjobs") return ModelCall{ModelApi::gemini, "", "a batch"};
  // Bedrock.
  if (last == "model-invocation-job") return ModelCall{ModelApi::anthropic, "", "a batch"};
  if (has_segment("model") && (last.starts_with("invoke") || last.starts_with("converse")))
    return ModelCall{ModelApi::anthropic, before};
  // Other APIs have /messages too, but under a channel or an account.
  if (last == "messages" && is_one_of(before, {"", "v1", "anthropic"})) return ModelCall{ModelApi::anthropic};
  if (last == "interactions" && before.starts_with("v1")) return ModelCall{ModelApi::gemini};
  if (is_one_of(last, {"completions", "responses", "embeddings"}) ||
      (before == "responses" && last == "compact") ||
      (before == "images" && is_one_of(last, {"generations", "edits"})))
    return ModelCall{ModelApi::openai};
  if (last == "batches" && is_one_of(before, {"v1", "messages", "openai"}))
    return ModelCall{before == "messages" ? ModelApi::anthropic : ModelApi::openai, "", "a batch"};
  if (before == "audio" && is_one_of(last, {"speech", "transcriptions", "translations"}))
    return ModelCall{ModelApi::openai, "", "audio"};
  if (has_segment("fine_tuning") && is_one_of(last, {"jobs", "run"}))
    return ModelCall{ModelApi::openai, "", "fine-tuning"};
  if (contains_any("/" + join(path, "/"), {"/v1/realtime", "/openai/realtime"}))
    return ModelCall{ModelApi::openai, "", "a realtime session"};
  if (last == "runs" && (has_segment("threads") || has_segment("evals")) &&
      (path[0] == "v1" || has_segment("openai")))
    return ModelCall{ModelApi::openai, "", "a run of an assistant or an evaluation"};
  return std::nullopt;
}

}  // namespace

// By any segment, since providers and proxies put their own before it, and batches theirs behind it.
std::optional<ModelApi> model_api_at(const RequestPath& path, bool is_grpc) {
  std::optional<ModelApi> api;
  for (const std::string& segment : path.loose_segments()) {
    const std::string_view name = cut(segment, '.').before;
    if (contains_any(segment, {"generatecontent", "cachedcontent", "counttokens"})) return ModelApi::gemini;
    if (contains(segment, "rawpredict")) return ModelApi::anthropic;
    if (is_grpc) continue;
    if (name == "interactions") return ModelApi::gemini;
    if (name == "messages" || name.starts_with("invoke")) return ModelApi::anthropic;
    if (is_one_of(name, {"completions", "responses", "realtime", "batches", "conversations", "moderations",
                         "threads", "edits"}))
      api = ModelApi::openai;
  }
  return api;
}

std::optional<ModelCall> ModelCall::recognise(const Request& request, const http::Head& head) {
  if (request.method != "POST" && !request.is_websocket()) return std::nullopt;
  const bool is_grpc =
      to_lower(head.headers.get("Content-Type").value_or("")).starts_with("application/grpc");
  auto call = call_at(request.path.loose_segments(), is_grpc);
  if (call && !call->uncountable && (is_grpc || request.is_websocket()))
    call->uncountable = is_grpc ? "a call over gRPC" : "a WebSocket";
  if (call && call->api == ModelApi::gemini && has_field_mask(request, head))
    call->uncountable = "a call with a field mask";
  return call;
}

std::string model_api_error(ModelApi api, const std::string& message) {
  if (api == ModelApi::anthropic)
    return to_text({{"type", "error"}, {"error", {{"type", "permission_error"}, {"message", message}}}});
  const json::object error =
      api == ModelApi::gemini
          ? json::object{{"code", 403}, {"message", message}, {"status", "PERMISSION_DENIED"}}
          : json::object{{"message", message},
                         {"type", "invalid_request_error"},
                         {"param", nullptr},
                         {"code", "airlock_denied"}};
  return to_text(json::object{{"error", error}});
}

}  // namespace airlock::policy
