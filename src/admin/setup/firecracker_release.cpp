#include "admin/setup/firecracker_release.h"

#include "base/digest.h"
#include "base/os/arch.h"
#include "base/os/files.h"
#include "base/os/process.h"
#include "base/units.h"
#include "net/curl.h"
#include "node/engines/firecracker/firecracker.h"
#include "node/engines/firecrackers.h"
#include "store/catalog/catalog.h"

namespace airlock::admin {

void download_firecracker(const store::Layout& layout, const FirecrackerSource& source) {
  const std::string url = source.url.value_or(fmt::format(
      "https://github.com/firecracker-microvm/firecracker/releases/download/v{0}/firecracker-v{0}-{1}.tgz",
      arch::kFirecrackerVersion, arch::kName));
  const std::string expected = to_lower(source.sha256.value_or(std::string(arch::kFirecrackerSha256)));
  const Fd lock = lock_file(layout.setup_lock());
  const auto scratch = OwnedFolder::temporary(layout.setup_scratch());
  const Path archive = scratch.path() / "release.tgz";

  try {
    download(url, archive, 200 * kMiB);
  } catch (const Error& error) {
    fail(Code::unreachable, "cannot download Firecracker: {}", error.what());
  }
  if (const std::string actual = sha256_of_file(archive); actual != expected) {
    fail(Code::bad_peer, "the Firecracker download was discarded: its SHA-256 is {}, and should be {}",
         actual, printable(expected));
  }

  const Path program = scratch.path() / "firecracker";
  write_file(program,
             run_tool({"tar", "--extract", "--gzip", "--to-stdout", "-f", archive, "--wildcards",
                       fmt::format("*/firecracker-v*-{}", arch::kName)}),
             0700);
  store::Catalog catalog(layout.catalog());
  node::install_firecracker(layout, catalog, program);
}

bool has_firecracker(const store::Layout& layout) {
  store::Catalog catalog(layout.catalog());
  const auto name = node::installed_firecracker(catalog);
  return name && fs::exists(layout.firecracker(*name)) && !vm::firecracker::has_balloon_flaw(*name);
}

}  // namespace airlock::admin
