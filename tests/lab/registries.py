"""Repositories for pip, npm and apt with one small package each, as static files in a folder for each host."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile
import zipfile

from lab.airlock import ROOT


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def _publish_wheel(root):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter.py", "WORD = 'from pip'\n")
        archive.writestr("greeter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n")
        archive.writestr(
            "greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr("greeter-1.0.dist-info/RECORD", "greeter.py,,\n")
    name = "greeter-1.0-py3-none-any.whl"
    _write(root / "files.example.com/packages" / name, wheel.getvalue())
    _write(root / "files.example.com/links/index.html", "<!DOCTYPE html>")
    link = f"https://files.example.com/packages/{name}#sha256={hashlib.sha256(wheel.getvalue()).hexdigest()}"
    _write(root / "index.example.com/simple/greeter/index.html", f'<!DOCTYPE html><a href="{link}">{name}</a>')


def publish_npm_tarball(root, tarball):
    """Adds one version of a package, as `npm pack` gives it. The first that is added is the latest."""
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        entry = next(entry for entry in archive if entry.name.partition("/")[2] == "package.json")
        manifest = json.load(archive.extractfile(entry))
    digest = hashlib.sha512(tarball).digest()
    name = f"{digest.hex()[:16]}.tgz"
    _write(root / "npm.example.com" / name, tarball)
    dist = {"tarball": f"https://npm.example.com/{name}", "integrity": "sha512-" + base64.b64encode(digest).decode()}
    file = root / "npm.example.com" / manifest["name"]
    listing = {"name": manifest["name"], "dist-tags": {"latest": manifest["version"]}, "versions": {}}
    if file.exists():
        listing = json.loads(file.read_text())
    listing["versions"][manifest["version"]] = manifest | {"dist": dist}
    _write(file, json.dumps(listing))


def _publish_npm(root):
    manifest = {"name": "@lab/greeter", "version": "1.0.0"}
    tarball = io.BytesIO()
    with tarfile.open(fileobj=tarball, mode="w:gz") as archive:
        for name, text in [("package.json", json.dumps(manifest)), ("index.js", "module.exports = 'from npm'")]:
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    publish_npm_tarball(root, tarball.getvalue())


def _publish_deb(root):
    control = (
        "Package: greeter\nVersion: 1.0\nArchitecture: all\nMaintainer: Lab <lab@example.com>\nDescription: test\n"
    )
    tree, package = root / "deb", root / "apt.example.com/debian/greeter.deb"
    _write(tree / "DEBIAN/control", control)
    (tree / "DEBIAN").chmod(0o755)
    _write(tree / "usr/share/greeter", "from apt")
    package.parent.mkdir(parents=True)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-b", tree, package], check=True, capture_output=True)
    content = package.read_bytes()
    where = f"Filename: greeter.deb\nSize: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
    _write(package.with_name("Packages"), control + where)


APT_SOURCE = "deb [trusted=yes] http://apt.example.com/debian ./\n"


def with_container_engines(root, dockerfile):
    """Serves what scripts/download-container-engines has fetched, and points a Dockerfile's steps at it."""
    mirror = root / "apt.example.com/engines"
    if not mirror.exists():
        mirror.parent.mkdir(exist_ok=True)
        mirror.symlink_to(ROOT / "build/engines")
    source = APT_SOURCE.strip().replace("/debian", "/engines")
    return dockerfile.replace("RUN ", f"RUN echo '{source}' > /etc/apt/sources.list && ")


def publish(root):
    """Returns the environment of a host whose package managers use these."""
    for step in (_publish_wheel, _publish_npm, _publish_deb):
        step(root)
    _write(root / "sources.list", APT_SOURCE)
    _write(root / "apt.conf", f'Dir::Etc::SourceList "{root}/sources.list"; Dir::Etc::SourceParts "/dev/null";')
    _write(root / "pip.conf", "[global]\nindex-url = https://someone:hunter2@index.example.com/simple\n")
    return {
        "APT_CONFIG": str(root / "apt.conf"),
        "PIP_CONFIG_FILE": str(root / "pip.conf"),
        "PIP_FIND_LINKS": "https://files.example.com/links/",
        "NPM_CONFIG_REGISTRY": "https://npm.example.com/",
    }
