#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "base/error.h"
#include "base/os/files.h"
#include "policy/rule.h"

namespace airlock::test {

using testing::ElementsAre;
using testing::HasSubstr;

// The message of the Error that `action` throws.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

// Checks a property on the same generated cases in every run.
template <class Property>
void check_property(Property property, int cases = 500) {
  const rc::detail::TestParams parameters{.seed = 1, .maxSuccess = cases, .maxSize = 60};
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), parameters);
  std::ostringstream message;
  rc::detail::printResultMessage(result, message);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << message.str();
}

// Text made of pieces that are likely to interact.
inline std::string text_from(std::vector<std::string> pieces, size_t most) {
  std::string text;
  for (size_t count = *rc::gen::inRange<size_t>(0, most + 1); count > 0; --count)
    text += *rc::gen::elementOf(pieces);
  return text;
}

inline policy::Rules rules(std::initializer_list<std::string> texts) {
  policy::Rules parsed;
  for (const auto& text : texts) parsed.push_back(policy::Rule::parse(text));
  return parsed;
}

inline OwnedFolder scratch_folder() { return OwnedFolder::temporary(fs::temp_directory_path()); }

inline policy::Request https(const std::string& method, const std::string& host, const std::string& target,
                             uint16_t port = 443) {
  return policy::Request::interpret({.method = method, .target = target, .headers = {{"Host", host}}},
                                    {true, port, host});
}

}  // namespace airlock::test
