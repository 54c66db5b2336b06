#include "server/console/pages.h"

#include "base/digest.h"
#include "base/os/files.h"

namespace airlock::server {
namespace {

// No project's name starts with '-'. Every other path is a view, which the one page draws.
constexpr std::string_view kAssetsPath = "/console/-/";

// Only the terminal needs inline styles. A style can load nothing, since no other origin is allowed.
constexpr std::string_view kConsolePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src "
    "'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

}  // namespace

ConsolePages::ConsolePages(const Path& folder) {
  if (!fs::exists(folder)) return;
  const StringMap types{{".html", "text/html"},
                        {".js", "text/javascript"},
                        {".css", "text/css"},
                        {".svg", "image/svg+xml"},
                        {".txt", "text/plain"}};
  for (const auto& entry : fs::directory_iterator(folder)) {
    const auto type = types.find(entry.path().extension());
    if (type == types.end()) continue;
    File& file = files_[entry.path().filename()] = {type->second + "; charset=utf-8",
                                                    read_file(entry.path(), 16 * kMiB)};
    file.etag = '"' + sha256(file.bytes).substr(0, 32) + '"';
  }
}

bool ConsolePages::is_asked_for(const http::Head& request) {
  const std::string_view path = cut(request.target, '?').before;
  const bool is_front_door = path == "/" && contains(request.headers.get("Accept").value_or(""), "text/html");
  return is_one_of(request.method, {"GET", "HEAD"}) &&
         (path.starts_with(kConsolePath) || path == "/console" || is_front_door);
}

Task<> ConsolePages::serve(Exchange& exchange) const {
  exchange.route = "console";
  http::Headers& headers = exchange.reply_headers;
  const std::string_view path = cut(exchange.request().target, '?').before;
  if (!path.starts_with(kConsolePath)) {
    headers.add("Location", kConsolePath);
    co_return co_await exchange.reply(303, "text/plain", "");
  }
  if (files_.empty())
    fail(Code::route_not_found, "this build of Airlock has no console: scripts/build makes one");
  const auto found =
      files_.find(path.starts_with(kAssetsPath) ? path.substr(kAssetsPath.size()) : "index.html");
  if (found == files_.end()) fail(Code::route_not_found, "the console has no file {}", quote(path));
  const File& file = found->second;
  headers.add("Content-Security-Policy", kConsolePolicy);
  headers.add("X-Frame-Options", "DENY");
  // So that a preview which the console opens gets no handle on its window.
  headers.add("Cross-Origin-Opener-Policy", "same-origin");
  headers.add("Cross-Origin-Resource-Policy", "same-origin");
  headers.add("Referrer-Policy", "same-origin");
  headers.add("Cache-Control", "no-cache");
  headers.add("ETag", file.etag);
  if (exchange.request().headers.get("If-None-Match") == file.etag)
    co_return co_await exchange.reply_no_content(304);
  co_await exchange.reply(200, file.content_type, file.bytes);
}

}  // namespace airlock::server
