"""The generated files of the TypeScript SDK."""

import json
import re
import textwrap
from pathlib import Path

from .description import NOTICE, ROOT, Description, Json, Method, error_class, name_of

FOLDER = ROOT / "sdk/typescript/src/generated"
SCALARS = {
    "string": "string",
    "integer": "number",
    "boolean": "boolean",
    "null": "null",
    "object": "Record<string, unknown>",
}


def annotation(schema: Json, prefix: str = "") -> str:
    if "$ref" in schema:
        # The name `Error` is taken.
        return prefix + re.sub(r"^Error$", "ErrorBody", name_of(schema))
    if "oneOf" in schema:
        return " | ".join(annotation(each, prefix) for each in schema["oneOf"])
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return " | ".join(map(json.dumps, values))
    if isinstance(kind := schema.get("type"), list):
        return " | ".join(annotation(schema | {"type": each}, prefix) for each in kind)
    if kind == "array":
        return f"{annotation(schema['items'], prefix)}[]"
    if kind == "object" and isinstance(schema.get("additionalProperties"), dict):
        return f"Record<string, {annotation(schema['additionalProperties'], prefix)}>"
    return SCALARS[kind] if kind else "unknown"


def comment(text: str, margin: str = "") -> str:
    lines = textwrap.wrap(text.replace("*/", "*\\/"), 110)
    if len(lines) < 2:
        return "".join(f"{margin}/** {line} */\n" for line in lines)
    return f"{margin}/**\n" + "".join(f"{margin} * {line}\n" for line in lines) + f"{margin} */\n"


def types_module(description: Description) -> str:
    text = "// The requests and replies of the REST API. Replies may gain fields, and enums may gain values.\n"
    for key, schema in description.schemas.items():
        name = annotation({"$ref": key})
        text += "\n" + comment(schema.get("description", ""))
        if "properties" not in schema:
            text += f"export type {name} = {annotation(schema)};\n"
            continue
        text += f"export interface {name} {{\n"
        for field_name, field in schema["properties"].items():
            mark = "" if field_name in schema.get("required", []) else "?"
            text += f"{comment(field.get('description', ''), '  ')}  {field_name}{mark}: {annotation(field)};\n"
        text += "}\n"
    return text


def errors_module(description: Description) -> str:
    text = '// A class for each error code of the API.\nimport { ApiError } from "../errors.js";\n\n'
    text += "".join(f"export class {error_class(code)} extends ApiError {{}}\n" for code in description.error_codes)
    pairs = "".join(f'  ["{code}", {error_class(code)}],\n' for code in description.error_codes)
    return f"{text}\nexport const errorsByCode = new Map<string, typeof ApiError>([\n{pairs}]);\n"


def method_source(description: Description, method: Method) -> str:
    parameters = [f"{each['name']}: {annotation(each['schema'])}" for each in method.path_parameters]
    path = re.sub(r"\{(\w+)\}", r"${segment(\1)}", method.path)
    fields = [f'method: "{method.verb}"', f"path: `{path}`" if method.path_parameters else f'path: "{path}"']
    if method.takes_bytes:
        parameters += ["content: Content"]
        fields += ["content"]
    if method.body:
        is_optional = not description.schemas[method.body].get("required")
        parameters += [f"body: types.{method.body}{' = {}' if is_optional else ''}"]
        fields += ['json: { ...body, mode: "stream" }' if method.fixed_body else "json: body"]

    options = [
        f"{each['name']}{'' if each.get('required') else '?'}: {annotation(each['schema'])}" for each in method.query
    ]
    options += ["idempotencyKey?: string"] if method.takes_idempotency_key else []
    options_type = f"{{ {'; '.join(options)} }} & CallOptions" if options else "CallOptions"
    parameters += [f"options: {options_type}{'' if any(each.get('required') for each in method.query) else ' = {}'}"]
    query = [f"{each['name']}: options.{each['name']}" for each in method.query]
    query += [f"{name}: true" for name in method.fixed_query]
    fields += [f"query: {{ {', '.join(query)} }}"] if query else []
    if method.takes_idempotency_key:
        # A command's own id does the same, and costs the daemon no write.
        made = "(body.id ? undefined : randomUUID())" if method.body == "Exec" else "randomUUID()"
        fields += [f"idempotencyKey: options.idempotencyKey ?? {made}"]
    if not method.is_repeatable:
        has_offset = any(each["name"] == "offset" for each in method.query)
        fields += [f"isRepeatable: {'options.offset !== undefined' if has_offset else 'false'}"]
    fields += ["signal: options.signal"]

    item = " | ".join(annotation(each, "types.") for each in method.results)
    result = {
        "json": f"Promise<{item or 'void'}>",
        "text": "Promise<string>",
        "upgrade": "Promise<Duplex>",
        "chunks": "AsyncGenerator<Uint8Array>",
    }.get(method.reader, f"AsyncGenerator<{item}>")
    return (
        f"\n{comment(method.summary, '  ')}  {method.name}(\n"
        + "".join(f"    {parameter},\n" for parameter in parameters)
        + f"  ): {result} {{\n    return this.transport.{method.reader}({{\n"
        + "".join(f"      {field},\n" for field in fields)
        + "    });\n  }\n"
    )


def api_module(description: Description) -> str:
    return (
        'import { randomUUID } from "node:crypto";\n'
        'import type { Duplex } from "node:stream";\n'
        'import { type CallOptions, type Content, segment } from "../calls.js";\n'
        'import type { Transport } from "../transport.js";\n'
        'import type * as types from "./types.js";\n\n'
        "/** A method for each route of the REST API. A list is read page by page as it is iterated. */\n"
        "export class Api {\n"
        "  constructor(readonly transport: Transport) {}\n"
        + "".join(method_source(description, method) for method in description.methods)
        + "}\n"
    )


def files(description: Description) -> dict[Path, str]:
    modules = {"types.ts": types_module, "errors.ts": errors_module, "api.ts": api_module}
    return {FOLDER / name: f"// {NOTICE}\n{module(description)}" for name, module in modules.items()}
