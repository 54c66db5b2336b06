// The quotes, escapes and variables of a Dockerfile's arguments, as Docker reads them. There is no I/O here,
// and mistakes are thrown as invalid_request.
#pragma once

#include "base/json.h"

namespace airlock::service {

struct Lexicon {
  // Splits at white space outside quotes, and leaves all else as it is.
  std::vector<std::string> split_words(std::string_view text) const;
  // Takes out quotes and escapes, and puts in variables.
  std::string expand(std::string_view word, const StringMap& variables) const;
  // The same for a here-document, where quotes mean nothing.
  std::string expand_document(std::string_view text, const StringMap& variables) const;

  char escape = '\\';
  // Variables can make a short file cost any amount of memory and time. This is how many more bytes may be
  // produced or compared, by this lexicon and its copies together.
  std::shared_ptr<size_t> allowance = std::make_shared<size_t>(size_t{16} << 20);
};

}  // namespace airlock::service
