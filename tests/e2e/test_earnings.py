"""The cookies and tokens that a secret earns stay outside the guest too."""

import json
import re
import secrets
from types import SimpleNamespace
from urllib.parse import parse_qs

import pytest

from support import CURL

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

URL = "https://api.example.com"
JSON = {"Content-Type": "application/json"}
# As a browser does it: a cookie jar, a form with the token of its page, and a redirect.
BROWSE = f"""
import http.cookiejar, os, sys, urllib.request
jar = http.cookiejar.MozillaCookieJar("/root/jar")
browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(jar))
browser.open("{URL}/login")
form = "csrf=" + next(cookie.value for cookie in jar if cookie.name == "csrftoken")
login = urllib.request.Request("{URL}/login", form.encode(), {{"Authorization": os.environ["TOKEN"]}})
print(browser.open(login).read().decode())
jar.save(ignore_discard=True)"""


@pytest.fixture
def site(world, token, monkeypatch):
    """It issues these values, which the guest must never see."""
    real = SimpleNamespace(**{name: secrets.token_urlsafe(24) for name in ("session", "access", "refresh", "aws")})
    real.installation = "ghs_" + secrets.token_hex(18)

    def serve(request):
        form, cookies = parse_qs(request.body.decode()), request.headers["Cookie"] or ""
        has_key = request.headers["Authorization"] == token
        if (request.method, request.target) == ("GET", "/login"):
            return 200, {"Set-Cookie": "csrftoken=page1", "set-cookie": "visit=v1; HttpOnly"}, b""
        if request.target == "/login" and has_key and form["csrf"] == ["page1"] and "visit=v1" in cookies:
            return 303, {"Set-Cookie": f"sid={real.session}; Secure; HttpOnly", "Location": "/me"}, b""
        if request.target == "/oauth/token" and (has_key or form.get("refresh_token") == [real.refresh]):
            return 200, JSON, json.dumps({"access_token": real.access, "refresh_token": real.refresh}).encode()
        if request.target == "/app/installations/1/access_tokens" and has_key:
            return 201, JSON, json.dumps({"token": real.installation}).encode()
        if request.target == "/sts" and has_key:
            keys = f"<R><SessionToken>2{real.aws}</SessionToken><SecretAccessKey>{real.aws}</SecretAccessKey></R>"
            return 200, {"Content-Type": "text/xml"}, keys.encode()
        shown = f"{cookies} {request.headers['Authorization']}"
        welcome = any(value in shown for value in vars(real).values())
        return (200, {}, f"welcome {shown}".encode()) if welcome else (401, {}, b"who?")

    monkeypatch.setitem(world.shared.sites, "api.example.com", serve)
    return real


def test_a_browsers_login_works_also_after_a_suspend_and_in_a_fork(airlock, create, site, world):
    sandbox = create("--secret", "TOKEN", "--allow", "neighbour.example.com")
    page = sandbox.python(BROWSE)
    assert (page.startswith("welcome"), site.session in page + sandbox.read("/root/jar")) == (True, False)
    cookie = "sid=$(awk '/\\tsid\\t/ {print $NF}' jar)"
    airlock("suspend", sandbox.id)
    for copy in (sandbox, *sandbox.fork()):
        status, body = copy.curl(f"-b {cookie} {URL}/me")
        assert (status, site.session in body, copy.audit("request")[-1]["secrets"]) == (200, False, ["TOKEN"])
    sandbox.sh(f"{CURL} -sS -b {cookie} https://neighbour.example.com/")
    assert world.shared.requests[-1].headers["Cookie"].startswith("sid=airlock_")


def test_a_cookie_that_the_host_did_not_set_is_a_strangers_credential(airlock, create, site, token, world):
    sandbox = create("--secret", "TOKEN", "--allow", "neighbour.example.com")
    status, body = sandbox.curl(f"-b sid=mine {URL}/me")
    assert (status, "--allow-other-credentials" in body, world.shared.requests) == (403, True, [])
    assert sandbox.curl("-b sid=mine https://neighbour.example.com/")[0] == 200
    airlock("secret", "set", "LAX", "--for", "api.example.com", "--allow-other-credentials", input=token)
    sandbox.policy("--secret", "LAX")
    assert (sandbox.curl(f"-b sid=mine {URL}/me")[0], world.shared.requests[-1].headers["Cookie"]) == (401, "sid=mine")


