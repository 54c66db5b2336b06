#include "node/vm/postmortem.h"

#include <algorithm>

#include "base/os/files.h"
#include "wire/shim.h"

namespace airlock::vm {
namespace {

std::vector<std::string> last_lines(const Path& file, size_t count) {
  const std::string text = read_file_if_present(file).value_or("");
  std::vector<std::string> lines;
  for (const auto line : split(text, '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line).substr(0, 300)));
  }
  lines.erase(lines.begin(), lines.end() - static_cast<ptrdiff_t>(std::min(count, lines.size())));
  return lines;
}

}  // namespace

Postmortem read_postmortem(const Path& folder) {
  Postmortem result{.console = last_lines(folder / wire::kConsoleFile, 20)};
  if (const auto exit = read_file_if_present(folder / wire::kExitFile)) {
    result.cause = "the VMM " + *exit;
  } else {
    const auto log = last_lines(folder / wire::kShimLogFile, 1);
    result.cause = log.empty() ? "its shim was killed, or the host restarted" : log[0];
  }
  std::error_code undamaged;
  if (const Path damage = fs::read_symlink(folder / wire::kDamageFile, undamaged); !undamaged)
    result.damage = damage;
  // Either ends the VMM in good order.
  for (const auto& line : last_lines(folder / wire::kConsoleFile, 200)) {
    if (const size_t at = line.find("Kernel panic"); at != std::string::npos)
      result.cause = "the guest reported: " + line.substr(at);
    if (line.find("] reboot: ") != std::string::npos) result.cause = "the guest shut itself down";
  }
  return result;
}

}  // namespace airlock::vm
