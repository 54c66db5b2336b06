"""The screens that show what a real guest does, with hostile text wherever the guest chooses it."""

import csv
import json
import re
import shlex
import tarfile
import time

import pytest
from playwright.sync_api import expect

from lab.git_host import git_host
from support import OWN_ROOT, Sandbox, eventually, new_repository, on_host

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

# If it were ever taken as markup, the browser's fixture would see a script run or the content policy refuse one.
MARKUP = "<img src=x onerror=alert(1)>"
HOSTILE = f"{MARKUP}\u202egnp\x1b"
SHOWN = MARKUP + r"\u{202e}gnp\u{1b}"
# Where the daemon has escaped it already.
PRINTABLE = re.compile(re.escape(MARKUP) + r"\\.*gnp\\x1b")
PASSWORD = "ghp_the-git-hosts-password-012345"
WITH_TEXT = ("--env", f"TEXT={HOSTILE}")


@pytest.fixture(scope="module")
def agent(airlock, token, tmp_path_factory):
    repository = new_repository(tmp_path_factory.mktemp("user") / "app")
    return Sandbox(
        airlock,
        "--name",
        "fix-parser",
        "--repo",
        repository,
        "--token-budget",
        "100",
        "--env",
        f"GIT_SSL_CAINFO={OWN_ROOT}",
    )


@pytest.fixture
def tab(airlock, agent, visit):
    tab = visit(airlock)
    tab.follow("fix-parser")
    yield tab
    assert not re.search("[\u202e\x1b]", tab.page.content())
    expect(tab.page.locator("main img")).to_have_count(0)


def test_a_new_sandboxs_tabs_say_what_to_do(tab):
    for name, text in [
        ("Network", "No such requests"),
        ("Terminal", "airlock shell"),
        ("Changes", "has not changed"),
        ("Previews", "airlock port"),
    ]:
        tab.follow(name)
        tab.check(f"empty-{name.lower()}", text)
    tab.go("sandboxes/fix-parser/files?folder=/srv")
    tab.check("empty-files", "This folder is empty")


def test_a_terminal_outlasts_a_reload_and_a_restart_of_the_daemon(airlock, agent, tab, world):
    def run(line, output):
        tab.sees("Connected.")
        tab.page.locator(".xterm").click()
        tab.page.keyboard.insert_text(line)
        tab.page.keyboard.press("Enter")
        expect(tab.page.locator(".xterm-rows")).to_contain_text(output)

    tab.follow("Terminal")
    tab.press("New terminal")
    expect(tab.page.locator(".xterm-rows")).to_contain_text("root@")
    run("word=kept; echo $((6 * 7))", "42")
    # A question to the terminal, a link, a title and markup.
    tricks = r"\e[c\e]8;;javascript:alert(1)\alink\e]8;;\a\e]0;title\a"
    run(
        rf"printf '{tricks}%s\n' '{MARKUP}'; read -rsd c; echo answer$((1))ed",
        "answer1ed",
    )
    run(r"printf '\e[2147483647S\e[2147483647Ix\e[2147483647b\n'; echo still-$((1))", "still-1")
    tab.page.reload()
    expect(tab.page.locator(".xterm-rows")).to_contain_text("still-1")
    expect(tab.page.locator(".xterm-rows")).to_contain_text("link" + MARKUP)
    # Had the old question been answered again, that would be in front of this.
    run("echo $word-$((2))", "kept-2")
    assert tab.page.title() == "fix-parser · Airlock"

    address = airlock.url.removeprefix("http://")
    airlock.crash()
    tab.sees("The daemon does not answer")
    airlock.serve(*world.serve_flags(), "--listen", address)
    tab.lacks("The daemon does not answer")
    rows = tab.page.locator(".xterm-rows > div").count()
    run("echo $word-3 $(stty size)", f"kept-3 {rows} ")
    assert tab.page.locator(".xterm-rows").inner_text().count("kept-2") == 1
    tab.check("terminal")
    tab.page.keyboard.press("F6")
    expect(tab.page.get_by_text("Connected.")).to_be_focused()

    airlock("pause", agent.id)
    tab.sees("The sandbox is paused")
    assert agent.state == "paused"
    tab.press("Resume")
    expect(tab.page.locator(".xterm-rows")).to_contain_text("kept-3")
    run("exit 3", "exit")
    tab.sees("The command has ended, with status 3")


