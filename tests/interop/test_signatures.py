"""Our DKIM signatures before dkimpy, and our webhooks before the reference library of Standard Webhooks."""

import base64
import re
import smtplib
from collections.abc import Callable

import dkim
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from conftest import Postrider, eventually
from web import Request, serve

Verify = Callable[[bytes], bool]


@pytest.fixture
def verify(postrider: Postrider) -> Verify:
    """Publishes the key of example.com, and gives a verifier that finds it there."""
    record = postrider.api("POST", "/organisations/1/domains", {"name": "example.com"})["records"][0]
    postrider.dns[record["name"]] = record["value"]
    assert postrider.api("POST", "/domains/1/check")["verified"]

    def look_up(name: bytes, timeout: int) -> bytes:
        return postrider.dns[name.decode().rstrip(".")].encode()

    return lambda raw: bool(dkim.verify(raw, dnsfunc=look_up))


def received(postrider: Postrider, to: str) -> bytes:
    return eventually(lambda: postrider.provider.mail.get(to))[0]


def test_an_issue_is_signed_with_its_unsubscribe_headers(postrider: Postrider, verify: Verify) -> None:
    postrider.api("POST", "/newsletters", {"name": "N", "from": "Týdeník <news@example.com>"})
    postrider.api("POST", "/newsletters/1/subscribers", {"email": "ana@example.org", "name": "Ana"})
    issue = {"subject": "Novinky pro {{ name }} " * 9, "markdown": ".\n\n[More](https://example.com/)  \n"}
    postrider.api("POST", "/newsletters/1/issues", issue)
    postrider.api("POST", "/issues/1/send")
    raw = received(postrider, "ana@example.org")
    assert verify(raw)
    signed = re.sub(rb"\s", b"", raw.split(b"X-Postrider-Id")[0]).lower()
    assert b"list-unsubscribe:" in signed and b"list-unsubscribe-post" in signed
    assert verify(raw.replace(b"List-Unsubscribe: <", b"List-Unsubscribe:\r\n\t<"))
    assert not verify(raw.replace(b"/u/", b"/x/", 1))


def test_messages_are_signed_whatever_their_bodies(postrider: Postrider, verify: Verify) -> None:
    lines = "a\nb\r\nc\rd"
    attachment = {"filename": "lines.txt", "content": base64.b64encode(lines.encode()).decode()}
    messages: list[dict[str, object]] = [
        {"text_body": lines, "attachments": [attachment]},
        {"text_body": "", "attachments": [attachment]},
        {"text_body": "T", "headers": {"List-Unsubscribe": f"<https://example.com/u/{'a' * 150}>"}},
        *({"html_body": body, "text_body": body, "track": True} for body in ["Thanks \r\n\t \r\n\r\n", "Thanks"]),
    ]
    for number, message in enumerate(messages):
        to = f"r{number}@example.org"
        postrider.api("POST", "/messages", {"from": "shop@example.com", "to": to, "subject": "S"} | message)
        assert verify(received(postrider, to)), message
    assert f"<https://example.com/u/{'a' * 150}>".encode() in received(postrider, "r2@example.org")


def test_submitted_mail_is_signed_for_its_author(postrider: Postrider, verify: Verify) -> None:
    head = b"From: Shop\r\n <shop@example.com>\r\nSubject:  Two  spaces \r\nBcc: hidden@example.org\r\n"
    bodies = [b"\r\nThanks \r\n\t \r\n\r\n", b"\r\nThanks", b"\r\n", b"", b"\r\n.\r\na\nb\rc \xc3\xa9"]
    with smtplib.SMTP("127.0.0.1", postrider.smtp_port) as client:
        client.login("key", postrider.key)
        for number, body in enumerate(bodies):
            client.sendmail("bounces@other.example", [f"r{number}@example.org"], head + body)
            assert verify(received(postrider, f"r{number}@example.org")), body


def test_the_reference_library_accepts_a_webhook(postrider: Postrider) -> None:
    calls: list[Request] = []

    def take(request: Request) -> tuple[int, bytes]:
        calls.append(request)
        return 204, b""

    with serve(take) as url:
        verifier = Webhook(postrider.api("POST", "/webhooks", {"url": url})["secret"])
        message = {"from": "a@example.com", "to": "ana@example.org", "subject": "S", "text_body": "T", "tag": "žluť"}
        postrider.api("POST", "/messages", message)
        (call,) = eventually(lambda: calls)
    event = verifier.verify(call.body, call.headers)
    assert (event["type"], event["data"]["tag"]) == ("email.sent", "žluť")
    with pytest.raises(WebhookVerificationError):
        verifier.verify(call.body + b" ", call.headers)
