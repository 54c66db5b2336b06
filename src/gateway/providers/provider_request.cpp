#include "gateway/providers/provider_request.h"

#include <vector>

#include <boost/json/basic_parser_impl.hpp>

#include "base/json.h"
#include "base/units.h"

namespace airlock::gateway {
namespace {

constexpr size_t kMaxKeyBytes = 64;
constexpr size_t kMaxUrlBytes = 8 * kKiB;

// What an object is. An array's items are what the array is, since Gemini takes one object for a list of
// them.
enum class Place : uint8_t {
  request,
  tool,
  shell_environment,
  content,       // Messages, and their parts.
  media_source,  // Where a part's image or file is.
  provider_run,  // Any object here has the provider go out on the network.
  data,  // The caller's own JSON, such as a schema or a tool's arguments. Nothing in it has an effect.
};

// Keys are compared in lower case and without '_', since Gemini takes both file_uri and fileUri.
bool holds_media(std::string_view key) {
  return is_one_of(key,
                   {"imageurl", "fileurl", "audiourl", "videourl", "documenturl", "fileuri", "filedata"});
}

bool is_gemini_provider_tool(std::string_view key) {
  return (contains(key, "search") && key != "filesearch" && !key.starts_with("search")) ||
         is_one_of(key, {"urlcontext", "codeexecution", "googlemaps", "retrieval", "mcpservers"});
}

Place place_in_request(std::string_view key) {
  if (key == "tools") return Place::tool;
  if (is_one_of(key, {"mcpservers", "websearchoptions", "searchparameters", "plugins", "datasources"}))
    return Place::provider_run;
  if (is_one_of(key, {"messages", "input", "contents", "system", "systeminstruction", "instructions",
                      "prompt", "item", "items", "content", "images", "mask", "additionalmessages",
                      "clientcontent", "toolresponse"}))
    return Place::content;
  // Batches, and the messages of WebSocket APIs, wrap requests.
  const bool wraps = is_one_of(key, {"requests", "request", "params", "body", "batch", "inputconfig",
                                     "session", "response", "thread", "setup", "generatecontentrequest"});
  return wraps ? Place::request : Place::data;
}

Place place_under(Place parent, std::string_view key) {
  switch (parent) {
    case Place::request:
      return place_in_request(key);
    case Place::tool:
      if (is_gemini_provider_tool(key)) return Place::provider_run;
      if (key == "environment") return Place::shell_environment;
      return key == "tools" ? Place::tool : key == "inputimagemask" ? Place::content : Place::data;
    case Place::content:
    case Place::media_source:
      if (is_one_of(key, {"input", "args", "arguments", "response"})) return Place::data;
      if (key == "tools") return Place::tool;
      return key == "source" || holds_media(key) ? Place::media_source : Place::content;
    default:
      return Place::data;
  }
}

// New kinds of tools keep coming, so those pass that are known to run in the client or to use no network.
bool is_harmless_tool(std::string_view type) {
  for (const std::string_view family : {"bash_", "text_editor_", "computer", "memory_", "tool_search"}) {
    if (type.starts_with(family)) return true;
  }
  return is_one_of(type, {"", "object", "function", "custom", "namespace", "local_shell", "shell",
                          "apply_patch", "file_search", "image_generation"});
}

bool is_searching_model(std::string_view model) {
  const std::string_view name = model.substr(model.rfind('/') + 1);
  return contains_any(name, {"-search", "deep-research", ":online"}) || name.starts_with("sonar") ||
         name.starts_with("compound");
}

// Inline data and a provider's own file names, such as "files/abc", are no addresses.
bool is_address(std::string_view text) {
  return !to_lower(trim(text).substr(0, 5)).starts_with("data:") &&
         text.find_first_of(":.") != std::string_view::npos;
}

// The callbacks of boost::json::basic_parser.
class Handler {
 public:
  static constexpr size_t max_array_size = SIZE_MAX,
                          max_object_size = SIZE_MAX,       // NOLINT(*-identifier-naming)
      max_string_size = SIZE_MAX, max_key_size = SIZE_MAX;  // NOLINT(*-identifier-naming)
  using Status = boost::system::error_code&;

  explicit Handler(ProviderRequestReader::Findings findings) : findings_(std::move(findings)) {}

  bool on_object_begin(Status) { return enter(false); }
  bool on_array_begin(Status) { return enter(true); }
  bool on_object_end(size_t, Status) { return leave(); }
  bool on_array_end(size_t, Status) { return leave(); }

  bool on_key_part(json::string_view part, size_t total, Status) {
    std::string& key = levels_.back().key;
    if (total == part.size()) key.clear();
    for (const char byte : part) {
      if (byte != '_' && key.size() < kMaxKeyBytes) key += byte;
    }
    return true;
  }
  bool on_key(json::string_view part, size_t total, Status status) {
    on_key_part(part, total, status);
    levels_.back().key = to_lower(levels_.back().key);
    return true;
  }

