"""Container images, written as OCI layouts byte by byte, so that they can also be wrong."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

from lab.airlock import ROOT

BUSYBOX = next((ROOT / "build/tools").rglob("bin/busybox"), Path("/missing/busybox"))
Entry = tuple[tarfile.TarInfo, bytes]
_KINDS = {"link": tarfile.SYMTYPE, "hard": tarfile.LNKTYPE}


def entry(
    name: str,
    content: bytes = b"",
    *,
    mode: int | None = None,
    owner: tuple[int, int] = (0, 0),
    xattrs: dict[str, bytes] | None = None,
    **link: str,
) -> Entry:
    """A file, a folder if the name ends in '/', or with link= or hard= a link."""
    info = tarfile.TarInfo(name)
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    for kind, target in link.items():
        info.type, info.linkname = _KINDS[kind], target
    info.mode = (0o755 if info.isdir() else 0o644) if mode is None else mode
    info.uid, info.gid = owner
    info.size, info.mtime = len(content), 1_700_000_000
    info.pax_headers = {
        f"SCHILY.xattr.{key}": value.decode(errors="surrogateescape") for key, value in (xattrs or {}).items()
    }
    return info, content


def layer(*entries: Entry) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def busybox_layer():
    applets = subprocess.run([BUSYBOX, "--list"], capture_output=True, text=True, check=True).stdout.split()
    return layer(
        entry("bin/"),
        entry("bin/busybox", BUSYBOX.read_bytes(), mode=0o755),
        *(entry(f"bin/{name}", hard="bin/busybox", mode=0o755) for name in applets if name != "busybox"),
        entry("etc/"),
        entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:4321::/home/app:/bin/sh\n"),
        entry("etc/group", b"root:x:0:\napp:x:4321:\n"),
        entry("tmp/", mode=0o1777),
    )


def debian_layer(*packages):
    """The files of these packages, as this host has them installed."""
    listed = subprocess.run(["dpkg-query", "--listfiles", *packages], capture_output=True, text=True, check=True).stdout
    paths = {Path(line) for line in listed.splitlines() if line.startswith(("/usr/", "/lib", "/bin", "/sbin"))}
    paths = {path.parent.resolve() / path.name for path in paths if os.path.lexists(path)} | {Path("/usr")}
    paths |= {Path(top) for top in ("/bin", "/sbin", "/lib", "/lib64")}
    paths |= {parent for path in paths for parent in path.parents[:-1]}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path in sorted(path for path in paths if not path.is_relative_to("/usr/share")):
            info = archive.gettarinfo(path)
            # In the lab's user namespace, an ordinary user sees root's files as nobody's.
            info.uid = info.gid = 0
            archive.addfile(info, io.BytesIO(path.read_bytes()) if info.isreg() else None)
    return buffer.getvalue()


def many_layers(count: int) -> list[bytes]:
    """Over a busybox. Each adds files, and changes, deletes, hides or links to those of the layers beneath it."""
    layers = [busybox_layer()]
    for number in range(1, count):
        folder, earlier = f"srv/{number % 7}", f"srv/{(number + 3) % 7}"
        entries = [
            entry("srv/"),
            entry(f"{folder}/", mode=0o700 + number % 64),
            entry(f"{folder}/{number}", owner=(number, 1)),
        ]
        entries += [
            entry(f"srv/kept-{number}", bytes(number * 37 % 101 * 100)),
            entry("srv/latest", str(number).encode()),
        ]
        entries += [
            [entry(f"{earlier}/.wh..wh..opq")],
            [entry(f"srv/.wh.{(number + 3) % 7}")],
            [entry(f"srv/link-{number}", hard=f"srv/kept-{max(1, number - 30)}")],
            [entry("srv/turns/"), entry(f"srv/turns/{number}")],
            [entry("srv/turns", link="latest")],
        ][number % 5]
        layers.append(layer(*entries))
    return layers


def digest_of(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


class Image:
    """`change_blob` is given each compressed layer, and what it returns gets the digest."""

    def __init__(
        self,
        folder: Path,
        *layers: bytes,
        architecture: str = "amd64",
        change_blob: Callable[[bytes], bytes] | None = None,
        diff_ids: list[str] | None = None,
        **config: object,
    ) -> None:
        self.folder = folder
        blobs = [gzip.compress(tar, 1, mtime=0) for tar in layers]
        kind = "application/vnd.oci.image."
        self.layers = [self._store(kind + "layer.v1.tar+gzip", blob) for blob in map(change_blob or bytes, blobs)]
        rootfs = {"type": "layers", "diff_ids": diff_ids or [digest_of(tar) for tar in layers]}
        settings = {"architecture": architecture, "os": "linux", "config": config, "rootfs": rootfs}
        manifest = {
            "schemaVersion": 2,
            "mediaType": kind + "manifest.v1+json",
            "config": self._store(kind + "config.v1+json", json.dumps(settings).encode()),
            "layers": self.layers,
        }
        top = self._store(manifest["mediaType"], json.dumps(manifest).encode())
        self.digest = top["digest"]
        top["annotations"] = {"org.opencontainers.image.ref.name": "latest"}
        (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [top]}))
        (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob(self, digest):
        return self.folder / "blobs" / digest.replace(":", "/")

    def _store(self, media_type, content):
        path = self.blob(digest_of(content))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return {"mediaType": media_type, "digest": digest_of(content), "size": len(content)}
