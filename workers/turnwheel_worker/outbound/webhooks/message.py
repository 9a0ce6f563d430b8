"""A delivery's body and its signature, to the Standard Webhooks specification."""

import base64
import hmac
import time
from collections.abc import Sequence

from turnwheel.plumbing.jsontext import dumps, loads
from turnwheel_worker.store.outbox import Delivery


def body_of(delivery: Delivery) -> bytes:
    """The same for every attempt."""
    turn = {
        "turn_id": delivery.turn_id,
        **({"tenant": delivery.tenant} if delivery.tenant else {}),
        "session": delivery.session,
        "request_id": delivery.request_id,
        "cursor": delivery.cursor,
    }
    return dumps(
        {"type": delivery.type, "timestamp": delivery.occurred_at, "data": turn | loads(delivery.data)}
    )


def signed_headers(delivery_id: str, body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signed = f"{delivery_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": delivery_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }
