"""Each kind of secret from a real guest, with quick clients. test_real_sdks.py has the providers' own SDKs."""

import json
import os

import pytest

from lab.payload import place, place_libraries
from support import OWN_ROOT, Sandbox, eventually, found_in_files, found_in_memory

pytestmark = [pytest.mark.host_only, pytest.mark.small_trust_store]

SIGNED = '--aws-sigv4 aws:amz:us-east-1:s3 -u "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'


@pytest.fixture(scope="module")
def client(airlock, database, tmp_path_factory):
    """A sandbox that has psql."""
    payload = tmp_path_factory.mktemp("psql")
    place(database.server.programs / "psql", payload / "usr/local/bin/psql")
    place_libraries(database.server.programs / "psql", payload)
    for library in payload.glob("usr/lib/*/lib[cm].so*"):
        library.unlink()
    sandbox = Sandbox(airlock)
    sandbox.lend(payload)
    return sandbox


def bind(sandbox, name, kind, rule, value, *options):
    sandbox.airlock("secret", "set", name, "--kind", kind, "--for", rule, *options, input=value)
    sandbox.policy("--secret", name)


def test_aws_keys_sign_only_within_their_rules(client, object_store):
    bind(client, "S3", "aws", f"{object_store.place}/work/**", json.dumps(object_store.keys))
    client.policy("--add", "--allow", object_store.place)
    work = f"{object_store.url}/work"
    assert client.curl(f"{SIGNED} -X PUT -d 'some text' '{work}/a%20b'")[0] == 200
    assert (object_store.read("a b"), client.audit("request")[-1]["secrets"]) == (b"some text", ["S3"])
    assert client.curl(f"{SIGNED} -r 2-5 '{work}/a%20b'") == (206, "me t")
    assert "InvalidAccessKeyId" in client.curl(f"{SIGNED} {object_store.url}/private/x")[1]
    assert "may not read" in client.curl(f"{SIGNED} -X PUT -H 'X-Amz-Copy-Source: private/x' {work}/copy")[1]
    presigned = "AWSAccessKeyId=$AWS_ACCESS_KEY_ID&Expires=9999999999"
    assert client.curl(f'"{work}/a%20b?{presigned}"') == (200, "some text")
    assert "cannot have '.'" in client.curl(f'--path-as-is -X DELETE "{work}/x/../a%20b?{presigned}"')[1]
    client.policy("--add", "--deny", f"GET {object_store.place}/work/hidden")
    assert "may not read" in client.curl(f"{SIGNED} -X PUT -H 'X-Amz-Copy-Source: work/hidden' {work}/copy")[1]
    strangers = [f"--aws-sigv4 aws:amz:us-east-1:s3 -u AKIA:mine {work}/x", f"'{work}/x?AWSAccessKeyId=AKIA&Expires=9'"]
    assert all("--allow-other-credentials" in client.curl(request)[1] for request in strangers)
    # A stored object is data, whatever its fields are called.
    document = '{"access_token": "0123456789abcdef0123456789"}'
    object_store.client.put_object(Bucket="work", Key="token", Body=document, ContentType="application/json")
    assert client.curl(f"{SIGNED} {work}/token") == (200, document)


@pytest.mark.slow
def test_temporary_aws_keys_come_from_a_credential_process(airlock, client, object_store, tmp_path):
    file = tmp_path / "keys.json"
    file.write_text(json.dumps(object_store.temporary_keys(seconds=4)))
    airlock("secret", "set", "ROLE", "--kind", "aws", "--for", object_store.place, "--from-command", f"cat {file}")
    client.policy("--secret", "ROLE")
    request = f"{SIGNED} -X PUT -d x {object_store.url}/work/by-role"
    eventually(lambda: "the secret ROLE has expired" in client.curl(request)[1])
    file.write_text(json.dumps(object_store.temporary_keys()))
    eventually(lambda: client.curl(request)[0] == 200)


def test_a_guests_own_calls_for_tokens_get_placeholders(client, provider, world):
    for name, kind, rule, value in [
        ("LOGIN", "oauth", "api.example.com", provider.oauth_login()),
        ("APP", "github-app", "api.github.com", provider.github_app()),
        ("GOOGLE", "gcp", "storage.googleapis.com", provider.google_key_file()),
    ]:
        client.airlock("secret", "set", name, "--kind", kind, "--for", rule, input=value)
    client.policy("--secret", "LOGIN", "--secret", "APP", "--secret", "GOOGLE")
    script = """
    use() { curl -sSf -H "Authorization: Bearer $(jq -r '.access_token // .token')" https://$1/me; echo; }
    curl -sSf -d grant_type=refresh_token -d refresh_token=$LOGIN https://auth.example.com/token | use api.example.com
    curl -sSf -X DELETE -H "Authorization: Bearer $APP" https://api.github.com/installation/token
    curl -sSf -X POST https://api.github.com/app/installations/42/access_tokens | use api.github.com
    curl -sSf $GCE_METADATA_HOST/computeMetadata/v1/instance/service-accounts/default/token | use storage.googleapis.com
    """
    output = client.sh(script)
    assert [line.split()[:2] for line in output.splitlines()] == [["welcome", "Bearer"]] * 3
    assert [token for token in provider.access_tokens if token in output] == []
    assert (len(provider.grants), [request.target for request in world.shared.requests[3:]]) == (3, ["/me"] * 3)
    assert client.curl("-d refresh_token=someone-elses https://auth.example.com/token")[0] == 403
    assert "metadata.airlock.internal" not in world.dns.queries


