"""The generated files of the Python SDK."""

import json
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from .description import NOTICE, ROOT, Description, Json, Method, error_class, name_of

PACKAGE = ROOT / "sdk/python/airlock"
SCALARS = {"string": "str", "integer": "int", "boolean": "bool", "null": "None", "object": "dict[str, Any]"}
# An error with one of these codes is also the built-in error of the same name.
BUILT_IN_ERRORS = {"file_not_found", "file_exists", "timeout"}
# In this order, these turn asynchronous code into its blocking twin.
TO_BLOCKING = [
    (r"\basync (def|for|with)\b", r"\1"),
    (r"await async_shield\((.*)\)", r"\1"),
    (r"(?m)^from .._concurrency import async_shield\n|, async_shield", ""),
    (r"\bawait ", ""),
    (r"\bpush_async_callback\b", "callback"),
    (r"\b__a(enter|exit|iter|next)__\b", r"__\1__"),
    (r"\ba(close|closing|next|read|iter_raw)\b", r"\1"),
    (r"Async(?=[A-Z])|(?<![a-z])async_", ""),
]


def to_blocking(source: str) -> str:
    for pattern, replacement in TO_BLOCKING:
        source = re.sub(pattern, replacement, source)
    return source


def snake_case(name: str) -> str:
    return re.sub(r"[A-Z]", lambda capital: "_" + capital[0].lower(), name)


def annotation(schema: Json, prefix: str = "") -> str:
    if "$ref" in schema:
        return prefix + name_of(schema)
    if "oneOf" in schema:
        return " | ".join(annotation(each, prefix) for each in schema["oneOf"])
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        literal = f"Literal[{', '.join(json.dumps(value) for value in values if value is not None)}]"
        return f"{literal} | None" if None in values else literal
    if isinstance(kind := schema.get("type"), list):
        return " | ".join(annotation(schema | {"type": each}, prefix) for each in kind)
    if kind == "array":
        return f"list[{annotation(schema['items'], prefix)}]"
    if kind == "object" and isinstance(schema.get("additionalProperties"), dict):
        return f"dict[str, {annotation(schema['additionalProperties'], prefix)}]"
    return SCALARS[kind] if kind else "Any"


def docstring(text: str, indent: int) -> str:
    if not text:
        return ""
    margin = " " * indent
    return textwrap.fill(f'"""{text}"""', 116, initial_indent=margin, subsequent_indent=margin) + "\n"


def types_module(description: Description) -> str:
    classes, aliases = "", ""
    for name, schema in description.schemas.items():
        if "properties" not in schema:
            aliases += f"{name} = {annotation(schema)}\n{docstring(schema.get('description', ''), 0)}"
            continue
        classes += f"class {name}(TypedDict):\n{docstring(schema.get('description', ''), 4)}"
        for key, field in schema["properties"].items():
            kind = annotation(field) if key in schema.get("required", []) else f"NotRequired[{annotation(field)}]"
            classes += f"    {key}: {kind}\n{docstring(field.get('description', ''), 4)}"
    return (
        '"""The requests and replies of the REST API. Replies may gain fields, and enums may gain values."""\n'
        "from __future__ import annotations\n"
        f"from typing import Any, Literal, NotRequired, TypedDict\n{classes}{aliases}"
    )


def errors_module(description: Description) -> str:
    bases = re.findall(r"^class (\w+)", (PACKAGE / "_base_errors.py").read_text(), re.MULTILINE)
    text = '"""Every error of this package, with a class for each code of the API."""\nimport builtins\n'
    text += "".join(f"from ._base_errors import {name} as {name}\n" for name in bases)
    for code in description.error_codes:
        name = error_class(code)
        text += f"class {name}(ApiError{f', builtins.{name}' if code in BUILT_IN_ERRORS else ''}):\n"
        text += docstring(f"The code `{code}`.", 4)
    pairs = "".join(f'"{code}": {error_class(code)},' for code in description.error_codes)
    return f"{text}BY_CODE: dict[str, type[ApiError]] = {{{pairs}}}\n"


