"""Providers' own SDKs in a guest, as scripts/download-sdks pins them, with no settings beyond an endpoint."""

import hashlib
import json

import pytest

from lab import models
from lab.airlock import ROOT
from support import Sandbox, proc_field

pytestmark = [pytest.mark.real_sdks, pytest.mark.host_only]

SDKS = ROOT / "build/sdks"

BOTO3 = """
import io, boto3, botocore.config, requests
from boto3.s3.transfer import TransferConfig

def client(session=boto3, **options):
    return session.client("s3", config=botocore.config.Config(**options))

s3, data = client(), bytes(range(256)) * 45_000
s3.put_object(Bucket="work", Key="a folder/ü+&=.txt", Body=b"with a trailing checksum")
for name, signs in (("signed", True), ("unsigned", False)):
    plain = client(request_checksum_calculation="when_required", s3={"payload_signing_enabled": signs})
    plain.put_object(Bucket="work", Key=name, Body=name.encode())
s3.upload_fileobj(io.BytesIO(data), "work", "parts", Config=TransferConfig(5 << 20, multipart_chunksize=5 << 20))
copy = io.BytesIO()
s3.download_fileobj("work", "parts", copy)
assert copy.getvalue() == data
s3.copy_object(Bucket="work", Key="copy", CopySource="work/a folder/ü+&=.txt")
assert s3.list_objects_v2(Bucket="work", Prefix="a folder/")["KeyCount"] == 1

for version in (None, "s3v4"):
    presign = client(signature_version=version).generate_presigned_url
    place = {"Bucket": "work", "Key": f"presigned {version}"}
    requests.put(presign("put_object", place), data=b"by URL").raise_for_status()
    assert requests.get(presign("get_object", place)).content == b"by URL"

role = boto3.client("sts").assume_role(RoleArn="arn:minio:iam:::role/unused", RoleSessionName="guest")["Credentials"]
session = boto3.Session(role["AccessKeyId"], role["SecretAccessKey"], role["SessionToken"])
assumed = client(session, signature_version="s3v4")
assumed.put_object(Bucket="work", Key="by-role", Body=b"assumed")
assert requests.get(assumed.generate_presigned_url("get_object", {"Bucket": "work", "Key": "by-role"})).ok
assert "airlock_" in role["SecretAccessKey"] and "airlock_" in role["SessionToken"]
"""

JAVASCRIPT = """
const assert = require("node:assert");
const { Readable } = require("node:stream");
const { S3Client, PutObjectCommand, GetObjectCommand } = require("@aws-sdk/client-s3");
const { Upload } = require("@aws-sdk/lib-storage");
const { getSignedUrl } = require("@aws-sdk/s3-request-presigner");
(async () => {
  const client = new S3Client({ forcePathStyle: true });
  const place = (Key) => ({ Bucket: "work", Key });
  await client.send(new PutObjectCommand({ ...place("js/text (1)"), Body: "signed" }));
  const pieces = [Buffer.alloc(70000, "a"), Buffer.alloc(30000, "b")];
  const stream = { Body: Readable.from(pieces), ContentLength: 100000 };
  await client.send(new PutObjectCommand({ ...place("js/stream"), ...stream }));
  await new Upload({ client, params: { ...place("js/parts"), Body: Buffer.alloc(11 << 20, "c") } }).done();
  const read = new GetObjectCommand(place("js/text (1)"));
  assert.equal(await (await client.send(read)).Body.transformToString(), "signed");
  assert.equal(await (await fetch(await getSignedUrl(client, read))).text(), "signed");
})();
"""

MODEL_SDKS = """
import anthropic, openai
claude, gpt, chat = anthropic.Anthropic(), openai.OpenAI(), [{"role": "user", "content": "hello"}]
print(claude.messages.create(model="claude-lab", max_tokens=99, messages=chat).content[0].text)
with claude.messages.stream(model="claude-lab", max_tokens=99, messages=chat) as stream:
    print(stream.get_final_text())
print(gpt.chat.completions.create(model="gpt-whole", messages=chat).choices[0].message.content)
list(gpt.responses.create(model="gpt-responses", input=chat, stream=True))
for model, options in (("gpt-silent", {}), ("gpt-streamed", {"stream_options": {"include_usage": True}})):
    list(gpt.chat.completions.create(model=model, messages=chat, stream=True, **options))
try:
    while True:
        claude.messages.create(model="claude-more", max_tokens=99, messages=chat)
except anthropic.PermissionDeniedError as error:
    print(error.body["error"]["message"])
try:
    gpt.chat.completions.create(model="gpt-whole", messages=chat)
except openai.PermissionDeniedError as error:
    print(error.body["message"])
"""


@pytest.fixture(scope="module")
def guest(airlock, object_store):
    variables = {"PYTHONPATH": "/sdks/python", "NODE_PATH": "/sdks/node_modules", "AWS_ENDPOINT_URL": object_store.url}
    variables |= {"AWS_DEFAULT_REGION": "us-east-1", "AWS_REGION": "us-east-1"}
    sandbox = Sandbox(airlock, *(f"--env={name}={value}" for name, value in variables.items()))
    airlock("cp", SDKS, f"{sandbox.id}:/sdks", timeout=None)
    return sandbox


def bind(guest, name, kind, rule, value):
    guest.airlock("secret", "set", name, "--kind", kind, "--for", rule, input=value)
    guest.policy("--add", "--secret", name)


