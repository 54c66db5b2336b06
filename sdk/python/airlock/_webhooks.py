"""Checks the signature of a webhook's message, as Standard Webhooks prescribes."""

import base64
import hmac
import json
import time
from collections.abc import Mapping
from typing import Any

from ._base_errors import InvalidSignatureError

_MOST_SECONDS_OFF = 300


def verify_webhook(secret: str, headers: Mapping[str, str], body: bytes) -> dict[str, Any]:
    """Returns the message, with its `type`, `timestamp` and `data`. `body` is the request's, exactly as it came."""
    key = base64.b64decode(secret.strip().removeprefix("whsec_"), validate=True)
    if not key:
        raise ValueError("the webhook's secret is empty")
    given = {name.lower(): value for name, value in headers.items()}
    timestamp = given.get("webhook-timestamp", "")
    signed = f"{given.get('webhook-id', '')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(key, signed, "sha256"))
    if not any(hmac.compare_digest(expected, each.encode()) for each in given.get("webhook-signature", "").split()):
        raise InvalidSignatureError("the message is not signed with this webhook's secret")
    if abs(time.time() - int(timestamp)) > _MOST_SECONDS_OFF:
        raise InvalidSignatureError("the message's timestamp is more than five minutes off, so it may be a replay")
    message: dict[str, Any] = json.loads(body)
    return message
