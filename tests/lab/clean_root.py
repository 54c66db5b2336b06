"""Follows the README on a new Debian system, in a container of its own. It needs root, and the host's apt mirror."""

import argparse
import contextlib
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from lab.airlock import ROOT
from lab.manual import commands_for
from lab.network import DNS, Network
from lab.world import World

# After a setup: its output is short, and the guest's apt has sources that @apt allows.
CHECK_SETUP = """
cat /setup.out; test "$(wc -l < /setup.out)" -lt 50; test "$(wc -L < /setup.out)" -lt 250
airlock create --name check --allow @apt
airlock exec check -- grep . /etc/apt/sources.list > /guest.list; grep -q -e -security /guest.list
while read -r _ url suite _; do
  airlock policy explain check GET "${url%/}/dists/$suite/InRelease" | grep "^verdict.*allow"
done < /guest.list
airlock rm check; airlock stop
"""
# As on Ubuntu: apt has no source of Debian's and does not trust its keys, and there is no gpg.
SETUP_WITH_MIRROR = """
mkdir /hidden; mv /etc/apt/trusted.gpg.d/* /etc/apt/sources.list.d/* /hidden; : > /etc/apt/sources.list
mv /usr/bin/gpg /hidden
export AIRLOCK_HOME=/var/lib/second
airlock setup --no-storage-pool --mirror "$(cat /mirror)" 2> /setup.out || { cat /setup.out; exit 1; }
"""
CHECK_CONSOLE = 'link=$(airlock console); curl -sSf "${link%%#*}-/console.js" | grep -c "Sign in to Airlock";'
TOKEN = "ghp_" + "0123456789" * 3
# Each sandbox has a network namespace, whose settings are in /proc/sys/net.
NSPAWN = ["env", "SYSTEMD_NSPAWN_API_VFS_WRITABLE=network", "systemd-nspawn", "--capability=CAP_NET_ADMIN"]
NSPAWN += ["--quiet", "--register=no", "--keep-unit", "--console=pipe", "--link-journal=no", "--timezone=off"]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def make_root(root: Path, suite: str, *packages: str) -> None:
    """With the host's mirrors and apt's settings for them."""
    targets = output_of("apt-get", "indextargets", "--format", "$(CODENAME) $(REPO_URI)", "Origin: Debian")
    places = {re.sub("^[a-z]+", suite, name): url for name, url in map(str.split, targets.splitlines())}
    settings = ["Acquire::http", "Acquire::https", "Acquire::Check-Valid-Until", "Acquire::Check-Date"]
    options = [f"--aptopt={line}" for line in output_of("apt-config", "dump", "--no-empty", *settings).splitlines()]
    sources = [f"deb {url} {name} main" for name, url in places.items() if "backports" not in name]
    command = ["mmdebstrap", "--quiet", "--variant=apt", "--include=" + ",".join(packages), *options, suite, root]
    subprocess.run(["unshare", "--mount", *command, *sources], check=True)
    (root / "etc/hosts").write_text(Path("/etc/hosts").read_text())
    with open(root / "etc/apt/apt.conf.d/99unattended", "w") as file:
        print('APT::Get::Assume-Yes "true"; quiet "2"; Dpkg::Use-Pty "false";', file=file)
    (root / "mirror").write_text(places[suite])


def copy_npm_settings(root: Path) -> None:
    """The host's registry, and the authorities that vouch for it, from which the build gets the console's packages."""
    lines = [f"registry={output_of('npm', 'config', 'get', 'registry')}"]
    if (authorities := Path(output_of("npm", "config", "get", "cafile"))).is_file():
        (root / "npm-authorities.pem").write_bytes(authorities.read_bytes())
        lines.append("cafile=/npm-authorities.pem")
    (root / "root/.npmrc").write_text("\n".join(lines) + "\n")


def use_mirror_lists(root: Path) -> None:
    """Rewrites apt's sources as Debian's cloud images have them."""
    (root / "etc/apt/mirrors").mkdir()
    stanzas = []
    for line in filter(None, (root / "etc/apt/sources.list").read_text().splitlines()):
        _, url, suite, _ = line.split()
        (root / f"etc/apt/mirrors/{suite}.list").write_text(f"# The nearest comes first.\n{url}\n")
        stanzas.append(
            f"Types: deb\nURIs: mirror+file:///etc/apt/mirrors/{suite}.list\nSuites: {suite}\nComponents: main\n"
        )
    (root / "etc/apt/sources.list").write_text("")
    (root / "etc/apt/sources.list.d/debian.sources").write_text("\n".join(stanzas))