  bool on_string_part(json::string_view part, size_t, Status) {
    text_ += std::string_view(part).substr(0, kMaxUrlBytes - text_.size());
    return true;
  }
  bool on_string(json::string_view part, size_t total, Status status) {
    on_string_part(part, total, status);
    if (!levels_.empty()) read_string(levels_.back().place, levels_.back().key, total > kMaxUrlBytes);
    text_.clear();
    return true;
  }

  bool on_bool(bool value, Status) const {
    if (value) note_if_background();
    return true;
  }

  static bool on_document_begin(Status) { return true; }
  static bool on_document_end(Status) { return true; }
  static bool on_number_part(json::string_view, Status) { return true; }
  static bool on_int64(int64_t, json::string_view, Status) { return true; }
  static bool on_uint64(uint64_t, json::string_view, Status) { return true; }
  static bool on_double(double, json::string_view, Status) { return true; }
  static bool on_null(Status) { return true; }
  static bool on_comment_part(json::string_view, Status) { return true; }
  static bool on_comment(json::string_view, Status) { return true; }

 private:
  struct Level {
    Place place;
    bool is_array;
    std::string key;  // Of the member that is being read. An array has the key that it stands under.
  };

  bool enter(bool is_array) {
    const Level parent = levels_.empty() ? Level{Place::request, true} : levels_.back();
    const Place place = parent.is_array ? parent.place : place_under(parent.place, parent.key);
    if (place == Place::provider_run && !is_array) findings_.tool(describe_key(parent.key));
    levels_.push_back({place, is_array, is_array ? parent.key : ""});
    return true;
  }
  bool leave() {
    levels_.pop_back();
    return true;
  }

  static std::string describe_key(const std::string& key) {
    if (key == "mcpservers") return "an MCP server that the provider would dial";
    if (key == "urlcontext") return "the provider's tool that fetches URLs";
    if (key == "codeexecution") return "the provider's tool that runs code";
    return contains(key, "search") ? "a web search by the provider" : "the provider's feature " + quote(key);
  }

  void note_if_background() const {
    if (levels_.size() == 1 && levels_.back().key == "background") findings_.background();
  }

  void read_string(Place place, const std::string& key, bool is_cut) const {
    if (place == Place::request && key == "model") findings_.model(text_);
    if (place == Place::tool && key == "type" && !is_harmless_tool(text_))
      findings_.tool("the provider's tool " + quote(text_));
    if (place == Place::shell_environment && key == "type" && text_ != "local")
      findings_.tool("a shell that the provider runs");
    if (place == Place::request && is_one_of(key, {"model", "models", "agent"}) &&
        is_searching_model(to_lower(text_)))
      findings_.tool(fmt::format("the model {}, which searches the web", quote(text_)));
    if (place == Place::request && (key == "inputfileid" || (key == "filename" && levels_.size() > 1)))
      findings_.tool("a batch from an uploaded file, whose requests cannot be checked");

    const bool names_media = place == Place::media_source
                                 ? key == "url" || holds_media(key)
                                 : place == Place::content && (holds_media(key) || key == "uri");
    if (!names_media) return;
    // Padding could push an address past what is kept.
    if (is_cut && (is_address(text_) || text_.front() <= ' '))
      return findings_.tool("a download from a URL that is too long to judge");
    if (is_address(text_)) findings_.download(text_);
  }

  ProviderRequestReader::Findings findings_;
  std::vector<Level> levels_;
  std::string text_;
};

json::parse_options lenient_options() {
  json::parse_options options;
  options.max_depth = 256;
  // Google's own examples have such text, and its servers read it. Comments stay errors, since the parser of
  // Boost 1.81 loses its position when a piece of input ends inside one.
  options.allow_trailing_commas = options.allow_invalid_utf8 = true;
  return options;
}

}  // namespace

struct ProviderRequestReader::Parser : json::basic_parser<Handler> {
  using basic_parser::basic_parser;
};

ProviderRequestReader::ProviderRequestReader(Findings findings)
    : parser_(std::make_unique<Parser>(lenient_options(), std::move(findings))) {}

ProviderRequestReader::~ProviderRequestReader() = default;

void ProviderRequestReader::feed(std::string_view text) {
  while (!text.empty()) {
    if (parser_->done()) parser_->reset();
    boost::system::error_code error;
    text.remove_prefix(parser_->write_some(true, std::to_address(text.begin()), text.size(), error));
    if (error) fail(Code::bad_peer, "it is not valid JSON ({})", error.message());
  }
}

}  // namespace airlock::gateway
