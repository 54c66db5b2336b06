"""Signing in with a real browser, what each role then sees, and a daemon that goes away."""

import json
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from lab.airlock import ROOT
from lab.cluster import free_port
from support import NODE, Sandbox

pytestmark = [pytest.mark.fake_guests, pytest.mark.host_only]


def test_a_link_signs_one_browser_in_and_leaves_no_trace_in_it(airlock, visit):
    link = airlock("console").strip()
    tab = visit(link)
    tab.sees("operator:console")
    assert (tab.page.url, tab.page.evaluate("document.cookie")) == (f"{airlock.url}/console/default/sandboxes", "")
    late = visit(link)
    late.check("sign-in", "This link has been used already")
    tab.page.goto(airlock.with_key()("console").strip())
    tab.sees("You are signed in as operator:console already")
    tab.submit("Cancel")
    tab.press("Sign out")
    tab.sees("Sign in to Airlock")
    assert (airlock("session", "ls", "-q"), tab.context.cookies()) == ("", [])


def test_a_role_sees_only_what_it_may_do_until_its_key_is_revoked(airlock, visit):
    sandbox = Sandbox(airlock, "--name", "watched", "--ask", "a.test")
    sandbox.detach("curl https://a.test/")
    tab = visit(f"{airlock.url}/console/default/approvals")
    tab.fill(API_key="alk_wrong")
    tab.page.keyboard.press("Enter")
    tab.sees("This API key is unknown")
    tab.fill(API_key=airlock("key", "create", "watcher", "--role", "read"))
    tab.page.keyboard.press("Enter")
    tab.sees("https://a.test/", "Your role may not answer requests")
    buttons = set()
    for view, text in [
        ("sandboxes", "watched"),
        ("sandboxes/watched/policy", "in force"),
        ("sandboxes/watched/previews", "No previews"),
        ("secrets", "No secrets"),
        ("templates", "No builds"),
        ("volumes", "No volumes"),
        ("keys", "no such page"),
        ("sandboxes/watched/files", "no such page"),
    ]:
        tab.go(view)
        tab.sees(text)
        buttons |= set(tab.page.get_by_role("main").get_by_role("button").all_inner_texts())
    assert buttons == {"Copy", "Try"}
    assert not {"Keys", "Projects", "Hosts", "Terminal", "Files"} & set(tab.page.get_by_role("link").all_inner_texts())
    tab.go("sandboxes", project="other")
    tab.sees("You have no role in this project")

    tab.go("sandboxes")
    tab.sees("watched")
    airlock("key", "rm", "watcher")
    tab.sees("its key has been revoked")
    tab.lacks("watched")


def test_the_page_says_that_the_daemon_is_away_and_goes_on_when_it_is_back(fresh, visit):
    listen = ("--listen", f"127.0.0.1:{free_port()}")
    fresh.serve(*listen)
    Sandbox(fresh, "--name", "early")
    tab = visit(fresh)
    tab.sees("early")
    fresh.crash()
    tab.check("daemon-away", "The daemon does not answer", "early")
    fresh.serve(*listen)
    Sandbox(fresh, "--name", "later")
    tab.sees("later")
    tab.lacks("The daemon does not answer")


@pytest.fixture
def openid(fresh, world, browser, tmp_path):
    """Starts `fresh` with a provider. The result sets the claims of whoever signs in next."""
    (tmp_path / "node_modules").symlink_to(ROOT / "build/js/node_modules")
    (tmp_path / "secret").write_text("client-secret\r\n")
    script = shutil.copy(ROOT / "tests/e2e/clients/js/openid-provider.mjs", tmp_path)
    claims, address = tmp_path / "claims.json", f"127.0.0.1:{free_port()}"
    with subprocess.Popen(
        [NODE, script, *world.authority.issue("openid", ["DNS:localhost"]), claims], stdout=subprocess.PIPE, text=True
    ) as provider:
        try:
            fresh.serve(
                *world.serve_flags(),
                *("--listen", address, "--console-url", f"http://{address}/"),
                *("--oidc-issuer", provider.stdout.readline().strip(), "--oidc-client-id", "console"),
                *("--oidc-client-secret-file", str(tmp_path / "secret")),
                *("--oidc-group", "cn=web,dc=test=web:use", "--oidc-group", "everyone=default:read"),
            )
            fresh("project", "create", "web")
            yield lambda userinfo=None, **token: claims.write_text(
                json.dumps({"token": token, "userinfo": userinfo or {}})
            )
        finally:
            provider.kill()


def test_a_person_signs_in_through_openid_and_the_audit_log_names_them(fresh, openid, visit):
    # The groups come only with the user info.
    openid(email="dev@example.com", email_verified=True, userinfo={"groups": ["cn=web,dc=test", "everyone", "other"]})
    tab = visit(f"{fresh.url}/console/web/volumes")
    tab.check("sign-in-openid", "Continue with localhost")
    tab.press("Continue with localhost")
    tab.sees("user:dev@example.com", "Role: use")
    assert urlsplit(tab.page.url)[2:] == ("/console/web/volumes", "", "")
    tab.press("New volume")
    tab.fill(Name="theirs")
    tab.submit("Create")
    records = [json.loads(line) for line in fresh("audit", "--project", "web", "--json").splitlines()][-2:]
    assert [(each["action"], each["actor"]) for each in records] == [
        ("sign_in", "user:dev@example.com"),
        ("create", "user:dev@example.com"),
    ]
    tab.field("Project").select_option("default")
    tab.sees("Role: read")
    expect(tab.page.get_by_role("button", name="New volume")).to_have_count(0)
    tab.press("Sign out")

    for claims, refusal in [
        ({"groups": ["other"]}, "is in no group that has a role here"),
        ({"groups": ["everyone"], "nonce": "replayed"}, "belongs to another attempt"),
        ({"groups": ["everyone"], "aud": "another-app"}, "is for another client"),
        ({"userinfo": {"sub": "someone-else", "groups": ["everyone"]}}, "about someone else"),
    ]:
        openid(**claims)
        tab.press("Continue with localhost")
        tab.sees(refusal)
    tab.page.goto(f"{fresh.url}/console/?code=planted&state=planted")
    tab.sees("was not begun in this tab")
    assert fresh("session", "ls", "-q") == ""
