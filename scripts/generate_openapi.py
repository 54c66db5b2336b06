"""Writes src/api/openapi.json from the routes, structs and comments in src/api/. With --check, it only compares."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SOURCE = Path(__file__).resolve().parents[1] / "src"
# The API also shows some types of these folders as they are.
HEADERS = ["api/*.h", "model/*.h", "policy/**/*.h", "base/error.h"]
COMMENT = r"((?:^ *//.*\n)*)"

STRING: Json = {"type": "string"}
INTEGER: Json = {"type": "integer"}
BUILT_IN: Json = {
    "std::string": STRING,
    "bool": {"type": "boolean"},
    "Time": STRING | {"format": "date-time"},
    "StringMap": {"type": "object", "additionalProperties": STRING},
    "json::value": {},
    "json::object": {"type": "object"},
} | dict.fromkeys(["int", "size_t", "int64_t", "uint16_t", "uint32_t", "uint64_t"], INTEGER)
# These types travel as text.
RULES: Json = {
    "policy::Rule": {
        "name": "Rule",
        "description": "`[METHODS ]HOST[:PORT][/PATH]`, `GIT-FETCH HOST/REPOSITORY`, "
        "`GIT-PUSH HOST/REPOSITORY[#REFS]`, `GIT-DELETE HOST/REPOSITORY[#REFS]`, `tls://HOST[:PORT]`, "
        "`tcp://HOST:PORT` or `CIDR[:PORT]`",
        "examples": ["api.github.com", "GET,HEAD *.example.com/repos/**"],
    },
    "policy::Entry": {
        "name": "RuleOrPreset",
        "description": "A rule, or one of the presets `@apt`, `@pip` and `@npm`.",
    },
}
BINARY: Json = {"schema": STRING | {"format": "binary"}}
RAW_CONTENT: Json = {
    "None": {},
    "Bytes": {"application/octet-stream": BINARY},
    "Tar": {"application/x-tar": BINARY},
    "Toml": {"application/toml": {"schema": STRING}},
    "Text": {"text/plain": {"schema": STRING}},
}
PATH_PARAMETERS: Json = {
    "id": {"description": "The sandbox's id or name."},
    "snapshot": {"description": "The snapshot's id or name."},
    "template": {"description": "The template's name, with `/` escaped."},
    "port": {"schema": INTEGER | {"minimum": 1, "maximum": 65535}},
}
PAGE_PARAMETERS: list[Json] = [
    {"name": "after", "in": "query", "schema": STRING, "description": "The `next` of the page before."},
    {"name": "limit", "in": "query", "schema": INTEGER | {"minimum": 1, "maximum": 1000, "default": 100}},
]
IDEMPOTENCY_KEY: Json = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": STRING | {"maxLength": 255},
    "description": "For a day, a request with the same key and content gets the first one's result, and is not carried "
    "out again.",
}
INFO: Json = {
    "title": "Airlock",
    "version": "1",
    "description": "Over TCP a call needs an API key whose role is at least the operation's `x-role`: read, use, "
    "admin or operator. The Unix socket needs none. Its callers are the operator, who chooses a project with the "
    "header `Airlock-Project`. Unknown fields and parameters are refused; replies may gain fields, and their enums may "
    "gain values.",
    "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
}


def read_comment(comment: str) -> Json:
    """Its text is the description, and a JSON object at its end has further keywords."""
    text = " ".join(line.strip().removeprefix("//").strip() for line in comment.splitlines())
    text, brace, keywords = text.partition('{"')
    return ({"description": text.strip()} if text.strip() else {}) | (json.loads(brace + keywords) if brace else {})


def split_template(cpp_type: str) -> tuple[str, list[str]]:
    """From "A<B<C>, D>" to ("A", ["B<C>", "D"])."""
    name, _, rest = " ".join(cpp_type.split()).partition("<")
    arguments, depth = [""], 0
    for character in rest[:-1]:
        depth += (character == "<") - (character == ">")
        if character == "," and depth == 0:
            arguments.append("")
        else:
            arguments[-1] += character
    return name, [argument.strip() for argument in arguments if argument]


def read_literal(initializer: str) -> Any:
    enumerator = re.fullmatch(r"[\w:]+::(\w+?)_?", initializer)
    return enumerator[1] if enumerator else json.loads(initializer.replace("'", ""))


@dataclass
class Declaration:
    """A struct, an enum or an alias. `text` is its body, its enumerators or the type that it stands for."""

    kind: str
    namespace: str
    name: str
    comment: str
    text: str
    bases: str = ""
    listed_members: str = ""  # As BOOST_DESCRIBE_STRUCT has them.


def read_declarations(header: str) -> Iterator[Declaration]:
    namespace = re.findall(r"^namespace airlock:*(\w*)", header, re.MULTILINE)[0]
    pattern = COMMENT + r"^struct (\w+)(?: : ([^{]+))? \{(|\n(?:.*\n)*?)\};"
    for comment, name, bases, body in re.findall(pattern, header, re.MULTILINE):
        listed = re.search(rf"BOOST_DESCRIBE_\w+\({name},\s*\([^)]*\),\s*\(([^)]*)\)", header)
        yield Declaration("struct", namespace, name, comment, body, bases, listed[1] if listed else "")
    for kind, pattern in [
        ("enum", r"^BOOST_DEFINE_FIXED_ENUM_CLASS\((\w+), \w+,([^)]*)\)"),
        ("alias", r"^using (\w+) =\s*([^;]*);"),
    ]:
        for comment, name, text in re.findall(COMMENT + pattern, header, re.MULTILINE):
            yield Declaration(kind, namespace, name, comment, text)


class Schemas:
    """Turns C++ types into schemas. A struct that any request has is described as requests need it."""

    def __init__(self) -> None:
        headers = [file.read_text() for pattern in HEADERS for file in sorted(SOURCE.glob(pattern))]
        self.declarations = {
            f"{each.namespace}::{each.name}".removeprefix("::"): each
            for header in headers
            for each in read_declarations(header)
        }
        self.components: Json = {}

    def find(self, name: str, namespace: str) -> Declaration:
        return self.declarations.get(f"{namespace}::{name}") or self.declarations[name]

    def reference(self, schema: Json, name: str) -> Json:
        name = schema.pop("name", name)
        self.components.setdefault(name, schema)
        return {"$ref": f"#/components/schemas/{name}"}

    def of(self, cpp_type: str, *, is_request: bool, namespace: str = "api") -> Json:
        name, arguments = split_template(cpp_type)
        inner = [self.of(argument, is_request=is_request, namespace=namespace) for argument in arguments]
        match name:
            case "Name":
                return inner[0]
            case "IfPresent":
                return inner[0] | {"may_be_absent": True}
            case "std::optional" if "type" in inner[0]:
                null = {"enum": [*inner[0]["enum"], None]} if "enum" in inner[0] else {}
                return inner[0] | {"type": [inner[0]["type"], "null"]} | null
            case "std::optional":
                return {"oneOf": [inner[0], {"type": "null"}]}
            case "std::variant":
                return {"oneOf": inner}
            case "std::vector":
                return {"type": "array", "items": inner[0]}
            case "std::map":
                return {"type": "object", "additionalProperties": inner[1]}
            case "List":
                page = self.find("List", "api")
                body = page.text.replace("<Item>", f"<{arguments[0]}>")
                title = self.find(arguments[0], namespace).name + "List"
                return self.of_declaration(replace(page, name=title, text=body), is_request=False)
        if name in BUILT_IN:
            return dict(BUILT_IN[name])
        if rule := RULES.get(name) or RULES.get(f"{namespace}::{name}"):
            return self.reference(STRING | rule, name)
        return self.of_declaration(self.find(name, namespace), is_request=is_request)

    def of_declaration(self, declared: Declaration, *, is_request: bool) -> Json:
        keywords = read_comment(declared.comment)
        if declared.kind == "enum":
            # Elsewhere, an enum's comment is not written for the API's users.
            keywords = keywords if declared.namespace == "api" else {}
            return STRING | {"enum": [word.rstrip("_") for word in re.findall(r"\w+", declared.text)]} | keywords
        if declared.kind == "alias":
            schema = self.of(declared.text, is_request=is_request, namespace=declared.namespace) | keywords
            return self.reference(schema, declared.name) if declared.text.startswith("std::variant") else schema
        properties = dict(self.fields_of(declared, is_request=is_request))
        optional = [name for name, schema in properties.items() if schema.pop("may_be_absent", False)]
        optional += keywords.pop("optional", [])
        required = [name for name in properties if name not in optional]
        shape: Json = {"additionalProperties": False} if is_request else {"required": required}
        return self.reference({"type": "object"} | keywords | shape | {"properties": properties}, declared.name)

    def fields_of(self, struct: Declaration, *, is_request: bool) -> Iterator[tuple[str, Json]]:
        for base in re.findall(r"[\w:]+", struct.bases):
            yield from self.fields_of(self.find(base, struct.namespace), is_request=is_request)
        pattern = COMMENT + r"^  ([\w:<>, ]+) (\w+)(?: = ([^;]+))?;( *//.*)?$"
        members = re.findall(pattern, struct.text, re.MULTILINE)
        if {member[2] for member in members} != set(re.findall(r"\w+", struct.listed_members)):
            raise ValueError(f"cannot read the members that BOOST_DESCRIBE_STRUCT lists for {struct.name}")
        for above, cpp_type, name, initializer, beside in members:
            schema = self.of(cpp_type, is_request=is_request, namespace=struct.namespace)
            keywords = read_comment(above + beside)
            if initializer and is_request and "default" not in keywords:
                schema["default"] = read_literal(initializer)
            elif initializer and cpp_type == "std::string":
                schema["const"] = read_literal(initializer)
            yield name.rstrip("_"), schema | keywords

    def content_of(self, cpp_type: str, *, is_request: bool) -> Json:
        name, arguments = split_template(cpp_type)
        if name == "Either":
            first, second = (self.content_of(argument, is_request=is_request) for argument in arguments)
            return first | second
        if name in RAW_CONTENT:
            return dict(RAW_CONTENT[name])
        return {"application/json": {"schema": self.of(cpp_type, is_request=is_request)}}


def query_parameters(schemas: Schemas, query: str) -> Iterator[Json]:
    if query == "None":
        return
    for name, schema in schemas.fields_of(schemas.find(query, "api"), is_request=True):
        # A query has no null.
        if isinstance(schema["type"], list):
            schema["type"] = schema["type"][0]
        if "enum" in schema:
            schema["enum"] = [value for value in schema["enum"] if value is not None]
        outside = {word: schema.pop(word) for word in ("description", "required") if word in schema}
        yield {"name": name, "in": "query", "schema": schema} | outside


def responses_of(schemas: Schemas, replies: list[str], descriptions: dict[str, str]) -> Json:
    responses: Json = {}
    for kind, arguments in map(split_template, replies):
        status = arguments[0] if kind == "Reply" else "200"
        if kind == "Lines":
            content = {"application/x-ndjson": {"schema": schemas.of(arguments[0], is_request=False)}}
        else:
            body = f"List<{arguments[0]}>" if kind == "Pages" else [*arguments, "None"][1]
            content = schemas.content_of(body, is_request=False)
        response = responses.setdefault(status, {"description": descriptions.get(status, "Success.")})
        if content:
            response["content"] = response.get("content", {}) | content
    return responses | {"default": {"$ref": "#/components/responses/Error"}}


def operation_of(schemas: Schemas, comment: str, types: str, name: str, path: str, role: str) -> Json:
    query, body, *replies = split_template(types)[1]
    keywords = read_comment(comment)
    text, *notes = re.split(r" (\d{3}): ", keywords.pop("description"))
    summary, _, details = text.partition(". ")
    parameters = [
        {"name": word, "in": "path", "required": True, "schema": STRING} | PATH_PARAMETERS.get(word, {})
        for word in re.findall(r"\{(\w+)\}", path)
    ]
    parameters += query_parameters(schemas, query)
    parameters += PAGE_PARAMETERS if replies[0].startswith("Pages") else []
    parameters += [IDEMPOTENCY_KEY] if keywords.pop("takes_idempotency_key", False) else []
    content = schemas.content_of(body, is_request=True)
    operation = {
        "operationId": name[0].lower() + name[1:],
        "summary": summary.removesuffix("."),
        "description": details,
        "x-role": role.removeprefix("Role::").rstrip("_").replace("std::nullopt", "none"),
        "parameters": parameters,
        "requestBody": content and {"content": content},
        "responses": responses_of(schemas, replies, dict(zip(notes[::2], notes[1::2], strict=True))),
    }
    security: Json = {"security": []} if role == "std::nullopt" else {}
    return {word: value for word, value in operation.items() if value} | security | keywords


def make_document() -> Json:
    header = (SOURCE / "api/routes.h").read_text()
    pattern = COMMENT + r'^inline constexpr (Route<[^{]*>)\s+k(\w+)\{\s*"(\w+)",\s*"([^"]+)",\s*([\w:]+)\};'
    routes = re.findall(pattern, header, re.MULTILINE)
    if len(routes) != header.count("inline constexpr"):
        raise ValueError("api/routes.h has a route in a form that this script cannot read")
    schemas = Schemas()
    # Requests come first, since a struct keeps the first schema that it is given.
    for _, types, *_ in routes:
        schemas.content_of(split_template(types)[1][1], is_request=True)
    paths: Json = {}
    for comment, types, name, method, path, role in routes:
        paths.setdefault(path, {})[method.lower()] = operation_of(schemas, comment, types, name, path, role)
    error = {"description": "An error.", "content": schemas.content_of("ErrorBody", is_request=False)}
    components = {
        "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        "responses": {"Error": error},
        "schemas": dict(sorted(schemas.components.items())),
    }
    return {"openapi": "3.1.0", "info": INFO, "security": [{"key": []}], "paths": paths, "components": components}


def main() -> int:
    file, text = SOURCE / "api/openapi.json", json.dumps(make_document(), indent=1) + "\n"
    if sys.argv[1:] != ["--check"]:
        file.write_text(text)
    elif file.read_text() != text:
        print("src/api/openapi.json is out of date: run python3 scripts/generate_openapi.py", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
