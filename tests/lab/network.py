"""Two network namespaces joined by a veth pair: the host, where Airlock runs, and the world, where servers do."""

import contextlib
import ctypes
import os
import socket
import subprocess
from collections.abc import Iterator

HOST = "192.0.2.1"
DNS = "192.0.2.53"
# Two sites share this address, as they do on a CDN.
SHARED = "198.51.100.10"
FORBIDDEN = "203.0.113.66"
PRIVATE = "10.77.0.5"
MODERN = "198.51.100.20"
PROXY = "192.0.2.80"

_CLONE_NEWUSER = 0x10000000
_CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, action: str) -> None:
    if result != 0:
        error = ctypes.get_errno()
        raise OSError(error, f"the lab cannot {action}: {os.strerror(error)}")


def _pass_on_net_admin() -> None:
    """An ordinary user's capabilities would not survive the exec of `ip`."""
    net_admin, pr_cap_ambient, raise_one = 12, 47, 2
    header = (ctypes.c_uint32 * 2)(0x20080522, 0)
    sets = (ctypes.c_uint32 * 6)()
    _check(_libc.capget(header, sets), "read its capabilities")
    sets[2] |= 1 << net_admin
    _check(_libc.capset(header, sets), "set its capabilities")
    _check(_libc.prctl(pr_cap_ambient, raise_one, net_admin, 0, 0), "pass on a capability")


def run_ip(*commands: str, keep: int | None = None) -> None:
    subprocess.run(
        ["ip", "-batch", "-"],
        input="\n".join(commands),
        text=True,
        check=True,
        preexec_fn=_pass_on_net_admin,
        pass_fds=[] if keep is None else [keep],
        env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
    )


def _new_namespace() -> int:
    _check(_libc.unshare(_CLONE_NEWNET), "make a network namespace")
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextlib.contextmanager
def entered(namespace: int) -> Iterator[None]:
    """The sockets and processes that this thread makes meanwhile belong to that network namespace."""
    own = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    try:
        _check(_libc.setns(namespace, _CLONE_NEWNET), "enter a namespace")
        yield
    finally:
        _check(_libc.setns(own, _CLONE_NEWNET), "leave a namespace")
        os.close(own)


def spare_namespace() -> int:
    """One more, with no link to the others."""
    with open("/proc/thread-self/ns/net") as own, entered(own.fileno()):
        return _new_namespace()


def _own_a_user_namespace() -> None:
    uid, gid = os.geteuid(), os.getegid()
    _check(_libc.unshare(_CLONE_NEWUSER), "make a user namespace")
    for name, text in [("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")]:
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


class Network:
    """Moves this process into the lab's host for good. Make it before starting any thread."""

    def __init__(self) -> None:
        if os.geteuid() != 0:
            _own_a_user_namespace()
        self._world = _new_namespace()
        self._host = _new_namespace()
        run_ip(
            "link set lo up",
            f"link add uplink type veth peer name downlink netns /proc/self/fd/{self._world}",
            f"address add {HOST}/24 dev uplink",
            "link set uplink up",
            *(f"route add {address} dev uplink" for address in (SHARED, FORBIDDEN, PRIVATE, MODERN)),
            keep=self._world,
        )
        with self.in_world():
            run_ip(
                f"address add {DNS}/24 dev downlink",
                *(f"address add {address}/32 dev downlink" for address in (SHARED, FORBIDDEN, PRIVATE, MODERN, PROXY)),
                "link set downlink up",
                "link set lo up",
            )

    def in_world(self) -> contextlib.AbstractContextManager[None]:
        return entered(self._world)

    def bind(self, address: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        """A server's socket in the world."""
        with self.in_world():
            server = socket.socket(socket.AF_INET, kind)
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        server.bind((address, port))
        if kind == socket.SOCK_STREAM:
            server.listen(128)
        return server
