"""A large file into and out of a guest, in turns with raw TCP over the same tap; and small files, in turns with tar."""

import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from bare import AGENT
from calls import create, namespace_of, require, run, sh
from figures import Report, Samples, Target
from lab.airlock import Airlock
from lab.network import entered

SIZE = 64 << 20
PORT = 7001
FOLDERS, FILES_A_FOLDER, SMALL_SIZE = 100, 100, 1024
ROUNDS_A_TREE = 3
# It finds the control tap's namespace through the agent's own listener. Then, for each connection, it moves a file in
# or out, or only takes or gives that many bytes.
SERVER = f"""
import contextlib, ctypes, fcntl, os, socket
libc, agent = ctypes.CDLL(None), os.pidfd_open(1)
PIDFD_GETFD, SIOCGSKNS = 438, 0x894C
for number in os.listdir('/proc/1/fd'):
    copy = libc.syscall(PIDFD_GETFD, agent, int(number), 0)
    with contextlib.suppress(OSError, ValueError), socket.socket(fileno=copy) as its:
        if its.getsockname() == {AGENT}:
            libc.setns(fcntl.ioctl(its, SIOCGSKNS), 0)
listener, buffer = socket.create_server(('{AGENT[0]}', {PORT})), memoryview(bytearray(1 << 18))
print(flush=True)
while True:
    with listener.accept()[0] as peer:
        way, to_file = peer.recv(2, socket.MSG_WAITALL)
        with open('/root/file' if to_file else '/dev/zero', 'wb' if way else 'rb', 0) as file:
            while way and (count := peer.recv_into(buffer, 0, socket.MSG_WAITALL)):
                file.write(buffer[:count])
            for _ in range(0 if way else {SIZE} // len(buffer)):
                peer.sendall(buffer[:file.readinto(buffer)])
"""


def raw_copy(namespace: int, content: bytes, with_file: bool) -> bytes:
    """In if there is content, and otherwise out."""
    with entered(namespace):
        connection = socket.create_connection((AGENT[0], PORT))
    with connection, connection.makefile("rb") as stream:
        connection.sendall(bytes([bool(content), with_file]))
        connection.sendall(content)
        connection.shutdown(socket.SHUT_WR)
        return stream.read(SIZE)


def measure_large_file(airlock: Airlock, rounds: int) -> Report:
    samples, content = Samples(), os.urandom(SIZE)
    sandbox = create(airlock, "restore")
    route = f"/v1/sandboxes/{sandbox}/file?path=/root/file"

    def note_rate(name: str, start: float) -> None:
        samples.add(f"{name}_mb_per_s", SIZE / 1e6 / (time.perf_counter() - start))

    def begin_afresh() -> float:
        sh(airlock, sandbox, "rm -f /root/file; sync")
        return time.perf_counter()

    with airlock.popen("exec", sandbox, "--", "python3", "-c", SERVER) as server, namespace_of(airlock, sandbox) as net:
        assert server.stdout
        require(server.stdout.readline() == b"\n", "the guest's server did not start")
        for _ in range(rounds):
            for name, with_file in [("raw_without_a_file", False), ("raw", True)]:
                start = begin_afresh()
                raw_copy(net, content, with_file)
                note_rate(f"{name}_in", start)
                start = time.perf_counter()
                copy = raw_copy(net, b"", with_file)
                note_rate(f"{name}_out", start)
                require(copy == (content if with_file else bytes(SIZE)), "the raw copy differs")
            start = begin_afresh()
            airlock.request("PUT", route, content)
            note_rate("in", start)
            start = time.perf_counter()
            copy = airlock.request("GET", route)[1]
            note_rate("out", start)
            require(copy == content, "the copy differs")
        server.terminate()
    return samples.report(
        in_to_raw=Target("in_mb_per_s", "raw_in_mb_per_s", at_least=0.8),
        out_to_raw=Target("out_mb_per_s", "raw_out_mb_per_s", at_least=0.8),
    )


def make_tree(top: Path) -> None:
    for folder in range(FOLDERS):
        (top / str(folder)).mkdir(parents=True)
        for file in range(FILES_A_FOLDER):
            (top / str(folder) / str(file)).write_bytes(os.urandom(SMALL_SIZE))


def measure_small_files(airlock: Airlock, rounds: int) -> Report:
    """The archive is in the guest's memory already. Unlike tar, a copy ends only once its files are on the disk."""
    samples = Samples()
    with tempfile.TemporaryDirectory() as scratch:
        tree, archive = Path(scratch, "tree"), Path(scratch, "tree.tar")
        make_tree(tree)
        subprocess.run(["tar", "-cf", archive, "-C", tree, "."], check=True)
        for _ in range(max(1, rounds // ROUNDS_A_TREE)):
            # A new guest for each, since ext4 is slow to use again the inodes that it has just freed.
            for name in ("tar_ms", "cp_ms"):
                sandbox = create(airlock, "restore")
                airlock("cp", archive, f"{sandbox}:/dev/shm/")
                sh(airlock, sandbox, "mkdir /srv/tree; tar --version")
                with samples.timing(name):
                    if name == "cp_ms":
                        airlock("cp", f"{tree}/.", f"{sandbox}:/srv/tree")
                    else:
                        run(airlock, sandbox, "tar", "-xf", "/dev/shm/tree.tar", "-C", "/srv/tree")
                # This compares each file with the archive.
                run(airlock, sandbox, "tar", "-df", "/dev/shm/tree.tar", "-C", "/srv/tree")
                airlock("rm", sandbox)
    return samples.report(cp_to_tar=Target("cp_ms", "tar_ms", at_most=1.2))
