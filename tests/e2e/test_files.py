"""Files and folders, in and out."""

import filecmp
import io
import os
import shutil
import socketserver
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from lab.airlock import ROOT, Airlock
from support import eventually, proc_field


def describe(root):
    listing = ["find", ".", "-printf", r"%p %y %m %l\0", "-type", "f", "-printf", r"%p %s %Ts\0"]
    return sorted(subprocess.check_output(listing, cwd=root).split(b"\0"))


def test_a_python_project_is_tested_and_its_result_copied_out(airlock, tmp_path):
    project = tmp_path / "project"
    shutil.copytree(ROOT / "examples/project", project)
    command = ["sh", "-c", "python -m unittest -v 2> result.txt"]
    airlock("run", "--keep", "--name", "job", "--copy", f"{project}:/work", "-w", "/work", "--", *command)
    airlock("cp", "job:/work/result.txt", tmp_path)
    airlock("rm", "job")
    result = (tmp_path / "result.txt").read_text()
    assert "Ran 5 tests" in result
    assert result.endswith("OK\n")


def test_a_large_real_tree_makes_the_round_trip(airlock, box, tmp_path):
    source = Path(pytest.__file__).parents[1] / "_pytest"
    airlock("cp", source, f"{box.id}:/srv/tree")
    airlock("cp", f"{box.id}:/srv/tree", tmp_path / "back")
    assert subprocess.run(["diff", "-r", source, tmp_path / "back"]).returncode == 0


@pytest.mark.quick
def test_modes_links_and_odd_names_survive(airlock, box, tmp_path):
    tree = tmp_path / "tree"
    (tree / "empty").mkdir(parents=True)
    (tree / "deep" / ("long" * 60)).mkdir(parents=True)
    for name, mode in [("run.sh", 0o755), ("private", 0o600), ("a b\n'é:", 0o644), (os.fsdecode(b"\xff"), 0o444)]:
        (tree / name).write_bytes(os.fsencode(name))
        (tree / name).chmod(mode)
    (tree / "relative").symlink_to("run.sh")
    (tree / "dangling").symlink_to("/no/such/file")
    (tree / "deep").chmod(0o550)
    airlock("cp", tree, f"{box.id}:/srv/odd")
    airlock("cp", f"{box.id}:/srv/odd", tmp_path / "back")
    assert describe(tmp_path / "back") == describe(tree)


