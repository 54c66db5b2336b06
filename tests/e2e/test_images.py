"""Templates from container images."""

import base64
import json
import os
import random
import struct
import subprocess
from pathlib import Path

import pytest

from lab.image_registry import PASSWORD, USER
from lab.images import BUSYBOX, Image, busybox_layer, debian_layer, digest_of, entry, layer
from lab.network import PRIVATE, SHARED
from support import belongings, eventually
from umoci import assert_same_files

pytestmark = pytest.mark.host_only

LOGIN = {"username": USER, "password": PASSWORD}
# CAP_NET_RAW, permitted and effective.
NET_RAW = struct.pack("<5I", 0x02000001, 1 << 13, 0, 0, 0)


def pull(airlock, reference, *options):
    return airlock("template", "import", reference, "--username", USER, *options, input=PASSWORD + "\n").strip()


@pytest.fixture(scope="module")
def busybox(tmp_path_factory):
    settings = {"Env": ["GREETING=a=b c"], "User": "app", "WorkingDir": "/tmp", "Entrypoint": ["echo"], "Cmd": ["hi"]}
    return Image(tmp_path_factory.mktemp("images") / "busybox", busybox_layer(), **settings)


@pytest.mark.slow
def test_a_debian_image_of_several_layers(airlock, registry, create, tmp_path):
    noise = random.Random(1)
    image = Image(
        tmp_path / "debian",
        debian_layer(
            "libc6", "bash", "libtinfo6", "coreutils", "libselinux1", "libpcre2-8-0", "libcap2", "libcap2-bin"
        ),
        layer(
            *(
                entry(f"{name}/")
                for name in ("etc", "run", "srv", "srv/gone", "srv/opaque", "srv/opaque/sub", "srv/many")
            ),
            *(
                entry(f"srv/{name}", b"old")
                for name in ("gone/f", "opaque/old", "opaque/sub/old", "was-file", "removed")
            ),
            entry("srv/was-folder/"),
            entry("srv/was-folder/f"),
            entry("srv/one", b"first", owner=(1000, 1000)),
            entry("srv/two", hard="srv/one"),
            *(entry(f"srv/many/{i}-{'n' * (i % 200)}") for i in range(400)),
            *(entry(f"srv/size-{size}", noise.randbytes(size)) for size in (1, 4031, 4032, 4033, 4096, 4097, 70000)),
            entry("run/postgresql/", mode=0o2775, owner=(101, 104)),
        ),
        layer(
            entry("srv/.wh.gone"),
            entry("srv/.wh.removed"),
            entry("srv/opaque/", mode=0o750, owner=(70000, 70001)),
            entry("srv/opaque/+before", b"kept"),
            entry("srv/opaque/.wh..wh..opq"),
            entry("srv/opaque/after", b"kept"),
            entry("srv/was-file/"),
            entry("srv/was-folder", b"now a file"),
            entry("srv/three", hard="srv/two"),
            entry("srv/one", b"second"),
            entry("srv/cafe\u0301 \U0001f512", b"odd name"),
            entry("srv/._not-a-mac-file", b"x"),
            entry("srv/link", link="/srv/two"),
            entry("bin/set-id", Path("/usr/bin/id").read_bytes(), mode=0o4755),
            entry(
                "bin/capable", Path("/usr/bin/cat").read_bytes(), mode=0o755, xattrs={"security.capability": NET_RAW}
            ),
        ),
    )
    sandbox = create("--template", pull(airlock, registry.push(image.folder, "lab/debian:12")), "--cold")
    assert_same_files(sandbox, image)
    assert sandbox.sh("cd /srv; stat -c %h two; [ two -ef three ]; cat one two") == "2\nsecondfirst"
    assert sandbox.sh("stat -c '%u:%g %a' /run/postgresql") == "101:104 2775\n"
    assert sandbox.sh("set-id -u", "--user", "1000") == "0\n"
    assert "CapEff:\t0000000000002000" in sandbox.sh("capable /proc/self/status", "--user", "1000")
    assert sandbox.inspect()["template_digest"] == image.digest


