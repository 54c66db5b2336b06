// Signing in to the console.
#pragma once

#include "api/common.h"
#include "model/session.h"

namespace airlock::api {

// A browser sends its session's token in this header, beside the session's cookie.
inline constexpr std::string_view kSessionHeader = "Airlock-Session";

struct SignInOptions {
  // The host name of the OpenID provider. Null if the daemon has none.
  std::optional<std::string> openid_provider;
};
BOOST_DESCRIBE_STRUCT(SignInOptions, (), (openid_provider))

struct SignInLink {
  std::string url;  // Whoever opens it first is signed in, with the caller's role.
  Time expires_at;
};
BOOST_DESCRIBE_STRUCT(SignInLink, (), (url, expires_at))

struct OpenIdAttempt {
  std::string url;       // Where to send the browser.
  std::string state;     // The browser must come back with the same, or else the attempt is someone else's.
  std::string verifier;  // Keep this in the browser, to send with the code.
};
BOOST_DESCRIBE_STRUCT(OpenIdAttempt, (), (url, state, verifier))

// {"required": ["code", "verifier"]}
struct OpenIdCode {
  std::string code;
  std::string verifier;
};
BOOST_DESCRIBE_STRUCT(OpenIdCode, (), (code, verifier))

// Give exactly one of the fields.
struct SignIn {
  std::optional<std::string> link;  // What follows `#link=` in a sign-in link. {"writeOnly": true}
  std::optional<std::string> key;   // An API key. {"writeOnly": true}
  std::optional<OpenIdCode> openid;
};
BOOST_DESCRIBE_STRUCT(SignIn, (), (link, key, openid))

struct Session {
  std::string id;
  std::string actor;  // As in the audit log.
  Name<SignInMethod> method;
  std::vector<ProjectRole> roles;
  Time created_at;
  Time expires_at;
};
BOOST_DESCRIBE_STRUCT(Session, (), (id, actor, method, roles, created_at, expires_at))

struct NewSession : Session {
  std::string token;  // Send this as `Airlock-Session`. It works only together with the reply's cookie.
};
BOOST_DESCRIBE_STRUCT(NewSession, (Session), (token))

}  // namespace airlock::api
