"""Each page's commands are run from top to bottom, as a new user would, with the lab standing in for the internet."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from lab.airlock import ROOT, Airlock
from lab.manual import PAGES, blocks_of
from lab.network import DNS
from lab.release import command_words

pytestmark = pytest.mark.host_only

OPTIONS_OF_OTHER_PROGRAMS = {
    *("--platform", "--mount", "--network", "--security", "--device"),  # A Dockerfile's FROM and RUN.
    *("--chown", "--chmod", "--link", "--parents", "--exclude"),  # Its COPY.
    *("--checksum", "--unpack", "--keep-git-dir"),  # Its ADD.
    *("--prefix", "--target-release", "--ek"),
}


def runnable(page):
    return [block for block in blocks_of(page) if block.language in ("sh", "console") and not block.runner]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture
def desk(fresh, world, mirrors, tmp_path):
    """A user's repository and home, with what the pages take for granted."""
    work, tools = tmp_path / "src/app", tmp_path / "bin"
    shutil.copytree(ROOT / "examples", work / "examples")
    shutil.copy(ROOT / "README.md", work)
    (work / "Dockerfile").write_text("FROM base\nRUN echo built > /built\n")
    (tmp_path / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    (tmp_path / "api-key").write_text("a key\n")
    (tmp_path / "config.toml").write_text(f'dns = "{DNS}"\nupstream_ca = "{world.authority.root}"\n')
    tools.mkdir()
    (tools / "gcloud").write_text("#!/bin/sh\necho a-token\n")
    (tools / "gcloud").chmod(0o755)
    fresh.env |= mirrors | {
        "HOME": str(tmp_path),
        "PATH": f"{tools}:{os.environ['PATH']}",
        "AIRLOCK_CONFIG": str(tmp_path / "config.toml"),
        **dict.fromkeys(("TOKEN", "GITHUB_TOKEN"), "ghp_" + "0123456789" * 3),
    }
    subprocess.run("git init -q && git add . && git commit -qm first", shell=True, cwd=work, env=fresh.env, check=True)
    yield work
    for home in set(tmp_path.glob("*/catalog.db")) - {fresh.home / "catalog.db"}:
        Airlock(home.parent).close()
        shutil.rmtree(home.parent)
    for backup in tmp_path.rglob("*.tar"):
        backup.unlink()


def general(text):
    """Without what differs between runs: ids, tokens, numbers, the kernel's release and the widths of columns."""
    text = re.sub(r"Linux \S+|\w*\d[\w.:]*|\b(sb|snap|key|cmd)[a-z]{16}\b|ghp_\w+", "_", text)
    return [line.split() for line in text.strip().splitlines()]


@each([page for page in PAGES if runnable(page)])
def test_a_pages_commands_work_and_print_what_it_shows(fresh, desk, page):
    if "python:3.13-slim" in page.read_text():
        fresh("template", "build", "-t", "python:3.13-slim", "-f", "-", desk / "examples/task", input="FROM base")
    script, shown = "", []
    for block in runnable(page):
        if block.language == "sh":
            script += block.text
            continue
        for command, output in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
            script += f"{{ {command}\n}} > ~/shown-{len(shown)}\n"
            shown.append(output)
    fresh.run_script(script, desk)
    for number, output in enumerate(shown):
        printed = Path(fresh.env["HOME"], f"shown-{number}").read_text()
        assert general(printed) == general(output), printed


@pytest.fixture(scope="module")
def known_words(tmp_path_factory):
    return command_words(Airlock(tmp_path_factory.mktemp("none")))


@each(PAGES)
def test_what_a_page_mentions_exists(page, known_words):
    """Also in prose and tables, and in the blocks that another test runs."""
    text = page.read_text()
    options = {words.split()[-1] for words in known_words}
    for mention in re.findall(r"(?:`|^|sudo )airlock ([a-z][^`\n]*)", text, re.MULTILINE):
        words = re.sub(r"'[^']*'|[][]", "", re.split(r" -- | #| \| ", mention)[0]).split()
        flags = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
        command = next((two for two in [" ".join(words[:2])] if two in known_words and "-" not in two), words[0])
        assert {command, *(f"{command} {flag}" for flag in flags)} <= known_words, mention
    if page.name not in ("CONTRIBUTING.md", "performance.md"):
        assert set(re.findall(r"`(--[a-z][\w-]*)", text)) - options - OPTIONS_OF_OTHER_PROGRAMS == set()
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists()
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE) if anchor else []
        assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]
    for block in blocks_of(page):
        assert not block.runner or "commands_for(__file__" in (ROOT / block.runner).read_text()


def test_the_policy_files_that_are_shown_can_be_read(fresh):
    files = [block.text for page in PAGES for block in blocks_of(page) if block.text.startswith("version = ")]
    assert files
    for text in files:
        fresh("policy", "check", "-", input=text)
