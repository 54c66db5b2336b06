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
constexpr std::string_view kOwnHostsEntry = "127.0.1.1\t";

// An image may have a dangling link in the file's place.
void put_file(const Path& path, std::string_view content) {
  fs::create_directories(path.parent_path());
  fs::remove(path);
  write_file(path, content, 0644);
}

void reseed(std::string_view entropy) {
  struct {
    int bits;
    int size;
    std::array<char, 64> bytes;
  } seed{};
  seed.size = static_cast<int>(entropy.copy(seed.bytes.data(), seed.bytes.size()));
  seed.bits = seed.size * 8;
  const Fd random = open_file("/dev/urandom", O_WRONLY);
  check(::ioctl(random.get(), RNDADDENTROPY, &seed), "add entropy");
  // Adding alone would not reach the generator's output for up to a minute.
  check(::ioctl(random.get(), RNDRESEEDCRNG), "reseed the random generator");
}

// sudo and Java look the hostname up.
void name_host_in_files(const std::string& hostname) {
  const std::string old_hosts = read_file_if_present("/etc/hosts").value_or("");
  std::string hosts;
  for (const auto line : split(trim(old_hosts), '\n')) {
    if (!line.starts_with(kOwnHostsEntry)) hosts.append(line).append("\n");
  }
  write_file("/etc/hosts", hosts.append(kOwnHostsEntry).append(hostname).append("\n"), 0644);
  write_file("/etc/hostname", hostname + "\n", 0644);
}

}  // namespace

void initialize(const wire::Initialize& request) {
  put_file("/etc/resolv.conf", fmt::format("nameserver {}\n", wire::kEgressLink.host_address));
  put_file("/etc/hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n");
  put_file(kRootCertificate, request.root_certificate);
  put_file(Path(kBundle).parent_path() / request.root_hashed_name, request.root_certificate);
  const std::string bundle = read_file_if_present(kBundle).value_or("");
  if (bundle.find(request.root_certificate) == std::string::npos)
    put_file(kBundle, bundle + request.root_certificate);
}

void take_identity(const wire::Awaken& request) {
  constexpr int64_t kSecond = 1'000'000'000;
  const timespec now{request.time_ns / kSecond, request.time_ns % kSecond};
  check(::clock_settime(CLOCK_REALTIME, &now), "set the clock");
  reseed(from_base64(request.entropy_base64).value());
  check(::sethostname(request.hostname.data(), request.hostname.size()), "set the hostname");
  try {
    name_host_in_files(request.hostname);
  } catch (const Error& error) {
    // A full disk must not keep a guest from waking.
    report(error.what());
  }
}

StringMap trust_environment() {
  return {{"SSL_CERT_FILE", kBundle},
          {"REQUESTS_CA_BUNDLE", kBundle},
          {"PIP_CERT", kBundle},
          {"NODE_EXTRA_CA_CERTS", kRootCertificate}};
}

}  // namespace airlock::guest
