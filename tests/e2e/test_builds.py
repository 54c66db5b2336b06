"""Templates from Dockerfiles, warm templates, and the room that they take."""

import hashlib
import io
import json
import re
import shutil
import signal
import subprocess
import tarfile
import textwrap

import pytest

from lab import registries
from lab.airlock import PROGRAM
from lab.git_host import git_host
from lab.images import Image, busybox_layer, entry, layer
from support import Sandbox, belongings, eventually

pytestmark = pytest.mark.host_only


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).lstrip("\n").encode())


def build(airlock, folder, name, *options):
    """Returns the log."""
    result = airlock.attempt("template", "build", "-t", name, folder, *options)
    assert (result.returncode, result.stdout) == (0, name + "\n"), result.stderr
    return result.stderr


def steps_run(log):
    return re.findall(r"^==> ((?:RUN|COPY|ADD) .*)", log, re.MULTILINE | re.IGNORECASE)


def described(airlock, name):
    return json.loads(airlock("template", "inspect", name))


@pytest.fixture(scope="module")
def busybox(airlock, tmp_path_factory):
    image = Image(tmp_path_factory.mktemp("images") / "busybox", busybox_layer(), Cmd=["sh"])
    return airlock("template", "import", image.folder, "-t", "busybox").strip()


@pytest.mark.slow
def test_packages_from_a_mirror_and_the_cache(airlock, mirrors, world, token, create, tmp_path):
    dockerfile = f"""
        FROM base
        ARG TOKEN=""
        RUN echo '{registries.APT_SOURCE.strip()}' > /etc/apt/sources.list \\
            && apt-get update && apt-get install -y greeter
        RUN curl -fsS -H "Authorization: Bearer $TOKEN" https://api.example.com/ > /hello; env > /environment
        WORKDIR /app
        COPY . .
        RUN cat /usr/share/greeter note > result; curl -s https://evil.example.net/ >> result
    """
    write(tmp_path, {"Dockerfile": dockerfile, "note": ", noted\n", ".dockerignore": "Dockerfile\n*.log\n"})
    network = ["--allow", "apt.example.com", "--secret", "TOKEN"]
    first = build(airlock, tmp_path, "app", *network)
    assert len(steps_run(first)) == 4
    assert "Setting up greeter" in first
    assert world.shared.requests[0].headers["Authorization"] == f"Bearer {token}"
    assert world.forbidden.connections == 0
    made = described(airlock, "app")

    (tmp_path / "note").touch()
    write(tmp_path, {"ignored.log": "new"})
    second = build(airlock, tmp_path, "app")
    assert (steps_run(second), "5 of 5 layers came from the cache" in second) == ([], True)
    assert described(airlock, "app")["digest"] == made["digest"]

    write(tmp_path, {"Dockerfile": dockerfile.replace(">> result", ">> result; echo again >> result")})
    (step,) = steps_run(build(airlock, tmp_path, "app"))
    assert step.endswith("echo again >> result")
    assert len(world.shared.requests) == 1
    now = described(airlock, "app")
    # Its old layer has gone, and its new one lies on that of base.
    layers = [
        item["name"]
        for item in json.loads(airlock("df", "-v", "--json"))
        if "app" in item["name"] and item["kind"] == "template"
    ]
    assert (sorted(layers), len(list((airlock.data / "images").iterdir()))) == (["app", "base, app"], 2)

    sandbox = create("--template", "app", "--allow", "api.example.com", "--cold")
    assert re.fullmatch(r"from apt, noted\n.*evil.example.net denied.*\nagain\n", sandbox.sh("cat result"))
    assert sandbox.sh("ls -A; cat /hello") == ".dockerignore\nnote\nresult\nhello from api.example.com\n"
    assert sandbox.curl("https://api.example.com/")[0] == 200
    assert sandbox.inspect()["template_digest"] == now["digest"] != made["digest"]
    assert "TOKEN=ghp_" in sandbox.sh("cat /environment")
    stored = [
        min((airlock.data / "images").iterdir(), key=lambda file: file.stat().st_size),
        *(airlock.data / "steps").glob("*/*"),
    ]
    assert not any(token.encode() in file.read_bytes() for file in stored)


