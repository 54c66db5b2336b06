"""Packs local folders, and unpacks the archives that sandboxes send, which may hold any names and links."""

import itertools
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import IO

from ._base_errors import UnsafeArchiveError


def pack(folder: Path, archive: IO[bytes], is_wanted: Callable[[str], bool] = lambda _: True) -> None:
    """Packs what is in the folder. Links stay links."""

    def fail(error: OSError) -> None:
        raise error

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for parent, folders, files in os.walk(folder, onerror=fail):
            folders.sort()
            for path in (Path(parent, name) for name in folders + sorted(files)):
                if is_wanted(name := path.relative_to(folder).as_posix()):
                    tar.add(path, name, recursive=False)


def _parts_of(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name)
    # To Windows, a backslash or a colon can lead elsewhere too.
    if path.is_absolute() or ".." in path.parts or (os.name == "nt" and {"\\", ":"} & set(name)):
        raise UnsafeArchiveError(f"the sandbox's archive has the name {name!r}, which leads out of its folder")
    return path.parts


def _stays_inside(link: tuple[str, ...], target: str) -> bool:
    """A `..` after another name is refused, since that name may be a link too."""
    path = PurePosixPath(target)
    rest = list(itertools.dropwhile(lambda part: part == "..", path.parts))
    return os.name != "nt" and not path.is_absolute() and ".." not in rest and len(path.parts) - len(rest) < len(link)


def _extract(tar: tarfile.TarFile, folder: Path) -> list[str]:
    links: dict[Path, str] = {}
    left_out: list[str] = []
    for member in tar:
        parts = _parts_of(member.name)
        path = folder.joinpath(*parts)
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.isreg():
            # A sparse member could be far larger than the archive, whose size is limited.
            if member.issparse():
                raise UnsafeArchiveError(f"the sandbox's archive has the sparse file {member.name!r}")
            with open(path, "xb") as file:
                shutil.copyfileobj(tar.extractfile(member) or file, file)
            path.chmod(member.mode & 0o755 | 0o600)
            os.utime(path, (member.mtime, member.mtime))
        elif member.islnk():
            path.hardlink_to(folder.joinpath(*_parts_of(member.linkname)))
        elif member.issym() and _stays_inside(parts, member.linkname):
            links[path] = member.linkname
        elif not member.isdir():
            left_out.append("/".join(parts))
    # These come last, so that nothing is written through one.
    for path, target in links.items():
        path.symlink_to(target)
    return left_out


def _merge(source: Path, target: Path) -> None:
    for entry in source.iterdir():
        place = target / entry.name
        if entry.is_dir() and not entry.is_symlink() and place.is_dir() and not place.is_symlink():
            _merge(entry, place)
        else:
            entry.replace(place)


def unpack(archive: IO[bytes], folder: Path) -> list[str]:
    """Adds the archive to the folder, and returns the names of the devices, pipes and outward links that it omits."""
    with tempfile.TemporaryDirectory(prefix=".airlock-", dir=folder) as staging:
        try:
            with tarfile.open(fileobj=archive, mode="r:") as tar:
                left_out = _extract(tar, Path(staging))
        except (tarfile.TarError, FileExistsError, NotADirectoryError, FileNotFoundError, OverflowError) as error:
            raise UnsafeArchiveError(f"the sandbox's archive cannot be unpacked: {error}") from error
        _merge(Path(staging), folder)
    return left_out
