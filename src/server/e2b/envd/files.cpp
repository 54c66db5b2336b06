// envd's route /files, and the signed addresses for it.
#include "base/digest.h"
#include "server/e2b/envd/envd.h"
#include "server/e2b/request_bodies.h"

namespace airlock::server::e2b {
namespace {

constexpr std::string_view kMetadataHeader = "x-metadata-";

std::string signature_of(const std::string& text) {
  const std::string digest = from_hex(sha256(text)).value();
  return "v1_" + std::string(cut(to_base64(digest), '=').before);
}

StringMap attributes_in(const http::Head& request) {
  StringMap attributes;
  for (const auto& header : request.headers) {
    const std::string name = to_lower(header.name);
    if (name.starts_with(kMetadataHeader))
      attributes[std::string(kMetadataPrefix) + name.substr(kMetadataHeader.size())] = header.value;
  }
  if (encode(attributes).size() > 4096)
    fail(Code::invalid_request, "a file can have at most 4096 bytes of metadata");
  return attributes;
}

Task<service::Entry> describe(EnvdRequest& envd, std::string path) {
  co_return (co_await envd.sandbox.change_entry({.path = path, .user = envd.user()})).at(0);
}

Task<json::object> store_file(EnvdRequest& envd, std::string path, service::AsyncSource source) {
  envd.require_running();
  envd.exchange.call_record.expect_another();
  envd.exchange.call_record.detail["path"] = path;
  co_await envd.exchange.record_call();
  co_await envd.sandbox.write({.path = path,
                               .owner = envd.user(),
                               .in_place = true,
                               .xattr_prefix = std::string(kMetadataPrefix),
                               .xattrs = attributes_in(envd.exchange.request())},
                              std::move(source));
  const service::Entry entry = co_await describe(envd, path);
  json::object view{{"name", Path(entry.path).filename().native()}, {"type", "file"}, {"path", entry.path}};
  if (json::object metadata = metadata_of(entry); !metadata.empty()) view["metadata"] = std::move(metadata);
  co_return view;
}

}  // namespace

Task<Handle> find_signer(Exchange& exchange, service::Service& service, std::string id) {
  read_query(exchange, {"path", "username", "signature", "signature_expiration"});
  const auto signature = exchange.parameter("signature");
  if (!signature)
    fail(Code::unauthorized, "send the sandbox's access token as X-Access-Token, or sign the URL");
  const auto expiry = exchange.parameter("signature_expiration");
  const auto expires_at = expiry ? parse_integer<int64_t>(*expiry) : INT64_MAX;
  const std::string user = exchange.parameter("username").value_or("");
  // All of that is hashed once for each sandbox, for anyone who asks.
  if (exchange.parameter("path").value_or("").size() + user.size() + expiry.value_or("").size() > 4096)
    fail(Code::unauthorized, "the URL is too long to be signed");
  // These come before the search for the signer, so that every host of a cluster gives the same answer.
  if (expires_at && *expires_at < now_ms() / 1000) fail(Code::unauthorized, "signature is already expired");
  // The signature does not cover this header.
  if (exchange.request().headers.get("Authorization"))
    fail(Code::unauthorized, "a signed URL names its own user, so leave out the Authorization header");
  const std::string start = fmt::format("{}:{}:{}:", exchange.parameter("path").value_or(""),
                                        exchange.request().method == "GET" ? "read" : "write", user);
  const auto is_signed_with = [&](const std::string& token) {
    return digests_match(*signature, signature_of(start + token + (expiry ? ":" + *expiry : "")));
  };
  const auto is_signer = [&](const Handle& sandbox) {
    return sandbox && sandbox->record().e2b && is_signed_with(sandbox->record().e2b->access_token);
  };
  for (const auto& [each_id, sandbox] : service.sandboxes().loaded()) {
    if (id.empty() && is_signer(sandbox)) id = each_id;
  }
  for (const auto& [each_id, token] : service.sandboxes().wake_tokens()) {
    if (id.empty() && is_signed_with(token)) id = each_id;
  }
  const Handle sandbox = co_await service.sandboxes().find_by_id(id);
  // With a colon in the user's name, one text would have two readings.
  if (!is_signer(sandbox) || !expires_at || contains(user, ":"))
    fail(Code::unauthorized, "the signature is not valid, or its sandbox has gone");
  co_return sandbox;
}

Task<> download_file(EnvdRequest& envd) {
  const service::Entry entry = co_await describe(envd, envd.exchange.parameter("path").value_or(""));
  if (entry.type == FileType::folder) fail(Code::invalid_request, "{} is a folder", quote(entry.path));
  const service::Transfer source = co_await envd.sandbox.read({entry.path});
  // Never as a page, since a signed address can have the API's own origin.
  envd.exchange.reply_headers.add(
      "Content-Disposition",
      "attachment; filename*=UTF-8''" + percent_encode(Path(entry.path).filename().native()));
  co_await envd.exchange.send_download("application/octet-stream", [&] { return source->read(); });
}

Task<> upload_files(EnvdRequest& envd) {
  Exchange& exchange = envd.exchange;
  service::AsyncSource body = [&] { return exchange.read_body(); };
  const std::string encoding =
      to_lower(exchange.request().headers.get("Content-Encoding").value_or("identity"));
  if (encoding != "identity" && encoding != "gzip") unsupported("the encoding " + quote(encoding));
  std::optional<Gunzip> gunzip;
  if (encoding == "gzip") body = std::bind_front(&Gunzip::read, &gunzip.emplace(body));

  const std::string path = exchange.parameter("path").value_or("");
  const std::string_view type = exchange.request().headers.get("Content-Type").value_or("");
  json::array written;
  if (to_lower(type).starts_with("multipart/form-data")) {
    FormReader form(body, type);
    while (auto part = co_await form.next_part()) {
      if ((*part)["name"] != "file") continue;
      written.push_back(
          co_await store_file(envd, path.empty() ? (*part)["filename"] : path, [&] { return form.read(); }));
    }
  } else {
    written.push_back(co_await store_file(envd, path, body));
  }
  co_await exchange.reply(200, written);
}

}  // namespace airlock::server::e2b
