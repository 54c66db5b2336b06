"""What templates and volumes share on the disk, and what layers and volumes add to a create."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

from calls import create, require, run
from captures import settled_free_mib
from figures import Report, Samples, Target, verdict
from lab.airlock import Airlock
from lab.image_registry import PASSWORD, USER, ImageRegistry
from lab.images import Image, entry, layer, many_layers

MIB = 1 << 20
TEMPLATES = 100
READERS = 10
DATASET_MIB = 1024
CREATES_A_ROUND = 3


def used_mib(airlock: Airlock) -> float:
    """All that the state folder's files take up, caches included."""
    return float(sum(item["bytes"] for item in airlock.request("GET", "/v1/storage")[1]["items"]) / MIB)


def time_creates(airlock: Airlock, rounds: int, samples: Samples, **kinds: dict[str, Any]) -> None:
    """In turns, each to the end of its first command. The first round makes the boot snapshots, and is not timed."""
    for turn in range(1 + rounds * CREATES_A_ROUND):
        for name, fields in kinds.items():
            kept = samples if turn else Samples()
            with kept.timing(f"{name}_ms"):
                with kept.timing(f"{name}_create_alone_ms"):
                    sandbox = create(airlock, "restore", **fields)
                run(airlock, sandbox, "/bin/true")
            airlock("rm", sandbox)
            # XFS frees what that removed in the background, which the next create must not pay for.
            settled_free_mib(airlock)


def measure_templates(airlock: Airlock, _rounds: int) -> Report:
    samples = Samples()
    base_mib = airlock.request("GET", "/v1/templates/base")[1]["image_bytes"] / MIB
    before = used_mib(airlock)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(TEMPLATES):
            content = os.urandom(MIB)
            Path(folder, "own").write_bytes(content)
            airlock("template", "build", "-t", f"own-{number}", "-f", "-", folder, input="FROM base\nCOPY own /\n")
    all_mib = base_mib + used_mib(airlock) - before
    found = airlock("run", "--template", f"own-{TEMPLATES - 1}", "--", "md5sum", "/own")
    require(found.startswith(hashlib.md5(content).hexdigest()), "the last template's file")
    airlock("template", "rm", *(f"own-{number}" for number in range(TEMPLATES)))
    airlock("prune")
    samples.add("base_mib", base_mib)
    samples.add("base_and_templates_mib", all_mib)
    return samples.report(rest_to_base=verdict((all_mib - TEMPLATES) / base_mib, at_most=1.5))


def measure_imports(registry: ImageRegistry, airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    with tempfile.TemporaryDirectory() as folder, registry:
        common = [layer(entry(f"common-{number}", os.urandom(32 * MIB))) for number in range(4)]
        for name in ("first", "second"):
            image = Image(Path(folder, name), *common, layer(entry("own", os.urandom(8 * MIB))))
            reference = registry.push(image.folder, name)
            before, seen = used_mib(airlock), len(registry.downloads())
            airlock("template", "import", reference, "-t", name, "--username", USER, input=PASSWORD + "\n")
            samples.add(f"{name}_stored_mib", used_mib(airlock) - before)
            downloaded = sum(registry.blob(digest).stat().st_size for digest in registry.downloads()[seen:])
            require(downloaded > image.layers[-1]["size"], "the download of an image's own layer")
            samples.add(f"{name}_downloaded_mib", downloaded / MIB)
        samples.add("own_layer_mib", 8)

        airlock("template", "import", Image(Path(folder, "deep"), *many_layers(120)).folder, "-t", "deep")
        airlock(
            "template",
            "build",
            "-t",
            "flat",
            "-f",
            "-",
            Path(folder, "deep"),
            input="FROM scratch\nCOPY --from=deep / /\n",
        )
    time_creates(airlock, rounds, samples, deep={"template": "deep"}, flat={"template": "flat"})
    airlock("template", "rm", "first", "second", "deep", "flat")
    return samples.report(
        downloaded_to_own=Target("second_downloaded_mib", "own_layer_mib", at_most=1.05),
        stored_to_own=Target("second_stored_mib", "own_layer_mib", at_most=1.05),
        deep_to_flat=Target("deep_ms", "flat_ms", at_most=1.15),
    )


def measure_volumes(airlock: Airlock, rounds: int) -> Report:
    samples = Samples()
    airlock("volume", "create", "dataset")
    script = f"""
        head -c 1M /dev/urandom > /dev/shm/block
        cat $(yes /dev/shm/block | head -{DATASET_MIB}) | dd of=/data/set bs=1M iflag=fullblock oflag=direct status=none
        md5sum < /dev/shm/block
    """
    checksum = airlock("run", "--volume", "dataset:/data", "--", "bash", "-ec", script)
    written = [{"volume": "dataset", "path": "/data"}]
    read = [{"volume": "dataset", "path": "/data", "read_only": True}]
    time_creates(airlock, rounds, samples, plain={}, writer={"volumes": written}, reader={"volumes": read})

    before = settled_free_mib(airlock)
    readers = [create(airlock, "restore", volumes=read) for _ in range(READERS)]
    for reader in readers:
        script = "dd if=/data/set of=/dev/null bs=4M iflag=direct status=none; tail -c 1M /data/set | md5sum"
        require(run(airlock, reader, "bash", "-ec", script) == checksum, "the dataset's end")
    samples.add("all_readers_mib", before - settled_free_mib(airlock))
    samples.add("dataset_mib", DATASET_MIB)
    airlock("rm", *readers)
    airlock("volume", "rm", "dataset")
    return samples.report(
        readers_to_dataset=Target("all_readers_mib", "dataset_mib", at_most=0.01),
        writer_to_plain=Target("writer_ms", "plain_ms", at_most=1.25),
        reader_to_plain=Target("reader_ms", "plain_ms", at_most=1.25),
    )
