// Which requests are for a model's API. They are told by their paths, whatever their hosts, since many
// providers and proxies copy the APIs of Anthropic, OpenAI and Gemini.
#pragma once

#include "policy/request.h"

namespace airlock::policy {

enum class ModelApi : uint8_t { anthropic, openai, gemini };

// Any path under which a provider might be asked to use its tools.
std::optional<ModelApi> model_api_at(const RequestPath& path, bool is_grpc);

// A request that spends tokens.
struct ModelCall {
  // Empty for any other request.
  static std::optional<ModelCall> recognise(const Request& request, const http::Head& head);

  ModelApi api = ModelApi::openai;
  std::string model;  // Empty unless the path names it.
  // If its reply will not say what it has used: what it is, such as "a batch".
  std::optional<std::string> uncountable;
};

// The JSON with which that API refuses a request, so that its clients show the message and do not retry.
std::string model_api_error(ModelApi api, const std::string& message);

}  // namespace airlock::policy