def test_psql_logs_in_as_the_stored_user_alone(airlock, client, database):
    bind(client, "DATABASE_URL", "postgres", database.place, database.login())
    query = "psql -XAtc 'SELECT current_user, current_database(), ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()'"
    verifying = f"PGSSLMODE=verify-full PGSSLROOTCERT={OWN_ROOT}"
    assert client.sh(f'PGSSLMODE=disable {query}; {verifying} {query} "$DATABASE_URL"') == "app|shop|t\n" * 2
    record = client.audit("connection")[-1]
    assert (record["protocol"], record["secrets"], record["tls"]) == ("postgres", ["DATABASE_URL"], True)
    for options, complaint in [
        ("-U airlock", "only for the user"),
        ("-d postgres", "only for the user"),
        ("replication=1", "copy every"),
    ]:
        assert complaint in client.attempt(f"PGSSLMODE=disable psql -c '' {options}").stderr
    database.sql(f"CREATE TABLE notes AS SELECT '<{database.password}>' AS note; GRANT SELECT ON notes TO app")
    assert client.sh("PGSSLMODE=disable psql -XAtc 'SELECT note FROM notes'").startswith("<airlock")

    for changes, expected in [
        ({"user": "old"}, "old|"),
        ({"user": "plain"}, "plain|"),
        ({"password": "a-wrong-password-1"}, "password authentication failed"),
        ({"ca_certificate": ""}, "certificate was refused"),
    ]:
        airlock("secret", "set", "DATABASE_URL", input=database.login(**changes))
        done = client.attempt(f"PGSSLMODE=disable PGUSER={changes.get('user', 'app')} {query}")
        assert expected in done.stdout + done.stderr


@pytest.mark.slow
def test_a_query_is_cancelled_and_a_removed_secret_ends_its_session(airlock, client, database):
    def start_sleeping():
        command = client.detach("exec psql -Xc 'SELECT pg_sleep(600)' 2>/root/complaint")
        eventually(lambda: database.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1")
        return command

    bind(client, "DATABASE_URL", "postgres", database.place, database.login())
    airlock("kill", "--signal", "INT", client.id, start_sleeping())
    eventually(lambda: "canceling statement due to user request" in client.read("/root/complaint"))
    start_sleeping()
    airlock("secret", "rm", "DATABASE_URL")
    eventually(lambda: "connection to server was lost" in client.read("/root/complaint"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can read a gateway's memory")
@pytest.mark.not_sanitized("a sanitizer's shadow memory is too large to read")
@pytest.mark.single_host("test_credentials.py of the cluster searches its hosts")
def test_no_real_credential_is_in_the_guest_or_the_logs_and_none_that_mints_is_in_the_gateway(
    airlock, client, provider, object_store, database
):
    role = object_store.temporary_keys()
    secrets = {
        "S3": ("aws", object_store.place, json.dumps(role)),
        "LOGIN": ("oauth", "api.example.com", provider.oauth_login(client_secret=provider.client_secret)),
        "APP": ("github-app", "api.github.com", provider.github_app()),
        "GOOGLE": ("gcp", "storage.googleapis.com", provider.google_key_file()),
        "DATABASE_URL": ("postgres", database.place, database.login()),
    }
    for name, (kind, rule, value) in secrets.items():
        airlock("secret", "set", name, "--kind", kind, "--for", rule, input=value)
    client.policy(*(f"--secret={name}" for name in secrets))
    client.sh(f"""
    {{
      curl -sSf {SIGNED} {object_store.url}/work
      PGSSLMODE=disable psql -Xc 'SELECT 1'
      for use in api.example.com:$LOGIN api.github.com:$APP storage.googleapis.com:$GOOGLE; do
        curl -sSf -H "Authorization: Bearer ${{use#*:}}" https://${{use%:*}}/me
      done
    }} >/root/replies""")
    used = [*provider.access_tokens, role["SecretAccessKey"], role["SessionToken"], database.password]
    everything = used + provider.long_lived_values()
    assert found_in_memory(everything, client.pid_of("airlock-gateway")) == set(used)
    placeholder = client.inspect()["secrets"][0]["placeholder"]
    airlock("suspend", client.id)
    places = [client.folder, airlock.home / "daemon.log", airlock.home / "audit", *airlock.home.glob("catalog*")]
    assert found_in_files([*everything, placeholder], *places) == {placeholder}
