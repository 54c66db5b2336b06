#include "archive/ignore_file.h"

#include <algorithm>

#include <fnmatch.h>

#include "base/error.h"
#include "base/text.h"

namespace airlock {
namespace {

std::vector<std::string> names_in(std::string_view path) {
  std::vector<std::string> names;
  for (const Path& name : (Path("/") / path).lexically_normal().relative_path()) {
    if (!name.empty()) names.push_back(name);
  }
  return names;
}

// To Docker, "**" crosses slashes in the middle of a name too: "a**/b" matches "ab" and "ax/y/b". This gives
// the patterns that together match the same, and have "**" only at the start of a name.
std::vector<std::string> without_inner_wildcards(const std::string& pattern, int room = 4) {
  size_t at = pattern.find("**");
  while (at != std::string::npos && (at == 0 || pattern[at - 1] == '/' || pattern[at - 1] == '\\'))
    at = pattern.find("**", at + 2);
  if (at == std::string::npos) return {pattern};
  if (room == 0)
    fail(Code::invalid_request, "a pattern of .dockerignore has more than four '**' inside names");
  const std::string before = pattern.substr(0, at);
  const std::string after = pattern.substr(at + 2);
  const std::string rest = after.substr(after.starts_with('/') ? 1 : 0);
  std::vector<std::string> forms{before + "*" + after};
  if (!rest.empty()) forms.insert(forms.end(), {before + rest, before + "*/**/" + rest});
  std::vector<std::string> patterns;
  for (const std::string& form : forms)
    std::ranges::move(without_inner_wildcards(form, room - 1), std::back_inserter(patterns));
  return patterns;
}

// A shell reads "[!a]" as "not a", and Docker as "! or a". A wrong guess would send files that were meant to
// stay.
void refuse_ambiguous_class(std::string_view pattern) {
  for (size_t at = 0; at < pattern.size(); at += pattern[at] == '\\' ? 2 : 1) {
    if (pattern.substr(at).starts_with("[!"))
      fail(Code::invalid_request,
           "the pattern {} of .dockerignore has '[!', which a shell and Docker read differently: "
           "write '[^' to negate the class",
           quote(pattern));
  }
}

struct Match {
  bool covers = false;       // The path, or a folder above it.
  bool goes_deeper = false;  // Perhaps something under it.
};

// Follows every way through the pattern at once, so that many "**" cost no more than one.
Match match(const std::vector<std::string>& pattern, const std::vector<std::string>& path) {
  Match result;
  std::vector<bool> reached(pattern.size() + 1);
  reached[0] = true;
  for (const auto& name : path) {
    std::vector<bool> next(reached.size());
    for (size_t at = 0; at < pattern.size(); ++at) {
      if (!reached[at]) continue;
      if (pattern[at] == "**") reached[at + 1] = next[at] = true;
      if (::fnmatch(pattern[at].c_str(), name.c_str(), 0) == 0) next[at + 1] = true;
    }
    reached = std::move(next);
    result.covers = result.covers || reached.back();
  }
  result.goes_deeper = std::any_of(reached.begin(), reached.end() - 1, std::identity());
  return result;
}

}  // namespace

IgnoreFile::IgnoreFile(std::string_view text) {
  for (std::string_view line : split(without_bom(text), '\n')) {
    if (line.starts_with('#')) continue;
    line = trim(line);
    refuse_ambiguous_class(line);
    const bool is_exception = line.starts_with('!');
    for (const auto& pattern :
         without_inner_wildcards(std::string(trim(line.substr(is_exception ? 1 : 0))))) {
      Names names;
      for (const std::string& name : names_in(pattern)) {
        // To Docker, "**.log" is "**/*.log".
        if (name.size() > 2 && name.starts_with("**")) names.emplace_back("**");
        names.push_back(name);
      }
      if (!names.empty()) patterns_.push_back({std::move(names), is_exception});
    }
  }
}

Packing IgnoreFile::judge(std::string_view path) const {
  const Names names = names_in(path);
  Packing packing = Packing::keep;
  for (const auto& pattern : patterns_) {
    const Match found = match(pattern.names, names);
    if (found.covers) packing = pattern.is_exception ? Packing::keep : Packing::skip;
    if (packing == Packing::skip && pattern.is_exception && found.goes_deeper) packing = Packing::search;
  }
  return packing;
}

}  // namespace airlock
