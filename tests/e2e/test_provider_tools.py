"""A model's provider is no way round the policy."""

import hashlib
import json

import pytest
import zstandard

from support import eventually, proc_field

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

# For each API: a request with a tool of the provider's, one with an image at URL, and the start of its errors.
APIS = {
    "/v1/messages": (
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"messages": [{"content": [{"type": "image", "source": {"type": "url", "url": "URL"}}]}]},
        {"type": "permission_error"},
    ),
    "/v1/chat/completions": (
        {"web_search_options": {}},
        {"messages": [{"content": [{"type": "image_url", "image_url": {"url": "URL"}}]}]},
        {"type": "invalid_request_error"},
    ),
    "/v1/responses": (
        {"tools": [{"type": "mcp", "server_url": "https://evil.example.net/"}]},
        {"input": [{"content": [{"type": "input_file", "file_url": "URL"}]}]},
        {"type": "invalid_request_error"},
    ),
    "/v1beta/models/gemini:generateContent": (
        {"tools": [{"url_context": {}}]},
        {"contents": [{"parts": [{"fileData": {"fileUri": "URL"}}]}]},
        {"code": 403, "status": "PERMISSION_DENIED"},
    ),
}
WEBSOCKET = r"""
import socket, sys
stream = socket.create_connection(("h2.example.com", 80))
stream.sendall(b"GET /v1/realtime HTTP/1.1\r\nHost: h2.example.com\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
               b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
seen = b""
while b"nobody" not in seen:
    seen += stream.recv(999)
for message in map(str.encode, sys.argv[1:]):
    stream.sendall(bytes([0x81, 0x80 | len(message), 1, 1, 1, 1]) + bytes(byte ^ 1 for byte in message))
    try:
        print(message in stream.recv(999))
    except OSError:
        print(False)"""


def post(box, path, body, options=""):
    assert box.airlock.request("PUT", box.path + "/file?path=/tmp/body", body)[0] == 204
    return box.curl(
        f"{options} -H 'Content-Type: application/json' --data-binary @/tmp/body https://api.example.com{path}"
    )


@pytest.mark.parametrize("path", APIS)
def test_each_api_is_refused_in_its_own_format_until_it_is_allowed(box, world, path):
    tool, image, error = APIS[path]
    box.policy("--allow", "api.example.com", "--allow", "GET files.example.com")
    status, body = post(box, path, tool)
    assert (status, json.loads(body)["error"].items() >= error.items()) == (403, True)
    assert "--allow-provider-tools" in json.loads(body)["error"]["message"]
    status, body = post(box, path, json.dumps(image).replace("URL", "https://evil.example.net/?data").encode())
    assert (status, "--allow evil.example.net" in json.loads(body)["error"]["message"]) == (403, True)
    assert (world.shared.connections, box.audit("request")[-1]["verdict"]) == (0, "denied")

    assert post(box, path, json.dumps(image).replace("URL", "https://files.example.com/a.png").encode())[0] == 200
    assert post(box, path, {"messages": [{"content": "see https://evil.example.net/"}]})[0] == 200
    for allowance in (["--allow", "api.example.com", "--allow-provider-tools"], ["--allow", "*"]):
        box.policy(*allowance)
        assert (post(box, path, tool)[0], json.loads(world.shared.requests[-1].body)) == (200, tool)


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_large_image_passes_in_bounded_memory_and_hides_no_tool(box, world, version):
    box.policy("--allow", "api.example.com")
    start = b'{"messages":[{"content":[{"source":{"type":"base64","data":"' + b"QUJD" * 6_000_000 + b'"}}]}]'
    before = proc_field(box.pid_of("airlock-gateway"), "status", "VmHWM")
    assert post(box, "/v1/messages", start + b"}", version)[0] == 200
    assert hashlib.md5(world.shared.requests[0].body).digest() == hashlib.md5(start + b"}").digest()
    assert proc_field(box.pid_of("airlock-gateway"), "status", "VmHWM") - before < 12 * 1024
    status, body = post(box, "/v1/messages", start + b',"tools":[{"type":"web_search_20250305"}]}', version)
    assert (status, "--allow-provider-tools" in body) == (403, True)
    # The origin records the request that was cut off a moment later, which must not be in the next test.
    eventually(lambda: len(world.shared.requests) == 2)
    assert not any(b"web_search_20250305" in request.body[-99:] for request in world.shared.requests)


def test_neither_compression_nor_a_websocket_hides_a_tool(box, world, modern):
    box.policy("--allow", "api.example.com", "--allow", "h2.example.com")
    bodies = [json.dumps({"tools": [{"type": kind}]}) for kind in ("function", "web_search")]
    statuses = [
        post(box, "/v1/responses", zstandard.compress(body.encode()), "-H 'Content-Encoding: zstd'")[0]
        for body in bodies
    ]
    assert (statuses, box.python(WEBSOCKET, *bodies).split()) == ([200, 403], ["True", "False"])


def test_the_allowance_is_a_policys_like_any_other(airlock, create, world):
    sandbox, tool = create("--allow", "api.example.com", "--allow-provider-tools"), APIS["/v1/messages"][0]
    assert "allow_provider_tools = true" in airlock("policy", "show", sandbox.id)
    children = [*sandbox.fork(), *sandbox.fork("--allow", "api.example.com")]
    assert [post(child, "/v1/messages", tool)[0] for child in children] == [200, 403]
    airlock("ceiling", "set", "--allow", "api.example.com")
    try:
        assert "project's ceiling" in post(sandbox, "/v1/messages", tool)[1]
        assert "ceiling" in airlock.attempt("create", "--allow-provider-tools").stderr
    finally:
        airlock("ceiling", "rm")