def method_source(method: Method) -> str:
    parameters = ["self", *(f"{each['name']}: {annotation(each['schema'])}" for each in method.path_parameters)]
    parameters += ["content: Content"] if method.takes_bytes else []
    keywords = [
        f"{each['name']}: {annotation(each['schema'])}{'' if each.get('required') else ' | None = None'}"
        for each in method.query
    ]
    keywords += ["idempotency_key: str | None = None"] if method.takes_idempotency_key else []
    # A body may have a field with the same name as a part of the path.
    parameters += ["/"] if len(parameters) > 1 else []
    parameters += ["*", *keywords] if keywords else []
    parameters += [f"**body: Unpack[types.{method.body}]"] if method.body else []

    path = re.sub(r"\{(\w+)\}", r"{segment(\1)}", method.path)
    arguments = [f'"{method.verb}"', f'f"{path}"' if method.path_parameters else f'"{path}"']
    query = [f'"{each["name"]}": {each["name"]}' for each in method.query]
    query += [f'"{name}": {value}' for name, value in method.fixed_query.items()]
    arguments += [f"{{{', '.join(query)}}}"] if query else []
    if method.body:
        arguments += [f"json={{**body, {json.dumps(method.fixed_body)[1:]}" if method.fixed_body else "json=body"]
    arguments += ["content=content"] if method.takes_bytes else []
    if method.takes_idempotency_key:
        # A command's own id does the same, and costs the daemon no write.
        made = '(None if "id" in body else str(uuid.uuid4()))' if method.body == "Exec" else "str(uuid.uuid4())"
        arguments += [f"idempotency_key=idempotency_key or {made}"]
    if not method.is_repeatable:
        has_offset = any(each["name"] == "offset" for each in method.query)
        arguments += [f"is_repeatable={'offset is not None' if has_offset else False}"]
    call = f"self.transport.{method.reader}(Call({', '.join(arguments)}))"

    result = " | ".join(annotation(each, "types.") for each in method.results)
    if method.reader in ("items", "lines", "chunks"):
        prefix, result, body = "", f"AsyncGenerator[{result or 'bytes'}, None]", f"return {call}"
    elif method.reader == "json":
        prefix, body = "async ", f'return cast("{result}", await {call})' if result else f"await {call}"
    else:
        prefix, result, body = "async ", "str" if method.reader == "text" else "AsyncTunnel", f"return await {call}"
    signature = f"{prefix}def {snake_case(method.name)}({', '.join(parameters)}) -> {result or None}"
    return f"    {signature}:\n{docstring(method.summary, 8)}        {body}\n"


def api_module(description: Description) -> str:
    return (
        '"""A method for each route of the REST API. A list is read page by page as it is iterated."""\n'
        "import uuid\n"
        "from collections.abc import AsyncGenerator\n"
        "from typing import Any, Literal, Unpack, cast\n"
        "from .. import types\n"
        "from .._calls import Call, Content, segment\n"
        "from .transport import AsyncTransport, AsyncTunnel\n"
        "class AsyncApi:\n"
        "    def __init__(self, transport: AsyncTransport) -> None:\n"
        "        self.transport = transport\n"
    ) + "".join(map(method_source, description.methods))


def formatted(path: Path, source: str) -> str:
    text = f"# {NOTICE}\n{source}"
    for step in (["check", "--select=I", "--fix", "--quiet"], ["format"]):
        command = [sys.executable, "-m", "ruff", *step, "--stdin-filename", str(path)]
        text = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True, cwd=ROOT).stdout
    return text


def files(description: Description) -> dict[Path, str]:
    asynchronous = {path.name: path.read_text() for path in (PACKAGE / "_async").glob("*.py")}
    asynchronous["api.py"] = api_module(description)
    sources = {PACKAGE / "_sync" / name: to_blocking(source) for name, source in asynchronous.items()} | {
        PACKAGE / "_sync/__init__.py": '"""The blocking twins of the classes in `_async`."""\n',
        PACKAGE / "_async/api.py": asynchronous["api.py"],
        PACKAGE / "types.py": types_module(description),
        PACKAGE / "errors.py": errors_module(description),
    }
    return {path: formatted(path, source) for path, source in sources.items()}