@contextlib.contextmanager
def own_cgroups() -> Iterator[list[str]]:
    """A command's prefix. systemd rearranges the cgroup that it finds itself in."""
    places = [Path("/sys/fs/cgroup", name) for name in ("systemd", "unified", "")]
    folders = [place / f"airlock-test-{os.getpid()}" for place in places if (place / "cgroup.procs").exists()]
    for folder in folders:
        folder.mkdir()
    try:
        yield ["sh", "-ec", "".join(f"echo 0 > {folder}/cgroup.procs; " for folder in folders) + 'exec "$@"', "sh"]
    finally:
        for folder in folders:
            for inner, _, _ in os.walk(folder, topdown=False):
                os.rmdir(inner)


def run_in(root: Path, script: str, *options: str) -> None:
    """With the host's network, and no init."""
    with own_cgroups() as prefix:
        command = [*NSPAWN, "--as-pid2", "--setenv=DEBIAN_FRONTEND=noninteractive", *options, "-D", root]
        subprocess.run([*prefix, *command, "bash", "-exc", script], check=True, stdin=subprocess.DEVNULL)


class Booted:
    """The root under its own systemd, in the lab's network."""

    def __init__(self, init: int) -> None:
        self._enter = ["nsenter", f"--target={init}", "--all", "env", "-i", "PATH=/usr/sbin:/usr/bin", "HOME=/root"]

    def __call__(self, script: str, expected: str = "") -> str:
        print(f"# {script.strip()}", flush=True)
        command = [*self._enter, f"TOKEN={TOKEN}", "bash", "-eo", "pipefail", "-c", script]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, timeout=600)
        print(done.stdout, end="", flush=True)
        if done.returncode != 0 or not re.search(expected, done.stdout, re.DOTALL):
            subprocess.run([*self._enter, "journalctl", "--no-pager", "--lines=30"], check=False)
            raise SystemExit(f"That exited with {done.returncode}, and should have printed {expected!r}")
        return done.stdout


@contextlib.contextmanager
def booted(root: Path) -> Iterator[Booted]:
    with own_cgroups() as prefix:
        command = [*prefix, *NSPAWN, "--boot", "-D", str(root)]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as nspawn:
            try:
                for _ in range(600):
                    time.sleep(0.1)
                    children = Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split()
                    if inits := [pid for pid in children if Path(f"/proc/{pid}/root/run/systemd/private").exists()]:
                        break
                yield Booted(int(inits[0]))
            finally:
                nspawn.send_signal(signal.SIGTERM)


def check_service(sh: Booted, world: World) -> None:
    sh("systemctl is-system-running --wait || true; systemctl is-active airlock", "active")
    sh("! command -v cc gcc clang cmake ninja")
    sh("airlock stop; ! AIRLOCK_POOL=0 airlock ls 2>&1", "AIRLOCK_POOL would not reach")
    sh(commands_for(__file__, "airlock doctor"), "Linux .*daemon +running")
    sh("systemctl is-active airlock", "^active")
    sh(CHECK_CONSOLE)

    job = commands_for(__file__, "GITHUB_TOKEN")
    printed = sh(job, "200 hello from api.github.com.*403 airlock: request to example.com denied")
    received = [request.headers["Authorization"] for request in world.shared.requests]
    if received != [f"Bearer {TOKEN}"] or TOKEN in printed:
        raise SystemExit(f"The origin got {received}")

    sh("airlock create --name box --secret GITHUB_TOKEN; airlock exec box -- sh -c 'echo in memory > /dev/shm/word'")
    is_alive = "airlock exec box -- sh -c 'cat /dev/shm/word; curl -sS https://api.github.com/'"
    daemons = set()
    for change in [
        commands_for(__file__, "systemctl restart"),
        "systemctl kill --kill-whom=main --signal=KILL airlock; sleep 5; systemctl is-active airlock",
        "systemctl stop airlock",
        "echo 'max_running = 5' >> /etc/airlock/config.toml; dpkg --install /newer.deb",
    ]:
        sh(change)
        sh(f"airlock ls --state running -q | grep sb; {is_alive}", "in memory.*hello")
        daemons.add(sh("systemctl show --property=MainPID --value airlock", "^[1-9]"))
    if len(daemons) != 4:
        raise SystemExit("One of those did not start a new daemon")
    sh("curl -sS --unix-socket /var/lib/airlock/airlock.sock http://localhost/metrics | grep ^airlock_max", " 5\n")

    # With the doctor's own words, though for the system's manager, since the root has no user's.
    advice = output_of("grep", "-o", "systemd-run --user .* airlock serve", ROOT / "docs/engines.md").replace(
        "--user", ""
    )
    second = "export AIRLOCK_HOME=/var/lib/second; "
    sh(
        second
        + advice.replace("systemd-run", "systemd-run -u by-hand -E AIRLOCK_HOME")
        + "; sleep 5; airlock create --name b"
    )
    sh(second + "airlock stop; sleep 5; airlock ls; airlock rm b; airlock stop", " running ")
    sh("cat /etc/apparmor.d/airlock.*", '"/usr/lib/airlock/airlock-shim" .*userns,')

    sh("man airlock | grep -c 'airlock snapshot export'", "1")
    complete = "COMP_WORDS=(airlock exec b) COMP_CWORD=2; _airlock airlock; echo $COMPREPLY"
    sh(f". /usr/share/bash-completion/completions/airlock; {complete}", "^box\n")
    sh("""fish -c 'complete -C "airlock exec b"'""", "^box\n")
    complete = "compadd() { print ${(P)2} }; words=(airlock exec b) CURRENT=3; autoload _airlock; _airlock"
    sh(f"zsh -c '{complete}'", "^box\n")

    sh("cd /; dpkg --purge airlock; ! pgrep -a 'airlock|qemu'", "are kept in /var/lib/airlock")
    sh("dpkg --install /newer.deb; airlock ls; airlock exec box -- cat /dev/shm/word", "suspended.*in memory")
    sh("airlock rm box")


