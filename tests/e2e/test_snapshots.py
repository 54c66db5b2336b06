"""Snapshots, rolling back, moving one to another host, and the list of changed files."""

import hashlib
import json
import struct

import pytest

from lab.airlock import Airlock
from support import Mind, Sandbox, eventually


def test_a_rollback_returns_memory_and_disk_and_keeps_the_id(airlock, create):
    sandbox = create("--name", "undo")
    mind = Mind(sandbox)
    mind.tell(sandbox, "one")
    sandbox.write("/root/file", "one")
    snapshot = sandbox.snapshot("--name", "good")
    mind.tell(sandbox, "two")
    sandbox.sh("echo two > /root/file; rm -r /usr/lib/python3*; sync")
    assert "no snapshot 'absent'" in airlock.attempt("rollback", "undo", "absent").stderr
    airlock("rollback", "undo", "good")
    assert (mind.tell(sandbox, "three")["heard"], sandbox.read("/root/file")) == (["one", "three"], "one")
    assert (sandbox.sh("hostname").strip(), sandbox.inspect()["snapshot"]) == (sandbox.id, snapshot)
    airlock("snapshot", "rm", "good")


def test_a_dead_or_suspended_sandbox_can_be_rolled_back(airlock, create):
    sandbox = create()
    sandbox.write("/dev/shm/note", "saved")
    airlock("suspend", sandbox.id)
    snapshot = sandbox.snapshot()
    assert sandbox.state == "suspended"
    airlock("rollback", sandbox.id, snapshot)
    sandbox.attempt("echo c > /proc/sysrq-trigger")
    eventually(lambda: sandbox.state == "dead")
    airlock("rollback", sandbox.id, snapshot)
    assert sandbox.read("/dev/shm/note") == "saved"


def test_a_stream_that_is_flowing_lasts_through_snapshots(airlock, create):
    sandbox = create()
    script = "i=0; until [ -e /tmp/go ]; do i=$((i + 1)); echo $i; sleep 0.01; done"
    with airlock.popen("exec", sandbox.id, "--", "sh", "-c", script) as attached:
        assert attached.stdout.readline() == b"1\n"
        airlock("snapshot", "rm", sandbox.snapshot(), sandbox.snapshot())
        sandbox.write("/tmp/go", "")
        numbers = list(map(int, attached.stdout.read().split()))
        assert (attached.wait(60), numbers) == (0, list(range(2, len(numbers) + 2)))


@pytest.mark.slow
def test_snapshots_outlive_their_sandbox_and_each_other(airlock, create):
    first = create("-e", "GREETING=hello", "--memory", "384M")
    snapshots = []
    for word in ("a", "b", "c"):
        first.sh(f"echo {word} | tee -a /dev/shm/log /root/log")
        snapshots.append(first.snapshot("-l", f"word={word}"))
    assert airlock("snapshot", "ls", "-q", first.id, "-l", "word=b").split() == [snapshots[1]]
    airlock("rm", first.id)
    airlock("snapshot", "rm", snapshots[0], snapshots[2])
    assert "size is fixed" in airlock.attempt("create", "--template", snapshots[1], "--memory", "1G").stderr
    second = create("--template", snapshots[1])
    cold = create("--template", snapshots[1], "--cold", "--memory", "512M")
    airlock("snapshot", "rm", snapshots[1])
    assert second.sh("cat /dev/shm/log /root/log; echo $GREETING").split() == ["a", "b", "a", "b", "hello"]
    assert (second.inspect()["memory_mib"], second.inspect()["parent"]) == (384, first.id)
    assert (cold.read("/root/log"), cold.read("/dev/shm/log")) == ("a\nb\n", None)


def test_a_snapshot_holds_no_policy_but_a_binding_revives_its_placeholder(create, token, world):
    source = create("--secret", "KEY=TOKEN")
    call = f"curl -so /dev/null -w %{{http_code}} -H 'X-Api-Key: {source.sh('echo $KEY').strip()}' https://api.example.com/"
    snapshot = source.snapshot()
    assert create("--template", snapshot).sh(call) == "403"
    assert create("--template", snapshot, "--secret", "KEY=TOKEN").sh(call) == "200"
    assert [request.headers["X-Api-Key"] for request in world.shared.requests] == [token]


def test_names_are_unique_and_snapshots_expire(airlock, box):
    snapshot = box.snapshot("--name", "brief", "--ttl", "8s")
    for name in ("brief", "base"):
        assert (
            "already a snapshot or a template" in airlock.attempt("snapshot", "create", box.id, "--name", name).stderr
        )
    eventually(lambda: not (airlock.data / "snapshots" / snapshot).exists())
    assert snapshot not in airlock("snapshot", "ls", "-q")


@pytest.mark.host_only
@pytest.mark.slow
def test_a_snapshot_moves_to_another_host(airlock, create, token, world, tmp_path):
    source = create("--secret", "TOKEN")
    mind = Mind(source)
    mind.tell(source, "here")
    airlock("snapshot", "export", source.snapshot(), tmp_path / "file")
    other = Airlock(tmp_path / "home")
    other.set_up()
    other.serve(*world.serve_flags())
    try:
        for image in other.data.glob("images/*"):
            image.unlink()
        other("secret", "set", "TOKEN", "--for", "api.example.com", input="the other host's")
        with (tmp_path / "file").open("r+b") as file:
            assert token.encode() not in file.read()
            file.seek(0)
            other("snapshot", "import", "--name", "moved", stdin=file)
            file.seek(100_000_000)
            file.write(b"damage")
        assert "is damaged" in other.attempt("snapshot", "import", tmp_path / "file").stderr
        assert (len(other("snapshot", "ls", "-q").split()), list(other.data.glob("tmp/*"))) == (1, [])

        moved = Sandbox(other, "--template", "moved", "--secret", "TOKEN")
        assert mind.tell(moved, "there")["heard"] == ["here", "there"]
        moved.sh('curl -sSf -H "X-Api-Key: $TOKEN" https://api.example.com/')
        assert world.shared.requests[0].headers["X-Api-Key"] == "the other host's"
    finally:
        other.close()
        (tmp_path / "file").unlink()


