"""PostgreSQL and MinIO out in the lab's world, behind TLS, for guests to log in to."""

import json
import os
import secrets
import shutil
import subprocess
import time

from lab.airlock import ROOT
from lab.certificates import Authority
from lab.cluster import Postgres, free_port, wait_for_port
from lab.network import SHARED


class Database:
    """At db.example.com, with a certificate from an authority of its own, as hosted databases have."""

    def __init__(self, world, folder):
        self.network, self.password = world.network, "pass-" + secrets.token_hex(12)
        self.authority = Authority(folder / "database-authority")
        with self.network.in_world():
            self.server = Postgres("fsync=off")
        self.place = f"db.example.com:{self.server.port}"
        for source, name in zip(
            self.authority.issue("db", ["DNS:db.example.com"]), ("server.crt", "server.key"), strict=True
        ):
            shutil.copy(source, self.server.folder / name)
            os.chown(self.server.folder / name, self.server.folder.stat().st_uid, -1)
        (self.server.folder / "pg_hba.conf").write_text(
            "host all airlock 127.0.0.1/32 trust\nhostssl all old all md5\nhostssl all plain all password\n"
            "hostssl all all all scram-sha-256\n"
        )
        for statement in (
            f"CREATE ROLE app LOGIN PASSWORD '{self.password}'; CREATE ROLE plain LOGIN PASSWORD '{self.password}'",
            f"SET password_encryption = md5; CREATE ROLE old LOGIN PASSWORD '{self.password}'",
            "CREATE DATABASE shop OWNER app",
            "ALTER SYSTEM SET ssl = on",
            "SELECT pg_reload_conf()",
        ):
            self.sql(statement, "postgres")

    def sql(self, statement, database="shop"):
        with self.network.in_world():
            return self.server.sql(database, statement)

    def login(self, **changes):
        login = {"user": "app", "password": self.password, "database": "shop"}
        return json.dumps(login | {"ca_certificate": self.authority.root.read_text()} | changes)

    def close(self):
        self.server.close()


class ObjectStore:
    """At s3.example.com, with the buckets `work` and `private`."""

    def __init__(self, world, folder):
        # Here, since the KVM lane's emulated host is slow to load it.
        import botocore.session

        self.folder, port = folder, free_port()
        self.place = f"s3.example.com:{port}"
        self.url = f"https://{self.place}"
        self.keys = {"access_key_id": "AKIALAB", "secret_access_key": secrets.token_hex(20)}
        (folder / "certs").mkdir()
        issued = world.authority.issue("s3", ["DNS:s3.example.com", f"IP:{SHARED}"])
        for source, name in zip(issued, ("public.crt", "private.key"), strict=True):
            shutil.copy(source, folder / "certs" / name)
        env = {"HOME": str(folder), "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        env |= {"MINIO_ROOT_USER": self.keys["access_key_id"], "MINIO_ROOT_PASSWORD": self.keys["secret_access_key"]}
        command = [ROOT / "build/minio/bin/minio", "server", "--address", f":{port}", "--certs-dir", folder / "certs"]
        with world.network.in_world(), open(folder / "server.log", "ab") as log:
            self.process = subprocess.Popen([*command, folder / "data"], env=env, stdout=log, stderr=log)
        wait_for_port(SHARED, port, self.process)
        options = {
            "region_name": "us-east-1",
            "endpoint_url": f"https://{SHARED}:{port}",
            "verify": str(world.authority.root),
        }
        options |= {f"aws_{name}": value for name, value in self.keys.items()}
        self.client, self.sts = (
            botocore.session.get_session().create_client(name, **options) for name in ("s3", "sts")
        )
        for bucket in ("work", "private"):
            self.client.create_bucket(Bucket=bucket)

    def read(self, key):
        return self.client.get_object(Bucket="work", Key=key)["Body"].read()

    def temporary_keys(self, seconds=900):
        """As a credential_process prints them."""
        keys = self.sts.assume_role(RoleArn="arn:minio:iam:::role/unused", RoleSessionName="lab")["Credentials"]
        return keys | {
            "Version": 1,
            "Expiration": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(time.time() + seconds)),
        }

    def close(self):
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
