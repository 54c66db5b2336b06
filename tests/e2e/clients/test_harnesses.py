"""The providers, under the real Inspect AI, deepagents and Harbor that scripts/download-harnesses has installed."""

import base64
import json
import re
import subprocess

import pytest

from lab import registries
from lab.airlock import PROGRAM, ROOT
from lab.image_registry import PASSWORD, USER
from lab.images import Image, busybox_layer
from lab.manual import commands_for
from support import e2b_variables

pytestmark = [pytest.mark.host_only, pytest.mark.harness]

HARNESSES = ROOT / "build/harnesses/bin"
SUITES = ROOT / "tests/harnesses"
MOST_RUNNING = 3


@pytest.fixture(scope="module")
def daemon(airlock, lab):
    airlock.stop()
    airlock.serve(*lab.serve_flags(), "--listen", "127.0.0.1:0", "--max-running", str(MOST_RUNNING))
    return airlock


@pytest.fixture(scope="module")
def image(daemon, lab, web_server, registry, tmp_path_factory):
    """Makes the providers' template for Compose from the lab's packages, with a login to the lab's registry."""
    folder = tmp_path_factory.mktemp("compose")
    registry.push(Image(folder / "image", busybox_layer()).folder, "shell")
    recipe = output_of(daemon, folder, "python -c 'from airlock.providers._compose import _DOCKERFILE as D; print(D)'")
    login = {"auths": {registry.name: {"auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}
    (folder / "context").mkdir()
    (folder / "context/Dockerfile").write_text(
        registries.with_container_engines(web_server.folder, recipe)
        + f"COPY <<END /root/.docker/config.json\n{json.dumps(login)}\nEND\n"
        + f"COPY <<END /etc/docker/certs.d/{registry.name}/ca.crt\n{lab.authority.root.read_text()}END\n"
    )
    daemon(
        "template", "build", "-t", "compose", "--allow", "apt.example.com", "--ready", "docker info", folder / "context"
    )
    return f"{registry.name}/shell"


def output_of(daemon, folder, script, **variables):
    path = f"{HARNESSES}:{PROGRAM.parent}:{daemon.env['PATH']}"
    # Left to themselves, both would report to their makers.
    quiet = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "LANGSMITH_TRACING": "false"}
    env = daemon.env | quiet | {"PATH": path, "HOME": str(folder), "PYTEST_ADDOPTS": "", **variables}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert daemon("ls", "-q") == ""
    return done.stdout


def passed_in(daemon, folder, arguments, **variables):
    summary = output_of(daemon, folder, f"pytest -q {SUITES}/{arguments}", **variables).splitlines()[-1]
    assert not re.search("skipped|xfailed", summary), summary
    return int(re.search(r"(\d+) passed", summary)[1])


def test_inspects_own_checks(daemon, tmp_path):
    assert passed_in(daemon, tmp_path, "test_inspect.py -k 'not own_evaluation'") == 50


def test_whole_evaluations_with_inspect(daemon, image, tmp_path):
    arguments = "test_inspect.py -k own_evaluation"
    assert passed_in(daemon, tmp_path, arguments, IMAGE=image) == 3


def test_langchains_own_tests(daemon, tmp_path):
    assert passed_in(daemon, tmp_path, "test_deepagents.py", PYTHONPATH=str(HARNESSES.with_name("older"))) == 86


def test_langchains_own_tests_but_for_those_that_the_newest_deepagents_has_outdated(daemon, tmp_path):
    report = output_of(daemon, tmp_path, f"pytest -q --tb=no {SUITES}/test_deepagents.py || true")
    globs = ["", "_basic_pattern", "_with_directories", "_hidden_files_explicitly"]
    globs += ["_with_character_class", "_with_question_mark"]
    outdated = {"test_write_existing_file_fails", *(f"test_glob{name}" for name in globs)}
    assert (set(re.findall(r"FAILED .*::(\w+)", report)), "79 passed" in report) == (outdated, True)


def rewards_in(folder):
    trials = [json.loads(file.read_text()) for file in folder.glob("jobs/*/*/result.json")]
    assert [trial["exception_info"] for trial in trials if trial["exception_info"]] == []
    return sorted((trial["task_name"], trial["verifier_result"]["rewards"]["reward"]) for trial in trials)


def test_harbor_runs_more_trials_at_once_than_the_host_has_room_for(daemon, image, world, tmp_path):
    (tmp_path / "tasks").symlink_to(SUITES / "tasks")
    command = commands_for(__file__, "harbor run").strip()
    output_of(
        daemon, tmp_path, f"{command} --agent oracle --n-attempts 4 --ek 'build_allow=[\"{image.partition('/')[0]}\"]'"
    )
    assert rewards_in(tmp_path) == [("compose", 1)] * 4 + [("plain", 1)] * 4
    # Each solution has tried the internet, for which neither task asks.
    assert world.shared.requests == []
    assert daemon("audit", "--denied", "--label", "harbor.session", "--json").count('"example.com"') >= 8


def test_harbors_own_back_end_for_e2b(daemon, tmp_path):
    command = f"harbor run --path {SUITES}/tasks/plain --env e2b --agent oracle --n-attempts 8 --n-concurrent 8"
    output_of(daemon, tmp_path, command, **e2b_variables(daemon))
    assert rewards_in(tmp_path) == [("plain", 1)] * 8
