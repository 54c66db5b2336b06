"""How the daemon mints and renews tokens. The guests are fakes, which keep the values that their gateways are given."""

import json
import threading

import pytest

from lab.manual import commands_for
from support import Sandbox, eventually, fake_guest_of, found_in_files

pytestmark = pytest.mark.fake_guests


@pytest.fixture(autouse=True)
def no_secrets_left(airlock):
    yield
    for name in airlock("secret", "ls", "-q").split():
        airlock("secret", "rm", name)


def store(airlock, kind, value, name="LOGIN"):
    return airlock.attempt("secret", "set", name, "--kind", kind, "--for", "api.example.com", input=value)


def secret_of(airlock):
    (secret,) = json.loads(airlock("secret", "ls", "--json"))
    return secret


def given_values(sandbox):
    """Through a cluster, the guest is on another host than the one that is asked."""
    return fake_guest_of(getattr(sandbox.airlock, "owner", sandbox.airlock), sandbox)["secret_values"]


def given_token(sandbox):
    return given_values(sandbox)[-1]


def test_each_kind_asks_for_its_token_as_its_provider_wants(airlock, create, provider):
    client = {
        "refresh_token": "",
        "client_secret": provider.client_secret,
        "scope": "read",
        "parameters": {"audience": "api"},
    }
    for kind, value, expected in [
        ("oauth", provider.oauth_login(request_format="json"), {"grant_type": "refresh_token", "client_id": "app"}),
        (
            "oauth",
            provider.oauth_login(**client),
            {"grant_type": "client_credentials", "scope": "read", "audience": "api"},
        ),
        (
            "github-app",
            provider.github_app(),
            {"iss": "7", "repositories": ["app"], "permissions": {"contents": "read"}},
        ),
        (
            "gcp",
            provider.google_key_file(),
            {"iss": "agent@acme-lab.example.com", "aud": "https://oauth2.googleapis.com/token"},
        ),
    ]:
        assert store(airlock, kind, value).stderr == ""
        assert (secret_of(airlock)["kind"], expected.items() <= provider.grants[-1].items()) == (kind, True)
        assert given_token(create("--secret", "LOGIN")) == list(provider.access_tokens)[-1]
    assert (
        found_in_files(provider.long_lived_values(), airlock.home / "daemon.log", *airlock.home.glob("catalog*"))
        == set()
    )


def test_the_manuals_commands_store_one_secret_of_each_kind(airlock, provider, tmp_path):
    files = {"login.json": provider.oauth_login(), "app.json": provider.github_app()}
    files |= {"service-account.json": provider.google_key_file()}
    files |= {"keys.json": '{"access_key_id": "AKIA1", "secret_access_key": "a-secret-key"}'}
    files |= {"database.json": '{"user": "app", "password": "a-password", "database": "shop"}'}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    sandbox = Sandbox(airlock, existing=airlock.run_script(commands_for(__file__, "--kind aws"), tmp_path).strip())
    assert set(given_values(sandbox)) == {"a-secret-key", "a-password", *provider.access_tokens}


def test_a_login_that_is_given_twice_is_spent_only_once(airlock, create, provider):
    provider.life_seconds, login = 4, provider.oauth_login()
    store(airlock, "oauth", login)
    eventually(
        lambda: airlock.attempt("secret", "set", "LOGIN", "--for", "api.github.com", input=login).returncode == 0
    )
    sandbox = create("--secret", "LOGIN")
    before = given_token(sandbox)
    eventually(lambda: given_token(sandbox) != before)
    assert (provider.is_revoked, secret_of(airlock)["rules"]) == (False, ["api.github.com"])


def test_a_ceiling_holds_for_a_token_endpoint(airlock, provider):
    airlock("project", "create", "narrow")
    airlock("ceiling", "set", "--project", "narrow", "--allow", "api.example.com")
    arguments = ["secret", "set", "LOGIN", "--project", "narrow", "--kind", "oauth", "--for", "api.example.com"]
    assert (
        "a ceiling does not allow" in airlock.attempt(*arguments, input=provider.oauth_login()).stderr,
        provider.grants,
    ) == (True, [])


def test_a_login_that_does_not_work_replaces_nothing(airlock, create, provider, world):
    assert store(airlock, "oauth", provider.oauth_login()).returncode == 0
    sandbox = create("--secret", "LOGIN")
    before = given_token(sandbox)
    for changes, complaint in [
        ({"refresh_token": "an-unknown-one"}, "answered 400"),
        ({"token_url": "https://intranet.example.com/token"}, "--allow-private"),
        ({"token_url": "https://wrong-name.example.com/token"}, "certificate"),
        ({"token_url": "http://auth.example.com/token"}, "field 'token_url' must be an https:// URL"),
        ({"client_id": 5}, "field 'client_id'"),
        ({"scop": "read"}, "'scop'"),
    ]:
        refusal = store(airlock, "oauth", provider.oauth_login(**changes)).stderr
        assert (complaint in refusal, "an-unknown-one" in refusal) == (True, False), refusal
    assert (given_token(sandbox), world.private.connections) == (before, 0)


@pytest.mark.single_host("it kills the daemon")
def test_a_kill_loses_a_login_only_in_mid_renewal_and_then_its_user_is_told(airlock, create, provider, lab):
    provider.life_seconds = 2
    store(airlock, "oauth", provider.oauth_login())
    sandbox = create("--secret", "LOGIN")

    def wait_for_a_renewal():
        before = given_token(sandbox)
        eventually(lambda: given_token(sandbox) != before)

    wait_for_a_renewal()
    airlock.crash()
    airlock.serve(*lab.serve_flags())
    wait_for_a_renewal()
    assert (provider.is_revoked, secret_of(airlock)["problem"]) == (False, None)

    killed = threading.Event()
    provider.before_reply = lambda: killed.is_set() or (airlock.crash(), killed.set())
    assert killed.wait(60)
    airlock.serve(*lab.serve_flags())
    assert "log in again" in eventually(lambda: secret_of(airlock)["problem"])
    assert "airlock secret set LOGIN" in airlock.attempt("secret", "ls").stderr
    assert "log in again" in eventually(
        lambda: dict(Sandbox(airlock, existing="LOGIN").events()).get("secret.renewal_failed")
    )

    provider.is_revoked = False
    airlock("secret", "set", "LOGIN", input=provider.oauth_login())
    assert (secret_of(airlock)["problem"], given_token(sandbox) in list(provider.access_tokens)[-2:]) == (None, True)


@pytest.mark.single_host("it stops the daemon")
@pytest.mark.slow
def test_a_daemon_that_is_stopped_in_mid_renewal_stores_the_new_token_first(airlock, provider, lab):
    provider.life_seconds = 2
    store(airlock, "oauth", provider.oauth_login())
    asked = threading.Event()
    provider.before_reply = lambda: (
        asked.is_set() or (asked.set(), airlock.daemon.terminate(), threading.Event().wait(1))
    )
    assert asked.wait(60)
    airlock.daemon.wait(60)
    count = len(provider.grants)
    airlock.serve(*lab.serve_flags())
    eventually(lambda: len(provider.grants) > count)
    assert not provider.is_revoked
