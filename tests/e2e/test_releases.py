"""What each release stored still opens, and what it offered is still there. tests/lab/release.py records a release."""

import copy
import functools
import json
import lzma
import operator
import shutil
import tarfile

import pytest

from lab.airlock import ROOT, Airlock
from lab.release import AWS_KEYS, command_words
from support import Sandbox, fake_guest_of

pytestmark = pytest.mark.host_only

RELEASES = sorted((ROOT / "tests/releases").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
# Each has its upgrade step in the changelog.
ANNOUNCED_BREAKS = {"0.1.0": ["get /v1/sandboxes.200 application/json.items[]: what is required"]}
BYTES = {"type": "string", "format": "binary"}
ROLES = ["none", "read", "use", "admin", "operator"]


def narrowed(new, old):
    """`new` without the fields that it has gained."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: narrowed(value, old[name]) for name, value in new.items() if name in old}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [narrowed(*pair) for pair in zip(new, old, strict=True)]
    return new


def check_layers_volumes_and_aws_keys(team, world):
    reader = Sandbox(team, "--template", "layered", "--volume", "data:/data:ro")
    assert [reader.read(path) for path in ("/from-image", "/from-layer", "/data/note")] == [
        "image\n",
        "layer\n",
        "volume",
    ]
    signing = '--aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    assert Sandbox(team, "--secret", "S3").curl(f"{signing} https://api.example.com/")[0] == 200
    assert f"Credential={AWS_KEYS['access_key_id']}/" in world.shared.requests[-1].headers["Authorization"]


@each_release
def test_its_state_folder_opens_whole(release, world, tmp_path):
    stored = json.loads((release / "state.json").read_text())
    airlock = Airlock(tmp_path / "home")
    airlock(
        "restore", "-", "--no-storage-pool", input=lzma.decompress((release / "state.tar.xz").read_bytes()), text=False
    )
    airlock.set_up()
    airlock.serve(*world.serve_flags(), "--listen", "127.0.0.1:7700")
    try:
        for path, then in stored["replies"].items():
            assert narrowed(airlock.request("GET", path, Airlock_Project="team")[1], then) == then
        team = airlock.with_key()
        team.env["AIRLOCK_API_KEY"] = stored["keys"]["read"]
        assert "role 'use'" in team.attempt("create").stderr
        team.env["AIRLOCK_API_KEY"] = stored["keys"]["admin"]

        # Its manifest is understood. Its memory was too large to keep here, and its disk boots without that.
        assert "its file 'initramfs' is missing" in team.attempt("resume", "box").stderr
        team("resume", "--cold", "box")
        box, twin = Sandbox(team, existing="box"), Sandbox(team, "--template", "saved", "--cold")
        assert [box.read("/from-disk"), twin.read("/from-disk")] == ["sandbox", "snapshot"]
        assert Sandbox(team, "--template", "tiny").read("/from-image") == "image\n"

        user = Sandbox(team, "--policy", "reader", "--secret", "TOKEN", "--allow", "*")
        assert user.curl('-H "X-Token: $TOKEN" https://api.example.com/')[0] == 200
        assert world.shared.requests[-1].headers["X-Token"] == stored["secret"]
        assert "the project's ceiling" in user.curl("https://evil.example.net/")[1]
        if release.name != "0.1.0":
            check_layers_volumes_and_aws_keys(team, world)
    finally:
        airlock.close()
        shutil.rmtree(airlock.home)


@pytest.mark.parametrize(
    "backup", sorted(ROOT.glob("tests/releases/*/cluster.tar.xz")), ids=lambda path: path.parent.name
)
def test_its_cluster_opens_whole(backup, make_cluster, postgres, minio, tmp_path):
    with tarfile.open(backup) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    cluster, expected = make_cluster(), json.loads(files.pop("expected.json"))
    cluster.key_file.write_bytes(files.pop("master.key"))
    (tmp_path / "dump").write_bytes(files.pop("database.sql"))
    postgres.run("psql", "-X", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump", postgres.url(cluster.database))
    for name, content in files.items():
        minio.write(cluster.prefix + name.removeprefix("bucket"), content)

    host = cluster.add("b")
    for path, then in expected["replies"].items():
        assert narrowed(host.request("GET", path)[1], then) == then
    client = host.client_with(expected["key"])
    box, twin = Sandbox(client, existing="box"), Sandbox(client, "--template", "saved")
    assert [box.read("/dev/shm/thought"), twin.read("/dev/shm/thought")] == ["sandbox", "snapshot"]
    assert fake_guest_of(host, Sandbox(host, "--secret", "TOKEN"))["secret_values"] == [expected["secret"]]
    assert Sandbox(client, "--volume", "data:/data:ro").read("/data/note") == "volume"


@each_release
def test_its_commands_and_options_are_all_still_there(release, tmp_path):
    assert set((release / "commands.txt").read_text().splitlines()) - command_words(Airlock(tmp_path)) == set()


def resolved(value, document):
    if isinstance(value, list):
        return [resolved(item, document) for item in value]
    if not isinstance(value, dict):
        return value
    if "$ref" in value:
        target = functools.reduce(operator.getitem, value["$ref"].split("/")[1:], document)
        return resolved(target | {key: item for key, item in value.items() if key != "$ref"}, document)
    return flattened({key: resolved(item, document) for key, item in value.items()})


def flattened(schema):
    """One way to write a schema that can be written in several."""
    parts = schema.pop("allOf", [])
    if parts:
        properties = {name: field for part in parts for name, field in part["properties"].items()}
        return {"type": "object", "properties": properties, "required": [n for p in parts for n in p["required"]]}
    if schema.get("oneOf", [])[1:] == [{"type": "null"}]:
        return schema["oneOf"][0] | {"type": [schema["oneOf"][0]["type"], "null"]}
    if "const" in schema:
        schema["enum"] = [schema.pop("const")]
    if "enum" in schema and "type" not in schema:
        names = {str: "string", bool: "boolean", type(None): "null"}
        schema["type"] = list({names[type(value)] for value in schema["enum"]})
    return schema


def as_set(value):
    return {json.dumps(item) for item in (value if isinstance(value, list) else [value])}


def schema_breaks(old, new, where, is_request):
    """A request may accept more than it did, and a reply may promise more."""
    wide, narrow = (new, old) if is_request else (old, new)
    if "type" in wide and not as_set(narrow.get("type")) <= as_set(wide["type"]):
        yield f"{where}: its type"
    if not set(wide.get("required", [])) <= set(narrow.get("required", [])):
        yield f"{where}: what is required"
    if "enum" in new and not as_set(old.get("enum", "anything" if is_request else [])) <= as_set(new["enum"]):
        yield f"{where}: its values"
    for word in ("default", "format", "pattern"):
        if old.get(word) != new.get(word) and (word in old or (is_request and word != "default")):
            yield f"{where}: its {word}"
    for word in wide:
        sign = {"min": -1, "max": 1}.get(word[:3])
        if sign and (word not in narrow or sign * narrow[word] > sign * wide[word]):
            yield f"{where}: its {word}"
    for name, part in old.get("properties", {}).items():
        if name not in new.get("properties", {}):
            yield f"{where}.{name} is gone"
        else:
            yield from schema_breaks(part, new["properties"][name], f"{where}.{name}", is_request)
    for word in ("items", "additionalProperties"):
        if isinstance(old.get(word), dict):
            yield from schema_breaks(old[word], new.get(word) or {}, f"{where}[]", is_request)
    for word in ("oneOf", "anyOf"):
        for part in old.get(word, []):
            if all(any(schema_breaks(part, other, where, is_request)) for other in new.get(word, [])):
                yield f"{where}: a part of its {word}"


def as_schemas(operation):
    """All that it takes and gives, as one object of each."""
    parameters = {f"{each['in']} {each['name']}": each for each in operation.get("parameters", [])}
    bodies = operation.get("requestBody", {}).get("content", {})
    takes = {
        "properties": {name: part.get("schema", BYTES) for name, part in (parameters | bodies).items()},
        "required": [name for name, part in parameters.items() if part.get("required")],
    }
    gives = {
        f"{status} {kind}": part.get("schema", {})
        for status, reply in operation["responses"].items()
        for kind, part in reply.get("content", {"nothing": {}}).items()
    }
    return takes, {"properties": gives}


def breaks(old, new):
    now = resolved(new["paths"], new)
    for path, item in resolved(old["paths"], old).items():
        for method, before in item.items():
            after, where = now.get(path, {}).get(method), f"{method} {path}"
            if not after or after["operationId"] != before["operationId"]:
                yield f"{where} is gone"
                continue
            if ROLES.index(after["x-role"]) > ROLES.index(before["x-role"]):
                yield f"{where}: its role"
            for *pair, is_request in zip(as_schemas(before), as_schemas(after), (True, False), strict=True):
                yield from schema_breaks(*pair, where, is_request)


@each_release
def test_the_api_has_only_grown_but_for_what_the_changelog_announces(release):
    old, new = (json.loads((folder / "openapi.json").read_text()) for folder in (release, ROOT / "src/api"))
    assert list(breaks(old, new)) == ANNOUNCED_BREAKS.get(release.name, [])


@pytest.mark.parametrize(
    ("change", "is_break"),
    [
        (lambda paths, _: paths.pop("/v1/stats"), True),
        (lambda paths, _: paths["/v1/stats"]["get"].update({"x-role": "use"}), True),
        (lambda paths, _: paths["/v1/stats"]["get"]["parameters"].pop(), True),
        (lambda paths, _: paths["/v1/keys"]["post"]["responses"].pop("201"), True),
        (lambda _, schemas: schemas["Exec"]["properties"].pop("workdir"), True),
        (lambda _, schemas: schemas["Exec"]["required"].append("user"), True),
        (lambda _, schemas: schemas["Exec"]["properties"]["mode"]["enum"].pop(), True),
        (lambda _, schemas: schemas["Exec"]["properties"]["user"].update(maxLength=8), True),
        (lambda _, schemas: schemas["Sandbox"]["required"].remove("id"), True),
        (lambda _, schemas: schemas["Sandbox"]["properties"]["id"].update(type=["string", "null"]), True),
        (lambda paths, _: paths.update({"/v1/more": paths["/v1/stats"]}), False),
        (lambda _, schemas: schemas["Exec"]["properties"].update(more={"type": "string"}), False),
        (lambda _, schemas: schemas["Error"]["properties"]["code"]["enum"].append("more"), False),
    ],
)
def test_that_check_tells_a_break_from_an_addition(change, is_break):
    old = json.loads((RELEASES[0] / "openapi.json").read_text())
    new = copy.deepcopy(old)
    change(new["paths"], new["components"]["schemas"])
    assert any(breaks(old, new)) == is_break
