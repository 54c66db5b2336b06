"""Forks on two hosts share one login and one budget."""

import json
import threading
import time

import pytest

from lab import models
from support import SMALL_TRUST_STORE, Sandbox, eventually, fake_guest_of, found_in_files, on_each, through


def ten_forks_on_two_hosts(cluster, *options):
    """Returns each fork as it is used through its own host."""
    parent = Sandbox(cluster.hosts["a"], "--memory", "256M", *SMALL_TRUST_STORE, *options)
    forks = [through(cluster.hosts[fork.inspect()["host"]], fork) for fork in parent.fork("--count", "10")]
    assert {fork.airlock.name for fork in forks} == {"a", "b"}
    return forks


def two_hosts(make_cluster, lab, *, fake_guests):
    cluster = make_cluster("--max-running", "6", *lab.serve_flags(), fake_guests=fake_guests)
    for name in "ab":
        cluster.add(name)
    return cluster


def found_in_cluster(values, cluster, folder):
    """Those of the values that are in its bucket, in its database or in a host's logs."""
    (folder / "bucket").write_bytes(b"".join(map(cluster.minio.read, cluster.packs())))
    (folder / "database").write_text(cluster.postgres.run("pg_dump", cluster.postgres.url(cluster.database)))
    logs = [host.home / name for host in cluster.hosts.values() for name in ("daemon.log", "audit")]
    return found_in_files(values, folder / "bucket", folder / "database", *logs)


def wait_for_renewals(provider, count):
    """It returns just after a new token has been stored, so that a kill does not fall inside a renewal."""
    target = len(provider.grants) + count
    eventually(lambda: len(provider.grants) >= target, 120)
    time.sleep(provider.life_seconds / 8)


def test_hosts_take_turns_to_renew_a_login(make_cluster, lab, provider):
    cluster = two_hosts(make_cluster, lab, fake_guests=True)
    provider.life_seconds = 2
    cluster.hosts["a"](
        "secret", "set", "LOGIN", "--kind", "oauth", "--for", "api.example.com", input=provider.oauth_login()
    )
    forks = ten_forks_on_two_hosts(cluster, "--secret", "LOGIN")
    wait_for_renewals(provider, 2)
    eventually(
        lambda: (
            {fake_guest_of(fork.airlock, fork)["secret_values"][-1] for fork in forks}
            == {list(provider.access_tokens)[-1]}
        )
    )
    cluster.hosts["a"].stop()
    wait_for_renewals(provider, 2)
    assert not provider.is_revoked


@pytest.mark.cluster_lane
def test_no_fork_is_logged_out_across_expiries_and_a_killed_daemon(make_cluster, lab, provider, tmp_path):
    cluster = two_hosts(make_cluster, lab, fake_guests=False)
    a, b = cluster.hosts.values()
    provider.life_seconds = 20
    a("secret", "set", "LOGIN", "--kind", "oauth", "--for", "api.example.com", input=provider.oauth_login())
    forks = ten_forks_on_two_hosts(cluster, "--secret", "LOGIN")
    script = """while sleep 4; do
      token=$(curl -s -d refresh_token=$LOGIN https://auth.example.com/token | cut -d '"' -f 4)
      curl -so /dev/null -w '%{http_code}\\n' -H "Authorization: Bearer $token" https://api.example.com/me
    done >/root/statuses"""
    on_each(forks, lambda fork: fork.detach(script))
    for host in (a, b):
        wait_for_renewals(provider, 2)
        host.crash()
        host.serve()
    wait_for_renewals(provider, 2)
    statuses = [fork.read("/root/statuses").split() for fork in forks]
    assert (provider.is_revoked, min(map(len, statuses)) > 5, set().union(*statuses)) == (False, True, {"200"})

    a("suspend", forks[0].id)
    values = [*provider.access_tokens, *provider.refresh_tokens, "LOGIN"]
    assert found_in_cluster(values, cluster, tmp_path) == {"LOGIN"}


@pytest.mark.cluster_lane
def test_no_kind_of_credential_is_in_the_bucket_the_database_or_the_logs(make_cluster, lab, provider, tmp_path):
    cluster = two_hosts(make_cluster, lab, fake_guests=False)
    host = cluster.hosts["a"]
    keys = {"secret_access_key": "the-real-secret-access-key", "session_token": "the-real-session-token"}
    password = "the-real-database-password"
    secrets = {
        "S3": ("aws", "work.s3.amazonaws.com", json.dumps({"access_key_id": "AKIA1", **keys})),
        "LOGIN": ("oauth", "api.example.com", provider.oauth_login(client_secret=provider.client_secret)),
        "APP": ("github-app", "api.github.com", provider.github_app()),
        "GOOGLE": ("gcp", "storage.googleapis.com", provider.google_key_file()),
        "DATABASE_URL": (
            "postgres",
            "db.example.com",
            json.dumps({"user": "a", "password": password, "database": "b"}),
        ),
    }
    for name, (kind, rule, value) in secrets.items():
        host("secret", "set", name, "--kind", kind, "--for", rule, input=value)
    sandbox = Sandbox(host, *SMALL_TRUST_STORE, *(f"--secret={name}" for name in secrets))
    host("suspend", sandbox.id)
    values = [*keys.values(), password, *provider.access_tokens, *provider.long_lived_values()]
    assert cluster.packs()
    assert found_in_cluster([*values, *secrets], cluster, tmp_path) == set(secrets)


@pytest.mark.cluster_lane
def test_parallel_calls_pass_a_budget_by_no_more_than_those_under_way(make_cluster, lab, world, monkeypatch):
    cluster = two_hosts(make_cluster, lab, fake_guests=False)
    forks = ten_forks_on_two_hosts(cluster, "--allow", "api.anthropic.com", "--token-budget", "200")
    all_have_come = threading.Barrier(20, timeout=300)

    def answer_twenty_at_once(request):
        all_have_come.wait()
        return models.anthropic(request)

    monkeypatch.setitem(world.shared.sites, "api.anthropic.com", answer_twenty_at_once)
    call = """curl -sf -d '{"model": "m", "stream": true, "messages": []}' https://api.anthropic.com/v1/messages"""
    # Nine calls leave 20 tokens, so that each of the next twenty is the last of its loop.
    with monkeypatch.context() as patch:
        patch.setitem(world.shared.sites, "api.anthropic.com", models.anthropic)
        forks[0].sh(f"for _ in $(seq 9); do {call}; done")
    on_each(forks, lambda fork: fork.sh(f"for _ in 1 2; do while {call}; do :; done & done; wait"))
    usages = [fork.inspect()["tokens"] for fork in forks]
    assert len(world.shared.requests) == 29
    assert {json.dumps(usage["budget"]) for usage in usages} == {json.dumps({"limit": 200, "spent": 29 * 20})}
    assert sum(sum(usage["by_model"]["m"].values()) for usage in usages) == 29 * 20
