#include "policy/protocols/model_usage.h"

#include <algorithm>

#include <boost/json/basic_parser_impl.hpp>

#include "base/big_endian.h"
#include "base/units.h"

namespace airlock::policy {
namespace {

// English has about four bytes to a token, and code fewer.
constexpr uint64_t kBytesForToken = 3;
// A model may be reasoning, or writing a reply that is not streamed, while nothing arrives.
constexpr uint64_t kTokensEachSecond = 50;
constexpr size_t kMaxKeptText = 128;
// An AWS message starts with its length, that of its headers and a checksum, and ends with another checksum.
constexpr size_t kAwsPreludeBytes = 12, kAwsChecksumBytes = 4;

// Anthropic reports a compaction only in a list of the call's iterations. These fields get their sums.
constexpr const char* kIterationsInput = "all iterations' input";
constexpr const char* kIterationsOutput = "all iterations' output";

uint64_t tokens_in(uint64_t bytes) { return (bytes + kBytesForToken - 1) / kBytesForToken; }

// A reply can hold JSON that the model wrote, so usage counts only in these places.
bool is_usage_object(std::string_view path) {
  return is_one_of(path, {"usage", "message.usage", "response.usage", "interaction.usage", "x_groq.usage",
                          "usageMetadata", "response.usageMetadata", "amazon-bedrock-invocationMetrics"});
}

bool is_generated_text(std::string_view key) {
  return is_one_of(key, {"text", "content", "thinking", "partial_json", "arguments", "delta", "reasoning",
                         "reasoning_content", "refusal", "completion", "generation", "outputText", "input"});
}

// The callbacks of boost::json::basic_parser.
class UsageHandler {
 public:
  static constexpr size_t max_array_size = SIZE_MAX,
                          max_object_size = SIZE_MAX,       // NOLINT(*-identifier-naming)
      max_string_size = SIZE_MAX, max_key_size = SIZE_MAX;  // NOLINT(*-identifier-naming)
  using Status = boost::system::error_code&;

  explicit UsageHandler(ReplyUsage& usage) : usage_(usage) {}

  bool on_document_begin(Status) {
    keys_.clear();
    text_.clear();
    return true;
  }
  bool on_object_begin(Status) {
    if (keys_.empty()) repeats_text_ = false;
    keys_.emplace_back();
    return true;
  }
  bool on_object_end(size_t, Status) {
    keys_.pop_back();
    if (keys_.empty() && !fields_.empty()) take_report();
    // Not sooner, since the usage may come last in the object that says so.
    if (keys_.empty() && says_it_is_last_) usage_.has_ended = true;
    return true;
  }
  bool on_key_part(json::string_view part, size_t, Status) { return keep(part); }
  bool on_key(json::string_view part, size_t, Status) {
    keep(part);
    keys_.back() = std::exchange(text_, {});
    return true;
  }
  bool on_string_part(json::string_view part, size_t, Status) {
    if (!keys_.empty() && !repeats_text_ && is_generated_text(keys_.back()))
      usage_.unreported_bytes += part.size();
    return keep(part);
  }
  bool on_string(json::string_view part, size_t total, Status status) {
    on_string_part(part, total, status);
    read_string(std::exchange(text_, {}));
    return true;
  }
  bool on_int64(int64_t number, json::string_view, Status) {
    if (number < 0 || keys_.size() < 2 || keys_.size() > 4 || fields_.size() > 64) return true;
    const uint64_t count = std::min<uint64_t>(number, kMostTokens);
    const std::string path = join({keys_.begin(), keys_.end() - 1}, ".");
    if (is_usage_object(path)) fields_[keys_.back()] = count;
    if (is_one_of(path, {"usage.iterations", "message.usage.iterations"}) &&
        keys_.back().ends_with("put_tokens")) {
      uint64_t& sum = fields_[keys_.back() == "output_tokens" ? kIterationsOutput : kIterationsInput];
      sum = std::min(sum + count, kMostTokens);
    }
    return true;
  }

