"""A mock of the services that issue short-lived tokens, and of an API that takes those, as a site for an Origin."""

import base64
import json
import secrets
import subprocess
import threading
import time
from urllib.parse import parse_qsl

HOSTS = (
    "auth.example.com",
    "oauth2.googleapis.com",
    "storage.googleapis.com",
    "platform.claude.com",
    "auth.openai.com",
    "chatgpt.com",
)


def _json(status, **fields):
    return status, {"Content-Type": "application/json"}, json.dumps(fields).encode()


def _decoded(text):
    return base64.urlsafe_b64decode(text + "==")


class TokenProvider:
    """It replaces the refresh token at each use, and revokes the whole login when an old one comes again."""

    def __init__(self, folder, life_seconds=3600):
        self.folder, self.life_seconds = folder, life_seconds
        self.refresh_tokens = ["refresh-" + secrets.token_hex(16)]
        self.client_secret = "client-" + secrets.token_hex(16)
        self.access_tokens = {}  # With the time at which each expires.
        self.grants = []  # The fields of each request for a token.
        self.is_revoked = False
        self.before_reply = lambda: None
        self._lock = threading.Lock()
        self._key_file = folder / "provider-key.pem"

    @property
    def private_key(self):
        if not self._key_file.exists():
            subprocess.run(["openssl", "genrsa", "-out", self._key_file, "2048"], check=True, capture_output=True)
        return self._key_file.read_text()

    def oauth_login(self, **more):
        login = {
            "token_url": "https://auth.example.com/token",
            "client_id": "app",
            "refresh_token": self.refresh_tokens[-1],
        }
        return json.dumps(login | more)

    def github_app(self):
        app = {"app_id": 7, "installation_id": 42, "private_key": self.private_key}
        return json.dumps(app | {"repositories": ["acme/app"], "permissions": {"contents": "read"}})

    def google_key_file(self):
        account = {"type": "service_account", "project_id": "acme-lab", "client_email": "agent@acme-lab.example.com"}
        key = {
            "private_key_id": "key-1",
            "private_key": self.private_key,
            "token_uri": "https://oauth2.googleapis.com/token",
        }
        return json.dumps(account | key, indent=2)

    def long_lived_values(self):
        """What only the daemon may have. A line stands for the private key."""
        return [*self.refresh_tokens, self.client_secret, self.private_key.splitlines()[5]]

    def _verified_claims(self, jwt):
        signed, _, signature = jwt.rpartition(".")
        file = self.folder / f"signature-{secrets.token_hex(4)}"
        file.write_bytes(_decoded(signature))
        command = ["openssl", "dgst", "-sha256", "-prverify", self._key_file, "-signature", file]
        if subprocess.run(command, input=signed.encode(), capture_output=True).returncode != 0:
            return None
        claims = json.loads(_decoded(signed.split(".")[1]))
        return claims if claims["iat"] <= time.time() < claims["exp"] else None

    def _issue(self, prefix="access-"):
        token = prefix + secrets.token_hex(18)
        self.access_tokens[token] = time.time() + self.life_seconds
        return token

    def _grant(self, fields):
        self.grants.append(fields)
        more = {}
        if fields["grant_type"] == "refresh_token":
            self.is_revoked |= fields["refresh_token"] in self.refresh_tokens[:-1]
            if self.is_revoked or fields["refresh_token"] != self.refresh_tokens[-1]:
                return _json(400, error="invalid_grant", error_description=f"bad token {fields['refresh_token']}")
            self.refresh_tokens.append("refresh-" + secrets.token_hex(16))
            more["refresh_token"] = self.refresh_tokens[-1]
        elif fields["grant_type"] == "client_credentials":
            if fields.get("client_secret") != self.client_secret:
                return _json(401, error="invalid_client")
        elif not (claims := self._verified_claims(fields["assertion"])):
            return _json(400, error="invalid_grant")
        else:
            fields |= claims
        return _json(200, access_token=self._issue(), token_type="Bearer", expires_in=self.life_seconds, **more)

    def _installation_token(self, request, bearer):
        if not (claims := self._verified_claims(bearer)) or claims["exp"] - claims["iat"] > 600:
            return _json(401, message="A JSON web token could not be decoded")
        self.grants.append(json.loads(request.body) | claims)
        expiry = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.life_seconds))
        return _json(201, token=self._issue("ghs_"), expires_at=expiry)

    def accepts(self, request):
        bearer = (request.headers["Authorization"] or "").partition(" ")[2]
        return not self.is_revoked and self.access_tokens.get(bearer, 0) > time.time()

    def __call__(self, request):
        if request.target == "/app/installations/42/access_tokens":
            return self._installation_token(request, request.headers["Authorization"].partition(" ")[2])
        if request.method == "POST" and request.target.endswith("/token"):
            is_json = request.headers["Content-Type"] == "application/json"
            with self._lock:
                reply = self._grant(json.loads(request.body) if is_json else dict(parse_qsl(request.body.decode())))
            self.before_reply()
            return reply
        return (
            (200, {}, f"welcome {request.headers['Authorization']}".encode())
            if self.accepts(request)
            else (401, {}, b"who?")
        )