def run(guest, *command):
    return guest.airlock("exec", guest.id, "--", *command, timeout=1500)


def test_boto3(guest, object_store):
    bind(guest, "S3", "aws", object_store.place, json.dumps(object_store.keys))
    run(guest, "python3", "-c", BOTO3)
    stored = [object_store.read(key) for key in ("copy", "signed", "unsigned", "presigned None", "by-role")]
    assert stored == [b"with a trailing checksum", b"signed", b"unsigned", b"by URL", b"assumed"]
    assert object_store.read("parts") == bytes(range(256)) * 45_000


def test_the_javascript_sdk_of_aws_with_temporary_keys(guest, object_store):
    bind(guest, "S3", "aws", object_store.place, json.dumps(object_store.temporary_keys(3000)))
    run(guest, "node", "-e", JAVASCRIPT)
    assert (object_store.read("js/stream"), object_store.read("js/parts")) == (
        b"a" * 70000 + b"b" * 30000,
        b"c" * (11 << 20),
    )


@pytest.mark.not_sanitized("it measures the gateway's memory")
@pytest.mark.single_host("it measures the gateway's memory")
def test_an_upload_of_a_gigabyte_takes_no_memory_in_the_gateway(guest, object_store):
    bind(guest, "S3", "aws", object_store.place, json.dumps(object_store.keys))
    upload = "import boto3; boto3.client('s3').put_object(Bucket='work', Key='large', Body=open('/root/large', 'rb'))"
    guest.sh("truncate -s 1G /root/large")
    run(guest, "python3", "-c", upload)
    peak_mib = proc_field(guest.pid_of("airlock-gateway"), "status", "VmHWM") >> 10
    print(f"The gateway's peak was {peak_mib} MiB")
    head = object_store.client.head_object(Bucket="work", Key="large")
    assert (head["ETag"].strip('"'), peak_mib < 48) == (hashlib.md5(bytes(1 << 30)).hexdigest(), True)


def test_psycopg_copies_and_cancels(guest, database):
    bind(guest, "DATABASE_URL", "postgres", database.place, database.login())
    source = """
import os, threading, psycopg
for options in ({}, {"sslmode": "require", "sslnegotiation": "direct"}):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True, **options) as connection:
        connection.execute("CREATE TEMPORARY TABLE numbers (n int)")
        with connection.cursor().copy("COPY numbers FROM STDIN") as copy:
            copy.write("".join(f"{n}\\n" for n in range(20000)))
        print(len(connection.execute("SELECT n FROM numbers WHERE n >= %s", [0]).fetchall()))
        threading.Timer(3, connection.cancel_safe).start()
        try:
            connection.execute("SELECT pg_sleep(300)")
        except psycopg.errors.QueryCanceled:
            print("cancelled")
"""
    assert run(guest, "python3", "-c", source).split() == ["20000", "cancelled"] * 2


def test_google_auth_by_default_and_with_a_key_file_or_a_login_of_its_own(guest, provider):
    bind(guest, "GOOGLE", "gcp", "storage.googleapis.com", provider.google_key_file())
    bind(guest, "LOGIN", "oauth", "api.example.com", provider.oauth_login())
    guest.sh("openssl genrsa -out /root/stand-in.pem 2048")
    source = """
import os, google.auth
from google.auth.transport.requests import AuthorizedSession
from google.oauth2 import credentials, service_account
found, project = google.auth.default()
fields = {"client_email": "agent@acme-lab.example.com", "token_uri": "https://oauth2.googleapis.com/token"}
from_file = service_account.Credentials.from_service_account_info(
    fields | {"private_key": open("/root/stand-in.pem").read()}, scopes=["any"])
login = credentials.Credentials(None, os.environ["LOGIN"], None, "https://auth.example.com/token", "app", "none")
storage = "storage.googleapis.com"
for each, host in ((found, storage), (from_file, storage), (login, "api.example.com")):
    print(AuthorizedSession(each).get(f"https://{host}/me").status_code)
print(project, found.service_account_email)
"""
    assert run(guest, "python3", "-c", source).split() == ["200"] * 3 + ["acme-lab", "agent@acme-lab.example.com"]
    assert len(provider.grants) == 2


def test_the_sdks_of_anthropic_and_openai_are_counted_and_then_refused(airlock, guest, world):
    for name, host in (("ANTHROPIC_API_KEY", "api.anthropic.com"), ("OPENAI_API_KEY", "api.openai.com")):
        bind(guest, name, "token", host, "sk-the-real-key-0123456789")
    airlock("update", guest.id, "--token-budget", "250")
    *texts, first_refusal, second_refusal = run(guest, "python3", "-c", MODEL_SDKS).splitlines()
    assert (texts, "budget is spent" in first_refusal, "budget is spent" in second_refusal) == (
        [models.DONE] * 3,
        True,
        True,
    )
    used = {model: tuple(count.values()) for model, count in guest.inspect()["tokens"]["by_model"].items()}
    reported = {"claude-lab": (20, 11), "gpt-whole": (30, 12), "gpt-responses": (10, 10), "gpt-streamed": (30, 12)}
    assert (reported.items() <= used.items(), used["gpt-silent"][1] >= len(models.DONE) / 4) == (True, True), used
    assert sum(record["verdict"] == "denied" for record in guest.audit("request")) == 2
