"""A back end for LangChain's deepagents."""

import subprocess

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from .. import Sandbox, errors
from ._machine import file_error

# Models write for Bash, which a small image may lack.
_IN_SHELL = ["sh", "-c", 'exec "$(command -v bash || echo sh)" -c "$1" 2>&1', "sh"]
_MOST_OUTPUT_BYTES = 10 * 1024**2
_TIMED_OUT = 124
_PROBLEMS = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
}
_FILE_ERRORS = (errors.FileError, errors.FileNotFoundError, errors.InvalidRequestError)


def _problem_in(error: errors.ApiError, path: str) -> str:
    return _PROBLEMS.get(type(file_error(error.message, path)), error.message)


class AirlockSandbox(BaseSandbox):
    """The agent has the sandbox's own network, which is none unless it was given rules."""

    def __init__(self, sandbox: Sandbox, *, timeout: int = 1800) -> None:
        self.sandbox = sandbox
        self._timeout = timeout
        self._user = sandbox.info["user"] or None

    @property
    def id(self) -> str:
        return self.sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        seconds = self._timeout if timeout is None else timeout
        try:
            result = self.sandbox.run(
                [*_IN_SHELL, command], timeout=seconds or None, max_output=_MOST_OUTPUT_BYTES, truncate=True
            )
        except subprocess.TimeoutExpired as error:
            output = (error.stdout or b"").decode(errors="replace")
            return ExecuteResponse(f"{output}\nThe command was killed after {seconds} seconds.", _TIMED_OUT)
        return ExecuteResponse(result.stdout + result.stderr, result.returncode, result.truncated)

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        if not path.startswith("/"):
            return FileUploadResponse(path, "invalid_path")
        try:
            self.sandbox.path(path, user=self._user).write_bytes(content)
        except _FILE_ERRORS as error:
            return FileUploadResponse(path, _problem_in(error, path))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        if not path.startswith("/"):
            return FileDownloadResponse(path, error="invalid_path")
        try:
            return FileDownloadResponse(path, self.sandbox.path(path, user=self._user).read_bytes())
        except _FILE_ERRORS as error:
            return FileDownloadResponse(path, error=_problem_in(error, path))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]
