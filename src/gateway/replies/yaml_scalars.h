// Finds the scalars of a YAML document, one line at a time. It knows the forms that YAML's emitters write,
// and is not a parser.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace airlock::gateway {

class YamlScalars {
 public:
  struct Scalar {
    std::string key;
    size_t depth = 0;       // 1 at the top of the document. A list counts as two levels.
    std::string_view text;  // Part of the line, without any quotes, tag or comment.
  };

  // A value that is on lines of its own, below its key, gives one scalar for each of them.
  std::vector<Scalar> in_line(std::string_view line);

 private:
  struct Level {
    size_t indent;
    size_t depth;
    std::string key;
  };

  std::vector<Level> levels_;  // The lines above that are indented less than the next may be.
};

}  // namespace airlock::gateway