def test_minted_tokens_work_only_for_their_sandbox_and_while_it_has_the_secret(airlock, create, site, world):
    sandbox = create("--secret", "TOKEN")
    paths = ("oauth/token", "app/installations/1/access_tokens", "sts")
    replies = [sandbox.sh(f'{CURL} -sSf -d a=b -H "Authorization: $TOKEN" {URL}/{path}') for path in paths]
    oauth, installation = json.loads(replies[0]), json.loads(replies[1])["token"]
    assert installation.startswith("ghs_")

    (child,) = sandbox.fork()
    replies.append(child.sh(f"{CURL} -sSf -d refresh_token={oauth['refresh_token']} {URL}/oauth/token"))
    uses = [f"-H 'Authorization: Bearer {oauth['access_token']}' {URL}/me", f"-u x:{installation} {URL}/me"]
    replies.append(child.sh(f"{CURL} -sSf {uses[0]}"))
    child.curl(uses[1])
    assert [record["secrets"] for record in child.audit("request")] == [["TOKEN"]] * 3
    assert [value for value in vars(site).values() if value in str(replies)] == []

    assert create("--secret", "TOKEN").curl(uses[0])[0] == 403
    child.policy("--allow", "api.example.com")
    assert child.curl(uses[0])[0] == 401


@pytest.mark.slow
def test_a_right_guess_at_an_earned_token_is_the_last_also_after_a_wake_and_in_copies(
    airlock, create, token, world, monkeypatch
):
    real, padding = secrets.token_hex(24), "P" * 24

    def serve(request):
        if request.target == "/echo":
            return 200, {}, f"<{padding}{real}>".encode()
        return 200, JSON, json.dumps({"access_token": request.body.decode() or real}).encode()

    def mint(sandbox, value):
        return sandbox.curl(f'-d "{value}" -H "Authorization: $TOKEN" {URL}/oauth/token')[0]

    monkeypatch.setitem(world.shared.sites, "api.example.com", serve)
    sandbox = create("--secret", "TOKEN")
    before = airlock("snapshot", "create", sandbox.id).strip()
    assert (mint(sandbox, ""), mint(sandbox, padding + "Z")) == (200, 200)
    assert sandbox.curl(f"{URL}/echo")[1].startswith(f"<{padding}airlock")
    assert (mint(sandbox, padding + real[0]), sandbox.curl(f"{URL}/echo")[1]) == (200, "")

    airlock("suspend", sandbox.id)
    assert mint(sandbox, padding + real[:2]) == 403
    assert "sandbox.guessed_at_token" in dict(sandbox.events())
    after = airlock("snapshot", "create", sandbox.id).strip()
    airlock("rollback", sandbox.id, before)
    copies = [sandbox, *sandbox.fork(), create("--template", after, "--secret", "TOKEN")]
    assert [mint(copy, padding + real[:2]) for copy in copies] == [403] * 3
    assert mint(create("--template", before, "--secret", "TOKEN"), "") == 200


@pytest.mark.parametrize("service", ["s3", "lambda"])
def test_a_request_that_is_signed_with_earned_sts_keys_is_signed_again(create, site, world, service):
    # Here, since the KVM lane collects this module without that package.
    from botocore import auth, awsrequest, credentials

    sandbox = create("--secret", "TOKEN")
    session, key = re.findall(r">([^<]+)<", sandbox.sh(f'{CURL} -sSf -d a=b -H "Authorization: $TOKEN" {URL}/sts'))
    signing = f"--aws-sigv4 aws:amz:eu-west-1:{service} -u ASIA1:{key} -H 'X-Amz-Security-Token: {session}'"
    for options in ("-d 'a body'", "-H 'Range: bytes=5-9'"):
        assert sandbox.fork()[0].curl(f"{signing} {options} '{URL}/a%20b?z=1&a=%2F'")[0] == 401
        seen = world.shared.requests[-1]
        names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", seen.headers["Authorization"]).groups()
        headers = {name: seen.headers[name] for name in names.split(";")}
        request = awsrequest.AWSRequest(seen.method, URL + seen.target, headers, seen.body)
        request.context["timestamp"] = seen.headers["X-Amz-Date"]
        signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(
            credentials.Credentials("ASIA1", site.aws), service, "eu-west-1"
        )
        assert signature == signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        assert headers["x-amz-security-token"] == "2" + site.aws
    assert sandbox.curl(f"--aws-sigv4 aws:amz:eu-west-1:s3 -u AKIA:mine {URL}/")[0] == 403