@pytest.mark.slow
def test_a_busybox_image_gives_its_settings_to_commands(airlock, registry, create, busybox, tmp_path):
    reference = pull(airlock, registry.push(busybox.folder, "busybox"))
    assert airlock("run", "--image", reference + ":latest") == "hi\n"
    (tmp_path / "mine").write_text("")
    sandbox = create("--image", reference)
    assert_same_files(sandbox, busybox)

    def shown(sandbox, *options):
        return airlock("exec", *options, sandbox.id, "--", "sh", "-c", 'echo "$(id -u):$(id -g) $PWD $GREETING"')

    assert shown(sandbox) == "1234:4321 /tmp a=b c\n"
    assert shown(sandbox, "-u", "root", "-w", "/etc", "-e", "GREETING=mine") == "0:0 /etc mine\n"
    assert (
        airlock("run", "--image", reference, "--copy", f"{tmp_path}/mine:mine", "--", "stat", "-c%u", "mine")
        == "1234\n"
    )

    # Its name goes, and comes back for another image.
    snapshot = sandbox.snapshot()
    airlock("suspend", sandbox.id)
    airlock("template", "rm", reference)
    other = Image(tmp_path / "other", layer(entry("other")))
    pull(airlock, registry.push(other.folder, "busybox"))
    airlock("prune", "--all")
    assert json.loads(airlock("template", "inspect", reference))["digest"] == other.digest
    for descendant in (sandbox, sandbox.fork()[0], create("--template", snapshot)):
        assert shown(descendant) == "1234:4321 /tmp a=b c\n"
        assert descendant.inspect()["template_digest"] == busybox.digest
    airlock("snapshot", "rm", snapshot)


def test_an_image_of_one_static_program(airlock, registry, create, tmp_path):
    image = Image(tmp_path / "static", layer(entry("echo", BUSYBOX.read_bytes(), mode=0o755)))
    sandbox = create("--template", pull(airlock, registry.push(image.folder, "static"), "-t", "tiny:1"), "--cold")
    assert airlock("exec", sandbox.id, "--", "./echo", "no shell") == "no shell\n"
    assert airlock.attempt("shell", sandbox.id).returncode == 127
    assert_same_files(sandbox, image)


def test_layouts_and_archives_give_the_same_image(airlock, busybox, tmp_path):
    for target in ("docker-archive:saved.tar:lab/saved:1", "oci-archive:bundle.tar"):
        command = ["skopeo", "--insecure-policy", "copy", "--tmpdir", tmp_path, f"oci:{busybox.folder}", target]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "saved.tar").chmod(0o600)
    subprocess.run(["gzip", "-1k", "saved.tar"], cwd=tmp_path, check=True)
    images = set()
    for source, name in [
        (busybox.folder, "local/busybox"),
        (f"oci:{busybox.folder}:latest", "local/busybox"),
        ("saved.tar", "local/saved"),
        ("./saved.tar.gz", "local/saved"),
        ("docker-archive:saved.tar:lab/saved:1", "local/saved"),
        ("bundle.tar", "local/bundle"),
    ]:
        assert airlock("template", "import", source, cwd=tmp_path) == name + "\n"
        found = json.loads(airlock("template", "inspect", name))
        images.add((found["image_digest"], found["user"]))
        airlock("template", "rm", name)
    assert len(images) == 1
    body = {"source": str(busybox.folder), "pull": "missing"}
    assert airlock.request("POST", "/v1/templates/import", body)[1]["name"] == "local/busybox:" + busybox.digest[7:19]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read another user's files")
def test_root_imports_what_another_user_has_saved_in_a_private_folder(airlock, busybox, tmp_path):
    for target in ("docker-archive:saved.tar", "oci:layout"):
        command = ["skopeo", "--insecure-policy", "copy", "--tmpdir", tmp_path, f"oci:{busybox.folder}", target]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    subprocess.run(["gzip", "-1k", "saved.tar"], cwd=tmp_path, check=True)
    (tmp_path / "of-root.tar").write_bytes((tmp_path / "saved.tar").read_bytes())
    subprocess.run(["chmod", "-R", "go=", tmp_path], check=True)
    subprocess.run(["chown", "-R", "1234:1235", tmp_path], check=True)
    os.chown(tmp_path / "of-root.tar", 0, 0)
    for source in ("./saved.tar", "./saved.tar.gz", "./layout", "./of-root.tar"):
        assert airlock("template", "import", source, "-t", "private", cwd=tmp_path) == "private\n"
        assert json.loads(airlock("template", "inspect", "private"))["user"] == "app"
        airlock("template", "rm", "private")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def with_wrong_digest(folder):
    image = Image(folder, layer(entry("f", b"x" * 999)))
    flip_a_byte(image.blob(image.layers[0]["digest"]))


