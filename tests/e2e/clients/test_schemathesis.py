"""Generated requests, valid and not, get no server error and no reply that breaks the API's document."""

import re
import subprocess
import sys
from pathlib import Path

from lab.airlock import PROGRAM

# A stream that is followed would never end. Most calls go to a real sandbox, so that they get past its lookup.
SETTINGS = """
hooks = "hooks.py"
parameters = { "query.follow" = "false", "query.wait_ms" = 0 }
[[operations]]
include-path-regex = '^/v1/sandboxes/.id./(?!fork|pause|suspend|exec)'
parameters = { "path.id" = "target", "path.command" = "COMMAND", "query.follow" = "false" }
[[operations]]
include-path-regex = '^/v1/sandboxes/.id./exec'
parameters = { "path.id" = "target", "body.timeout_ms" = 2000 }
"""
HOOKS = """
import os, subprocess, schemathesis
schemathesis.serializer.alias("application/x-tar", "application/octet-stream")

# Hundreds of guests would only test the host's patience.
@schemathesis.hook
def before_call(context, case, kwargs):
    # Nothing may be sent to an address that was made up.
    if case.path == "/v1/webhooks" and isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body["url"] = "https://api.example.com/" + case.body["url"]
    if case.path.endswith("/fork") and isinstance(case.body, dict):
        if isinstance(case.body.get("count"), int | float) and 1 < case.body["count"] <= 256:
            case.body["count"] = 1
        if isinstance(case.body.get("children"), list) and len(case.body["children"]) <= 256:
            del case.body["children"][1:]

@schemathesis.hook
def after_call(context, case, response):
    if case.method == "POST" and case.path.endswith(("/fork", "/sandboxes")) and response.status_code < 300:
        subprocess.run(f"{os.environ['AIRLOCK']} ls -q | sed 1d | xargs -r {os.environ['AIRLOCK']} rm", shell=True)
"""
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_generated_requests(airlock, create, tmp_path, pytestconfig):
    command_id = create("--name", "target").detach("cat")
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "schemathesis.toml").write_text(SETTINGS.replace("COMMAND", command_id))
    # With a key, not as the operator, who could have a generated command run on the host.
    remote = airlock.with_key("--role", "admin").env
    examples = pytestconfig.getoption("--api-examples")
    command = [Path(sys.executable).with_name("schemathesis"), "run", remote["AIRLOCK_URL"] + "/openapi.json"]
    command += ["--header", f"Authorization: Bearer {remote['AIRLOCK_API_KEY']}", "--checks", CHECKS, "--no-color"]
    command += ["--seed", "1", "--max-examples", str(examples), "--request-timeout", "300", "--no-shrink"]
    command += ["--suppress-health-check", "all", "--phases", "fuzzing" if examples < 20 else "coverage,fuzzing"]
    done = subprocess.run(
        command, cwd=tmp_path, env={**airlock.env, "AIRLOCK": str(PROGRAM)}, capture_output=True, text=True
    )
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert int(re.search(r"Tested: (\d+)", done.stdout)[1]) > 60
