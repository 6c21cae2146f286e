"""Sends a password reset that expires, and follows it:  python3 reset.py shop@example.com ana@example.org"""

import json
import os
import sys
import time
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.request import Request, urlopen

API = os.environ.get("POSTRIDER_URL", "http://127.0.0.1:8725") + "/api/v1"
HEADERS = {"Authorization": f"Bearer {os.environ['POSTRIDER_API_KEY']}", "Content-Type": "application/json"}


def call(path: str, body: dict[str, object] | None = None) -> dict[str, Any]:
    data = None if body is None else json.dumps(body).encode()
    with urlopen(Request(API + path, data, HEADERS)) as answer:
        return dict(json.load(answer))


sender, recipient = sys.argv[1:]
message = call(
    "/messages",
    {
        "from": sender,
        "to": recipient,
        "subject": "Choose a new password",
        "text_body": "This link works for an hour: https://example.com/reset/7f3a",
        # After that it is dropped, since it would arrive with a dead link.
        "expires_at": (datetime.now(UTC) + timedelta(hours=1)).isoformat(),
    },
)
while message["status"] in ("in-queue", "sending"):
    time.sleep(0.2)
    message = call(f"/messages/{message['external_id']}")
print(message["status"])
