"""A product's back end. Each user's job runs with that user's own key, and a payment waits for the back end's approval.

    SHOP_KEY_OF_USER_1=... SHOP_KEY_OF_USER_2=... python3 examples/backend/backend.py

It needs the Python SDK, and pays at https://api.example.com, or at SHOP_URL.
"""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from airlock import Client, Sandbox, errors, verify_webhook

SHOP = os.environ.get("SHOP_URL", "https://api.example.com")
SHOP_HOST = urlsplit(SHOP).netloc
SPENDING_LIMITS = {"1": 100, "2": 10}
JOB = 'curl -sS -o /dev/null -w "%{http_code}" -H "Authorization: Bearer $SHOP_KEY" -d amount=50 "$1/pay"'

client = Client()


def is_within_limit(body: str, user: str) -> bool:
    """The body comes from the sandbox, and may be anything."""
    amounts = parse_qs(body).get("amount", [])
    return len(amounts) == 1 and amounts[0] in map(str, range(SPENDING_LIMITS.get(user, 0) + 1))


class Receiver(BaseHTTPRequestHandler):
    secret = ""

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            request = verify_webhook(self.secret, dict(self.headers), body)["data"]
            # The project's other sandboxes are not this program's to answer for.
            if request["labels"].get("app") == "shop":
                if request["body_complete"] and is_within_limit(request["body"], request["labels"]["user"]):
                    client.approve_request(request["id"])
                else:
                    client.deny_request(request["id"], reason="that is over the user's limit")
            self.send_response_only(204)
        except errors.ApprovalNotFoundError:
            # A message can come twice, or after its request has stopped waiting.
            self.send_response_only(204)
        except errors.InvalidSignatureError:
            self.send_response_only(401)
        self.end_headers()


def run_job(user: str) -> None:
    secret = f"SHOP_KEY_OF_USER_{user}"
    client.set_secret(secret, value=os.environ[secret], rules=[SHOP_HOST])
    with Sandbox.create(
        client=client,
        labels={"app": "shop", "user": user},
        secrets=[{"name": secret, "env": "SHOP_KEY"}],
        ask=[f"POST {SHOP_HOST}"],
        wait=60,
    ) as box:
        status = box.run(["sh", "-c", JOB, "sh", SHOP], check=True).stdout
    cpu_ms = sum(record["cpu_ms"] for record in client.list_usage(label=["app=shop", f"user={user}"]))
    print(f"user {user}: the payment got the status {status}, and all jobs so far have used {cpu_ms} ms of CPU")


with client, ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
    # To the daemon, this name is its own host's loopback. A deployed back end gives its public URL.
    webhook = client.create_webhook(url=f"http://host.airlock.internal:{server.server_port}/", events=["approval.*"])
    Receiver.secret = webhook["secret"]
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        for user in SPENDING_LIMITS:
            run_job(user)
    finally:
        client.remove_webhook(webhook["id"])
        server.shutdown()