  static bool on_array_begin(Status) { return true; }
  static bool on_array_end(size_t, Status) { return true; }
  static bool on_document_end(Status) { return true; }
  static bool on_number_part(json::string_view, Status) { return true; }
  static bool on_uint64(uint64_t, json::string_view, Status) { return true; }
  static bool on_double(double, json::string_view, Status) { return true; }
  static bool on_bool(bool, Status) { return true; }
  static bool on_null(Status) { return true; }
  static bool on_comment_part(json::string_view, Status) { return true; }
  static bool on_comment(json::string_view, Status) { return true; }

 private:
  bool keep(std::string_view part) {
    text_ += part.substr(0, kMaxKeptText - text_.size());
    return true;
  }

  void read_string(const std::string& text) {
    if (keys_.size() > 3) return;
    const std::string path = join(keys_, ".");
    if (is_one_of(path,
                  {"model", "message.model", "response.model", "modelVersion", "response.modelVersion"}))
      usage_.model = text;
    // OpenAI's Responses API sends each text again when it is done.
    if (path == "type") repeats_text_ = text.ends_with(".done");
    if ((path == "type" &&
         is_one_of(text, {"message_stop", "response.completed", "response.incomplete", "response.failed"})) ||
        path.ends_with("candidates.finishReason"))
      says_it_is_last_ = true;
  }

  uint64_t sum_of(std::initializer_list<const char*> names) {
    uint64_t sum = 0;
    for (const char* name : names) sum += fields_[name];
    return sum;
  }

  uint64_t most_of(std::initializer_list<const char*> names) {
    uint64_t most = 0;
    for (const char* name : names) most = std::max(most, fields_[name]);
    return most;
  }

  // In a stream, each report counts from the start of the call. Proxies give one figure under several names.
  void take_report() {
    const uint64_t input = std::max(
        sum_of({"input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "promptTokenCount",
                "toolUsePromptTokenCount", "inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"}),
        most_of({"prompt_tokens", "total_input_tokens", "inputTokenCount", kIterationsInput}));
    const uint64_t total = most_of({"total_tokens", "totalTokenCount", "totalTokens"});
    const uint64_t output = std::max({sum_of({"candidatesTokenCount", "thoughtsTokenCount"}),
                                      most_of({"output_tokens", "completion_tokens", "outputTokens",
                                               "total_output_tokens", "outputTokenCount", kIterationsOutput}),
                                      total - std::min(total, input)});
    fields_.clear();
    if (input + output == 0) return;
    if (output > usage_.reported.output) usage_.unreported_bytes = 0;
    usage_.reported = {std::max(usage_.reported.input, input), std::max(usage_.reported.output, output)};
    usage_.has_report = true;
  }

  ReplyUsage& usage_;
  std::vector<std::string> keys_;  // One for each open object.
  std::string text_;
  std::map<std::string, uint64_t> fields_;  // Of the usage in the outermost object that is open.
  bool repeats_text_ = false;
  bool says_it_is_last_ = false;
};

json::parse_options usage_options() {
  json::parse_options options;
  options.max_depth = 256;
  options.allow_invalid_utf8 = true;
  return options;
}

// Bedrock wraps each of a model's own events in {"bytes": BASE64}.
std::string unwrap_bedrock_event(std::string_view payload) {
  constexpr std::string_view kStart = R"({"bytes":")";
  if (!payload.starts_with(kStart)) return std::string(payload);
  return from_base64(cut(payload.substr(kStart.size()), '"').before).value_or(std::string(payload));
}

}  // namespace

TokenCount tokens_to_charge(const ReplyUsage& usage, bool is_whole, uint64_t request_bytes,
                            Duration open_for) {
  TokenCount count = usage.reported;
  if (count.input == 0) count.input = tokens_in(request_bytes);
  if ((is_whole || usage.has_ended) && usage.has_report && usage.unreported_bytes == 0) return count;
  count.output = std::max(count.output + tokens_in(usage.unreported_bytes),
                          kTokensEachSecond * static_cast<uint64_t>(open_for / 1s));
  return count;
}

// One JSON value at a time.
class UsageReader::Document {
 public:
  explicit Document(ReplyUsage& usage) : usage_(usage), parser_(usage_options(), usage) {}

