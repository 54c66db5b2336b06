"""Set-up, the doctor, the daemon's flags, and the project's own scripts."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import check_includes
from lab.airlock import PROGRAM, ROOT, SEED, Airlock
from lab.network import DNS
from support import Sandbox, findings, processes

pytestmark = pytest.mark.host_only


def test_before_setup_everything_points_to_it(tmp_path):
    airlock = Airlock(tmp_path / "home")
    status, report = findings(airlock)
    assert (status, report["template"]["fix"], report["jail"]["health"]) == (1, "airlock setup", "ok")
    assert not airlock.home.exists()
    result = airlock.attempt("run", "--", "true")
    airlock.stop()
    assert (result.returncode, "run airlock setup" in result.stderr) == (125, True)


def test_setup_is_safe_to_repeat(fresh):
    sandbox = Sandbox(fresh)
    before = sorted(fresh.home.glob("data/*/*"))
    fresh("setup", "--no-firecracker")
    assert sorted(fresh.home.glob("data/*/*")) == before
    assert sandbox.sh("echo alive") == "alive\n"
    status, report = findings(fresh)
    assert (status, report["daemon"]["detail"]) == (0, "running, with the engine " + sandbox.inspect()["engine"])


@pytest.mark.slow
def test_a_failed_rebuild_keeps_the_old_template(fresh):
    result = fresh.attempt("setup", "--rebuild", "--mirror", "http://127.0.0.1:9/debian")
    assert (result.returncode, "--mirror chooses another" in result.stderr) == (1, True)
    assert list((fresh.home / "data/setup").iterdir()) == []
    assert fresh("run", "--", "echo", "fine") == "fine\n"


def test_doctor_names_the_fix_for_an_old_qemu(fresh, tmp_path):
    (tmp_path / "qemu-system-x86_64").write_text("#!/bin/sh\necho QEMU emulator version 7.2.1\n")
    (tmp_path / "qemu-system-x86_64").chmod(0o755)
    broken = Airlock(fresh.home)
    broken.env["AIRLOCK_ENGINE"] = "qemu-emulated"
    broken.env["PATH"] = f"{tmp_path}:{broken.env['PATH']}"
    status, report = findings(broken)
    assert (status, "7.2.1 is too old" in report["engine"]["detail"]) == (1, True)
    assert "too old" in broken.attempt("ls").stderr


def test_commands_that_start_together_share_one_daemon(fresh):
    running = [fresh.popen("ls", "-q") for _ in range(6)]
    assert [(process.communicate()[1], process.returncode) for process in running] == [(b"", 0)] * 6
    assert len(fresh.log("listening")) == 2, "one from set-up, and one now"
    assert "already running" in fresh.attempt("serve").stderr


def test_the_state_folder_is_private(fresh):
    fresh("secret", "set", "A", "--for", "api.example.com", input="x")
    for name in ("", "airlock.sock", "catalog.db", "catalog.db-wal", "keys", "data"):
        assert (fresh.home / name).stat().st_mode & 0o077 == 0, name


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "8080"], "--listen: '8080' is not an IP address and a port"),
        (["--dns", "resolver"], "'resolver' is not an IP address"),
        (["--allow-private", "10.0.0.0/33"], "prefix length"),
        (["--upstream-ca", "/absent.pem"], "/absent.pem"),
        (["--upstream-ca", __file__], "has no PEM certificate"),
    ],
)
def test_bad_daemon_flags_name_the_cause(fresh, flags, cause):
    result = fresh.attempt("serve", *flags)
    assert (result.returncode, cause in result.stderr) == (1, True)


def test_an_authority_saved_on_windows_is_trusted(fresh, world, tmp_path):
    (tmp_path / "ca.pem").write_bytes(b"\xef\xbb\xbf" + world.authority.root.read_bytes().replace(b"\n", b"\r\n"))
    fresh.serve("--dns", DNS, "--upstream-ca", str(tmp_path / "ca.pem"))
    assert "hello" in fresh("run", "--allow", "HTTPS://API.example.com/", "--", "curl", "-f", "https://api.example.com")


def test_the_quickstarts_demonstration():
    before = {pid for pid, (_, argv) in processes().items() if "airlock" in argv[0]}
    env = {"PYTHONPATH": ROOT / "tests", "AIRLOCK_SEED_HOME": SEED, "PATH": "/usr/bin:/bin"}
    output = subprocess.check_output([sys.executable, "-m", "lab.demo"], env=env, text=True)
    assert "api.example.com received:  Authorization: Bearer ghp_" in output
    assert {pid for pid, (_, argv) in processes().items() if "airlock" in argv[0]} <= before


@pytest.mark.skipif(os.geteuid() != 0, reason="the whole suite is running without root")
@pytest.mark.slow
def test_the_demonstration_needs_no_root():
    with tempfile.TemporaryDirectory() as folder:
        for name in ("tests/lab", "examples"):
            shutil.copytree(ROOT / name, Path(folder, name))
        shutil.copytree(PROGRAM.parent, Path(folder, "build/bin"))
        shutil.copytree(SEED, Path(folder, "build/home"), ignore=shutil.ignore_patterns("boot", "*.sock"))
        command = [ROOT / "scripts/as-ordinary-user", folder, "sh", "-c", "id -u; PYTHONPATH=tests python3 -m lab.demo"]
        output = subprocess.check_output(command, env={"PATH": "/usr/bin:/usr/sbin"}, text=True)
    assert output.startswith("61234\n")
    assert "api.example.com received:  Authorization: Bearer ghp_" in output


def test_the_check_of_includes_can_fail(tmp_path):
    table = check_includes.read_table((ROOT / "docs/architecture.md").read_text())
    shutil.copytree(ROOT / "src/policy", tmp_path / "policy")
    assert check_includes.find_violations(tmp_path, table) == []
    (tmp_path / "policy/new.cpp").write_text('#include "store/catalog.h"\n')
    assert check_includes.find_violations(tmp_path, table) == [
        "policy/new.cpp: policy/ may not include store/catalog.h"
    ]
    for folder, text in [("node", '#include "store/catalog/catalog.h"'), ("server", "sandbox.life().remove();")]:
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "new.cpp").write_text(text)
    assert len(check_includes.find_violations(tmp_path, table)) == 3


def test_another_users_state_folder_is_not_trusted(fresh):
    if os.geteuid() != 0:
        pytest.skip("only root can give a folder away")
    for path in (fresh.home, fresh.home / "catalog.db"):
        os.chown(path, 12345, -1)
        results = [fresh.attempt(*command, input="value") for command in (["serve"], ["secret", "set", "KEY"])]
        os.chown(path, 0, -1)
        assert [(result.returncode, "belongs to the user 12345" in result.stderr) for result in results] == [
            (1, True)
        ] * 2
    assert fresh("ls", "-q") == ""


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("craete", "did you mean 'airlock create'?"),
        ("list", "did you mean 'airlock ls'?"),
        ("build", "did you mean 'airlock template build'?"),
        ("--project p snapshot exprot", "did you mean 'airlock snapshot export'?"),
        ("run --alow example.com -- true", "did you mean --allow?"),
        ("frobnicate", "airlock --help lists them"),
    ],
)
def test_a_mistyped_word_gets_the_nearest_one(tmp_path, words, advice):
    result = Airlock(tmp_path).attempt(*words.split())
    assert (result.returncode in (2, 125), advice in result.stderr) == (True, True), result.stderr