def test_commands_and_their_output(agent, tab):
    tab.follow("Commands")
    tab.sees("Result")
    agent.attempt(f"printf '\\033[31mred\\033[0m %s' '{HOSTILE}'; exit 2")
    expect(tab.row(SHOWN)).to_contain_text("exit 2")
    tab.row(SHOWN).get_by_role("link").click()
    expect(tab.page.get_by_role("region", name="Output")).to_have_text(f"red {SHOWN}")
    tab.fill(Run_a_command="echo begun$((1)); sleep 600")
    tab.press("Run")
    tab.check("commands", "begun1")
    tab.press("Kill")
    tab.submit("Kill")
    expect(tab.row("sleep 600")).to_contain_text("SIGKILL")


def test_files_go_in_and_out_and_changes_show_as_a_diff(agent, tab, tmp_path):
    agent.sh(
        """cd /workspace; echo two > a.txt; git commit -qam second; echo "$TEXT" > "$TEXT"; ln -s "$TEXT" link
        mkdir docs; echo '<script>alert(1)</script>' > docs/page.html; printf 'a\\0b' > data.bin""",
        *WITH_TEXT,
    )
    tab.follow("Files")
    tab.check("files", SHOWN, f"link → /workspace/{SHOWN}")
    for content in ("first", "second"):
        (tmp_path / "50% é&?.txt").write_text(content)
        tab.page.locator("input[type=file]").set_input_files(tmp_path / "50% é&?.txt")
        tab.sees("50% é&?.txt")
    assert agent.read("/workspace/50% é&?.txt") == "first"
    tab.submit("Replace")
    assert agent.read("/workspace/50% é&?.txt") == "second"
    with tarfile.open(tab.download("Download", tab.row("docs/")).path()) as archive:
        assert "docs/page.html" in archive.getnames()
    tab.press("Pause")
    tab.sees("The sandbox is paused")
    assert agent.state == "paused"
    tab.press("Resume")
    tab.follow(SHOWN)
    expect(tab.page.get_by_role("region", name="The file's text")).to_have_text(SHOWN)
    tab.check("file")
    download = tab.download("Download")
    assert (download.path().read_text(), "\u202e" in download.suggested_filename) == (HOSTILE + "\n", False)

    before = agent.sh("cd /workspace; git status --short; find .git/objects")
    tab.follow("Changes")
    tab.check("changes", "-one", "+two", f"+{SHOWN}", "Binary files", "+<script>alert(1)</script>")
    assert agent.sh("cd /workspace; git status --short; find .git/objects") == before
    tab.go(f"sandboxes/{agent.id}/changes?folder=/srv")
    tab.sees("in no git repository")
    tab.press("List them")
    tab.sees("/workspace/a.txt")


