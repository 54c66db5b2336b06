"""Projects and their quotas, and a host that is full."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Sandbox

pytestmark = pytest.mark.fake_guests

NAMES = (f"team-{n}" for n in itertools.count())


@pytest.fixture
def team(airlock):
    """The admin of a new project."""
    name = airlock("project", "create", next(NAMES)).strip()
    client = airlock.with_key("--project", name, "--role", "admin")
    client.project = name
    yield client
    client.remove_sandboxes()


def usage(team):
    return json.loads(team("project", "inspect", team.project))["usage"]


def test_names_are_each_projects_own_and_base_is_everyones(airlock, team, create, tmp_path):
    ours, theirs = create("--name", "box"), Sandbox(team, "--name", "box")
    assert [client("ls", "-q").split() for client in (airlock, team)] == [[ours.id], [theirs.id]]
    assert airlock("--project", team.project, "exec", "box", "--", "hostname") == theirs.id + "\n"
    team("template", "build", "-t", "app", "-f", "-", tmp_path, input="FROM base\nENV A=b")
    assert [client("template", "ls", "-q").split() for client in (airlock, team)] == [["base"], ["base", "app"]]
    assert "cannot be replaced or removed" in team.attempt("template", "rm", "base").stderr
    assert team("project", "ls", "-q") == team.project + "\n"
    assert "no project 'absent'" in airlock.attempt("ls", "--project", "absent").stderr


def test_creates_that_race_cannot_pass_a_quota(airlock, team):
    airlock("project", "update", team.project, "--sandboxes", "2")
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: team.request("POST", "/v1/sandboxes", {}), range(8)))
    assert sorted(status for status, _ in replies) == [201] * 2 + [429] * 6
    connection = team.connect()
    connection.request("POST", "/sandboxes", "{}", {"X-API-Key": team.env["AIRLOCK_API_KEY"]})
    refusal = connection.getresponse()
    assert (refusal.status, refusal.getheader("Retry-After")) == (429, "5")
    error = max(replies, key=lambda reply: reply[0])[1]
    assert (error["code"], error["retry_after_ms"]) == ("quota_exceeded", 5000)
    team("rm", team("ls", "-q").split()[0])
    Sandbox(team)


def test_a_suspended_sandbox_frees_its_cpu_and_memory_and_needs_them_to_wake(airlock, team):
    airlock("project", "update", team.project, "--cpus", "4", "--memory", "1G")
    assert team.request("POST", "/v1/sandboxes", {"memory_mib": 2048})[1]["code"] == "insufficient_resources"
    first = Sandbox(team)
    assert "quota of memory" in team.attempt("fork", first.id).stderr
    team("suspend", first.id)
    assert usage(team) == {"sandboxes": 1, "cpus": 0, "memory_mib": 0, "disk_mib": 9216}
    second = Sandbox(team)
    assert team.request("POST", first.path + "/exec", {"argv": ["true"]})[0] == 429
    airlock("project", "update", team.project, "--memory", "none", "--cpus", "1")
    assert "quota of CPUs" in team.attempt("resume", first.id).stderr
    team("rm", second.id)
    assert first.sh("echo awake") == "awake\n"
    assert "no template" in team.attempt("create", "--template", "absent").stderr
    assert usage(team) == {"sandboxes": 1, "cpus": 1, "memory_mib": 1024, "disk_mib": 9216}


@pytest.mark.slow
def test_snapshots_and_templates_count_as_disk_also_after_a_crash(fresh, tmp_path):
    fresh.serve()
    fresh.project = "default"
    fresh("project", "update", "default", "--disk", "18433M")
    box = Sandbox(fresh)
    snapshot = box.snapshot()
    fresh("snapshot", "export", snapshot, tmp_path / "saved")
    build = {"input": "FROM scratch\nCOPY <<E /f\nE\n"}
    (tmp_path / "empty").mkdir()
    fresh("template", "build", "-t", "one", "-f", "-", tmp_path / "empty", **build)
    fresh.crash()
    fresh.serve()
    assert usage(fresh)["disk_mib"] == 18433
    for command in (["snapshot", "create", box.id], ["snapshot", "import", tmp_path / "saved"], ["create"]):
        assert "quota of disk" in fresh.attempt(*command).stderr
    assert (
        "quota of disk"
        in fresh.attempt("template", "build", "-t", "two", "-f", "-", tmp_path / "empty", **build).stderr
    )
    fresh("template", "build", "-t", "one", "-f", "-", tmp_path / "empty", **build)
    fresh("snapshot", "rm", snapshot)
    fresh("template", "rm", "one")
    fresh("rm", box.id)
    assert set(usage(fresh).values()) == {0}
    (tmp_path / "saved").unlink()


def test_a_builds_guests_and_files_count_too(airlock, team, tmp_path):
    def refusal(recipe, *options):
        return team.attempt("template", "build", "-t", "app", *options, "-f", "-", tmp_path, input=recipe).stderr

    airlock("project", "update", team.project, "--memory", "512M")
    assert "quota of memory" in refusal("FROM base\nRUN true")
    assert "quota of memory" in refusal("FROM base", "--start", "true")
    airlock("project", "update", team.project, "--disk", "4M")
    (tmp_path / "large").write_bytes(bytes(9 << 20))
    assert "quota of disk" in refusal("FROM scratch")
    key = {"X_API_Key": team.env["AIRLOCK_API_KEY"]}
    upload = team.request("GET", "/templates/app/files/abc", **key)[1]["url"].removeprefix(team.url)
    assert [team.request("PUT", upload, bytes(3 << 20))[0] for _ in range(2)] == [200, 429]


def test_a_full_host_says_when_to_try_again(fresh):
    fresh.serve("--max-running", "2")
    box = Sandbox(fresh)
    assert fresh.request("POST", box.path + "/fork", {"count": 2})[1]["code"] == "host_full"
    assert fresh("ls", "-q").split() == [box.id]
    box.fork()
    status, error = fresh.request("POST", "/v1/sandboxes", {})
    assert (status, error["code"], error["retry_after_ms"]) == (503, "host_full", 5000)
    fresh("suspend", box.id)
    Sandbox(fresh)


def test_a_project_goes_only_when_it_is_empty_and_leaves_its_namesake_nothing(airlock):
    airlock("project", "create", "brief")
    airlock("secret", "set", "A", "--for", "a.test", "--project", "brief", input="x")
    airlock("key", "create", "k", "--project", "brief")
    assert "still has secrets, keys" in airlock.attempt("project", "rm", "brief").stderr
    airlock("secret", "rm", "A", "--project", "brief")
    airlock("key", "rm", "k", "--project", "brief")
    airlock("project", "rm", "brief")
    airlock("project", "create", "brief")
    assert [json.loads(line)["kind"] for line in airlock("audit", "--json", "--project", "brief").splitlines()] == [
        "project"
    ]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("project create default", "already a project"),
        ("project create ../up", "cannot name a project"),
        ("project create x --cpus many", "--cpus takes a whole number"),
        ("project create x --memory 512", "with a unit"),
        ("project rm default", "cannot be removed"),
        ("project update absent --cpus 1", "no project 'absent'"),
        ("key create --role owner", "not a role"),
        ("create --on-idle explode", ": --on-idle must be one of suspend, remove"),
        ("ceiling show", "no ceiling"),
    ],
)
def test_mistakes_name_their_cause(airlock, command, cause):
    result = airlock.attempt(*command.split())
    assert (result.returncode, cause in result.stderr) == (1, True)
