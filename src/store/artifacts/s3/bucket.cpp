#include "store/artifacts/s3/bucket.h"

#include <thread>

#include "base/clock.h"
#include "base/digest.h"
#include "base/os/process.h"
#include "base/text.h"
#include "base/units.h"
#include "net/curl.h"
#include "net/http/aws_signer.h"

namespace airlock::store {
namespace {

constexpr int kBucketTries = 3;
constexpr size_t kMaxObjectBytes = 64 * kMiB;

std::optional<std::string> first_variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    // A Kubernetes Secret that was made from a file often ends in a line break.
    if (const auto value = environment_variable(name)) return std::string(trim(*value));
  }
  return std::nullopt;
}

size_t append_to_body(const char* bytes, size_t /*always 1*/, size_t count, std::string* body) {
  if (body->size() + count > kMaxObjectBytes) return 0;
  body->append(bytes, count);
  return count;
}

// Such as "NoSuchKey". S3's errors are XML, of which nothing else is needed.
std::string error_code_in(std::string_view body) {
  constexpr std::string_view kTag = "<Code>";
  const size_t start = body.find(kTag);
  return start == std::string_view::npos ? ""
                                         : printable(cut(body.substr(start + kTag.size(), 100), '<').before);
}

}  // namespace

Bucket::Bucket(std::string url) : url_(std::move(url)) {
  const auto parts = Url::parse(url_);
  if (!parts || parts->scheme != "s3" || parts->has_login || parts->port || parts->query ||
      !is_word(parts->host, "-._") || !is_word(parts->path, "/-._"))
    fail(Code::invalid_request,
         "the bucket must be written as s3://NAME or s3://NAME/PREFIX, with only letters, digits and - . _");
  region_ = first_variable({"AWS_REGION", "AWS_DEFAULT_REGION"}).value_or("us-east-1");
  key_id_ = first_variable({"AWS_ACCESS_KEY_ID"}).value_or("");
  secret_key_ = first_variable({"AWS_SECRET_ACCESS_KEY"}).value_or("");
  session_token_ = first_variable({"AWS_SESSION_TOKEN"});
  if (key_id_.empty() || secret_key_.empty() || has_control(key_id_ + region_ + session_token_.value_or("")))
    fail(Code::invalid_request,
         "the bucket {} needs the variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, each on one line",
         url_);

  const auto own = first_variable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  has_own_endpoint_ = own.has_value();
  // AWS's certificate does not cover a bucket with a dot in its name as a part of the host.
  const bool is_in_path = own || contains(parts->host, ".");
  const auto endpoint = Url::parse(own.value_or(
      fmt::format("https://{}s3.{}.amazonaws.com", is_in_path ? "" : parts->host + ".", region_)));
  if (!endpoint || !endpoint->is_web() || !endpoint->is_origin() || endpoint->has_login)
    fail(Code::invalid_request, "AWS_ENDPOINT_URL must be a URL such as https://HOST:PORT");
  endpoint_ = *endpoint;
  path_prefix_ = (is_in_path ? "/" + parts->host : "") + parts->path;
  if (!path_prefix_.ends_with('/')) path_prefix_ += '/';
}

Bucket::~Bucket() = default;

Bucket::Reply Bucket::send(const std::string& method, const std::string& key, std::string_view body) {
  const std::string time = http::aws_time(now_ms());
  const std::string digest = sha256(body);
  // In the order of their names.
  http::Head head{
      .method = method,
      .target = path_prefix_ + key,
      .headers = {
          {"host", endpoint_.host_and_port()}, {"x-amz-content-sha256", digest}, {"x-amz-date", time}}};
  if (session_token_) head.headers.add("x-amz-security-token", *session_token_);
  std::vector<std::string> names;
  for (const auto& header : head.headers) names.push_back(header.name);
  http::AwsSigner(key_id_, secret_key_, time, region_, "s3").authorize(head, names, digest);
  // With no value, libcurl leaves these out.
  head.headers.add("Expect", "");
  head.headers.add("Content-Type", "");
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const auto& header : head.headers)
    headers.reset(curl_slist_append(headers.release(), (header.name + ": " + header.value).c_str()));

  const std::string address =
      fmt::format("{}://{}{}", endpoint_.scheme, endpoint_.host_and_port(), head.target);
  std::unique_lock lock(mutex_);
  auto curl = idle_.empty() ? std::make_unique<Curl>(address) : std::move(idle_.back());
  if (!idle_.empty()) idle_.pop_back();
  lock.unlock();

  Reply reply;
  curl->set(CURLOPT_URL, address.c_str());
  curl->set(CURLOPT_HTTPGET, 1L);
  curl->set(CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
  if (method == "PUT") {
    curl->set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
    curl->set(CURLOPT_POSTFIELDS, std::to_address(body.begin()));
  }
  curl->set(CURLOPT_CUSTOMREQUEST, method.c_str());
  curl->set(CURLOPT_HTTPHEADER, headers.get());
  curl->set(CURLOPT_CONNECTTIMEOUT, 10L);
  curl->set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  curl->set(CURLOPT_LOW_SPEED_TIME, 20L);
  curl->set(CURLOPT_WRITEFUNCTION, append_to_body);
  curl->set(CURLOPT_WRITEDATA, &reply.body);
  if (const auto bundle = environment_variable("AWS_CA_BUNDLE")) curl->set(CURLOPT_CAINFO, bundle->c_str());
  if (const CURLcode code = curl_easy_perform(curl->get()); code != CURLE_OK)
    return {0, curl->describe(code)};

  char* server = nullptr;
  long port = 0;
  curl_easy_getinfo(curl->get(), CURLINFO_RESPONSE_CODE, &reply.status);
  curl_easy_getinfo(curl->get(), CURLINFO_PRIMARY_IP, &server);
  curl_easy_getinfo(curl->get(), CURLINFO_PRIMARY_PORT, &port);
  lock.lock();
  if (server != nullptr && port > 0) server_ = SocketAddress::from(server, port);
  idle_.push_back(std::move(curl));
  return reply;
}

Bucket::Reply Bucket::request(const std::string& method, const std::string& key, std::string_view body) {
  for (int tries = 1;; ++tries) {
    Reply reply = send(method, key, body);
    if (reply.status / 100 == 2) return reply;
    const std::string code = error_code_in(reply.body);
    if (reply.status == 404 && method != "PUT" && code != "NoSuchBucket") return reply;
    const bool may_pass = reply.status == 0 || reply.status == 429 || reply.status >= 500;
    if (may_pass && tries < kBucketTries) {
      std::this_thread::sleep_for(tries * 200ms);
    } else if (reply.status == 0) {
      fail(Code::bucket_failed, "cannot reach the bucket {}: {}", url_, reply.body);
    } else {
      fail(Code::bucket_failed, "the bucket {} answered a {} with {} {}", url_, method, reply.status, code);
    }
  }
}

void Bucket::put(const std::string& key, std::string_view bytes) { request("PUT", key, bytes); }

std::optional<std::string> Bucket::get(const std::string& key) {
  Reply reply = request("GET", key);
  return reply.status == 404 ? std::nullopt : std::optional(std::move(reply.body));
}

bool Bucket::has(const std::string& key) { return request("HEAD", key).status != 404; }

void Bucket::remove(const std::string& key) { request("DELETE", key); }

std::optional<SocketAddress> Bucket::own_server() {
  const std::scoped_lock lock(mutex_);
  return has_own_endpoint_ ? server_ : std::nullopt;
}

}  // namespace airlock::store
