"""The screens that need no real guest, each empty and then filled by using it."""

import csv
import json

import pytest
from playwright.sync_api import expect

from support import Sandbox, eventually

pytestmark = [pytest.mark.fake_guests, pytest.mark.host_only]


def test_a_new_project_shows_the_first_command_everywhere(airlock, visit):
    airlock("project", "create", "new")
    tab = visit(airlock, "--project", "new")
    for view, text in [
        ("Sandboxes", "airlock agent claude"),
        ("Forks and snapshots", "airlock fork"),
        ("Approvals", "airlock create --ask"),
        ("Secrets", "airlock secret set"),
        ("Templates", "airlock template build"),
        ("Volumes", "airlock volume create"),
        ("Usage", "airlock run --project new -- uname -a"),
        ("Keys", "airlock key create"),
        ("Hosts", "This is a single host"),
    ]:
        tab.follow(view)
        tab.check(f"empty-{view.split()[0].lower()}", text)
    tab.go("audit?kind=request", project="new")
    tab.check("empty-audit", "airlock audit")
    tab.go("sandboxes/absent", project="new")
    tab.check("empty-sandbox", "There is no such sandbox")


def test_sandboxes_are_made_found_forked_rolled_back_and_removed(airlock, visit):
    tab = visit(airlock)
    tab.press("New sandbox")
    tab.fill(Name="parser", Allow="no rule at all")
    tab.press("Create")
    tab.check("create", "no rule at all")
    expect(tab.scope.get_by_role("alert")).to_be_visible()
    tab.fill(Allow="GET a.test\n\n b.test \n")
    tab.submit("Create")
    sandbox = Sandbox(airlock, existing="parser")
    assert sandbox.inspect()["allow"] == ["GET a.test", "b.test"]

    tab.follow("Commands")
    tab.check("empty-commands", "No command has run yet")
    sandbox.write("/root/note", "before")
    tab.follow("Snapshots")
    tab.check("empty-snapshots", "No forks or snapshots")
    tab.press("Take a snapshot")
    tab.fill(Name="clean")
    tab.submit("Take it")
    sandbox.write("/root/note", "after")
    tab.press("Roll back")
    tab.check("confirm", "is lost")
    assert sandbox.read("/root/note") == "after"
    tab.submit("Roll back")
    assert sandbox.read("/root/note") == "before"
    tab.press("Fork")
    tab.fill(Copies="2")
    tab.press("Fork")
    tab.sees("is running.")
    tab.submit("Close")
    tab.check("snapshots", "forked")

    tab.follow("Sandboxes")
    tab.sees("3 sandboxes")
    # These come by themselves.
    (child,) = sandbox.fork("--name", "try", "--label", "team=search")
    child.fork("--name", "deeper")
    Sandbox(airlock, "--name", "from-clean", "--template", "clean")
    tab.sees("6 sandboxes")
    for button, state in [("Pause", "paused"), ("Resume", "running"), ("Suspend", "suspended")]:
        tab.press(button, tab.row("from-clean"))
        expect(tab.row("from-clean")).to_contain_text(state)
    tab.check("sandboxes")
    tab.fill(Search="TEAM=sea deep")
    tab.sees("1 of 6 sandboxes")
    tab.page.reload()
    tab.sees("1 of 6 sandboxes")
    tab.fill(Search="")
    tab.field("State").select_option("suspended")
    expect(tab.page.locator("tbody .name")).to_have_text(["from-clean"])

    tab.follow("Forks and snapshots")
    tab.check("tree", "deeper")
    for parent, descendant in [("try", "deeper"), ("clean", "from-clean")]:
        branch = tab.page.locator(f'.family li:has(> .member > :text-is("{parent}"))')
        expect(branch.locator("li .name")).to_have_text([descendant])
    tab.follow("from-clean")
    tab.follow("Files")
    tab.check("asleep", "The sandbox is suspended")
    assert Sandbox(airlock, existing="from-clean").state == "suspended"
    tab.press("Remove")
    tab.page.keyboard.press("Escape")
    expect(tab.page.locator("dialog")).to_have_count(0)
    expect(tab.page.get_by_role("button", name="Remove")).to_be_focused()
    tab.page.keyboard.press("Enter")
    tab.submit("Remove")
    tab.sees("5 sandboxes")


