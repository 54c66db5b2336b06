// Reads the JSON body of a request to a model's API, piece by piece and in bounded memory, for what it has
// the provider do on the network. It knows the formats of Anthropic, OpenAI and Gemini, which other providers
// copy.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace airlock::gateway {

class ProviderRequestReader {
 public:
  // Either may throw, which ends the reading.
  struct Findings {
    // What the provider would run or dial, in words that follow "it asks for".
    std::function<void(const std::string& what)> tool;
    // An image or a file that the provider would download.
    std::function<void(const std::string& url)> download;
    std::function<void(const std::string& name)> model;
    // The provider would answer at once, and do the work later.
    std::function<void()> background;
  };

  explicit ProviderRequestReader(Findings findings);
  ~ProviderRequestReader();

  // Throws bad_peer if the text is not a series of JSON values.
  void feed(std::string_view text);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

}  // namespace airlock::gateway
