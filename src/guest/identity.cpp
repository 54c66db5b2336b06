#include "guest/identity.h"

#include <array>

#include <linux/random.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/files.h"
#include "wire/machine_layout.h"

namespace airlock::guest {
namespace {

constexpr const char* kBundle = "/etc/ssl/certs/ca-certificates.crt";
// Here update-ca-certificates finds it again when it rebuilds the bundle.
constexpr const char* kRootCertificate = "/usr/local/share/ca-certificates/airlock.crt";
constexpr std::string_view kHosts = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";
constexpr std::string_view kOwnHostsEntry = "127.0.1.1\t";

// By a rename, since an image may have a dangling link in the file's place, and the disk may be full.
void put_file(const Path& path, std::string_view content) {
  const Path draft = path.native() + ".airlock";
  const ScopeExit discard([&] { ::unlink(draft.c_str()); });
  fs::create_directories(path.parent_path());
  write_file(draft, content, 0644);
  fs::rename(draft, path);
}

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

void trust(const wire::Awaken& request) {
  put_file(kRootCertificate, request.root_certificate);
  put_file(Path(kBundle).parent_path() / request.root_hashed_name, request.root_certificate);
  const std::string bundle = read_file_if_present(kBundle).value_or("");
  if (bundle.find(request.root_certificate) == std::string::npos)
    put_file(kBundle, bundle + request.root_certificate);
}

void write_files(const wire::Awaken& request, const wire::Awaken& last) {
  const bool booted = last.instance.empty();
  if (booted) put_file("/etc/resolv.conf", resolver_settings());
  if (request.root_certificate != last.root_certificate) trust(request);
  if (request.hostname == last.hostname) return;
  // sudo and Java look the hostname up.
  std::string hosts = without_own_entry(read_file_if_present("/etc/hosts").value_or(""));
  if (booted && hosts.find("localhost") == std::string::npos) hosts = kHosts;
  put_file("/etc/hosts", hosts.append(kOwnHostsEntry).append(request.hostname).append("\n"));
  put_file("/etc/hostname", request.hostname + "\n");
}

}  // namespace

void take_identity(const wire::Awaken& request, const wire::Awaken& last, int random_device) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec now{request.time_ns / kSecond, request.time_ns % kSecond};
  check(::clock_settime(CLOCK_REALTIME, &now), "set the clock");
  reseed(random_device, from_base64(request.entropy_base64).value());
  if (request.hostname != last.hostname)
    check(::sethostname(request.hostname.data(), request.hostname.size()), "set the hostname");
  try {
    write_files(request, last);
  } catch (const std::exception& error) {
    // A full disk must not keep a guest from waking.
    report(error.what());
  }
}

bool is_agents_own(const Path& path, const Path& root, const Path& image) {
  const auto text = [](const Path& tree, const Path& name) {
    const Path file = tree / name.relative_path();
    return fs::is_regular_file(fs::symlink_status(file)) ? read_file(file) : "";
  };
  if (path == "/etc/hostname" || path == kRootCertificate) return true;
  if (path == "/etc/resolv.conf") return text(root, path) == resolver_settings();
  if (path == "/etc/hosts") {
    const std::string hosts = without_own_entry(text(root, path));
    return hosts == kHosts || hosts == without_own_entry(text(image, path));
  }
  if (path == kBundle) return text(root, path) == text(image, path) + text(root, kRootCertificate);
  return path.parent_path() == Path(kBundle).parent_path() && path.extension() == ".0" &&
         text(root, path) == text(root, kRootCertificate);
}

StringMap trust_environment() {
  return {{"SSL_CERT_FILE", kBundle},
          {"REQUESTS_CA_BUNDLE", kBundle},
          {"PIP_CERT", kBundle},
          {"NODE_EXTRA_CA_CERTS", kRootCertificate}};
}

}  // namespace airlock::guest
