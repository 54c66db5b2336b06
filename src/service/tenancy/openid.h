// Signing in through an OpenID Connect provider: the authorization code flow, with PKCE.
//
// The daemon keeps nothing between the two halves of an attempt, so any host of a cluster can finish one. The
// browser holds the verifier, and the nonce is derived from that. An ID token comes straight from the
// provider's token endpoint, so TLS vouches for it in place of its signature, as section 3.1.3.7 of OpenID
// Connect Core allows.
#pragma once

#include "api/sessions.h"
#include "base/async/task.h"
#include "base/os/fd.h"

namespace airlock::service {

struct OpenIdOptions {
  std::string issuer;  // Empty if there is no provider.
  std::string client_id;
  std::optional<Path> client_secret_file;
  std::string scopes = "openid email profile";
  std::string groups_claim = "groups";
  std::optional<std::string> name_claim;
  std::vector<GroupRole> group_roles;
  std::string redirect_url;
};

struct Person {
  std::string name;
  std::vector<std::string> groups;
};

// Throws invalid_request unless the URL is of HTTPS, or of HTTP on loopback.
void require_secure_url(const std::string& url);
// The claims of an ID token. Throws `unauthorized` unless it is current, and for this client and this nonce.
json::object checked_claims(std::string_view id_token, const std::string& issuer,
                            const std::string& client_id, const std::string& nonce);
// Adds what the user info has and the ID token lacks. Throws `unauthorized` if the two differ in their
// subject.
void add_user_info(json::object& claims, const json::object& user_info);
// Throws `unauthorized` if the claims give no usable name.
Person person_in(const json::object& claims, const OpenIdOptions& options);

class OpenIdProvider {
 public:
  // `proxy_variables` may have HTTPS_PROXY and NO_PROXY. Blocks, to read the client's secret.
  OpenIdProvider(OpenIdOptions options, Path roots_file, StringMap proxy_variables);

  // Empty if there is no provider.
  std::optional<std::string> host_name() const;
  // Both throw bad_peer, too_many_requests, or wrong_state if there is no provider.
  Task<api::OpenIdAttempt> begin();
  Task<Person> finish(api::OpenIdCode reply);

 private:
  // What the provider publishes about itself.
  struct Metadata {
    std::string issuer;
    std::string authorization_endpoint;
    std::string token_endpoint;
    std::optional<std::string> userinfo_endpoint;
    std::vector<std::string> token_endpoint_auth_methods_supported;
    BOOST_DESCRIBE_CLASS(Metadata, (),
                         (issuer, authorization_endpoint, token_endpoint, userinfo_endpoint,
                          token_endpoint_auth_methods_supported),
                         (), ())
  };

  Task<> in_turn(std::function<void()> work);
  Task<Metadata> discover();
  // These block. A call with a form is a POST.
  Metadata read_metadata() const;
  Person redeem(const Metadata& metadata, const api::OpenIdCode& reply) const;
  json::object call(const std::string& url, const std::string& authorization = {},
                    const StringMap& form = {}) const;

  OpenIdOptions options_;
  Path roots_file_;
  StringMap proxy_variables_;
  std::optional<std::string> client_secret_;
  std::optional<Metadata> metadata_;
  std::optional<Error> discovery_error_;
  SteadyClock::time_point next_discovery_;
  // Anyone can ask to sign in, and must get neither more than one thread by that, nor a long queue.
  AsyncMutex calling_;
  InFlightCounter callers_;
};

}  // namespace airlock::service