  void feed(std::string_view text) {
    boost::system::error_code error;
    if (!is_broken_ && !parser_.done())
      text.remove_prefix(parser_.write_some(true, std::to_address(text.begin()), text.size(), error));
    is_broken_ = is_broken_ || error.failed();
    if (is_broken_) usage_.unreported_bytes += text.size();
  }

  bool is_whole() const { return !is_broken_ && parser_.done(); }

  void reset() {
    parser_.reset();
    is_broken_ = false;
  }

 private:
  ReplyUsage& usage_;
  json::basic_parser<UsageHandler> parser_;
  bool is_broken_ = false;
};

UsageReader::UsageReader(std::string_view content_type)
    : format_(contains(content_type, "amazon.eventstream") ? Format::aws_event_stream : Format::undecided),
      document_(std::make_unique<Document>(usage_)) {}

UsageReader::~UsageReader() = default;

void UsageReader::feed(std::string_view bytes) {
  // By the first byte, since some servers label their streams wrongly.
  if (format_ == Format::undecided) {
    take_up_to(bytes, bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf"));
    if (bytes.empty()) return;
    format_ = bytes[0] == '{' || bytes[0] == '[' ? Format::json : Format::server_sent_events;
  }
  if (format_ == Format::json) {
    document_->feed(bytes);
    usage_.has_ended = document_->is_whole();
    return;
  }
  while (!bytes.empty() && format_ != Format::unreadable)
    format_ == Format::aws_event_stream ? read_aws_message(bytes) : read_event_line(bytes);
  count_unreadable(bytes.size());
}

// Reads a part of a line, or its end.
void UsageReader::read_event_line(std::string_view& bytes) {
  constexpr std::string_view kLastData = "[DONE]";
  if (bytes[0] == '\n') {
    bytes.remove_prefix(1);
    const std::string rest = std::exchange(start_, {});
    const std::string_view start = trim(rest);
    const LinePart part = std::exchange(line_part_, LinePart::name);
    if (part == LinePart::name) count_unreadable(start.size());
    if (part == LinePart::data && start == kLastData) usage_.has_ended = true;
    if (part == LinePart::data && start != kLastData) document_->feed(rest);
    // An event's data may span lines.
    if (document_->is_whole() || (part == LinePart::name && start.empty())) document_->reset();
    return;
  }
  if (line_part_ == LinePart::name) {
    start_ += take_up_to(bytes, 1);
    if (start_.size() > 8) {
      format_ = Format::unreadable;
      count_unreadable(std::exchange(start_, {}).size());
    }
    if (start_.ends_with(':'))
      line_part_ = std::exchange(start_, {}) == "data:" ? LinePart::data : LinePart::other;
    return;
  }
  const std::string_view text = take_up_to(bytes, bytes.find('\n'));
  if (line_part_ == LinePart::json) document_->feed(text);
  if (line_part_ != LinePart::data) return;
  // The data is kept for as long as it may be the last line's, which is no JSON.
  start_ += text;
  if (start_.size() <= kMaxKeptText && kLastData.starts_with(trim(start_))) return;
  document_->feed(std::exchange(start_, {}));
  line_part_ = LinePart::json;
}

void UsageReader::read_aws_message(std::string_view& bytes) {
  if (start_.size() < kAwsPreludeBytes) start_ += take_up_to(bytes, kAwsPreludeBytes - start_.size());
  if (start_.size() < kAwsPreludeBytes) return;
  const uint64_t length = from_big_endian(start_.substr(0, 4));
  const uint64_t payload_start = kAwsPreludeBytes + from_big_endian(start_.substr(4, 4));
  if (length > kMiB || length < payload_start + kAwsChecksumBytes) {
    format_ = Format::unreadable;
    return;
  }
  start_ += take_up_to(bytes, length - start_.size());
  if (start_.size() < length) return;
  document_->feed(unwrap_bedrock_event(
      std::exchange(start_, {}).substr(payload_start, length - payload_start - kAwsChecksumBytes)));
  document_->reset();
}

}  // namespace airlock::policy
