"""A guest behaves like an ordinary Linux machine, with the image's settings on every way in."""

import io
import tarfile

import pytest

from lab.images import Image, busybox_layer
from support import Sandbox, Terminal

DOCKERFILE = r"""
FROM base
RUN mkdir -p /opt/env/bin /app && ln -s /bin/echo /opt/env/bin/tool && chown user /app
ENV PATH=/opt/env/bin:/usr/bin:/bin ODD="it's \"\$(odd)\"" LD_LIBRARY_PATH=/opt/env/lib
WORKDIR /app
USER user
"""
SHOW = 'tool "$ODD|$LD_LIBRARY_PATH|$OWN|$TOKEN|$SSL_CERT_FILE"'


@pytest.fixture(scope="module")
def app(airlock, token, tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    (folder / "Dockerfile").write_text(DOCKERFILE)
    airlock("template", "build", "-t", "app", folder)
    return Sandbox(airlock, "--template", "app", "--secret", "TOKEN", "--env", "OWN=two\nlines")


@pytest.mark.slow
def test_the_environment_is_the_same_in_commands_login_shells_and_sudo(airlock, app):
    expected = app.sh(SHOW)
    assert expected.startswith('it\'s "$(odd)"|/opt/env/lib|two\nlines|ghp_')
    app.write("/tmp/show", SHOW)
    ways = ["bash -l", "sh -l", "sudo sh", "sudo -i sh", "sudo su - user -c 'sh /tmp/show'"]
    assert app.sh("".join(f"{way} /tmp/show\n" for way in ways)) == expected * len(ways)
    assert airlock("shell", app.id, input=SHOW + "; pwd; whoami") == expected + "/app\nuser\n"
    assert app.sh("sudo tool direct; sudo visudo -cq") == "direct\n"


@pytest.mark.slow
def test_a_commands_own_variables_win_and_a_secret_that_is_taken_away_is_gone(app):
    own = ["-e", "PATH=/own:/usr/bin", "-e", "OWN=mine"]
    assert app.sh("bash -lc 'echo $PATH $OWN'; sudo printenv OWN", *own) == "/own:/usr/bin mine\nmine\n"
    (child,) = app.fork()
    child.policy("--allow", "example.com")
    assert child.sh("sudo su - -c 'echo ${TOKEN-none} $HOME'") == "none /root\n"
    assert child.sh("cat /etc/machine-id") != app.sh("cat /etc/machine-id")
    child.airlock("rm", child.id)


def test_files_that_are_brought_in_belong_to_the_images_user(airlock, app, tmp_path):
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_text("x")
    airlock("cp", tmp_path / "tree", f"{app.id}:.")
    app.write("new/rest", "y")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(tmp_path / "tree/file", "piped")
    airlock("cp", "-", f"{app.id}:/srv", input=archive.getvalue(), text=False)
    airlock("cp", "-u", "root", tmp_path / "tree/file", f"{app.id}:roots")
    assert app.sh("stat -c %U tree tree/file new new/rest /srv/piped roots").split() == ["user"] * 5 + ["root"]


def test_a_shell_opens_for_an_account_that_has_none(airlock, box):
    assert airlock("shell", "-u", "nobody", box.id, input="whoami") == "nobody\n"


@pytest.mark.short
def test_devices_limits_and_kernel_filesystems_are_those_of_a_server(box):
    box.sh("true <> /dev/fuse; true <> /dev/net/tun", "-u", "user")
    box.sh("""
        ip tuntap add t0 mode tun
        truncate -s 8M /disk.img; mkfs.ext4 -q /disk.img; mount -o loop /disk.img /mnt; umount /mnt
        test -c /dev/mapper/control; grep -q mqueue /etc/mtab; grep -qE '^[0-9a-f]{32}$' /etc/machine-id
        test ! -e /sys/kernel/security/apparmor
        test "$(findmnt -no PROPAGATION /)" = shared""")
    settings = box.sh("cd /proc/sys; cat fs/inotify/max_user_watches vm/max_map_count net/ipv4/ping_group_range")
    assert settings.split() == ["1048576", "1048576", "0", "2147483647"]


@pytest.mark.host_only
@pytest.mark.slow
def test_modules_load_by_themselves_in_an_image_that_has_no_modprobe(airlock, tmp_path):
    image = Image(tmp_path / "busybox", busybox_layer())
    script = "rm -f /sbin/modprobe; true <> /dev/net/tun; true <> /dev/mapper/control; mount -t xfs /dev/null /tmp"
    loaded = airlock("run", "--image", image.folder, "--", "sh", "-c", f"{script} 2>&1; cat /proc/modules")
    assert {"tun", "dm_mod", "xfs"} <= set(loaded.split())


@pytest.mark.parametrize(
    ("term", "options", "expected"),
    [
        ("xterm-ghostty", [], "xterm-256color"),
        ("../../etc/passwd", [], "xterm-256color"),
        ("tmux-256color", [], "tmux-256color"),
        ("xterm-kitty", ["-e", "TERM=chosen"], "chosen"),
    ],
)
def test_the_terminal_is_one_that_the_guest_knows(airlock, box, term, options, expected):
    env = airlock.env | {"TERM": term, "COLORTERM": "truecolor"}
    assert box.sh("echo $TERM $COLORTERM", "-t", *options, env=env).split() == [expected, "truecolor"]


def test_backspace_erases_a_whole_character(airlock, box):
    with Terminal(airlock, "exec", "-it", box.id, "--", "sh", "-c", "echo go; head -1 | od -An -tx1") as terminal:
        terminal.expect("go")
        terminal.type("é\x7fa\n")
        assert terminal.expect("0a").split()[-1] == "61"


@pytest.mark.slow
@pytest.mark.host_only
def test_pip_upgrades_a_package_that_came_from_debian(create):
    sandbox, info = create(), "typing_extensions-99.dist-info"
    sandbox.sh(f"""set -e; mkdir -p /tmp/wheel/{info}; cd /tmp/wheel; echo 'release = 99' > typing_extensions.py
        printf 'Metadata-Version: 2.1\\nName: typing_extensions\\nVersion: 99\\n' > {info}/METADATA
        printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > {info}/WHEEL; touch {info}/RECORD
        zip -qr ../typing_extensions-99-py3-none-any.whl .""")
    sandbox.sh("pip install --no-index /tmp/typing_extensions-99-py3-none-any.whl", timeout=600)
    assert sandbox.sh("python3 -c 'import typing_extensions as new; print(new.release)'") == "99\n"
    assert sandbox.sh("dpkg --verify python3-typing-extensions | grep dist-packages || true") == ""
    assert "let-pip-upgrade" in sandbox.sh("apt-config dump DPkg::Post-Invoke")
