#include "admin/setup/mmdebstrap.h"

#include <algorithm>
#include <array>
#include <deque>

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"
#include "service/templates/jailed.h"

namespace airlock::admin {
namespace {

constexpr const char* kDebianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
constexpr size_t kShownLines = 12;
constexpr size_t kPackagesPerReport = 100;

// The starts of the lines that begin its stages, each with what a user is told.
constexpr auto kStages = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"I: running apt-get update", "Reading the lists of packages"},
     {"I: downloading packages", "Downloading"},
     {"I: extracting archives", "Unpacking"},
     {"I: installing essential", "Installing the essential packages"},
     {"I: installing remaining", "Downloading and installing the other packages"},
     {"Installing uv", "Installing uv with pip"},
     {"I: creating tarball", "Packing"}});

// Without gpg, mmdebstrap cannot find out by itself that apt lacks them.
bool apt_trusts_debians_keys() {
  std::error_code missing;
  return std::ranges::any_of(fs::directory_iterator("/etc/apt/trusted.gpg.d", missing), [](const auto& key) {
    return key.path().filename().native().starts_with("debian-archive-");
  });
}

class LogReader {
 public:
  explicit LogReader(const std::function<void(std::string_view)>& progress) : progress_(progress) {}

  void feed(std::string_view bytes) {
    for (const char byte : bytes) byte == '\n' ? take(std::exchange(line_, "")) : line_.push_back(byte);
  }

  std::string last_lines() const { return join({last_.begin(), last_.end()}, "\n"); }

 private:
  void take(const std::string& line) {
    for (const auto& [start, stage] : kStages) {
      if (line.starts_with(start)) progress_(stage);
    }
    if (line.starts_with("Going on without")) progress_(printable(line));
    if (line.starts_with("Unpacking ") && ++unpacked_ % kPackagesPerReport == 0)
      progress_(fmt::format("{} packages so far", unpacked_));
    if (line.starts_with("I: ") || trim(line).empty()) return;
    last_.push_back("    " + printable(shorten(std::string(trim(line)), 200)));
    if (last_.size() > kShownLines) last_.pop_front();
  }

  const std::function<void(std::string_view)>& progress_;
  std::string line_;
  std::deque<std::string> last_;
  size_t unpacked_ = 0;
};

}  // namespace

void Bootstrap::run(std::vector<std::string> options, const Path& tar) const {
  const auto program = find_program("mmdebstrap");
  if (!program) fail(Code::wrong_state, "mmdebstrap is not installed: install that package");
  // Even for root: its mounts then live in a namespace of their own, and cannot be left behind.
  std::vector<std::string> argv{*program, "--verbose", "--mode=unshare", "--format=tar",
                                fmt::format("--architectures={}", arch::kDebianName)};
  if (!apt_trusts_debians_keys()) {
    if (!fs::exists(kDebianKeyring))
      fail(Code::wrong_state, "this host lacks Debian's keys: install the package debian-archive-keyring");
    argv.push_back(std::string("--keyring=") + kDebianKeyring);
  }
  std::ranges::move(options, std::back_inserter(argv));
  for (const auto& option : source.apt_options) argv.push_back("--aptopt=" + option);
  argv.insert(argv.end(), {kSuite, "-"});
  argv.insert(argv.end(), source.lines.begin(), source.lines.end());

  const Fd output = service::create_tool_file(tar);
  const Fd raw_log = open_file(log, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  Pipe messages = make_pipe();
  Process process = Process::spawn({.argv = argv, .fds = {-1, output.get(), messages.write.get()}});
  messages.write.reset();
  LogReader reader(progress);
  read_to(messages.read.get(), [&](std::string_view bytes) {
    write_all(raw_log.get(), bytes);
    reader.feed(bytes);
  });
  if (!process.wait().success()) {
    fail(Code::internal,
         "Debian's packages could not be installed. These are the last lines of {}:\n{}\n"
         "If the mirror is at fault, --mirror chooses another",
         log.native(), reader.last_lines());
  }
  fs::remove(log);
}

}  // namespace airlock::admin
