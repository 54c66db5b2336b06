#include "guest/system/trust.h"

#include <algorithm>
#include <set>

// The newer interface would link most of OpenSSL into the agent.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/os/files.h"
#include "guest/commands/environment.h"
#include "guest/system/system_files.h"

namespace airlock::guest {
namespace {

constexpr const char* kBundle = "/etc/ssl/certs/ca-certificates.crt";
// Here update-ca-certificates finds it again when it rebuilds the bundle.
constexpr const char* kRootCertificate = "/usr/local/share/ca-certificates/airlock.crt";
constexpr const char* kKeystore = "/etc/ssl/certs/airlock.jks";

// Where Alpine, Red Hat and SUSE have theirs too.
constexpr std::array kOtherBundles{"/etc/ssl/cert.pem", "/etc/pki/tls/certs/ca-bundle.crt",
                                   "/etc/ssl/ca-bundle.pem"};

// The files that they lead to, since most are links.
std::set<Path> bundles() {
  std::set<Path> files{fs::weakly_canonical(kBundle)};
  for (const char* path : kOtherBundles) {
    if (fs::is_regular_file(path)) files.insert(fs::canonical(path));
  }
  return files;
}

std::string with_certificate(std::string bundle, const std::string& certificate) {
  if (bundle.find(certificate) != std::string::npos) return bundle;
  return bundle.append(bundle.empty() || bundle.ends_with('\n') ? "" : "\n").append(certificate);
}

// Each certificate as base64, on one line.
std::vector<std::string> certificates_in(std::string_view bundle) {
  std::vector<std::string> found;
  std::optional<std::string> current;
  for (const auto line : split(bundle, '\n')) {
    if (trim(line) == "-----BEGIN CERTIFICATE-----") {
      current = "";
    } else if (current && trim(line) == "-----END CERTIFICATE-----") {
      found.push_back(std::exchange(current, std::nullopt).value());
    } else if (current) {
      *current += trim(line);
    }
  }
  return found;
}

// The files that are ours alone, by their paths.
StringMap own_files(const std::string& certificate) {
  StringMap files{
      {kRootCertificate, certificate},
      // Debian's Java takes up the .pem files when it is installed.
      {"/etc/ssl/certs/airlock.pem", certificate},
      {"/etc/firefox/policies/policies.json",
       fmt::format("{{\"policies\": {{\"Certificates\": {{\"Install\": [\"{}\"]}}}}}}\n", kRootCertificate)}};
  // They bring the trust settings to login shells and to sudo.
  files.merge(environment_hooks());
  for (const char* browser : {"chromium", "opt/chrome", "opt/chrome_for_testing", "opt/edge"}) {
    files[fmt::format("/etc/{}/policies/managed/airlock.json", browser)] =
        fmt::format("{{\"CACertificates\": [\"{}\"]}}\n", join(certificates_in(certificate), ""));
  }
  return files;
}

void append_number(std::string& bytes, uint64_t number, int size) {
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
}

void append_counted(std::string& bytes, std::string_view content, int size) {
  append_number(bytes, content.size(), size);
  bytes += content;
}

}  // namespace

std::string java_keystore(std::string_view bundle) {
  constexpr uint32_t kMagic = 0xfeedfeed, kVersion = 2, kTrustedCertificate = 2;
  const auto certificates = certificates_in(bundle);
  std::string store;
  for (const uint64_t number : {uint64_t{kMagic}, uint64_t{kVersion}, certificates.size()})
    append_number(store, number, 4);
  for (size_t i = 0; i < certificates.size(); ++i) {
    append_number(store, kTrustedCertificate, 4);
    append_counted(store, std::to_string(i), 2);
    append_number(store, 0, 8);
    append_counted(store, "X.509", 2);
    append_counted(store, from_base64(certificates[i]).value_or(""), 4);
  }
  // The format's checksum: the password in UTF-16, a fixed phrase, and the content.
  std::string summed;
  for (const char letter : std::string_view("changeit")) append_number(summed, letter, 2);
  summed += "Mighty Aphrodite" + store;
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA_CTX state;
  SHA1_Init(&state);
  SHA1_Update(&state, summed.data(), summed.size());
  SHA1_Final(digest.data(), &state);
  return store.append(digest.begin(), digest.end());
}

void install_trust(const wire::Resync& request) {
  const std::string& certificate = request.root_certificate;
  for (const Path& file : bundles()) {
    const std::string bundle = read_file_if_present(file).value_or("");
    if (const std::string more = with_certificate(bundle, certificate); more != bundle) put_file(file, more);
  }
  put_file(Path(kBundle).parent_path() / request.root_hashed_name, certificate);
  put_file(kKeystore, java_keystore(read_file(kBundle)));
  for (const auto& [path, content] : own_files(certificate)) {
    // An image may have settings of its own there.
    if (Path(path).stem().native().ends_with("airlock") || !fs::exists(path))
      put_file(path, content, path.starts_with("/etc/sudoers.d/") ? 0440 : 0644);
  }
}

bool is_for_trust(const Path& path, const Path& root, const Path& image) {
  if (path != "/usr" && !path.native().starts_with("/etc") && !path.native().starts_with("/usr/local"))
    return false;
  const std::string certificate = text_in(root, kRootCertificate);
  if (path == kKeystore) return true;
  if (bundles().contains(path))
    return text_in(root, path) == with_certificate(text_in(image, path), certificate);
  if (path.parent_path() == Path(kBundle).parent_path() && path.extension() == ".0")
    return text_in(root, path) == certificate;
  return std::ranges::any_of(own_files(certificate), [&](const auto& file) {
    if (file.first == path) return text_in(root, path) == file.second;
    return file.first.starts_with(path.native() + "/") && !fs::exists(image / path.relative_path());
  });
}

StringMap trust_environment() {
  StringMap variables{{"NODE_EXTRA_CA_CERTS", kRootCertificate},
                      // For a Java that did not come from Debian, and so has a store of its own.
                      {"JAVA_TOOL_OPTIONS", fmt::format("-Djavax.net.ssl.trustStore={}", kKeystore)}};
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "AWS_CA_BUNDLE", "DENO_CERT",
                           "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"})
    variables[name] = kBundle;
  return variables;
}

}  // namespace airlock::guest
