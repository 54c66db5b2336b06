"""The HTTP side of the code interpreter. Airlock's daemon has checked the sandbox's token before a request comes."""

import asyncio
import base64
import contextlib
import json
from typing import Any

from tornado.web import Application, HTTPError, RequestHandler

from contexts import DEFAULT_FOLDER, LANGUAGES, Context
from events import Event

PORT = 49999
KEEPALIVE_SECONDS = 5

# A language's default context has the language's name as its id.
contexts: dict[str, Context] = {}


def refusal(status: int, message: str) -> HTTPError:
    return HTTPError(status, "%s", message)


def language_named(name: Any) -> str:
    language = str(name or "python").strip().lower()
    if language not in LANGUAGES:
        raise refusal(400, f"this template has no kernel for {language!r}, only for {' and '.join(LANGUAGES)}")
    return language


def find(context_id: Any) -> Context:
    if str(context_id) not in contexts:
        raise refusal(404, f"there is no context {context_id!r}")
    return contexts[str(context_id)]


def variables_in(value: Any) -> dict[str, str]:
    if not isinstance(value, dict) or not all(isinstance(text, str) and "\0" not in text for text in value.values()):
        raise refusal(400, "the variables must be an object of strings")
    if any(not name or "=" in name or "\0" in name for name in value):
        raise refusal(400, "a variable's name is empty, or has '=' in it")
    return value


class Handler(RequestHandler):
    def body(self) -> dict[str, Any]:
        with contextlib.suppress(ValueError):
            if isinstance(body := json.loads(self.request.body or "{}"), dict):
                return body
        raise refusal(400, "the body must be a JSON object")

    def reply(self, value: Any) -> None:
        self.set_header("Content-Type", "application/json")
        self.write(json.dumps(value))

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details["exc_info"][1]
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.write((isinstance(error, HTTPError) and error.get_message()) or str(error))


class Health(Handler):
    def get(self) -> None:
        self.reply("OK")


class Execute(Handler):
    def initialize(self) -> None:
        self.abandoned = asyncio.Event()

    def on_connection_close(self) -> None:
        self.abandoned.set()

    async def send(self, event: Event) -> None:
        self.write(json.dumps(event) + "\n")
        with contextlib.suppress(OSError):
            await self.flush()

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(KEEPALIVE_SECONDS)
            await self.send({"type": "keepalive"})

    async def post(self) -> None:
        body = self.body()
        if not isinstance(body.get("code"), str):
            raise refusal(400, "'code' must be a string")
        if body.get("context_id") and body.get("language"):
            raise refusal(400, "give a context or a language, not both")
        if body.get("context_id"):
            context = find(body["context_id"])
        else:
            language = language_named(body.get("language"))
            context = contexts.setdefault(language, Context(language, DEFAULT_FOLDER, language))
        own = variables_in(body.get("env_vars") or {})
        header = self.request.headers.get("X-Airlock-Environment")
        shared = variables_in(json.loads(base64.b64decode(header))) if header else None

        self.set_header("Content-Type", "application/x-ndjson")
        beat = asyncio.create_task(self.keep_alive())
        try:
            await context.execute(body["code"], shared, own, self.send, self.abandoned)
        finally:
            beat.cancel()
        await self.send({"type": "end_of_execution"})


class Contexts(Handler):
    def get(self) -> None:
        self.reply([context.view() for context in contexts.values()])

    async def post(self) -> None:
        body = self.body()
        context = Context(language_named(body.get("language")), str(body.get("cwd") or DEFAULT_FOLDER))
        try:
            await context.restart()
        except (OSError, ValueError) as error:
            raise refusal(400, f"cannot start a kernel in {context.folder!r}: {error}") from error
        contexts[context.id] = context
        self.reply(context.view())


class OneContext(Handler):
    async def delete(self, context_id: str) -> None:
        await contexts.pop(find(context_id).id).stop()


class Restart(Handler):
    async def post(self, context_id: str) -> None:
        await find(context_id).restart()


async def main() -> None:
    for language in LANGUAGES:
        contexts[language] = Context(language, DEFAULT_FOLDER, language)
        await contexts[language].warm_up()
    routes: list[Any] = [
        ("/health", Health),
        ("/execute", Execute),
        ("/contexts", Contexts),
        ("/contexts/([^/]+)", OneContext),
        ("/contexts/([^/]+)/restart", Restart),
    ]
    # Last, since the template's snapshot is taken once this port is open.
    Application(routes).listen(PORT, "127.0.0.1")
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main())