BIG = layer(entry("big", random.Random(2).randbytes(100_000)))
BAD_IMAGES = {
    "digest": (with_wrong_digest, "Digest did not match"),
    "content digest": (
        lambda at: Image(at, BIG, diff_ids=[digest_of(b"")]),
        "layer 1 of 1: its content has the digest",
    ),
    "architecture": (lambda at: Image(at, BIG, architecture="arm64"), "'linux/arm64', and this host runs linux/amd64"),
    "cut gzip": (lambda at: Image(at, BIG, change_blob=lambda blob: blob[:-9000]), "layer 1 of 1: it is cut off"),
    "cut tar": (lambda at: Image(at, BIG, BIG[:50_000]), "layer 2 of 2: it is cut off"),
    "path": (lambda at: Image(at, layer(entry("a/../../" + "../" * 20 + f"{at}.escaped"))), "points outside the image"),
    "hard link": (lambda at: Image(at, layer(entry("h", hard="../../etc/passwd"))), "hard link 'h' points outside"),
    "host file": (lambda at: Image(at, layer(entry("h", hard="/etc/passwd"))), "which is no file of the image"),
    "settings": (lambda at: Image(at, BIG, Env=["A=\0"]), "its configuration"),
}


@pytest.mark.parametrize("fault", BAD_IMAGES)
def test_a_bad_image_is_refused_with_its_cause(airlock, tmp_path, fault):
    make, cause = BAD_IMAGES[fault]
    make(tmp_path / "bad")
    before = belongings(airlock)
    status, error = airlock.request("POST", "/v1/templates/import", {"source": str(tmp_path / "bad")})
    assert (status, error["code"]) == (422, "image_invalid")
    assert cause in error["message"]
    assert belongings(airlock) == before
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def test_a_write_through_an_absolute_link_stays_in_the_image(airlock, tmp_path):
    Image(tmp_path / "image", layer(entry("out", link=str(tmp_path)), entry("out/escaped", b"x")))
    airlock("template", "import", tmp_path / "image")
    assert [path.name for path in tmp_path.iterdir()] == ["image"]


def test_a_registry_that_sends_other_bytes_is_not_believed(airlock, registry, tmp_path):
    image = Image(tmp_path / "image", layer(entry("f", b"to be changed" * 50)))
    reference = registry.push(image.folder, "changed")
    flip_a_byte(registry.blob(image.layers[0]["digest"]))
    before = belongings(airlock)
    for source, code, cause in [
        (reference, "image_invalid", "Digest did not match"),
        (f"{reference}@sha256:{'0' * 64}", "image_not_found", "manifest unknown"),
        (reference + ":other", "image_not_found", "manifest unknown"),
    ]:
        error = airlock.request("POST", "/v1/templates/import", {"source": source, "login": LOGIN})[1]
        assert (error["code"], cause in error["message"]) == (code, True), error
    assert belongings(airlock) == before


def test_the_size_limit_holds_for_downloads_and_for_bombs(fresh, registry, tmp_path, lab):
    fresh.serve(*lab.serve_flags(), "--max-image-size", "4M")
    before = belongings(fresh)
    noise = random.Random(3)
    for name, layers in {
        "bomb": [layer(entry("zeros", bytes(5 << 20)))],
        "large": [layer(entry("noise", noise.randbytes(5 << 20)))],
        "many": [layer(entry("noise", noise.randbytes(2 << 20))) for _ in range(3)],
    }.items():
        source = registry.push(Image(tmp_path / name, *layers).folder, name)
        status, error = fresh.request("POST", "/v1/templates/import", {"source": source, "login": LOGIN})
        assert (status, "--max-image-size" in error["message"]) == (413, True), error
    assert belongings(fresh) == before
    pull(fresh, registry.push(Image(tmp_path / "fits", layer(entry("zeros", bytes(3 << 20)))).folder, "fits"))


