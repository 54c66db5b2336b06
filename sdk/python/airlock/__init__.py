"""The Python SDK of Airlock, a self-hosted sandbox runtime for AI agents."""

from . import errors, types
from ._async.client import AsyncClient
from ._async.path import AsyncRemotePath
from ._async.process import AsyncProcess
from ._async.sandbox import AsyncSandbox
from ._async.transport import AsyncTunnel
from ._results import CompletedProcess, Output
from ._sync.client import Client
from ._sync.path import RemotePath
from ._sync.process import Process
from ._sync.sandbox import Sandbox
from ._sync.transport import Tunnel
from ._webhooks import verify_webhook

__all__ = [
    "AsyncClient",
    "AsyncProcess",
    "AsyncRemotePath",
    "AsyncSandbox",
    "AsyncTunnel",
    "Client",
    "CompletedProcess",
    "Output",
    "Process",
    "RemotePath",
    "Sandbox",
    "Tunnel",
    "errors",
    "types",
    "verify_webhook",
]
