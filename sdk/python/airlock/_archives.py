"""Packs local folders, and unpacks the archives that sandboxes send, which may hold any names and links."""

import io
import itertools
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from ._base_errors import UnsafeArchiveError

Packing = Literal["keep", "skip", "search"]
"""What becomes of a path. A folder that is searched is left out itself, but a part of its contents may be kept."""

_MOST_HEADER_BYTES = 1024**2
_MOST_BYTES_OF_LINKS = 64 * 1024**2
_SIGNS_OF_A_BAD_ARCHIVE = (
    *(tarfile.TarError, FileExistsError, NotADirectoryError, FileNotFoundError),
    *(OverflowError, RecursionError, ValueError),
)


def pack(folder: Path, archive: IO[bytes], judge: Callable[[str], Packing] = lambda _: "keep") -> None:
    """Packs what is in the folder. Links stay links."""

    def add_contents(parent: Path) -> None:
        for path in sorted(parent.iterdir()):
            packing = judge(name := path.relative_to(folder).as_posix())
            if packing == "keep":
                tar.add(path, name, recursive=False)
            if packing != "skip" and not path.is_symlink() and path.is_dir():
                add_contents(path)

    with tarfile.open(fileobj=archive, mode="w") as tar:
        add_contents(folder)


class _Rationed(io.FileIO):
    """`tarfile` reads a member's headers into memory, however long the archive says that they are."""

    allowance = _MOST_HEADER_BYTES

    def read(self, size: int | None = -1, /) -> bytes:
        self.allowance -= size or 0
        if self.allowance < 0 or (size or 0) < 0:
            raise tarfile.ReadError("a member's headers are too long")
        return super().read(size)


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


def _members(tar: tarfile.TarFile, source: _Rationed) -> Iterator[tarfile.TarInfo]:
    while member := tar.next():
        # It would otherwise keep every member.
        tar.members.clear()  # type: ignore[attr-defined]
        source.allowance = member.size + _MOST_HEADER_BYTES
        yield member
        source.allowance = _MOST_HEADER_BYTES


def _extract(tar: tarfile.TarFile, source: _Rationed, folder: Path) -> list[str]:
    links: dict[Path, str] = {}
    left_out: list[str] = []
    remembered_bytes = 0
    for member in _members(tar, source):
        if not (member.isreg() or member.isdir() or member.islnk()):
            remembered_bytes += tarfile.BLOCKSIZE // 2 + len(member.name) + len(member.linkname)
        if remembered_bytes > _MOST_BYTES_OF_LINKS:
            raise UnsafeArchiveError("the sandbox's archive has too many links, pipes and devices")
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
            with _Rationed(archive.fileno(), closefd=False) as source, tarfile.open(fileobj=source, mode="r:") as tar:
                left_out = _extract(tar, source, Path(staging))
        except _SIGNS_OF_A_BAD_ARCHIVE as error:
            raise UnsafeArchiveError(f"the sandbox's archive cannot be unpacked: {error}") from error
        _merge(Path(staging), folder)
    return left_out
