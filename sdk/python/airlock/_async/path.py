"""Files and folders of sandboxes and volumes, in the manner of `pathlib`."""

import os
import secrets
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Self

from .. import errors, types
from .._archives import pack, unpack
from .._calls import Content
from .._concurrency import async_in_thread
from .api import AsyncApi

# The guest decides how much it sends.
_MOST_BYTES_IN_MEMORY = 1024**3
_MOST_BYTES_ON_DISK = 16 * 1024**3
_EMPTY_ARCHIVE = bytes(1024)


@dataclass(frozen=True)
class AsyncSandboxFiles:
    api: AsyncApi
    id: str
    user: str | None

    async def stat(self, path: str) -> types.FileInfo:
        return await self.api.stat_path(self.id, path=path, user=self.user)

    async def children(self, path: str) -> list[types.FolderEntry]:
        return (await self.api.list_folder(self.id, path=path, user=self.user))["items"]

    def read(self, path: str) -> AsyncGenerator[bytes, None]:
        return self.api.read_file(self.id, path=path, user=self.user)

    async def write(self, path: str, content: Content, mode: str | None) -> None:
        await self.api.write_file(self.id, content, path=path, user=self.user, mode=mode)

    def read_archive(self, path: str) -> AsyncGenerator[bytes, None]:
        return self.api.read_archive(self.id, path=path, user=self.user)

    async def write_archive(self, path: str, content: Content) -> None:
        await self.api.write_archive(self.id, content, path=path, user=self.user)


class AsyncVolumeFiles(AsyncSandboxFiles):
    async def stat(self, path: str) -> types.FileInfo:
        return await self.api.stat_volume_path(self.id, path=path, user=self.user)

    async def children(self, path: str) -> list[types.FolderEntry]:
        raise errors.AirlockError("a volume's folder cannot be listed: download it, or mount the volume in a sandbox")

    def read(self, path: str) -> AsyncGenerator[bytes, None]:
        return self.api.read_volume_file(self.id, path=path, user=self.user)

    async def write(self, path: str, content: Content, mode: str | None) -> None:
        await self.api.write_volume_file(self.id, content, path=path, user=self.user, mode=mode)

    def read_archive(self, path: str) -> AsyncGenerator[bytes, None]:
        return self.api.read_volume_archive(self.id, path=path, user=self.user)

    async def write_archive(self, path: str, content: Content) -> None:
        await self.api.write_volume_archive(self.id, content, path=path, user=self.user)


class AsyncRemotePath:
    def __init__(self, files: AsyncSandboxFiles, path: str | PurePosixPath) -> None:
        self._files = files
        self._path = PurePosixPath(path)

    def __str__(self) -> str:
        return str(self._path)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._files.id}:{self._path}>"

    def __truediv__(self, name: str) -> Self:
        return type(self)(self._files, self._path / name)

    @property
    def name(self) -> str:
        return self._path.name

    @property
    def parent(self) -> Self:
        return type(self)(self._files, self._path.parent)

    async def stat(self) -> types.FileInfo:
        return await self._files.stat(str(self))

    async def _type(self) -> str | None:
        try:
            return (await self.stat())["type"]
        except errors.FileNotFoundError:
            return None

    async def exists(self) -> bool:
        return await self._type() is not None

    async def is_dir(self) -> bool:
        return await self._type() == "folder"

    async def is_file(self) -> bool:
        return await self._type() == "file"

    async def iterdir(self) -> AsyncGenerator[Self, None]:
        for entry in await self._files.children(str(self)):
            yield self / PurePosixPath(entry["path"]).name

    async def mkdir(self) -> None:
        """Makes the folder and those above it, unless they exist."""
        await self._files.write_archive(str(self), _EMPTY_ARCHIVE)

    async def _limited(self, source: AsyncGenerator[bytes, None], most_bytes: int) -> AsyncGenerator[bytes, None]:
        left = most_bytes
        async with aclosing(source):
            async for chunk in source:
                if (left := left - len(chunk)) < 0:
                    raise errors.OutputTooLargeError(f"{self} has more than {most_bytes} bytes: max_bytes is the limit")
                yield chunk

    async def read_bytes(self, *, max_bytes: int = _MOST_BYTES_IN_MEMORY) -> bytes:
        return b"".join([chunk async for chunk in self._limited(self._files.read(str(self)), max_bytes)])

    async def read_text(self, encoding: str = "utf-8") -> str:
        return (await self.read_bytes()).decode(encoding)

    async def write_bytes(self, data: Content, *, mode: int | None = None) -> None:
        """Makes its folders too. The file is written whole or not at all."""
        await self._files.write(str(self), data, None if mode is None else f"{mode:o}")

    async def write_text(self, text: str, encoding: str = "utf-8", *, mode: int | None = None) -> None:
        await self.write_bytes(text.encode(encoding), mode=mode)

    async def upload(self, source: str | os.PathLike[str]) -> None:
        """Makes this a copy of a local file, or adds the contents of a local folder to this folder."""
        if not Path(source).is_dir():
            with open(source, "rb") as file:
                return await self.write_bytes(file, mode=os.fstat(file.fileno()).st_mode & 0o777)
        with tempfile.TemporaryFile() as archive:
            await async_in_thread(pack, Path(source), archive)
            archive.seek(0)
            await self._files.write_archive(str(self), archive)

    async def _save(self, source: AsyncGenerator[bytes, None], file: IO[bytes], most_bytes: int) -> None:
        async with aclosing(self._limited(source, most_bytes)) as chunks:
            async for chunk in chunks:
                await async_in_thread(file.write, chunk)

    async def download(self, target: str | os.PathLike[str], *, max_bytes: int = _MOST_BYTES_ON_DISK) -> list[str]:
        """Copies this file to a local file, or adds the contents of this folder to a local folder.

        Nothing is written outside the target. Devices, pipes and links that lead out of the folder are left out, and
        their names are returned.
        """
        place = Path(target)
        info = await self.stat()
        if info["type"] == "folder":
            place.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=place) as archive:
                await self._save(self._files.read_archive(f"{self}/."), archive, max_bytes)
                archive.seek(0)
                return await async_in_thread(unpack, archive, place)
        place.parent.mkdir(parents=True, exist_ok=True)
        draft = place.with_name(f".airlock-{secrets.token_hex(8)}")
        try:
            with open(draft, "xb") as file:
                await self._save(self._files.read(str(self)), file, max_bytes)
            draft.chmod(int(info["mode"], 8) & 0o755 | 0o600)
            draft.replace(place)
        finally:
            draft.unlink(missing_ok=True)
        return []
