#include "policy/protocols/git.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"

namespace airlock::policy {
namespace {

constexpr size_t kMaxCommandBytes = kMiB;
constexpr size_t kMaxRefBytes = 512;
constexpr size_t kLengthDigits = 4;
constexpr size_t kMaxPacketBytes = 65520;
constexpr std::string_view kFlushPacket = "0000";

[[noreturn]] void unreadable_push(std::string_view why) {
  throw Error(Code::invalid_request, std::string(why));
}

bool is_object_id(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) && from_hex(text);
}

// The rules of git check-ref-format.
bool is_ref_name(std::string_view name) {
  const auto is_bad_part = [](std::string_view part) {
    return part.empty() || part.starts_with('.') || part.ends_with(".lock");
  };
  return name.starts_with("refs/") && name.size() <= kMaxRefBytes && !has_control(name) &&
         name.find_first_of(" ~^:?*[\\") == std::string_view::npos && !contains_any(name, {"..", "@{"}) &&
         !name.ends_with('.') && std::ranges::none_of(split(name, '/'), is_bad_part);
}

std::string packet_of(std::string_view text) {
  return fmt::format("{:04x}{}", text.size() + kLengthDigits, text);
}

Segments without_last(Segments path, size_t count) {
  path.resize(path.size() - std::min(count, path.size()));
  return path;
}

}  // namespace

std::string git_content_type(const RequestPath& path) {
  return fmt::format("application/x-{}-request", path.segments().empty() ? "" : path.segments().back());
}

Segments loosen_repository(Segments path) {
  while (!path.empty() && path.back().ends_with(".git")) {
    path.back().resize(path.back().size() - 4);
    if (path.back().empty()) path.pop_back();
  }
  return path;
}

std::optional<GitRequest> GitRequest::recognise(std::string_view method, const RequestPath& path,
                                                const std::optional<std::string>& query,
                                                std::string_view content_type) {
  const Segments& loose = path.loose_segments();
  if (loose.empty()) return std::nullopt;
  const bool lists_refs = loose.size() >= 2 && loose.back() == "refs" && loose[loose.size() - 2] == "info";
  if (!lists_refs && !is_one_of(loose.back(), {"git-upload-pack", "git-receive-pack"})) return std::nullopt;

  const size_t suffix_length = lists_refs ? 2 : 1;
  GitRequest git{
      .is_push = lists_refs ? query == "service=git-receive-pack" : loose.back() == "git-receive-pack",
      .repository = without_last(path.segments(), suffix_length),
      .loose_repository = loosen_repository(without_last(loose, suffix_length))};
  git.has_commands = git.is_push && !lists_refs;
  // Under a rule for many repositories, an API's route could end in the same word. So it must get no
  // parameters, in a query or as a form.
  const bool is_gits_form = lists_refs ? method == "GET" && path.str().ends_with("/info/refs") &&
                                             (git.is_push || query == "service=git-upload-pack")
                                       : method == "POST" && path.str().ends_with("/" + loose.back()) &&
                                             !query && content_type == git_content_type(path);
  git.is_exact = is_gits_form && !git.repository.empty() && path.segments() == path.split_segments() &&
                 path.segments().size() == loose.size();
  return git;
}

void PushReader::feed(std::string_view& input) {
  while (!is_done_ && !input.empty()) {
    if (packet_.size() < kLengthDigits) packet_ += take_up_to(input, kLengthDigits - packet_.size());
    if (packet_.size() < kLengthDigits) return;
    is_done_ = packet_ == kFlushPacket;
    if (is_done_) return;
    const size_t length = parse_integer<size_t>(packet_.substr(0, kLengthDigits), 16).value_or(0);
    if (length <= kLengthDigits || length > kMaxPacketBytes) unreadable_push("it is not in git's format");
    packet_ += take_up_to(input, length - packet_.size());
    if (packet_.size() < length) return;
    total_bytes_ += length;
    if (total_bytes_ > kMaxCommandBytes) unreadable_push("its list of refs is longer than 1 MiB");
    read_line(std::exchange(packet_, {}).substr(kLengthDigits));
  }
}

void PushReader::read_line(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  const auto [command, capabilities] = cut(line, '\0');
  // Git takes capabilities from any line.
  if (capabilities) capabilities_ += fmt::format(" {}", *capabilities);
  const auto words = split(command, ' ');
  if (words.size() == 2 && words[0] == "shallow" && is_object_id(words[1])) return;
  if (command == "push-cert") unreadable_push("it is a signed push");
  if (words.size() != 3 || !is_object_id(words[0]) || !is_object_id(words[1]))
    unreadable_push("one of its commands is malformed");
  if (!is_ref_name(words[2])) unreadable_push(quote(words[2]) + " is not the name of a ref");
  refs_.push_back({std::string(words[2]), to_lower(words[0]), to_lower(words[1])});
}

// Servers differ in what may separate capabilities, so a name counts wherever it stands.
bool PushReader::has_capability(std::string_view name) const { return contains(capabilities_, name); }

bool PushReader::expects_report() const {
  return is_done_ && !refs_.empty() && has_capability("report-status");
}

std::string PushReader::refusal(std::string_view reason) const {
  const std::string text = shorten(printable(reason), 1024);
  const bool uses_side_band = has_capability("side-band-64k");
  const auto in_band = [&](const std::string& data) {
    return uses_side_band ? packet_of("\x01" + data) : data;
  };
  std::string report = in_band(packet_of("unpack ok\n"));
  for (const RefUpdate& update : refs_)
    report += in_band(packet_of(fmt::format("ng {} {}\n", update.ref, text)));
  report += in_band(std::string(kFlushPacket));
  return uses_side_band ? report.append(kFlushPacket) : report;
}

}  // namespace airlock::policy
