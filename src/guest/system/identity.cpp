#include "guest/system/identity.h"

#include <array>

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/files.h"
#include "base/os/xattrs.h"
#include "guest/system/system_files.h"
#include "guest/system/trust.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

constexpr std::string_view kHosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
constexpr std::string_view kOwnHostsEntry = "127.0.1.1\t";

void reseed(int random_device, std::string_view entropy) {
  struct {
    int bits;
    int size;
    std::array<char, 64> bytes;
  } seed{};
  seed.size = static_cast<int>(entropy.copy(seed.bytes.data(), seed.bytes.size()));
  seed.bits = seed.size * 8;
  check(::ioctl(random_device, RNDADDENTROPY, &seed), "add entropy");
  // Adding alone would not reach the generator's output for up to a minute.
  check(::ioctl(random_device, RNDRESEEDCRNG), "reseed the random generator");
}

std::string resolver_settings() { return fmt::format("nameserver {}\n", wire::kEgressLink.host_address); }

std::string without_own_entry(std::string_view hosts) {
  std::string rest;
  for (const auto line : split(trim(hosts), '\n')) {
    if (!line.starts_with(kOwnHostsEntry)) rest.append(line).append("\n");
  }
  return rest;
}

// Each sandbox has its own, which stays the same across boots.
std::string machine_id_of(const std::string& hostname) {
  const std::hash<std::string> hash;
  return fmt::format("{:016x}{:016x}\n", hash(hostname), hash(hostname + "."));
}

// The overlay shows the layer's file unless a command has changed it, which is seen by reading it back.
void put_name_file(int name_layer, const Path& path, const std::string& content) {
  const Fd file(::openat(name_layer, path.relative_path().c_str(), O_WRONLY | O_CLOEXEC));
  if (file) {
    write_all(file.get(), content);
    check(::ftruncate(file.get(), std::ssize(content)), "write {}", path.native());
  }
  if (!file || fs::symlink_status(path).type() != fs::file_type::regular ||
      fs::file_size(path) != content.size() || read_file(path) != content)
    put_file(path, content);
}

void write_files(const wire::Resync& request, const wire::Resync& last, int name_layer) {
  const bool booted = last.instance.empty();
  if (booted) put_file("/etc/resolv.conf", resolver_settings());
  if (request.root_certificate != last.root_certificate) install_trust(request);
  if (request.hostname == last.hostname) return;
  // sudo and Java look the hostname up.
  std::string hosts = without_own_entry(read_file_if_present("/etc/hosts").value_or(""));
  if (booted && hosts.find("localhost") == std::string::npos) hosts = kHosts;
  put_name_file(name_layer, "/etc/hosts", hosts.append(kOwnHostsEntry).append(request.hostname).append("\n"));
  put_name_file(name_layer, "/etc/hostname", request.hostname + "\n");
  put_name_file(name_layer, "/etc/machine-id", machine_id_of(request.hostname));
}

}  // namespace

void fill_name_layer(const Path& layer, const Path& image) {
  struct stat etc{};
  if (::lstat((image / "etc").c_str(), &etc) != 0 || !S_ISDIR(etc.st_mode)) return;
  // The overlay takes a folder's owner, mode and extended attributes from the highest layer that has it.
  fs::create_directory(layer / "etc", image / "etc");
  check(::chown((layer / "etc").c_str(), etc.st_uid, etc.st_gid), "set the owner of /etc");
  // An image's link to another file is left for put_name_file() to read through.
  for (const Path path : {"/etc/hosts", "/etc/hostname", "/etc/machine-id"}) {
    if (!fs::is_symlink(image / path.relative_path()))
      write_file(layer / path.relative_path(), text_in(image, path), 0644);
  }
  set_xattrs(open_file(layer / "etc", O_RDONLY | O_DIRECTORY).get(),
             without_overlay_marks(xattrs_of(image / "etc")));
}

void take_identity(const wire::Resync& request, const wire::Resync& last, int random_device, int name_layer) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec now{request.time_ns / kSecond, request.time_ns % kSecond};
  check(::clock_settime(CLOCK_REALTIME, &now), "set the clock");
  reseed(random_device, from_base64(request.entropy_base64).value());
  if (request.hostname != last.hostname)
    check(::sethostname(request.hostname.data(), request.hostname.size()), "set the hostname");
  try {
    write_files(request, last, name_layer);
  } catch (const std::exception& error) {
    // A full disk must not keep a guest from waking.
    report(error.what());
  }
}

bool is_agents_own(const Path& path, const Path& root, const Path& image) {
  if (is_one_of(path.native(), {"/etc/hostname", "/etc/machine-id", "/etc/mtab"})) return true;
  if (path == "/etc/resolv.conf") return text_in(root, path) == resolver_settings();
  if (path != "/etc/hosts") return is_for_trust(path, root, image);
  const std::string hosts = without_own_entry(text_in(root, path));
  return hosts == kHosts || hosts == without_own_entry(text_in(image, path));
}

}  // namespace airlock::guest