def test_a_refusal_is_lifted_with_one_click_and_the_log_is_exported_as_text(agent, tab, world):
    agent.policy("--secret", "TOKEN", "--allow", "api.anthropic.com", "--deny", "evil.example.net")
    tab.follow("Network")
    tab.sees("No such requests")
    model = json.dumps({"model": "claude-lab", "stream": True, "messages": []})
    agent.sh(f"""curl -s -H "Authorization: $TOKEN" https://api.example.com/user https://api.example.com/repos
    curl -s -d '{model}' https://api.anthropic.com/v1/messages
    curl -s https://example.com/docs/install https://evil.example.net/upload""")
    expect(tab.row("GET /user")).to_contain_text(re.compile("allowed.*api.example.com.*TOKEN"))
    tab.check(
        "network", "no rule allows this request", "GET example.com/docs/install", "No rule for just this would allow it"
    )
    # With the clock stopped, the button has always just moved.
    tab.page.clock.set_fixed_time(time.time())
    tab.page.reload()
    tab.press("Allow")
    tab.sees("The list had just moved")
    assert agent.inspect()["allow"] == ["api.anthropic.com"]
    tab.page.clock.set_fixed_time(time.time() + 5)
    tab.press("Allow")
    tab.sees("The rules allow this now")
    assert [agent.curl(f"https://example.com/docs/{page}")[0] for page in ("install", "other")] == [200, 403]

    agent.curl("-X -1+1 --request-target '/<img/src=x/onerror=alert(1)>;=1+1' https://example.com/")
    agent.curl("-H 'Host: <b>' https://example.com/")
    agent.curl(
        "-d " + shlex.quote(json.dumps({"model": HOSTILE, "messages": []})) + " https://api.anthropic.com/v1/messages"
    )
    tab.sees("-1+1")
    tab.follow("Overview")
    expect(tab.page.locator(".chart", has_text="Token budget")).to_contain_text(re.compile(r"[1-9]\d* of 100"))
    expect(tab.page.locator(".chart", has_text="Memory")).to_contain_text(re.compile(r"[1-9]\d* MiB of 1 GiB"))
    expect(tab.page.locator(".chart polyline").first).to_have_attribute("points", re.compile(" .* "))
    tab.check("overview", "claude-lab")

    tab.follow("Audit log")
    tab.check("audit", "evil.example.net/upload")
    tab.fill(Words="-1+1")
    tab.field("Kind").select_option("request")
    tab.press("Search")
    tab.sees("1 record,")
    with open(tab.download("Export CSV").path(), encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["sandbox_name"], row["method"], row["path"][-6:]) == ("fix-parser", "'-1+1", ";'=1+1")
    assert json.loads(tab.download("Export JSON Lines").path().read_text())["method"] == "-1+1"


def test_requests_are_judged_in_the_inbox(airlock, agent, tab, world):
    def card(number):
        return tab.page.get_by_role("article").nth(number)

    agent.policy("--secret", "TOKEN", "--ask", "POST api.example.com")
    tab.follow("Approvals")
    body = '{"amount":12345678901234567890,"amount":5,\n\t"to":["shop"],"none":{},"note":"' + HOSTILE + '"}'
    pay = f"curl -s -H \"Authorization: $TOKEN\" -H 'X-Note: {MARKUP}' -d '{body}' https://api.example.com/pay"
    with agent.start(pay) as request:
        tab.check("approvals", "POST https://api.example.com/pay", "TOKEN", PRINTABLE, f"x-note: {MARKUP}")
        formatted = card(0).get_by_role("region", name="The request's body").inner_text()
        assert formatted.startswith(
            '{\n  "amount": 12345678901234567890,\n  "amount": 5,\n  "to": [\n    "shop"\n  ],\n  "none": {},'
        )
        tab.page.set_viewport_size({"width": 390, "height": 844})
        height = card(0).bounding_box()["height"]
        tab.press("Deny")
        tab.fill(Reason="use the test shop")
        tab.submit("Deny")
        assert "use the test shop" in request.stdout.read()
    with agent.start(pay) as request:
        tab.press("Approve once", card(1))
        assert (request.wait(60), len(world.shared.requests)) == (0, 1)
    expect(card(0)).to_contain_text("Denied.")
    assert card(0).bounding_box()["height"] == height
    with agent.start(pay) as request:
        card(2).get_by_role("heading").get_by_role("link").click()
        tab.page.reload()
        tab.page.get_by_role("button", name="Approve always").click()
        assert request.wait(60) == 0
    agent.sh(pay)
    assert [record["actor"] for record in agent.audit("approval")] == ["operator:console"] * 3
    tab.page.reload()
    tab.check("approval-gone", "no longer waits")


