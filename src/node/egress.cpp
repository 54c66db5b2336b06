#include "node/egress.h"

#include "base/os/files.h"

namespace airlock::node {
namespace {

// The PEM blocks of a file, each checked and rewritten, whatever line ends or text lie around them.
std::string certificates_in(const Path& file) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  const std::string text = read_file(file);
  std::string clean;
  try {
    for (size_t at = text.find(kBegin); at != std::string::npos; at = text.find(kBegin, at + 1)) {
      std::string block;
      for (const auto line : split(std::string_view(text).substr(at, text.find(kBegin, at + 1) - at), '\n')) {
        if (!trim(line).empty()) block.append(trim(line)).append("\n");
      }
      clean += Certificate::from_pem(block).pem();
    }
  } catch (const Error&) {
    fail(Code::invalid_request, "{} has a damaged certificate", file.native());
  }
  if (clean.empty()) fail(Code::invalid_request, "{} has no PEM certificate", file.native());
  return clean;
}

}  // namespace

wire::Egress prepare_egress(const store::Layout& layout, const NodeOptions& options) {
  std::string roots;
  for (const auto& file : options.upstream_cas) roots += certificates_in(file);
  roots += read_file_if_present("/etc/ssl/certs/ca-certificates.crt").value_or("");
  replace_file(layout.upstream_roots(), roots, 0644);
  return {options.dns_servers, options.allow_private,  layout.upstream_roots(),  options.daemon_ports,
          options.proxy,       options.cluster_ranges, options.cluster_endpoints};
}

}  // namespace airlock::node