def test_a_key_has_neither_the_hosts_paths_nor_its_logins_nor_its_network(fresh, registry, world, busybox, tmp_path):
    reference = registry.push(busybox.folder, "private")
    logins = {"auths": {registry.address: {"auth": base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()}}}
    (tmp_path / "auth.json").write_text(json.dumps(logins))
    fresh.env["REGISTRY_AUTH_FILE"] = str(tmp_path / "auth.json")
    fresh.serve(*world.serve_flags(), "--listen", "127.0.0.1:0")
    remote = fresh.with_key()

    def refusal(source, *options):
        result = remote.attempt("template", "import", source, *options, input=PASSWORD)
        assert result.returncode == 1
        return result.stderr

    assert "only the operator may import from a path" in refusal(busybox.folder)
    assert "give a login" in refusal(reference)
    fresh("template", "import", reference, "-t", "theirs")
    fresh("template", "rm", "theirs")
    assert pull(remote, f"{registry.name}/private") == f"{registry.name}/private"
    assert pull(remote, reference) == reference
    assert PASSWORD not in (fresh.home / "daemon.log").read_text() + fresh("audit", "--json")

    assert "resolves to a private address" in refusal("intranet.example.com/x")
    assert "is a private address" in refusal(f"{PRIVATE}/x")
    assert "this host" in refusal("own.example.com/x")
    refusal("localhost:5000/x")
    # Nor can a registry send the pull on to there.
    world.shared.sites["api.example.com"] = lambda _: (307, {"Location": "https://intranet.example.com/v2/"}, b"")
    assert "resolves to a private address" in refusal("api.example.com/x")
    del world.shared.sites["api.example.com"]
    assert world.private.connections == 0

    fresh.stop()
    fresh.serve(*world.serve_flags(), "--listen", "127.0.0.1:0", "--allow-private", PRIVATE)
    remote = fresh.with_key()
    refusal("intranet.example.com/x")
    assert world.private.requests[0].target == "/v2/"
    assert "only the operator" in remote.attempt("prune").stderr


@pytest.mark.parametrize("caller", ["operator", "key"])
def test_a_cancelled_pull_leaves_nothing(airlock, world, caller):
    before = belongings(airlock)
    silent = world.network.bind(SHARED, 5001)
    client = airlock.with_key() if caller == "key" else airlock
    with silent, client.popen("template", "import", f"{SHARED}:5001/x") as process:
        silent.settimeout(60)
        with silent.accept()[0]:
            assert belongings(airlock)["tools"]
            process.kill()
            eventually(lambda: belongings(airlock) == before, 8)


def test_names_are_checked(airlock, busybox):
    for name, cause in [("base", "made by airlock setup"), ("a b", "cannot name a template"), ("-x", "cannot name")]:
        assert cause in airlock.attempt("template", "import", busybox.folder, f"--tag={name}").stderr
    assert "lower case" in airlock.attempt("template", "import", "Upper/Case").stderr
    assert "no such file" in airlock.attempt("template", "import", "./missing.tar").stderr
    assert "made by airlock setup" in airlock.attempt("template", "rm", "base").stderr
    assert "there is no template" in airlock.attempt("template", "rm", "missing").stderr


def test_a_link_with_too_many_dots_stops_at_the_images_root(airlock, tmp_path):
    escaped = tmp_path / "escaped"
    links = layer(entry("usr/up", link="../" * 20), entry(f"usr/up{escaped}", b"inside"))
    image = Image(tmp_path / "image", busybox_layer(), links)
    assert airlock("run", "--image", image.folder, "--", "cat", escaped, f"/usr/up{escaped}") == "inside" * 2
    assert not escaped.exists()


def test_the_place_of_a_volume_is_a_folder(airlock, tmp_path):
    image = Image(tmp_path / "image", busybox_layer(), Volumes={"/srv/data": {}})
    airlock("run", "--image", image.folder, "--", "test", "-d", "/srv/data")
