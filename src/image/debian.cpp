#include "image/debian.h"

#include <algorithm>

#include <unistd.h>

#include "base/arch.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "image/jailed.h"
#include "sandbox/presets.h"

namespace airlock::image {
namespace {

constexpr const char* kPackages =
    "bash,coreutils,python3,python3-pip,python3-venv,python-is-python3,nodejs,npm,git,curl,ca-certificates,"
    "iproute2,procps,sudo,kmod,netbase,less";

// Runs inside the new root. The machine is disposable, so pip may install into the system's Python. Every
// project reads these files, so a mirror's password is taken out of them.
constexpr const char* kCustomize = R"(chroot "$1" sh -ec '
useradd --create-home --uid 1000 --shell /bin/bash --groups sudo user
echo "user ALL=(ALL:ALL) NOPASSWD: ALL" > /etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
printf "[global]\nbreak-system-packages = true\nroot-user-action = ignore\n" > /etc/pip.conf
sed -i -E "s#://[^/@ ]*@#://#" /etc/apt/sources.list
rm -f /etc/hostname /etc/resolv.conf')";

// It is left out of the image.
constexpr const char* kRegistriesFile = "/registries";

void add(std::vector<std::string>& argv, std::initializer_list<std::string> words) {
  argv.insert(argv.end(), words);
}

void run_mmdebstrap(const DebianSource& source, std::vector<std::string> options, const Path& tar) {
  const auto program = find_program("mmdebstrap");
  if (!program) fail(Code::wrong_state, "mmdebstrap is not installed: install that package");
  // Even for root: its mounts then live in a namespace of their own, and cannot be left behind.
  std::vector<std::string> argv{*program, "--mode=unshare", "--format=tar",
                                fmt::format("--architectures={}", arch::kDebianName)};
  std::ranges::move(options, std::back_inserter(argv));
  for (const auto& option : source.apt_options) argv.push_back("--aptopt=" + option);
  add(argv, {source.suite, "-"});
  argv.insert(argv.end(), source.mirrors.begin(), source.mirrors.end());

  const Fd output = create_tool_file(tar);
  const ExitStatus status = Process::spawn({.argv = argv, .fds = {-1, output.get(), STDERR_FILENO}}).wait();
  if (!status.success()) {
    fail(Code::internal, "mmdebstrap {}; its output above says why. --mirror chooses another Debian mirror",
         status.describe());
  }
}

}  // namespace

DebianSource DebianSource::choose(const std::optional<std::string>& mirror) {
  const std::string release = read_file_if_present("/etc/os-release").value_or("");
  DebianSource source{.suite = release.find("VERSION_CODENAME=trixie") != std::string::npos ? "trixie"
                                                                                            : "bookworm"};
  if (mirror) {
    if (!is_word(*mirror, "-._~:/%+@[]"))
      fail(Code::invalid_request, "{} is not a mirror's URL", quote(*mirror));
    source.mirrors = {*mirror};
  }
  if (!find_program("apt-get")) return source;

  const std::string settings =
      run_tool({"apt-config", "dump", "--no-empty", "Acquire::http", "Acquire::https",
                "Acquire::Check-Valid-Until", "Acquire::Check-Date"});
  for (const auto line : split(settings, '\n')) {
    if (!line.empty()) source.apt_options.emplace_back(line);
  }
  if (mirror) return source;

  const std::string targets = run_tool({"apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)",
                                        "Origin: Debian", "Component: main", "Created-By: Packages",
                                        fmt::format("Architecture: {}", arch::kDebianName)});
  for (const auto line : split(targets, '\n')) {
    const auto [codename, url] = cut(line, ' ');
    const bool ours = codename == source.suite || codename == source.suite + "-updates" ||
                      codename == source.suite + "-security";
    if (ours && url) source.mirrors.push_back(fmt::format("deb {} {} main", *url, codename));
  }
  return source;
}

std::string build_base_image(const DebianSource& source, const Path& scratch, const Path& image) {
  const Imager imager(scratch, scratch / "base", 32 * kGiB);
  create_tool_folder(imager.folder());
  const Path tar = imager.folder() / "root.tar";
  std::vector<std::string> options{"--variant=minbase", std::string("--include=") + kPackages,
                                   std::string("--customize-hook=") + kCustomize};
  // With a bare environment, since this is about the image's own settings.
  options.push_back(
      fmt::format("--customize-hook=chroot \"$1\" env -i PATH=/usr/bin sh -c 'echo {} | base64 -d | sh -s "
                  "apt pip npm > {}'",
                  to_base64(sandbox::registry_probe()), kRegistriesFile));
  for (const std::string unwanted : {"doc", "man", "info", "locale"})
    options.push_back("--dpkgopt=path-exclude=/usr/share/" + unwanted + "/*");
  add(options, {"--dpkgopt=path-include=/usr/share/doc/*/copyright",
                "--dpkgopt=path-include=/usr/share/man/man[0-9]"});
  run_mmdebstrap(source, std::move(options), tar);

  const wire::FlattenStack job{{.layers = {tar.filename()}},
                               {"/dev", "/etc/apt/apt.conf.d/99mmdebstrap", "/root/.npm", kRegistriesFile}};
  run_loop(discard_result(imager.run(job, "image")));
  fs::rename(imager.folder() / "image", image);
  return run_tool({"tar", "--extract", "--to-stdout", "-f", tar, std::string(".") + kRegistriesFile});
}

Path fetch_kernel_package(const DebianSource& source, const Path& scratch) {
  const Path tar = scratch / "kernel.tar";
  const std::string package =
      fmt::format("linux-image-{}cloud-{}", source.suite == "bookworm" ? "6.12-" : "", arch::kDebianName);
  run_mmdebstrap(source, {"--quiet", "--variant=extract", "--include=" + package}, tar);
  Path folder = scratch / "kernel";
  fs::create_directory(folder);
  run_tool({"tar", "--extract", "--no-same-owner", "-f", tar, "-C", folder, "--wildcards", "./boot",
            "./*lib/modules"});
  return folder;
}

}  // namespace airlock::image
