// A target for each parser that reads what a guest, an origin or an image brings. An Error is a refusal, and
// so no finding.
#pragma once

#include <cstdlib>
#include <string_view>

#include "net/http/parser.h"

namespace airlock::fuzz {

using Target = void(std::string_view input);
Target http1, http2, hello_and_dns, reply, secret_exchange, provider_request, agent, layer, dockerfile;
Target git_push, aws_request, postgres, model_reply, credential_file, page_map;

inline void require(bool invariant) {
  if (!invariant) std::abort();
}

// Takes a choice off the front of the input.
inline unsigned take_byte(std::string_view& input) {
  if (input.empty()) return 0;
  const auto byte = static_cast<unsigned char>(input.front());
  input.remove_prefix(1);
  return byte;
}

// Takes the head of an HTTP message off the front of the input.
inline std::optional<http::Head> take_head(http::Parser::Expect expect, std::string_view& input) {
  ReadBuffer buffer;
  buffer.commit(input.copy(buffer.prepare(input.size()).data(), input.size()));
  auto head = http::Parser(expect).parse_head(buffer);
  input.remove_prefix(input.size() - buffer.data().size());
  return head;
}

}  // namespace airlock::fuzz
