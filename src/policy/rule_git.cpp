// The part of Rule that concerns git.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "policy/rule.h"

namespace airlock::policy {
namespace {

constexpr const char* kGitFetch = "GIT-FETCH";
constexpr const char* kGitPush = "GIT-PUSH";
constexpr const char* kGitDelete = "GIT-DELETE";
constexpr std::string_view kBranchPrefix = "refs/heads/";
constexpr std::string_view kPatternCharacters = "-._/+@=,*";

// As in a refspec, the '*' stands for any text, slashes too.
bool matches_ref(std::string_view pattern, std::string_view ref) {
  const auto [start, end] = cut(pattern, '*');
  if (!end) return pattern.empty() || pattern == ref;
  return ref.starts_with(start) && ref.substr(start.size()).ends_with(*end);
}

}  // namespace

std::string_view Rule::take_ref_pattern(std::string_view text) {
  const auto [rest, pattern] = cut(text, '#');
  if (!pattern) return rest;
  if (pattern->empty() || !is_word(*pattern, kPatternCharacters) || std::ranges::count(*pattern, '*') > 1 ||
      pattern->ends_with('/'))
    fail(Code::invalid_request,
         "after '#' comes a branch or a full ref with at most one '*', such as agent/* or refs/tags/v*");
  ref_pattern_ = fmt::format("{}{}", pattern->starts_with("refs/") ? "" : kBranchPrefix, *pattern);
  return rest;
}

void Rule::validate_git() const {
  const auto is_about_git = [](const std::string& method) { return method.starts_with("GIT-"); };
  if (std::ranges::none_of(methods_, is_about_git)) return;
  for (const std::string& method : methods_) {
    if (!is_one_of(method, {kGitFetch, kGitPush, kGitDelete}))
      fail(Code::invalid_request, "a rule about git can have only the methods {}, {} and {}", kGitFetch,
           kGitPush, kGitDelete);
  }
  if (!ref_pattern_.empty() && !has_method(kGitPush) && !has_method(kGitDelete))
    fail(Code::invalid_request,
         "a fetch cannot be limited to some refs, since git asks for objects by their ids");
}

std::string Rule::ref_pattern_text() const {
  if (ref_pattern_.empty()) return "";
  const bool is_branch =
      ref_pattern_.starts_with(kBranchPrefix) && !ref_pattern_.starts_with("refs/heads/refs/");
  return "#" + ref_pattern_.substr(is_branch ? kBranchPrefix.size() : 0);
}

// A repository that is named without ".git" is meant with it too.
std::vector<Segments> Rule::path_spellings() const {
  if (!is_git() || any_suffix_ || path_.empty() || path_.back() == "*" || path_.back().ends_with(".git"))
    return {path_};
  Segments with_suffix = path_;
  with_suffix.back() += ".git";
  return {path_, with_suffix};
}

bool Rule::fits_repository(const Segments& repository) const {
  return std::ranges::any_of(path_spellings(), [&](const Segments& path) { return fits(path, repository); });
}

bool Rule::grants_git(const GitRequest& git) const {
  if (!git.is_exact || git.doubt || !fits_repository(git.repository)) return false;
  if (!git.is_push) return has_method(kGitFetch);
  // The steps before a push name no refs.
  return (has_method(kGitPush) || has_method(kGitDelete)) &&
         std::ranges::all_of(git.refs, [&](const RefUpdate& update) {
           return has_method(update.is_deletion() ? kGitDelete : kGitPush) &&
                  matches_ref(ref_pattern_, update.ref);
         });
}

bool Rule::restricts_git(const GitRequest& git) const {
  if (!fits(loosen_repository(loose_path_), git.loose_repository)) return false;
  if (!git.is_push) return has_method(kGitFetch);
  if (git.doubt) return has_method(kGitPush) || has_method(kGitDelete);
  // A server's filesystem may ignore case.
  return std::ranges::any_of(git.refs, [&](const RefUpdate& update) {
    return (has_method(kGitPush) || (update.is_deletion() && has_method(kGitDelete))) &&
           matches_ref(to_lower(ref_pattern_), to_lower(update.ref));
  });
}

bool Rule::covers_git(const Rule& other, const Segments& repository) const {
  if (!is_git()) return has_method("GET") && has_method("POST") && any_suffix_ && fits(path_, repository);
  const bool only_fetches = !other.has_method(kGitPush) && !other.has_method(kGitDelete);
  const std::string refs = other.ref_pattern_.empty() ? "refs/*" : other.ref_pattern_;
  return std::ranges::includes(methods_, other.methods_) && (any_suffix_ || !other.any_suffix_) &&
         fits_repository(repository) && (only_fetches || matches_ref(ref_pattern_, refs));
}

std::optional<Rule> Rule::for_git(const Request& request) {
  if (!request.git || request.git->refs.size() > 1) return std::nullopt;
  const GitRequest& git = *request.git;
  std::string text = for_all_of(request.destination()).str();
  for (const std::string& segment : git.repository) text += "/" + percent_encode(segment);
  if (!git.refs.empty()) text += "#" + git.refs[0].ref;
  const char* method = !git.is_push                                     ? kGitFetch
                       : !git.refs.empty() && git.refs[0].is_deletion() ? kGitDelete
                                                                        : kGitPush;
  try {
    Rule rule = parse(fmt::format("{} {}", method, text));
    return rule.matches(request) && !contains(rule.str(), "*") ? std::optional(std::move(rule))
                                                               : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace airlock::policy
