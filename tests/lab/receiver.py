"""The receiver of a webhook, for the lab's origin. It checks each signature with Standard Webhooks' own library."""

import threading

import standardwebhooks


class Receiver:
    def __init__(self):
        self.secret = None
        self.status = 204
        self.refused_ids = set()  # Of sandboxes, whose events it never takes.
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.attempts = []
        self.taken = {}

    def __call__(self, request):
        self.attempts.append(request.headers["webhook-id"])
        status = self.status if self.may_answer.wait(60) else 504
        message = standardwebhooks.Webhook(self.secret).verify(request.body, dict(request.headers))
        if message["data"]["id"] in self.refused_ids:
            status = 500
        if status < 300:
            self.taken[request.headers["webhook-id"]] = message
        return status, {"Location": "https://evil.example.net/"}, b""

    def subscribe(self, airlock, url, *events):
        self.secret = airlock("webhook", "create", url, *(f"--event={event}" for event in events)).strip()

    def data(self, kind=None):
        return [message["data"] for message in list(self.taken.values()) if kind in (None, message["type"])]