def test_a_policy_is_edited_with_its_mistakes_in_place_and_tried(airlock, create, visit):
    sandbox = create("--allow", "GET a.test", "--deny", "b.test")
    tab = visit(airlock)
    tab.go(f"sandboxes/{sandbox.id}/policy")
    tab.fill(URL="https://a.test/pay?x=1")
    tab.field("Method").select_option("POST")
    tab.press("Try")
    tab.sees("Would allow it", "POST a.test/pay")
    tab.fill(Policy='version = 1\nallow = [\n  "a.test",\n  "a b c",\n]\n')
    tab.check("policy", "Line 4:")
    expect(tab.page.locator(".mistake")).to_have_text('"a b c",')
    expect(tab.page.get_by_role("button", name="Save")).to_be_disabled()

    tab.fill(Policy='version = 1\nallow = ["a.test"]\n')
    sandbox.policy("--add", "--deny", "c.test")
    tab.follow("Network")
    tab.follow("Policy")
    tab.press("Save")
    tab.sees("has changed since you began")
    tab.press("Discard")
    tab.sees("These rules are in force")
    assert "c.test" in tab.field("Policy").input_value()
    tab.fill(Policy='version = 1\nallow = ["a.test"]\ndeny = ["b.test"]')
    tab.press("Save")
    tab.sees("These rules are in force")
    assert sandbox.inspect()["allow"] == ["a.test"]
    for url, rule in [
        ("https://b.test/", None),
        ("https://c.test/*", None),
        ("https://c.test/a", "GET c.test/a"),
        ("tcp://c.test:22", "tcp://c.test:22"),
    ]:
        assert airlock.request("POST", sandbox.path + "/policy/explain", {"url": url})[1]["narrowest_rule"] == rule


def test_a_secrets_value_only_goes_in(airlock, visit):
    tab = visit(airlock)
    tab.follow("Secrets")
    tab.press("New secret")
    tab.fill(Name="GITHUB_TOKEN", Value="first-value", May_go_to="api.github.com")
    tab.check("new-secret")
    tab.submit("Store")
    tab.press("Replace value")
    tab.fill(Value="second-value")
    tab.submit("Replace")
    tab.check("secrets", "GITHUB_TOKEN", "api.github.com")
    assert "-value" not in tab.page.content() + tab.page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    tab.press("Remove")
    tab.submit("Remove")
    assert airlock("secret", "ls", "-q") == ""


def test_templates_with_their_logs_and_volumes(airlock, visit):
    tab = visit(airlock)
    tab.follow("Templates")
    tab.press("Build a template")
    tab.field("Template's name").fill("tools")
    tab.fill(Dockerfile="FROM scratch\nCOPY absent /f\n")
    tab.press("Build")
    expect(tab.scope.get_by_role("alert")).to_contain_text("absent")
    tab.fill(Dockerfile="FROM scratch\nCOPY <<E /f\nE\n")
    tab.press("Build")
    tab.check("building", "is ready")
    tab.submit("Close")
    tab.check("templates", "succeeded", "failed")
    tab.follow("Log", tab.row("failed"))
    tab.check("build-log", "==> FROM scratch", "absent")
    assert "==> COPY <<E /f" in airlock("template", "logs", "tools")
    assert [line.split()[-1] for line in airlock("template", "builds").splitlines()] == [
        "RESULT",
        "failed",
        "succeeded",
    ]

    tab.follow("Volumes")
    tab.press("New volume")
    tab.fill(Name="datasets")
    tab.submit("Create")
    tab.press("Clone")
    tab.fill(Name_of_the_clone="results")
    tab.submit("Clone")
    tab.check("volumes", "results")
    tab.press("Remove", tab.row("datasets"))
    tab.submit("Remove")
    assert [each["name"] for each in json.loads(airlock("volume", "ls", "--json"))] == ["results"]


def test_projects_keys_quotas_and_usage(airlock, visit):
    tab = visit(airlock)
    tab.follow("Projects")
    tab.press("New project")
    tab.fill(Name="search", Sandboxes="1", CPUs="4")
    tab.submit("Create")
    tab.check("projects", "0 of 4")
    tab.follow("search")
    tab.follow("Keys")
    tab.press("New key")
    tab.fill(Name="ci")
    tab.press("Create")
    tab.check("new-key", "shown only this once")
    user = airlock.client_with(tab.scope.locator("code").inner_text())
    tab.submit("Close")
    user("run", "--name", "gone", "--label", "run=7", "--", "true")
    Sandbox(user, "--name", "indexer")
    tab.check("keys", "ci", "operator:console")

    tab.follow("Sandboxes")
    tab.press("Fork")
    tab.press("Fork")
    tab.sees("quota")
    tab.page.keyboard.press("Escape")
    tab.follow("Usage")
    tab.press("Change quota")
    tab.fill(Sandboxes="5")
    tab.submit("Save")
    tab.check("usage", "1 of 5", "(removed)")
    with open(tab.download("Export CSV").path(), encoding="utf-8-sig", newline="") as file:
        assert "gone" in [row["name"] for row in csv.DictReader(file)]
    tab.follow("Keys")
    tab.press("Revoke")
    tab.submit("Revoke")
    assert user.request("GET", "/v1/sandboxes")[0] == 401


def test_a_clusters_host_is_drained(make_cluster, visit):
    cluster = make_cluster()
    one = cluster.add("one")
    sandbox = Sandbox(one, "--name", "mover")
    two = cluster.add("two")
    tab = visit(two)
    expect(tab.row("mover")).to_contain_text("one")
    tab.follow("Hosts")
    tab.press("Drain", tab.row("one"))
    tab.press("Drain")
    tab.sees("1 sandbox moved")
    tab.submit("Close")
    tab.check("hosts", "draining")
    assert sandbox.inspect()["host"] == "two"
    tab.press("Undrain")
    eventually(lambda: cluster.states() == {"one": "ready", "two": "ready"})