def test_destinations_follow_docker_cp(airlock, box, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/f").write_text("x")
    box.sh("mkdir -p /srv/d/into /srv/d/contents")
    for source, destination in [
        ("src", "new"),
        ("src", "into"),
        ("src/.", "contents"),
        ("src/f", "g"),
        ("src/f", "h/"),
    ]:
        airlock("cp", f"./{source}", f"{box.id}:/srv/d/{destination}", cwd=tmp_path)
    assert box.sh("cd /srv/d; find . -type f | sort").split() == [
        "./contents/f",
        "./g",
        "./h/f",
        "./into/src/f",
        "./new/f",
    ]
    airlock("cp", f"{box.id}:/srv/d/into/.", "src", cwd=tmp_path)
    assert (tmp_path / "src/src/f").read_text() == "x"
    assert "onto the file" in airlock.attempt("cp", "./src", f"{box.id}:/srv/d/g", cwd=tmp_path).stderr
    assert "'/srv/absent'" in airlock.attempt("cp", f"{box.id}:/srv/absent", tmp_path).stderr


@pytest.mark.slow
def test_200_mb_round_trip_with_the_daemons_memory_flat(airlock, create, tmp_path):
    sandbox = create()
    original, back = tmp_path / "original", tmp_path / "back"
    original.write_bytes(os.urandom(200_000_000))
    before = proc_field(airlock.daemon.pid, "status", "VmRSS")
    Path(f"/proc/{airlock.daemon.pid}/clear_refs").write_text("5")
    airlock("cp", original, f"{sandbox.id}:/root/big")
    airlock("cp", f"{sandbox.id}:/root/big", back)
    assert filecmp.cmp(original, back, shallow=False)
    growth_kib = proc_field(airlock.daemon.pid, "status", "VmHWM") - before
    print(f"the daemon's peak memory grew by {growth_kib} KiB")
    assert growth_kib < 4096
    original.unlink()
    back.unlink()


def test_single_files_over_rest(airlock, box):
    assert airlock.request("PUT", f"{box.path}/file?path=new/a%20b&user=user&mode=750", b"\0\xff")[0] == 204
    assert box.sh("stat -c '%U %a' '/home/user/new/a b'") == "user 750\n"
    assert airlock.request("GET", f"{box.path}/file?path=/home/user/new/a%20b") == (200, b"\0\xff")
    status, error = airlock.request("GET", f"{box.path}/file?path=/etc/shadow&user=user")
    assert (status, "Permission denied" in error["message"]) == (422, True)
    assert airlock.request("GET", f"{box.path}/file?path=/dev/zero")[1]["code"] == "file_error"
    assert airlock.request("PUT", f"{box.path}/archive?path=/tmp", b"junk" * 300)[1]["code"] == "file_error"


def test_an_upload_that_is_cut_off_keeps_the_old_file(airlock, box):
    box.sh("mkdir /srv/cut; echo old > /srv/cut/file")
    connection = airlock.connect()
    connection.request("PUT", f"{box.path}/file?path=/srv/cut/file", b"new", {"Content-Length": "1000"})
    eventually(lambda: len(box.sh("ls -A /srv/cut").split()) == 2)
    connection.close()
    eventually(lambda: box.sh("ls -A /srv/cut; cat /srv/cut/file") == "file\nold\n")


@pytest.mark.slow
def test_a_full_guest_disk_is_reported(airlock, create, tmp_path):
    sandbox = create("--disk", "64M", "--memory", "256M")
    with open(tmp_path / "big", "wb") as file:
        file.truncate(100_000_000)
    result = airlock.attempt("cp", tmp_path / "big", f"{sandbox.id}:/root/")
    assert (result.returncode, "No space left" in result.stderr) == (1, True)
    assert sandbox.attempt("test -e /root/big").returncode == 1


def test_a_link_copied_out_is_not_followed_by_the_next_copy(airlock, box, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    box.sh(f"mkdir /srv/trap; ln -s {outside} /srv/trap/door; ln -s {outside}/f /srv/trap/file")
    airlock("cp", f"{box.id}:/srv/trap", tmp_path)
    box.sh("cd /srv/trap; rm file; echo x > file; chmod 4755 file")
    airlock("cp", f"{box.id}:/srv/trap", tmp_path)
    assert (tmp_path / "trap/file").lstat().st_mode & 0o107777 == 0o100755
    box.sh("cd /srv/trap; rm door; mkdir door; echo x > door/f")
    assert "through the link" in airlock.attempt("cp", f"{box.id}:/srv/trap", tmp_path).stderr
    assert "through the link" in airlock.attempt("cp", f"{box.id}:/srv/trap/door", tmp_path / "trap/door").stderr
    assert list(outside.iterdir()) == []


def test_copying_out_replaces_only_files_and_says_why_it_broke_off(airlock, box, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "not a file or a folder" in airlock.attempt("cp", f"{box.id}:/etc/hosts", tmp_path / "pipe").stderr
    result = airlock.attempt("cp", "--user", "user", f"{box.id}:/etc", tmp_path)
    assert (result.returncode, "Permission denied" in result.stderr) == (1, True)


def test_what_run_copies_in_belongs_to_its_user(airlock):
    options = ["--user", "user", "--copy", f"{ROOT}/examples/task:/task"]
    assert airlock("run", *options, "--", "stat", "-c", "%U", "/task", "/task/agent.py") == "user\nuser\n"


@pytest.mark.parametrize(
    "entries",
    [
        [("out/../../outside/victim", tarfile.REGTYPE, "")],
        [("{outside}/victim", tarfile.REGTYPE, "")],
        [("out", tarfile.DIRTYPE, ""), (".bashrc", tarfile.REGTYPE, "")],
        [("out/door", tarfile.SYMTYPE, "{outside}"), ("out/door/victim", tarfile.REGTYPE, "")],
        [("out", tarfile.SYMTYPE, "../outside"), ("out/victim", tarfile.REGTYPE, "")],
        [("out/hard", tarfile.LNKTYPE, "{outside}/victim")],
        [("out/door", tarfile.SYMTYPE, "{outside}"), ("out/hard", tarfile.LNKTYPE, "out/door/victim")],
    ],
)
def test_an_archive_from_a_hostile_agent_writes_nothing_outside(tmp_path, entries):
    """An honest agent cannot make these archives, so a stand-in daemon hands them to the real CLI."""
    outside, destination = tmp_path / "outside", tmp_path / "destination"
    outside.mkdir()
    destination.mkdir()
    (outside / "victim").write_text("untouched")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as writer:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name.format(outside=outside))
            entry.type, entry.linkname = kind, target.format(outside=outside)
            writer.addfile(entry)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = archive.getvalue() if "/archive" in self.path else b'{"type":"folder","link_target":null}'
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        client = Airlock(tmp_path / "unused")
        client.env["AIRLOCK_URL"] = f"http://127.0.0.1:{server.server_address[1]}"
        result = client.attempt("cp", "box:/out", destination)
        server.shutdown()
    assert (result.returncode, "refusing" in result.stderr) == (1, True)
    assert [(file.read_text(), file.stat().st_nlink) for file in outside.iterdir()] == [("untouched", 1)]
    assert {file.name for file in destination.iterdir()} <= {"out"}


def test_hard_links_and_pipes_survive_and_a_dash_is_a_tar_stream(airlock, box, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/one").write_text("same")
    os.link(tmp_path / "tree/one", tmp_path / "tree/two")
    os.mkfifo(tmp_path / "tree/pipe")
    airlock("cp", tmp_path / "tree", f"{box.id}:/linked")
    assert box.sh("cd /linked; test one -ef two; test -p pipe; cat two") == "same"

    archive = airlock("cp", f"{box.id}:/linked", "-", text=False)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        assert tar.getnames() == ["linked", "linked/one", "linked/pipe", "linked/two"]
    airlock("cp", "-", f"{box.id}:/again", input=archive, text=False)
    box.sh("mkdir -p /split/a /split/b; mount -t tmpfs none /split/b")
    box.sh("mkdir -p /whole/{a,b}; cd /whole; echo 1 > a/f; ln a/f b/f")
    airlock("cp", "-", f"{box.id}:/split", input=airlock("cp", f"{box.id}:/whole/.", "-", text=False), text=False)
    assert box.sh("cat /split/*/f") == "1\n1\n"
    airlock("cp", f"{box.id}:/again/linked", tmp_path / "back")
    assert (tmp_path / "back/one").samefile(tmp_path / "back/two")
    for damaged in (b"", b"not an archive" * 99, archive[:1100]):
        assert airlock.attempt("cp", "-", f"{box.id}:/damaged", input=damaged, text=False).returncode == 1


def test_a_copy_is_right_or_fails(airlock, box, tmp_path):
    for path in ("/proc/version", "/sys/class/net/eth0/address"):
        airlock("cp", f"{box.id}:{path}", tmp_path / "kernels")
        assert (tmp_path / "kernels").read_text() == box.sh(f"cat {path}")

    box.sh("mkdir /devices; mknod /devices/a-device c 1 3; echo kept > /devices/file")
    result = airlock.attempt("cp", f"{box.id}:/devices", tmp_path)
    assert (result.returncode, "a-device" in result.stderr) == (1, True)
    assert os.listdir(tmp_path / "devices") == ["file"]

    # The reader's pause holds the copy up in the middle of the file.
    box.sh("truncate -s 200M /changing")
    with airlock.popen("cp", f"{box.id}:/changing", "-") as copy:
        copy.stdout.read(1024)
        box.sh("echo new | dd of=/changing conv=notrunc status=none")
        assert (b"rewritten while" in copy.communicate()[1], copy.returncode) == (True, 1)
