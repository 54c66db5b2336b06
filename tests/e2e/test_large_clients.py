"""The clients and transfers that are too slow for CI. `scripts/test --large-clients` runs them."""

import hashlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from lab.airlock import ROOT
from lab.manual import commands_for
from lab.payload import place, place_libraries
from support import proc_field

pytestmark = [pytest.mark.host_only, pytest.mark.large_client]

URL = "https://api.example.com/"
HELLO = "hello from api.example.com\n"
GO = """package main
import ("io"; "net/http"; "os")
func main() {
    reply, err := http.Get(os.Args[1])
    if err != nil { panic(err) }
    io.Copy(os.Stdout, reply.Body)
}"""
JAVA = """import java.net.http.*;
public class Get {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(java.net.URI.create(arguments[0])).build();
        System.out.print(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
    }
}"""


def test_go(create, tmp_path):
    (tmp_path / "get.go").write_text(GO)
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "get.go"], cwd=tmp_path, env=env, check=True)
    sandbox = create("--allow", "api.example.com", "--copy", f"{tmp_path}/get:/usr/bin/get")
    assert sandbox.sh(f"get {URL}; sudo -u user get {URL}") == HELLO * 2
    assert {record["protocol"] for record in sandbox.audit("request")} == {"h2"}


def test_java_with_a_trust_store_of_its_own(create, tmp_path):
    (tmp_path / "Get.java").write_text(JAVA)
    tools = Path("/usr/lib/jvm/default-java/bin")
    subprocess.run(
        [tools / "jlink", "--add-modules", "java.net.http,jdk.crypto.ec", "--output", tmp_path / "jre"], check=True
    )
    subprocess.run([tools / "javac", "-d", tmp_path / "jre", tmp_path / "Get.java"], check=True)
    sandbox = create("--allow", "api.example.com", "--copy", f"{tmp_path}/jre:/opt/jre")
    get = f"/opt/jre/bin/java -cp /opt/jre Get {URL}"
    assert sandbox.sh(f"chmod -R a+rX /opt/jre; {get}; sudo -u user {get}") == HELLO * 2
    assert "PKIX" in sandbox.attempt(f"env -u JAVA_TOOL_OPTIONS {get}").stderr
    listing = sandbox.sh("/opt/jre/bin/keytool -list -keystore /etc/ssl/certs/airlock.jks -storepass changeit")
    assert "trustedCertEntry" in listing


def test_chromium(create, tmp_path):
    shutil.copytree("/usr/lib/chromium", tmp_path / "usr/lib/chromium")
    modules = [Path(f"/usr/lib/x86_64-linux-gnu/lib{name}.so") for name in ("softokn3", "freeblpriv3", "nssckbi")]
    for module in modules:
        place(module, tmp_path / "usr/lib/x86_64-linux-gnu" / module.name)
    for program in (Path("/usr/lib/chromium/chromium"), Path("/usr/lib/chromium/chrome_crashpad_handler"), *modules):
        place_libraries(program, tmp_path)
    sandbox = create("--allow", "api.example.com", "--memory", "2G")
    sandbox.lend(tmp_path)
    browse = f"/usr/lib/chromium/chromium --headless --no-sandbox --disable-gpu --dump-dom {URL}"
    assert HELLO in sandbox.sh(browse, timeout=900)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_gigabyte_goes_up_in_constant_memory(create, world, version):
    sandbox = create("--allow", "api.example.com")
    assert sandbox.curl(URL)[0] == 200
    gateway = sandbox.pid_of("airlock-gateway")
    before = proc_field(gateway, "status", "VmHWM")
    reply = sandbox.sh(f"truncate -s 1G /tmp/zeros; curl -sSf {version} -T /tmp/zeros {URL}sink", timeout=1800)
    assert reply == hashlib.sha256(bytes(1 << 30)).hexdigest()
    assert proc_field(gateway, "status", "VmHWM") - before < 8 * 1024


def test_a_long_silence_ends_no_stream(create, world):
    sandbox = create("--allow", "api.example.com")
    with sandbox.start(f"curl -sSN --http1.1 {URL}events") as old, sandbox.start(f"curl -sSN {URL}events") as new:
        assert [stream.stdout.readline() for stream in (old, new)] == ["first\n"] * 2
        # Longer than any timeout that the gateway has.
        time.sleep(310)
        world.shared.go_on.set()
        assert [(stream.stdout.read(), stream.wait()) for stream in (old, new)] == [("second\n", 0)] * 2


def test_the_code_interpreter_builds_with_pip(airlock, e2b, world, tmp_path):
    wheels = {f"/{path.name}": path for path in (ROOT / "build/wheels").iterdir()}

    def index(request):
        if request.target in wheels:
            return 200, {}, wheels[request.target].read_bytes()
        return 200, {"Content_Type": "text/html"}, "".join(f'<a href="{name}">x</a>' for name in wheels).encode()

    world.shared.sites["wild.example.com"] = index
    mirrored = "FROM base\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=https://wild.example.com/"
    airlock("template", "build", "-t", "mirrored", "-f", "-", ROOT / "templates", input=mirrored)
    for name in ("templates", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    airlock.env |= {name: value for name, value in os.environ.items() if name.startswith("E2B_")}
    commands = commands_for(__file__, "code-interpreter").replace("@pip", "wild.example.com --build-arg BASE=mirrored")
    printed = airlock.run_script(commands, tmp_path)
    del world.shared.sites["wild.example.com"]
    assert "travel" in printed
