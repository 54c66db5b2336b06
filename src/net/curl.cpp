#include "net/curl.h"

#include <functional>

#include "base/os/files.h"
#include "base/os/process.h"
#include "base/text.h"

namespace airlock {
namespace {

struct Download {
  std::function<void(std::string_view)> store;
  uint64_t room = 0;
  std::optional<Error> error;
};

// An exception must not pass through libcurl, which takes a short count as a failure.
size_t store_piece(const char* bytes, size_t /*always 1*/, size_t count, Download* download) {
  try {
    if (count > download->room) fail(Code::too_large, "the reply is too large");
    download->room -= count;
    download->store({bytes, count});
    return count;
  } catch (const Error& error) {
    download->error = error;
    return 0;
  }
}

void transfer(Curl& curl, Download download) {
  curl.set(CURLOPT_WRITEFUNCTION, store_piece);
  curl.set(CURLOPT_WRITEDATA, &download);
  if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK)
    throw download.error.value_or(Error(Code::unreachable, curl.describe(code)));
}

}  // namespace

Curl::Curl(const std::string& url) : handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) fail(Code::internal, "cannot start libcurl");
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 30L);
}

std::string Curl::describe(CURLcode code) const {
  // libcurl would go on to quote the variable, with its password.
  if (std::string_view(error_.data()).starts_with("Unsupported proxy"))
    return "the proxy variable is not a URL such as http://USER:PASSWORD@HOST:PORT, with the password "
           "percent-encoded";
  return printable(error_[0] != 0 ? error_.data() : curl_easy_strerror(code));
}

Curl::Reply Curl::perform(const std::vector<std::string>& headers, size_t most_bytes) {
  curl_slist* lines = nullptr;
  const ScopeExit free_lines([&] { curl_slist_free_all(lines); });
  for (const auto& header : headers) lines = curl_slist_append(lines, header.c_str());
  set(CURLOPT_HTTPHEADER, lines);
  Reply reply;
  transfer(*this, {[&](std::string_view piece) { reply.body += piece; }, most_bytes});
  curl_easy_getinfo(get(), CURLINFO_RESPONSE_CODE, &reply.status);
  return reply;
}

void download(const std::string& url, const Path& file, uint64_t most_bytes) {
  const Fd output = open_file(file, O_WRONLY | O_CREAT | O_TRUNC);
  Curl curl(url);
  curl.set(CURLOPT_PROTOCOLS_STR, "http,https,file");
  curl.set(CURLOPT_FOLLOWLOCATION, 1L);
  curl.set(CURLOPT_FAILONERROR, 1L);
  curl.set(CURLOPT_USERAGENT, "airlock/" AIRLOCK_VERSION);
  // It gives up after a minute at less than 1,000 bytes a second.
  curl.set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  curl.set(CURLOPT_LOW_SPEED_TIME, 60L);
  // The curl program reads these, and libcurl does not.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto bundle = environment_variable(name)) curl.set(CURLOPT_CAINFO, bundle->c_str());
  }
  if (const auto folder = environment_variable("SSL_CERT_DIR")) curl.set(CURLOPT_CAPATH, folder->c_str());
  transfer(curl, {[&](std::string_view piece) { write_all(output.get(), piece); }, most_bytes});
}

}  // namespace airlock