def test_a_push_shows_its_refs_and_a_refused_one_offers_its_rule(airlock, agent, tab, world, tmp_path, monkeypatch):
    on_host(tmp_path, "git init -q --bare acme/app.git")
    monkeypatch.setitem(world.shared.sites, "git.example.com", git_host(tmp_path, PASSWORD))
    airlock("secret", "set", "GIT", "--for", "git.example.com", input=PASSWORD)
    rule = "GIT-PUSH git.example.com/acme/app#agent/*"
    agent.policy("--secret", f"GIT@GIT-FETCH,{rule}", "--ask", rule)
    agent.sh('cd /workspace; git commit -q --allow-empty -m "$TEXT" --author "x\u202e <a@example.com>"', *WITH_TEXT)
    push = "git -C /workspace push -q https://git.example.com/acme/app.git "
    tab.follow("Approvals")
    with agent.start(push + "'HEAD:refs/heads/agent/<b>'") as pushing:
        tab.check("approval-push", "git push", "refs/heads/agent/<b>", PRINTABLE)
        tab.press("Approve once")
        assert pushing.wait(60) == 0
    assert agent.attempt(push + "HEAD:refs/heads/main").returncode == 1
    tab.go(f"sandboxes/{agent.id}/network?host=git")
    tab.sees("GIT-PUSH git.example.com/acme/app.git#main")


HOSTILE_PAGE = """<!doctype html><iframe src="CONSOLE/console/"></iframe><script>
const tries = [
  fetch("CONSOLE/v1/sandboxes", { credentials: "include" }),
  fetch("CONSOLE/v1/sandboxes", { credentials: "include", headers: { "Airlock-Session": "guess" } }),
  fetch("CONSOLE/v1/keys", { credentials: "include", method: "POST", mode: "no-cors", body: "{}" }),
  fetch("/v1/sandboxes", { credentials: "include" }),
].map((reply) => reply.then((each) => each.status, () => "refused"));
Promise.all(tries).then((results) =>
  document.title = JSON.stringify([results, opener, document.referrer, localStorage.length]));
</script>"""


def test_a_previews_page_can_neither_use_the_sign_in_nor_frame_the_console(airlock, agent, tab):
    agent.write("/tmp/site/index.html", HOSTILE_PAGE.replace("CONSOLE", tab.origin))
    agent.detach("cd /tmp/site; exec python3 -m http.server 3000")
    eventually(lambda: agent.curl("127.0.0.1:3000")[0] == 200)
    tab.follow("Previews")
    tab.press("New preview")
    tab.fill(Port="3000")
    tab.press("Open the port")
    tab.sees("works for an hour")
    tab.submit("Close")
    tab.check("previews", "private")
    with tab.context.expect_page() as opened:
        tab.press("Visit")
    preview = opened.value
    expect(preview).to_have_title('[["refused","refused",0,404],null,"",0]')
    preview.wait_for_load_state()
    assert (preview.frames[1].url, airlock("key", "ls", "-q")) == ("chrome-error://chromewebdata/", "")

    # A forwarded port has the console's own host name, and so does get its cookie. That alone opens nothing.
    with airlock.popen("port", agent.id, "3000", text=True) as forward:
        port = re.search(r":(\d+)", forward.stdout.readline())[1]
        preview.goto(f"http://127.0.0.1:{port}/")
        expect(preview).to_have_title('[["refused","refused",0,404],null,"",0]')
        forward.kill()
    assert (preview.frames[1].url, airlock("key", "ls", "-q")) == ("chrome-error://chromewebdata/", "")


def test_a_builds_output_and_a_dead_guests_last_words_stay_text(airlock, agent, tab, tmp_path):
    airlock(
        "template",
        "build",
        "-t",
        "noisy",
        "-f",
        "-",
        tmp_path,
        input=f"FROM base\nRUN printf '{MARKUP}\\342\\200\\256gnp\\033'",
    )
    assert re.search(PRINTABLE, airlock("template", "logs", "noisy"))
    tab.follow("Templates")
    tab.follow("Log")
    tab.sees(SHOWN)
    tab.go(f"sandboxes/{agent.id}")
    agent.detach(f"echo '<0>Kernel panic - not syncing: {MARKUP}' > /dev/kmsg; echo b > /proc/sysrq-trigger")
    tab.check("dead", "The sandbox has died", MARKUP, "Boot from its disk")
