#include "policy/protocols/git_pack.h"

#include <deque>
#include <map>

#include <zlib.h>

#include "base/digest.h"
#include "base/units.h"

namespace airlock::policy {
namespace {

constexpr size_t kMostCommitsShown = 20;
constexpr size_t kMostParentsShown = 8;
constexpr size_t kPackHeaderBytes = 12;
constexpr size_t kMaxInflatedBytes = 4 * kMiB;
// The types of a pack's objects.
constexpr unsigned kCommitObject = 1, kOffsetDelta = 6, kRefDelta = 7;

struct PackObject {
  unsigned type = 0;
  std::string content;
};

// Empty if the pack ends here, or the object is damaged or too large.
std::optional<PackObject> take_object(std::string_view& pack, size_t id_bytes, size_t most_bytes) {
  const auto next_byte = [&]() -> unsigned {
    return pack.empty() ? 0 : static_cast<uint8_t>(take_up_to(pack, 1)[0]);
  };
  unsigned byte = next_byte();
  PackObject object{(byte >> 4) & 7};
  size_t size = byte & 15;
  for (unsigned shift = 4; (byte & 0x80) != 0 && shift < 32; shift += 7) {
    byte = next_byte();
    size |= size_t{byte & 0x7f} << shift;
  }
  if (object.type == kRefDelta) take_up_to(pack, id_bytes);
  while (object.type == kOffsetDelta && (next_byte() & 0x80) != 0) {
  }
  if (size == 0 || size > most_bytes) return std::nullopt;
  object.content.resize(size);
  uLongf written = size;
  uLong read = pack.size();
  if (uncompress2(reinterpret_cast<Bytef*>(object.content.data()), &written,
                  reinterpret_cast<const Bytef*>(pack.data()), &read) != Z_OK ||
      written != size)
    return std::nullopt;
  pack.remove_prefix(read);
  return object;
}

// By their ids. Git writes commits before all other objects.
std::map<std::string, std::string> commits_in(std::string_view pack, size_t id_digits) {
  std::map<std::string, std::string> commits;
  if (!take_up_to(pack, kPackHeaderBytes).starts_with("PACK")) return commits;
  size_t room = kMaxInflatedBytes;
  while (auto object = take_object(pack, id_digits / 2, room)) {
    room -= object->content.size();
    if (object->type != kCommitObject) continue;
    const std::string stored = fmt::format("commit {}{}{}", object->content.size(), '\0', object->content);
    commits[id_digits == 40 ? sha1(stored) : sha256(stored)] = std::move(object->content);
  }
  return commits;
}

}  // namespace

std::vector<PushedCommit> read_pushed_commits(std::string_view pack_start,
                                              const std::vector<RefUpdate>& refs) {
  std::vector<PushedCommit> shown;
  if (refs.empty()) return shown;
  auto commits = commits_in(pack_start, refs[0].new_id.size());
  std::deque<std::string> wanted;
  for (const RefUpdate& update : refs) wanted.push_back(update.new_id);
  for (; !wanted.empty() && shown.size() < kMostCommitsShown; wanted.pop_front()) {
    const auto found = commits.extract(wanted.front());
    if (!found) continue;
    PushedCommit& commit = shown.emplace_back(PushedCommit{found.key()});
    std::string_view text = found.mapped();
    for (const auto line : split(take_up_to(text, text.find("\n\n")), '\n')) {
      const auto [name, value] = cut(line, ' ');
      if (name == "parent" && commit.parents.size() < kMostParentsShown)
        wanted.push_back(commit.parents.emplace_back(value.value_or("").substr(0, commit.id.size())));
      if (name == "author" && value)
        commit.author = shorten(to_valid_utf8(value->substr(0, value->find('>') + 1)), 100);
    }
    commit.subject = shorten(to_valid_utf8(cut(trim(text), '\n').before), 200);
  }
  return shown;
}

}  // namespace airlock::policy