def archive(edit=lambda header: None, runs=((0, 0, b"x" * 4096),)):
    """A small file in the documented format, with a right checksum."""
    sizes = dict.fromkeys(("image", "initramfs", "kernel", "modules", "state"), 1) | {
        "disk": 64 << 20,
        "memory": 192 << 20,
    }
    maker = {"architecture": "x86_64", "engine": "qemu-emulated", "engine_version": "1", "cpu": "any", "kernel": "k"}
    maker |= {"layers": [hashlib.sha256(b"\0").hexdigest()], "cpus": 1, "memory_mib": 192, "disk_mib": 64}
    manifest = {"version": 1, "maker": maker, "files": {name: {"bytes": size} for name, size in sizes.items()}}
    header = {"manifest": manifest, "heritage": {"template_name": "base"}}
    edit(header)
    records = [(b"H", json.dumps(header).encode()), *((b"R", struct.pack(">BQ", *run[:2]) + run[2]) for run in runs)]
    body = b"airlock snapshot 1\n" + b"".join(kind + struct.pack(">I", len(data)) + data for kind, data in records)
    return body + b"E" + struct.pack(">I", 64) + hashlib.sha256(body).hexdigest().encode()


HOSTILE = {
    "not a file from": b"PK\3\4" * 100,
    "newer format": archive().replace(b"snapshot 1", b"snapshot 2"),
    "cut short": archive()[:-1],
    "follows its end": archive() + b"\n",
    "match its checksum": archive().replace(b"xxxx", b"xxyx", 1),
    "have a snapshot's files": archive(lambda h: h["manifest"]["files"].update({"../../escape": {"bytes": 1}})),
    "'disk' is missing, or": archive(lambda h: h["manifest"]["files"]["disk"].update(bytes=1 << 50)),
    "of memory: this host": archive(lambda h: h["manifest"]["maker"].update(memory_mib=1 << 44)),
    "not plain text": archive(lambda h: h["manifest"]["maker"].update(engine="\x1b[2J")),
    "match its digest": archive(lambda h: h["manifest"]["maker"].update(layers=["0" * 64])),
    "not a placeholder": archive(lambda h: h["heritage"].update(placeholders={"KEY": "Bearer"})),
    "data is out of place": archive(runs=[(0, 64 << 20, b"x" * 4096)]),
    "some data is out": archive(runs=[(9, 0, b"x")]),
}


@pytest.mark.host_only
@pytest.mark.parametrize("cause", HOSTILE)
def test_a_hostile_import_is_refused_and_leaves_nothing(airlock, cause):
    before = sorted(airlock.data.rglob("*"))
    status, error = airlock.request("POST", "/v1/snapshots", HOSTILE[cause])
    assert (status, cause in error["message"], sorted(airlock.data.rglob("*"))) == (422, True, before), error


def test_an_import_that_is_no_machine_never_boots(airlock):
    snapshot = airlock.request("POST", "/v1/snapshots", archive())[1]["id"]
    before = airlock("ls", "-q")
    status, error = airlock.request("POST", "/v1/sandboxes", {"template": snapshot})
    assert (status, error["code"], airlock("ls", "-q")) == (422, "snapshot_incompatible", before)


def test_diff_lists_what_differs_from_the_image(airlock, create):
    sandbox = create()
    assert airlock("diff", sandbox.id) == ""
    sandbox.sh(r"""
        mkdir -p /srv/new; echo x > /srv/new/file; echo x > $'/srv/\e[2J'; echo x > /dev/shm/not-on-disk
        echo x >> /etc/profile; chmod 700 /usr/bin/yes; touch /etc/passwd; echo '10.0.0.1 db' >> /etc/hosts
        rm /usr/bin/tac; rm -r /usr/share/base-files; ln -sf /elsewhere /etc/os-release
        cp -a /etc/skel /tmp/skel; rm -r /etc/skel; mv /tmp/skel /etc/skel; rm /etc/skel/.profile
        mv /etc/sudoers.d /etc/renamed
    """)
    assert airlock("diff", sandbox.id).splitlines() == [
        "C /etc/hosts",
        "C /etc/os-release",
        "C /etc/profile",
        "A /etc/renamed",
        "A /etc/renamed/README",
        "A /etc/renamed/airlock",
        "A /etc/renamed/user",
        "D /etc/skel/.profile",
        "D /etc/sudoers.d",
        r"A /srv/\x1b[2J",
        "A /srv/new",
        "A /srv/new/file",
        "D /usr/bin/tac",
        "C /usr/bin/yes",
        "D /usr/share/base-files",
    ]


def test_diff_is_paged(airlock, create):
    sandbox = create()
    sandbox.sh(r"cd /srv; mkdir a a-b $'\xff'; touch {a,a-b,$'\xff'}/{1..700}")
    paths = airlock("diff", "-q", sandbox.id).splitlines()
    assert len(set(paths)) == len(json.loads(airlock("diff", "--json", sandbox.id))) == 2103
