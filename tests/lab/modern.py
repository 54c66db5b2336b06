"""An origin that speaks HTTP/2 and WebSocket, on Hypercorn."""

import asyncio
import hashlib
import json
import logging
import mimetypes
import threading

from hypercorn.asyncio import serve
from hypercorn.config import Config

from lab.network import MODERN


class WebServer:
    """h2.example.com has routes to test with. Any other name serves the files in a folder of that name."""

    def __init__(self, world, folder):
        self.folder = folder
        self.requests = []
        config = Config()
        config.bind = [f"fd://{world.network.bind(MODERN, 443).detach()}"]
        config.insecure_bind = [f"fd://{world.network.bind(MODERN, 80).detach()}"]
        config.certfile, config.keyfile = str(world.authority.certificate), str(world.authority.key)
        config.errorlog = logging.getLogger("hypercorn")
        config.errorlog.disabled = True
        server = serve(self._application, config, shutdown_trigger=asyncio.Future, mode="asgi")
        threading.Thread(target=asyncio.run, args=(server,), daemon=True).start()

    async def _application(self, scope, receive, send):
        if scope["type"] == "lifespan":
            return
        headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.requests.append({**scope, "headers": headers})
        if scope["type"] == "websocket":
            return await self._converse(headers, receive, send)

        async def start(status=200, extra=(), **more):
            await send({"type": "http.response.start", "status": status, "headers": list(extra), **more})

        async def write(body, more=False):
            await send({"type": "http.response.body", "body": body, "more_body": more})

        if not headers["host"].startswith("h2."):
            file = self.folder / headers["host"] / scope["path"].lstrip("/")
            file = file / "index.html" if file.is_dir() else file
            content = file.read_bytes() if file.is_file() else b""
            kind = mimetypes.guess_type(file)[0] or "application/octet-stream"
            fields = [(b"content-type", kind.encode()), (b"content-length", b"%d" % len(content))]
            await start(200 if file.is_file() else 404, fields)
            return await write(content)
        if scope["path"] == "/hints":
            await send({"type": "http.response.early_hint", "links": [b"</style.css>; rel=preload"]})
        if scope["path"] in ("/drip", "/abort"):
            await start()
            for _ in range(6000):
                await write(b".\n", more=True)
                await asyncio.sleep(0.05)
                if scope["path"] == "/abort":
                    raise RuntimeError("aborted on purpose")
        digest, message = hashlib.sha256(), {"more_body": True}
        while message.get("more_body"):
            message = await receive()
            digest.update(message.get("body", b""))
        if scope["path"] == "/bytes":
            await start()
            for _ in range(100):
                await write(bytes(range(256)) * 200, more=True)
            return await write(b"")
        await start()
        reply = {"version": scope["http_version"], "digest": digest.hexdigest(), "headers": headers}
        await write(json.dumps(reply).encode() + b"\n")

    async def _converse(self, headers, receive, send):
        await receive()
        await send({"type": "websocket.accept"})
        await send({"type": "websocket.send", "text": headers.get("authorization", "nobody")})
        while (message := await receive())["type"] == "websocket.receive":
            await send({"type": "websocket.send", "text": message.get("text"), "bytes": message.get("bytes")})
