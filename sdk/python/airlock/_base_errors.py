"""The errors that do not come from the API's list of codes. `airlock.errors` has them all."""


class AirlockError(Exception):
    """The base of every error of this package."""


class ApiError(AirlockError):
    """The daemon has refused a call, or could not carry it out. Each `code` has a subclass."""

    def __init__(self, code: str, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(code, message, status, retry_after)
        self.code = code
        self.message = message
        self.status = status
        """The HTTP status. It is None for an error that has ended a stream, or is one child's of a fork."""
        self.retry_after = retry_after
        """If there was no room for the call: in how many seconds to try again."""

    def __str__(self) -> str:
        return self.message


class ConnectionLostError(AirlockError, ConnectionError):
    """The connection to the daemon broke. The call may have been carried out."""


class NotConnectedError(ConnectionLostError):
    """No connection to the daemon could be made, so nothing was sent."""


class StreamBrokenError(ConnectionLostError):
    """A reply broke off after it had begun."""


class OutputLostError(AirlockError):
    """The sandbox no longer has a part of a command's output."""


class OutputTooLargeError(AirlockError):
    """A command's output, or a download, is larger than its limit."""


class UnsafeArchiveError(AirlockError):
    """A sandbox has sent an archive that is malformed, or that leads out of its folder."""


class InvalidSignatureError(AirlockError):
    """A request to a webhook's receiver was not signed with the webhook's secret, or is too old."""