def check_package(folder: Path) -> None:
    package, root = Path(output_of(ROOT / "scripts/package")), folder / "root"
    suite = output_of("sh", "-c", ". /etc/os-release; echo $VERSION_CODENAME")
    make_root(root, suite, "systemd-sysv", "sudo", "procps", "man-db", "fish", "zsh")
    (root / package.name).write_bytes(package.read_bytes())
    output_of("dpkg-deb", "--raw-extract", package, folder / "newer")
    output_of("sed", "-i", "s/^Version: .*/&+1/", folder / "newer/DEBIAN/control")
    output_of("dpkg-deb", "--build", folder / "newer", root / "newer.deb")
    backports = f'echo "deb $(cat /mirror) {suite}-backports main" >> /etc/apt/sources.list; apt-get update\n'
    install = commands_for(__file__, "bookworm-backports").replace("bookworm", suite)
    use_mirror_lists(root)
    # The package's profile is for a host with AppArmor 4, which has this file.
    (root / "etc/apparmor.d/abi").mkdir(parents=True)
    (root / "etc/apparmor.d/abi/4.0").touch()
    setup = "airlock setup 2> /setup.out || { cat /setup.out; exit 1; }"
    run_in(root, backports + install + setup + CHECK_SETUP + SETUP_WITH_MIRROR + CHECK_SETUP)

    world = World(Network(), folder)
    (root / "etc/airlock/lab.pem").write_bytes(world.authority.root.read_bytes())
    with open(root / "etc/airlock/config.toml", "a") as config:
        print(f'dns = "{DNS}"\nupstream_ca = "lab.pem"', file=config)
    with booted(root) as sh:
        check_service(sh, world)


def check_clone(folder: Path, suite: str) -> None:
    make_root(folder / "root", suite, "git", "sudo")
    copy_npm_settings(folder / "root")
    script = f"""git config --global safe.directory '*'; git clone --quiet file:///origin /airlock; cd /airlock
{commands_for(__file__, "scripts/quickstart")}
{commands_for(__file__, "cmake --install")}
/usr/local/bin/airlock run -- true
{commands_for(__file__, "scripts/package")}
/usr/bin/airlock run -- true; airlock stop
{CHECK_CONSOLE} airlock stop
scripts/install-dependencies --tests; cmake --preset default; cmake --build build --target unit-tests
build/bin/unit-tests --gtest_brief=1"""
    run_in(folder / "root", script, f"--bind-ro={ROOT}/.git:/origin")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clone", metavar="SUITE", help="build HEAD there from a clone, in place of the package")
    suite = parser.parse_args().clone
    with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="root-") as folder:
        check_clone(Path(folder), suite) if suite else check_package(Path(folder))
    print("==> Passed")
    return 0


if __name__ == "__main__":
    sys.exit(main())
