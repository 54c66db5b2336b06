#include "admin/setup/debian.h"

#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"
#include "service/egress/presets.h"
#include "service/templates/jailed.h"

namespace airlock::admin {
namespace {

constexpr const char* kPackages =
    "bash,coreutils,python3,python3-pip,python3-venv,python-is-python3,nodejs,npm,git,curl,ca-certificates,"
    "iproute2,procps,sudo,kmod,netbase,less,e2fsprogs,python3-setuptools,gcc,g++,make,libc6-dev,pkgconf,"
    "patch,ripgrep,jq,file,tree,nano,wget,zip,unzip,xz-utils,bzip2,zstd,rsync,openssh-client,"
    "openssh-sftp-server";

// Runs inside the new root. The machine is disposable, so pip may install into the system's Python. Every
// project reads these files, so a mirror's password is taken out of them.
constexpr const char* kCustomize = R"(chroot "$1" sh -ec '
useradd --create-home --uid 1000 --shell /bin/bash --groups sudo user
echo "user ALL=(ALL:ALL) NOPASSWD: ALL" > /etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
printf "[global]\nbreak-system-packages = true\nroot-user-action = ignore\n" > /etc/pip.conf
sed -i -E "s#://[^/@ ]*@#://#" /etc/apt/sources.list
rm -f /etc/hostname /etc/resolv.conf')";

// Debian's Python packages have no list of their files, and pip refuses to upgrade such a package. Given an
// empty list, pip leaves Debian's files alone and installs under /usr/local, where Python looks first.
constexpr const char* kLetPipUpgrade = R"sh(chroot "$1" sh -ec '
cat > /usr/local/sbin/let-pip-upgrade <<"END"
#!/bin/sh
# Gives each Python package from Debian the file RECORD, without which pip installs no other version of it.
for folder in /usr/lib/python3/dist-packages/*.dist-info; do
  # Of a package that apt has removed, only that file is left.
  if [ -e "$folder/METADATA" ]; then : >> "$folder/RECORD"; else rm -rf "$folder"; fi
done
END
chmod 755 /usr/local/sbin/let-pip-upgrade
echo "DPkg::Post-Invoke { \"/usr/local/sbin/let-pip-upgrade || true\"; };" > /etc/apt/apt.conf.d/50let-pip-upgrade
/usr/local/sbin/let-pip-upgrade')sh";

// Debian has no package of uv, so this takes its makers' wheel, with the host's index and certificate
// authorities. A host may have only a mirror of Debian, and the base is of use without uv.
constexpr const char* kInstallUv = R"sh(chroot "$1" sh -ec '
echo "Installing uv" >&2
unset PIP_FIND_LINKS PIP_USER PIP_TARGET PIP_PREFIX PIP_REQUIRE_VIRTUALENV REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
cd /tmp
echo "uv==0.14.0 --hash=sha256:db600d1278ae358b79cad74f956e1e147a9d234303dbf67c2749bb9f0446bb66" > uv.txt
PIP_CONFIG_FILE=pip.conf pip install --no-cache-dir --break-system-packages --root-user-action ignore \
  --cert authorities --retries 1 --timeout 20 --requirement uv.txt > pip.log 2>&1 ||
  echo "Going on without uv: $(tail -n 1 pip.log)" >&2
rm pip.log uv.txt pip.conf authorities')sh";

// In files, since the index's URL may have a password.
std::vector<std::string> hooks_for_uv(const Path& scratch) {
  constexpr std::string_view kIndex = "pip index ";
  std::string settings = "[global]\n";
  std::string sources;
  try {
    sources = service::probe_host("pip");
  } catch (const Error& error) {
    report(fmt::format("taking uv from pip's usual index, since the host's own settings cannot be read: {}",
                       error.what()));
  }
  for (const auto line : split(sources, '\n')) {
    if (line.starts_with(kIndex)) settings += fmt::format("index-url = {}\n", line.substr(kIndex.size()));
  }
  write_file(scratch / "pip.conf", settings);
  return {"--customize-hook=upload " + shell_quote((scratch / "pip.conf").native()) + " /tmp/pip.conf",
          "--customize-hook=upload /etc/ssl/certs/ca-certificates.crt /tmp/authorities",
          std::string("--customize-hook=") + kInstallUv};
}

// It is left out of the image.
constexpr const char* kRegistriesFile = "/registries";

}  // namespace

std::string build_base_image(const Bootstrap& bootstrap, const Path& scratch, const Path& image) {
  const service::Imager imager(scratch, scratch / "base", 32 * kGiB);
  service::create_tool_folder(imager.folder());
  const Path tar = imager.folder() / "root.tar";
  std::vector<std::string> options{"--variant=minbase", std::string("--include=") + kPackages};
  std::ranges::move(hooks_for_uv(scratch), std::back_inserter(options));
  options.push_back(std::string("--customize-hook=") + kCustomize);
  options.push_back(std::string("--customize-hook=") + kLetPipUpgrade);
  // With a bare environment, since this is about the image's own settings.
  options.push_back(
      fmt::format("--customize-hook=chroot \"$1\" env -i PATH=/usr/bin sh -c 'echo {} | base64 -d | sh -s "
                  "apt pip npm > {}'",
                  to_base64(service::registry_probe()), kRegistriesFile));
  for (const std::string unwanted : {"doc", "man", "info", "locale"})
    options.push_back("--dpkgopt=path-exclude=/usr/share/" + unwanted + "/*");
  // This tool for debugging the compiler itself is as large as the compiler.
  options.emplace_back("--dpkgopt=path-exclude=/usr/bin/*lto-dump*");
  options.insert(options.end(), {"--dpkgopt=path-include=/usr/share/doc/*/copyright",
                                 "--dpkgopt=path-include=/usr/share/man/man[0-9]"});
  bootstrap.run(std::move(options), tar);

  const wire::MergeStack job{{.layers = {tar.filename()}},
                             {"/dev", "/etc/apt/apt.conf.d/99mmdebstrap", "/root/.npm", kRegistriesFile}};
  service::NewImage made;
  run_loop(store_result(imager.write_image(job), made));
  fs::rename(made.files.at(0), image);
  return run_tool({"tar", "--extract", "--to-stdout", "-f", tar, std::string(".") + kRegistriesFile});
}

Path fetch_kernel_package(const Bootstrap& bootstrap, const Path& scratch) {
  const Path tar = scratch / "kernel.tar";
  const std::string package = fmt::format("linux-image-cloud-{}", arch::kDebianName);
  bootstrap.run({"--variant=extract", "--include=" + package}, tar);
  Path folder = scratch / "kernel";
  fs::create_directory(folder);
  run_tool({"tar", "--extract", "--no-same-owner", "-f", tar, "-C", folder, "--wildcards", "./boot",
            "./*lib/modules"});
  return folder;
}

}  // namespace airlock::admin
