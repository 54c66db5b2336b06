"""Nothing that a guest does to a transfer gets it an echoed secret, and downloads from such a host still work."""

import base64
import gzip
import hashlib
import random
import re
import zlib
from urllib.parse import urlsplit

import brotli
import pytest
import zstandard

from support import CURL, Sandbox

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

ENCODERS = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}
URL = "https://api.example.com"


@pytest.fixture(scope="module")
def box(airlock, token):
    return Sandbox(airlock, "--secret", "TOKEN")


@pytest.fixture
def objects(world, monkeypatch):
    """By path: the bytes that api.example.com stores, and their headers. It serves ranges, as a bucket does."""
    stored = {}

    def serve(request):
        content, headers = stored[urlsplit(request.target).path]
        asked = re.fullmatch(r"bytes=(\d*)-(\d*)", request.headers["Range"] or "")
        if not asked:
            return 200, headers, content
        first = int(asked[1]) if asked[1] else max(len(content) - int(asked[2]), 0)
        part = content[first : int(asked[2]) + 1 if asked[1] and asked[2] else None]
        return 206, headers | {"Content-Range": f"bytes {first}-{first + len(part) - 1}/{len(content)}"}, part

    monkeypatch.setitem(world.shared.sites, "api.example.com", serve)
    return stored


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_ranges_that_split_an_echo_join_to_the_placeholder(box, token, objects, version):
    objects["/echo"] = (b" " * 100_000 + token.encode() + b"!", {})
    ranges = ["100000-100009", "100010-100029", "-11"]
    parts = box.sh(f"{CURL} " + " --next ".join(f"-sSf {version} -r {span} {URL}/echo" for span in ranges))
    assert parts == box.sh("printf %s $TOKEN") + "!"
    assert token[4:12] not in box.sh(f"{CURL} -sSf -r 100000-100019,100020-100040 {URL}/echo")


def test_an_echo_in_base64_or_hex_decodes_to_the_placeholder(box, token, objects):
    texts = [b"x" * shift + token.encode() + b"..." for shift in range(3)]
    spellings = [*map(base64.b64encode, texts), base64.b16encode(texts[0]), texts[0].hex().encode()]
    objects["/echo"] = (b"\n".join(spellings), {})
    head, _, body = box.sh(f"{CURL} -sSi {URL}/echo").partition("\n\n")
    assert f"content-length: {len(objects['/echo'][0])}" in head
    lines = body.split()
    for decoded in [*map(base64.b64decode, lines[:3]), *map(bytes.fromhex, lines[3:])]:
        assert box.sh("printf %s $TOKEN")[1:-1].encode() in decoded


def test_an_echo_in_wrapped_base64_decodes_to_the_placeholder(box, token, objects):
    objects["/echo"] = (base64.encodebytes(b"x" * 50 + token.encode() + b"..."), {})
    assert box.sh("printf %s $TOKEN")[1:-1] in box.sh(f"{CURL} -sS {URL}/echo | base64 -d | tr -cd '[:print:]'")


@pytest.mark.parametrize("framing", ["Content-Length: 99\r\n\r\n", "Transfer-Encoding: chunked\r\n\r\nff\r\n", "\r\n"])
def test_a_reply_that_is_cut_off_in_an_echo_shows_none_of_it(box, token, world, framing):
    reply = f"HTTP/1.1 200 OK\r\n{framing}key: {token[:-1]}"
    result = box.attempt(f"{CURL} -sS {URL}/raw?hex={reply.encode().hex()}")
    assert (result.returncode != 0, result.stdout) == (True, "key: ")


@pytest.mark.parametrize("host", ["API.Example.COM", "api.example.com.", "api.example.com:443"])
def test_another_spelling_of_the_host_is_masked_alike(box, token, world, host):
    reply = box.sh(f'{CURL} -sSf -H "Authorization: $TOKEN" -H "Host: {host}" https://{host}/echo')
    assert (reply, world.shared.requests[0].headers["Authorization"]) == (box.sh('printf "<$TOKEN>"'), token)


@pytest.mark.parametrize("coding", ENCODERS)
def test_a_compressed_echo_is_masked_and_a_compressed_download_resumes(box, token, objects, coding):
    headers = {"Content-Encoding": coding}
    download = ENCODERS[coding](random.Random(1).randbytes(1_500_000))
    objects |= {"/echo": (ENCODERS[coding](f"<{token}>".encode()), headers), "/file": (download, headers)}
    assert box.sh(f"{CURL} -sSf {URL}/echo --next -sSf -r 5-20 {URL}/echo") == box.sh('printf "<$TOKEN><$TOKEN>"')
    script = f"""{CURL} -sSf -r 0-99999 -o part {URL}/file; {CURL} -sSf -C - -o part {URL}/file; md5sum < part
        {CURL} -sSf -D - -o whole {URL}/file | grep -i ^content-; cmp part whole"""
    assert box.sh(script).split() == [
        *(hashlib.md5(download).hexdigest(), "-"),
        *("content-encoding:", coding, "content-length:", str(len(download))),
    ]
