// What a guest that has taken over its agent sends to the daemon and the CLI.
#include "wire/agent.h"

#include "base/files.h"
#include "base/tar.h"
#include "targets.h"

namespace airlock::fuzz {
namespace {

void read_frame(std::string_view input, unsigned choice) {
  if (input.size() < wire::kFrameHeaderBytes) return;
  const wire::FrameHeader header = wire::decode_frame_header(input);
  const wire::Frame frame{header.type, input.substr(wire::kFrameHeaderBytes, header.length)};
  try {
    wire::throw_if_failure(frame);
  } catch (const Error& error) {
    require(!has_control(error.what()));
  }
  if (choice == 1) wire::decode_message<wire::CommandInfo>(frame);
  if (choice == 2) wire::decode_message<wire::ChangeList>(frame);
  if (choice == 3) wire::decode_message<wire::OutputNote>(frame);
}

void unpack(std::string_view archive) {
  const auto scratch = OwnedFolder::temporary(fs::temp_directory_path());
  const Path inside = scratch.path() / "inside";
  fs::create_directory(inside);
  const ScopeExit check_outside(
      [&] { require(std::distance(fs::directory_iterator(scratch.path()), {}) == 1); });
  unpack_tar([&] { return std::exchange(archive, {}); }, inside, {});
}

}  // namespace

void agent(std::string_view input) {
  const unsigned choice = take_byte(input) % 4;
  choice == 0 ? unpack(input) : read_frame(input, choice);
}

}  // namespace airlock::fuzz
