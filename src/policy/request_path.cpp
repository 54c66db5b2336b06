#include "policy/request_path.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace airlock::policy {
namespace {

Segments split_at_slashes(std::string segment) {
  std::ranges::replace(segment, '\\', '/');
  const auto parts = split(segment, '/');
  return {parts.begin(), parts.end()};
}

// One round of what a lenient server does: decodes what it can, and keeps the rest.
std::string decode_leniently(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto escape = text[i] == '%' ? percent_decode(text.substr(i, 3)) : std::nullopt;
    decoded += escape ? escape->front() : text[i];
    i += escape ? 2 : 0;
  }
  return decoded;
}

bool hides_dot_segment(const std::string& segment) {
  return std::ranges::any_of(loosen({segment}), [](const auto& name) { return name == "." || name == ".."; });
}

}  // namespace

Segments loosen(const Segments& segments) {
  Segments names;
  for (std::string segment : segments) {
    // Each proxy on the way to the origin may decode once more.
    for (int round = 0; round < 3; ++round) segment = decode_leniently(segment);
    for (const std::string_view part : split_at_slashes(segment)) {
      const auto name = trim(part.substr(0, part.find_first_of(std::string_view(";?#\0", 4))));
      if (!name.empty()) names.push_back(to_lower(name));
    }
  }
  return names;
}

Segments split_again(const Segments& segments) {
  Segments parts;
  for (const auto& segment : segments)
    std::ranges::move(split_at_slashes(segment), std::back_inserter(parts));
  return parts;
}

RequestPath RequestPath::parse(std::string_view text) {
  const auto refuse = [&](std::string_view why) {
    fail(Code::invalid_request, "the path {} {}", quote(text), why);
  };
  if (!text.starts_with('/')) refuse("does not start with '/'");
  if (has_control(text) || text.find_first_of(" ?#") != std::string_view::npos)
    refuse("has a forbidden character");

  if (std::ranges::count(text, '/') > 256 || text.size() > 16384) refuse("is too long");

  RequestPath path;
  std::vector<std::string> raw;
  bool trailing_slash = false;
  for (const auto part : split(text.substr(1), '/')) {
    const std::string segment = percent_decode(part).value_or(std::string(1, '\0'));
    if (segment.find('\0') != std::string::npos) refuse("has a bad percent escape");
    trailing_slash = segment == "." || segment == "..";
    if (segment == ".." && !raw.empty()) {
      raw.pop_back();
      path.segments_.pop_back();
    }
    if (trailing_slash) continue;
    if (hides_dot_segment(segment)) refuse("hides a dot segment, which servers read in different ways");
    raw.emplace_back(part);
    path.segments_.push_back(segment);
  }
  if (trailing_slash) {
    raw.emplace_back();
  } else if (path.segments_.back().empty()) {
    path.segments_.pop_back();
  }
  path.text_ = "/" + join(raw, "/");
  path.split_segments_ = split_again(path.segments_);
  path.loose_segments_ = loosen(path.segments_);
  return path;
}

}  // namespace airlock::policy
