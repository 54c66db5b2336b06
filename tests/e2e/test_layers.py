"""Templates share the layers of their images, and a guest sees the stack as one tree."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.image_registry import PASSWORD, USER
from lab.images import Image, busybox_layer, entry, layer, many_layers
from support import Sandbox, eventually
from umoci import assert_same_files

SMALL = ("--memory", "256M")


def stored_layers(airlock):
    return set((airlock.data / "images").iterdir())


def layers_in(sandbox):
    return [sandbox.machine / "image", *sorted(sandbox.machine.glob("layer*"))]


def build(airlock, folder, name, dockerfile, *options):
    """Returns the log."""
    result = airlock.attempt("template", "build", "-t", name, "-f", "-", folder, *options, input=dockerfile)
    assert result.returncode == 0, result.stderr
    return result.stderr


def test_an_image_of_120_layers_and_as_many_drives_as_a_guest_can_have(airlock, create, tmp_path):
    image = Image(tmp_path / "deep", *many_layers(120))
    airlock("template", "import", image.folder, "-t", "deep")
    sandbox = create("--template", "deep", "--cold", *SMALL)
    assert len(layers_in(sandbox)) == 6
    assert_same_files(sandbox, image)
    airlock("exec", sandbox.id, "--", "test", "/srv/link-117", "-ef", "/srv/kept-87")

    # The third build finds no room for a layer of its own, and takes in the one beneath it.
    for number in range(3):
        build(airlock, tmp_path, "deep", f"FROM deep\nCOPY <<E /srv/built-{number}\n{number}\nE\n")
    mounts = []
    for number, access in enumerate(["ro", "rw"] * 2):
        airlock("volume", "create", f"deep-{number}", "--size", "16M")
        mounts += ["--volume", f"deep-{number}:/mnt/{number}:{access}"]
    full = create("--template", "deep", "--cold", *SMALL, *mounts)
    assert len(layers_in(full)) == 8
    airlock("exec", full.id, "--", "sh", "-c", "echo 3 > /mnt/3/file")
    airlock("suspend", full.id)
    shown = airlock(
        "exec", full.id, "--", "sh", "-c", "sync; echo 3 > /proc/sys/vm/drop_caches; cat /srv/built-* /mnt/*/file"
    )
    assert shown == "0\n1\n2\n3\n"

    # A snapshot has its own links to all the layers, also as a file.
    airlock("snapshot", "export", sandbox.snapshot(), tmp_path / "file")
    airlock("template", "rm", "deep")
    imported = airlock("snapshot", "import", tmp_path / "file").strip()
    assert airlock("run", "--template", imported, "--", "cat", "/srv/latest") == "119"


@pytest.mark.host_only
def test_an_import_fetches_only_the_layers_that_its_project_lacks(airlock, registry, tmp_path):
    noise = random.Random(1)
    common = [layer(entry(f"common-{number}", noise.randbytes(1 << 20))) for number in range(3)]
    airlock("project", "create", "other")

    def pull(name, *layers, client=airlock):
        """Returns which of its layers were downloaded, and how many MiB were stored."""
        image = Image(tmp_path / name, *layers)
        reference = registry.push(image.folder, name)
        before, seen = stored_layers(airlock), len(registry.downloads())
        client("template", "import", reference, "-t", name, "--username", USER, input=PASSWORD + "\n")
        digests = [each["digest"] for each in image.layers]
        eventually(lambda: digests[-1] in registry.downloads()[seen:])
        added = sum(file.stat().st_size for file in stored_layers(airlock) - before)
        return [digest in registry.downloads()[seen:] for digest in digests], added >> 20

    own = [layer(entry("own", noise.randbytes(1 << 20))) for _ in range(3)]
    assert pull("first", *common, own[0]) == ([True] * 4, 4)
    assert pull("second", *common, own[1], client=airlock.with_key()) == ([False, False, False, True], 1)
    # A layer that comes again has to be applied again.
    assert pull("again", *common, own[2], common[1]) == ([False, True, False, True, True], 1)
    # Another project proves that it may read each layer, by fetching it.
    assert pull("theirs", *common, own[1], client=airlock.with_key("--project", "other"))[0] == [True] * 4
    airlock("template", "rm", "--project", "other", "theirs")
    before = stored_layers(airlock)
    airlock("template", "rm", "first", "again")
    assert len(before - stored_layers(airlock)) == 2


@pytest.mark.host_only
def test_a_cache_mount_lasts_between_the_builds_of_one_project(airlock, tmp_path):
    def count(*options, then="true"):
        step = f"echo x >> /c/log; cp /c/log /; echo count=$(wc -l < /c/log) {random.random()}; {then}"
        dockerfile = f"FROM base\nRUN --mount=type=cache,id=counter,target=/c {step}\n"
        log = airlock.attempt(
            "template", "build", "-t", "counted", "-f", "-", tmp_path, *options, input=dockerfile
        ).stderr
        return int(next(line for line in log.splitlines() if line.startswith("count="))[6])

    assert [count(then="false"), count()] == [1, 2]
    airlock("prune")
    airlock("project", "create", "apart")
    assert [count(), count("--project", "apart"), count("--no-cache", then="mkfifo /c/p"), count()] == [3, 1, 1, 1]
    # Only its own layer counts against the project's quota.
    assert json.loads(airlock("project", "inspect", "apart"))["usage"]["disk_mib"] == 1


@pytest.mark.slow
def test_pruning_beside_builds_imports_and_creates_takes_no_layer_that_is_in_use(airlock, tmp_path):
    bottom, is_done = busybox_layer(), False

    def prune():
        while not is_done:
            airlock("prune", "--all")

    def work(number):
        for turn in range(2):
            name, word = f"raced-{number}", f"{number}-{turn}"
            image = Image(tmp_path / word, bottom, layer(entry("imported", word.encode())))
            airlock("template", "import", image.folder, "-t", name)
            build(airlock, tmp_path / word, name, f"FROM {name}\nCOPY <<E /built\n{word}\nE\n")
            sandbox = Sandbox(airlock, "--template", name, *SMALL)
            airlock("template", "rm", name)
            airlock("suspend", sandbox.id)
            assert airlock("exec", sandbox.id, "--", "cat", "/imported", "/built") == f"{word}{word}\n"
            airlock("rm", sandbox.id)

    before = stored_layers(airlock)
    with ThreadPoolExecutor(3) as threads:
        pruner = threads.submit(prune)
        try:
            list(threads.map(work, range(2)))
        finally:
            is_done = True
        pruner.result()
    airlock("prune")
    assert stored_layers(airlock) == before