@pytest.mark.slow
def test_instructions_mean_what_they_do_in_docker(airlock, busybox, create, tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as packed:
        packed.addfile(entry("unpacked/inside", owner=(7, 8))[0])
    dockerfile = r"""
        # syntax=docker/dockerfile:1
        ARG BASE=nothing
        ARG LATE=global
        from ${BASE} as Tools
        run mkdir -p /made/sub /doomed/sub && \
          # a comment in the middle

          echo one > /made/sub/file && ln /made/sub/file /made/twin && \
          chown 5:6 /made/twin && chmod 4750 /made/twin
        RUN <<EOF
        rm -r /doomed /bin/vi; mkdir /doomed; touch /doomed/new
        mkdir /run/sshd
        sleep 1000 &
        EOF
        COPY --chown=app --chmod=700 src/*.sh /scripts/
        RUN --mount=type=cache,target=/cache/a set -e; touch /cache/a/x; [ -z "$(pidof sleep)" ]; \
          stat -c '%u:%g %a' /scripts/a.sh > /made/seen

        FROM busybox AS never
        RUN false

        FROM tools
        ARG LATE
        ARG MISSING=default
        ENV A="x y" B=${LATE:-none}
        ENV C $A and ${UNSET:+more}\$5
        LABEL purpose="a test"
        EXPOSE 80
        VOLUME /data
        HEALTHCHECK --interval=5s CMD true
        USER app
        WORKDIR /work
        WORKDIR deep
        COPY --from=tools /made /copied
        COPY --from=0 /made/twin alone
        COPY src ./tree
        ADD files.tgz /added/
        COPY <<-expanded <<"literal" /docs/
        <TAB>"$B" \$B
        <TAB>expanded
        $B
        literal
        SHELL ["/bin/sh", "-ec"]
        RUN echo "$(id -u) $PWD $MISSING" > who; cat <<EOF >> who
        $A
        EOF
        RUN --mount=source=src,target=/bound/src --mount=type=bind,from=tools,src=/made/seen,dst=seen \
          ls /bound/src | cat - seen >> who
        RUN <<EOF
        #!/bin/awk -f
        BEGIN { print "awk" >> "who" }
        EOF
        ENTRYPOINT ["cat"]
        CMD ["who"]
    """
    text = "\ufeff" + textwrap.dedent(dockerfile).lstrip("\n").replace("<TAB>", "\t").replace("\n", "\r\n")
    ignored = b"\xef\xbb\xbf# notes\r\n**/*.tmp\r\nsrc/skipped\r\n!src/skipped/but/this\r\n"
    sources = ("a.sh", "b.tmp", "skipped/no", "skipped/other/no", "skipped/but/this")
    write(tmp_path, {"Dockerfile": text.encode(), ".dockerignore": ignored, "files.tgz": archive.getvalue()})
    write(tmp_path, {f"src/{name}": "" for name in sources})
    log = build(airlock, tmp_path, "all:1", "--build-arg", "BASE=busybox")
    assert "RUN false" not in log

    made = described(airlock, "all:1")
    assert made["env"].keys() == {"PATH", "A", "B", "C"}
    assert (made["env"]["C"], made["command"], made["user"]) == ("x y and $5", ["cat", "who"], "app")
    sandbox = create("--template", "all:1", "--cold")
    script = """cat who /docs/expanded /docs/literal /made/seen
        find tree /doomed /run/sshd | sort; ls /bin/vi /cache /bound 2>&1
        stat -c '%n %u:%g %a %h' /copied/twin alone tree/a.sh /added/unpacked/inside; stat -c %u:%g /work"""
    assert airlock("exec", sandbox.id, "--", "sh", "-c", script).splitlines() == [
        *(
            "1234 /work/deep default",
            "x y",
            "a.sh",
            "skipped",
            "1234:4321 700",
            "awk",
            '"global" $B',
            "$B",
            "1234:4321 700",
        ),
        *("/doomed", "/doomed/new", "/run/sshd"),
        *("tree", "tree/a.sh", "tree/skipped", "tree/skipped/but", "tree/skipped/but/this"),
        *(f"ls: {gone}: No such file or directory" for gone in ("/bin/vi", "/cache", "/bound")),
        *("/copied/twin 5:6 4750 2", "alone 5:6 4750 1", "tree/a.sh 0:0 644 1", "/added/unpacked/inside 7:8 644 1"),
        "1234:4321",
    ]


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ("\n\nRUN --device=gpu true", "line 4 of the Dockerfile: RUN --device is not supported"),
        ("RUN --mount=type=secret,id=npm-token,required true", "--secret NPM_TOKEN=NAME"),
        ("COPY missing /", "line 2 of the Dockerfile: 'missing' is not in the build's folder"),
        ("COPY ../../../../../../etc/passwd /", "is not in the build's folder"),
        ("COPY out /", "is not in the build's folder"),
        ("COPY --from=oci:/etc / /", "line 2 of the Dockerfile: 'oci:/etc' is not an image's name"),
        ("COPY --chown=ghost Dockerfile /", "no user 'ghost'"),
        ("ADD https://api.example.com/x /", "to allow it, use --allow api.example.com"),
        ("RUN echo said; exit 3", "said\nairlock: line 2 of the Dockerfile: RUN exited with status 3"),
    ],
)
def test_a_build_that_fails_names_the_line_and_leaves_nothing(airlock, busybox, tmp_path, rest, cause):
    write(tmp_path, {"Dockerfile": "FROM busybox\n" + rest})
    (tmp_path / "out").symlink_to("/etc/passwd")
    before = belongings(airlock)
    result = airlock.attempt("template", "build", "-t", "failed", tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
    assert belongings(airlock) == before


@pytest.mark.parametrize("victim", ["client", "daemon"])
def test_a_build_streams_its_log_and_leaves_nothing_when_cut_short(airlock, lab, busybox, tmp_path, victim):
    write(tmp_path, {"Dockerfile": "FROM busybox\nRUN echo begun; sleep 1000"})
    before = belongings(airlock), list((airlock.data / "steps").iterdir())
    with airlock.popen("template", "build", "-t", "cut", tmp_path, text=True) as process:
        assert "begun\n" in iter(process.stderr.readline, "")
        assert airlock("ls", "-q", "--label", "airlock.build=cut")
        if victim == "client":
            process.send_signal(signal.SIGINT)
        else:
            airlock.crash()
            airlock.serve(*lab.serve_flags())
    eventually(lambda: (belongings(airlock), list((airlock.data / "steps").iterdir())) == before)


@pytest.mark.quick
def test_every_step_has_the_guests_names(airlock, busybox, tmp_path):
    step = """RUN grep -q localhost /etc/hosts && grep -q $(hostname) /etc/hosts && grep -q $(hostname) /etc/hostname"""
    write(tmp_path, {"Dockerfile": f"FROM busybox\n{step}\n{step} && test -s /etc/machine-id"})
    assert len(steps_run(build(airlock, tmp_path, "named"))) == 2


def test_a_build_over_rest_and_copies_with_no_guest(airlock, busybox):
    marked = layer(entry("f", b"x", xattrs={"user.mark": b"kept"}))
    settings = {"name": "rest", "dockerfile": "FROM scratch\nCOPY f /g\n"}
    status, made = airlock.request("POST", "/v1/templates/build", json.dumps(settings).encode() + b"\n" + marked)
    assert (status, made["name"], made["source"]) == (201, "rest", None)
    status, error = airlock.request("POST", "/v1/templates/build", {**settings, "target": "none"})
    assert (status, error["message"]) == (400, "the Dockerfile has no stage named 'none'")
    failing = {"name": "rest", "dockerfile": "FROM busybox\nRUN echo why; false"}
    status, error = airlock.request("POST", "/v1/templates/build", failing)
    assert (status, error["code"], error["message"].endswith("why\n")) == (422, "build_failed", True)
    assert described(airlock, "rest") == made


@pytest.mark.slow
def test_etc_keeps_its_extended_attributes_under_the_layer_that_has_the_hostname(airlock):
    recipe = """FROM base\nRUN python3 -c 'import os; os.setxattr("/etc", "user.mark", b"kept")'\n"""
    assert airlock.request("POST", "/v1/templates/build", {"name": "marked", "dockerfile": recipe})[0] == 201
    script = 'import os; print(os.getxattr("/etc", "user.mark").decode())'
    assert airlock("run", "--template", "marked", "--cold", "--", "python3", "-c", script) == "kept\n"


SERVER = """
    FROM busybox
    COPY <<"EOF" /serve
    mkdir /www; cat /proc/sys/kernel/random/uuid >> /www/index.html
    exec httpd -f -p 8000 -h /www
    EOF
    CMD ["sh", "/serve"]
"""


def first_answer(sandbox):
    return sandbox.airlock("exec", sandbox.id, "--", "wget", "-qO-", "127.0.0.1:8000")


@pytest.mark.slow
def test_a_warm_template_answers_without_starting_again(airlock, busybox, create, tmp_path):
    write(tmp_path, {"Dockerfile": SERVER})
    build(airlock, tmp_path, "warm", "--ready-port", "8000", "--ready", "test -s /www/index.html", "--memory", "256M")
    one, two = create("--template", "warm"), create("--template", "warm", "--idle-timeout", "1s")
    assert re.fullmatch(r"[0-9a-f-]{36}\n", first_answer(one))
    assert first_answer(one) == first_answer(two)
    server = json.loads(airlock("ps", one.id, "--json"))[0]
    assert (server["argv"], server["state"]) == (["sh", "/serve"], "running")
    assert server["started_at"] < one.inspect()["created_at"]
    assert one.inspect()["memory_mib"] == 256
    # Its server alone does not keep a sandbox awake.
    eventually(lambda: two.state == "suspended")

    failed = airlock.attempt("template", "build", "-t", "warm", tmp_path, "--start", "echo broken; exit 4")
    assert re.search(r"start command .* exited with status 4. Its last output:\s+broken", failed.stderr)
    assert first_answer(create("--template", "warm")) == first_answer(one)


@pytest.mark.slow
def test_a_new_agent_makes_boot_snapshots_again_and_a_prune_frees_the_unused(fresh, tmp_path, monkeypatch):
    fresh("template", "import", Image(tmp_path / "busybox", busybox_layer()).folder, "-t", "busybox")
    write(tmp_path / "old", {"Dockerfile": "FROM busybox\nCOPY big /\n", "big": b"x" * (3 << 20)})
    write(tmp_path / "new", {"Dockerfile": SERVER})
    build(fresh, tmp_path / "old", "warm")
    build(fresh, tmp_path / "new", "warm", "--ready-port", "8000", "--memory", "256M")
    old = Sandbox(fresh, "--template", "warm")

    totals = {total["kind"]: total for total in json.loads(fresh("df", "--json"))}
    assert totals.keys() >= {"template", "kernel", "boot_snapshot", "sandbox", "build_cache"}
    unused = sum(total["unused_bytes"] for total in totals.values())
    assert 3 << 20 < unused == totals["build_cache"]["unused_bytes"] < 4 << 20
    assert fresh("prune") == "Freed 3M\n"
    assert fresh("prune") == "Freed 0K\n"
    assert steps_run(build(fresh, tmp_path / "new", "again")) == []

    fresh.stop()
    shutil.copytree(PROGRAM.parent, tmp_path / "bin", ignore=shutil.ignore_patterns("unit-tests"))
    with open(tmp_path / "bin/airlock-guest", "ab") as agent:
        agent.write(b"another build")
    monkeypatch.setattr("lab.airlock.PROGRAM", tmp_path / "bin/airlock")
    new = Sandbox(fresh, "--template", "warm")
    assert new.inspect()["started_by"] == "restore"
    assert len(first_answer(new)) == len(first_answer(old))
    assert first_answer(new) != first_answer(old)


@pytest.mark.slow
def test_secret_mounts_and_steps_without_a_network(airlock, busybox, token, world, tmp_path):
    dockerfile = """
        FROM busybox AS unused
        RUN --mount=type=secret,id=absent,required --device=gpu true
        FROM base
        RUN --mount=type=secret,id=token,required --mount=type=secret,id=absent --mount=type=ssh \\
            --mount=type=secret,id=TOKEN,target=/etc/key,uid=1000,mode=0440 --mount=type=secret,id=token,env=KEY \\
            { ls /run/secrets; stat -c '%u %a' /etc/key; } > /seen && test "$KEY" = "$(cat /etc/key)" \\
            && curl -fsS -H "Authorization: $(cat /run/secrets/token)" https://api.example.com/first
        RUN --network=none ! curl -s https://api.example.com/second && ip -o link | wc -l >> /seen
    """
    write(tmp_path, {"Dockerfile": dockerfile})
    build(airlock, tmp_path, "mounted", "--secret", "TOKEN")
    assert [(each.target, each.headers["Authorization"]) for each in world.shared.requests] == [("/first", token)]
    look = "cat /seen; test ! -e /etc/key; test ! -e /run/secrets"
    assert airlock("run", "--template", "mounted", "--", "sh", "-ec", look) == "token\n1000 440\n1\n"


@pytest.mark.slow
def test_add_fetches_files_and_repositories_under_the_builds_policy(airlock, busybox, world, tmp_path, monkeypatch):
    archive = layer(entry("packed", b"from a tar\n"))
    files = {"/dist/a%20b.txt?v=1": b"plain\n", "/x.tar": archive}
    monkeypatch.setitem(world.shared.sites, "api.example.com", lambda request: (200, {}, files[request.target]))
    monkeypatch.setitem(world.shared.sites, "git.example.com", git_host(tmp_path, "word"))
    script = "git init -qb v1 app.git; cd app.git; mkdir d; echo cloned > d/f; git add .; git commit -qm first"
    author = {f"GIT_{role}_{field}": "me" for role in ("AUTHOR", "COMMITTER") for field in ("NAME", "EMAIL")}
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=airlock.env | author, check=True)
    checked = f"ADD --checksum=sha256:{hashlib.sha256(archive).hexdigest()}"
    dockerfile = f"""
        FROM busybox
        ADD https://api.example.com/dist/a%20b.txt?v=1 /got/
        {checked} --unpack https://api.example.com/x.tar /got/
        {checked} --chmod=a+r https://api.example.com/x.tar /got/kept.tar
        ADD https://me:word@git.example.com/app.git#v1:d https://me:word@git.example.com/app.git?branch=v1 /got/
    """
    write(tmp_path / "context", {"Dockerfile": dockerfile})
    build(airlock, tmp_path / "context", "fetched", "--allow", "*.example.com")
    look = "cd /got; cat 'a b.txt' packed f; cmp f d/f; stat -c %a 'a b.txt' kept.tar"
    assert airlock("run", "--template", "fetched", "--", "sh", "-ec", look) == "plain\nfrom a tar\ncloned\n600\n644\n"
    assert [request.target for request in world.shared.requests].count("/x.tar") == 1

    write(tmp_path, {"Dockerfile": f"FROM busybox\n{checked} https://api.example.com/dist/a%20b.txt?v=1 /"})
    result = airlock.attempt("template", "build", "-t", "wrong", "--allow", "api.example.com", tmp_path)
    assert (result.returncode, "and should have sha256:" in result.stderr) == (1, True)


@pytest.mark.slow
def test_onbuild_runs_in_the_next_build_and_no_later_one(airlock, tmp_path):
    image = Image(tmp_path / "image", busybox_layer(), OnBuild=["COPY note /notes/imported", "ENV FROM_IMAGE=yes"])
    airlock("template", "import", image.folder, "-t", "triggering")
    first = (
        "FROM triggering AS a\nONBUILD COPY note /notes/staged\nFROM a\nONBUILD COPY <<E /notes/built\n$FROM_IMAGE\nE"
    )
    for name, dockerfile in [("one", first), ("two", "FROM one"), ("three", "FROM two")]:
        write(tmp_path / name, {"Dockerfile": dockerfile, "note": name + "\n"})
        log = build(airlock, tmp_path / name, name)
    assert "ONBUILD" not in log
    assert airlock("run", "--template", "three", "--", "sh", "-c", "cat /notes/*") == "yes\none\none\n"
