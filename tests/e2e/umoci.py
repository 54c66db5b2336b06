"""Compares a guest's files with what umoci unpacks from the same image."""

import io
import os
import stat
import subprocess
import tarfile
from pathlib import Path

from lab.images import BUSYBOX, digest_of

# What the agent mounts or writes in every guest.
AGENTS_OWN = (
    *("dev", "proc", "sys", "run", "lib/modules", "usr/lib/modules", "usr/local/share/ca-certificates"),
    *(f"var/lib/{name}" for name in ("docker", "containerd", "containers")),
    *(f"etc/{name}" for name in ("hosts", "hostname", "resolv.conf", "ssl", "sudoers.d", "firefox", "chromium", "opt")),
    *("etc/machine-id", "etc/mtab", "etc/profile.d/00-airlock.sh"),
)


def rootless_owner(path):
    """Without root, umoci notes owners in an attribute, as two varint fields of a protocol buffer."""
    try:
        data = iter(os.getxattr(path, "user.rootlesscontainers", follow_symlinks=False))
    except OSError:
        return 0, 0
    owner = [0, 0]
    for tag in data:
        value = shift = 0
        for byte in data:
            value, shift = value | (byte & 0x7F) << shift, shift + 7
            if byte < 0x80:
                break
        owner[(tag >> 3) - 1] = 0 if value == 2**32 - 1 else value
    return tuple(owner)


def files_by_umoci(image):
    bundle, is_root = image.folder.with_suffix(".bundle"), os.geteuid() == 0
    command = ["umoci", "unpack", *([] if is_root else ["--rootless"]), "--image", image.folder, bundle]
    subprocess.run(command, check=True, capture_output=True)
    files = {}
    for folder, folders, others in os.walk(bundle / "rootfs"):
        for path in (Path(folder, name) for name in folders + others):
            status = path.lstat()
            content = os.readlink(path) if path.is_symlink() else "" if path.is_dir() else digest_of(path.read_bytes())
            owner = (status.st_uid, status.st_gid) if is_root else rootless_owner(path)
            files[str(path.relative_to(bundle / "rootfs"))] = (stat.filemode(status.st_mode), owner, content)
    return files


def files_in_guest(sandbox):
    """It brings its own tools, to a folder that is no part of the image, and sees the root without its mounts."""
    sandbox.airlock("cp", BUSYBOX, f"{sandbox.id}:/dev/shm/busybox")
    script = "cd /dev/shm; ./busybox mkdir root; ./busybox mount --bind / root; ./busybox tar -cC root ."
    output = sandbox.airlock("exec", "-u", "0", sandbox.id, "--", "/dev/shm/busybox", "sh", "-ec", script, text=False)
    files = {}
    with tarfile.open(fileobj=io.BytesIO(output)) as archive:
        for info in archive:
            kind = stat.S_IFLNK if info.issym() else stat.S_IFDIR if info.isdir() else stat.S_IFREG
            content = digest_of(archive.extractfile(info).read()) if kind == stat.S_IFREG else info.linkname
            mode = stat.filemode(kind | stat.S_IMODE(info.mode))
            files[info.name.removeprefix("./")] = (mode, (info.uid, info.gid), content)
    return files


def assert_same_files(sandbox, image):
    expected, actual = files_by_umoci(image), files_in_guest(sandbox)
    assert {name: actual.get(name) for name in expected} == expected
    extra = [Path(name) for name in actual.keys() - expected.keys() - {"."}]
    assert [
        path
        for path in extra
        if not any(path.is_relative_to(own) or Path(own).is_relative_to(path) for own in AGENTS_OWN)
    ] == []
    assert sandbox.airlock("diff", sandbox.id, "-q") == ""
