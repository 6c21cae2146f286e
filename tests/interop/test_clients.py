"""Clients that we did not write, unchanged but for where they point."""

import smtplib
import ssl
import subprocess
from email.message import EmailMessage
from pathlib import Path

import pytest
import resend
from resend.exceptions import InvalidApiKeyError, ResendError

from conftest import Postrider, body, eventually

FILE = bytes(range(256)) * 40


def attachment(message: EmailMessage) -> object:
    (part,) = message.iter_attachments()
    return part.get_filename(), part.get_content()


def test_smtplib_submits_over_starttls(postrider: Postrider) -> None:
    message = EmailMessage()
    message["From"], message["To"], message["Bcc"] = "Shop <shop@example.com>", "a@example.org", "b@example.org"
    message["Subject"] = "Účtenka"
    message.set_content(".\nDěkujeme\n")
    message.add_attachment(FILE, maintype="application", subtype="pdf", filename="účet.pdf")
    with smtplib.SMTP("127.0.0.1", postrider.smtp_port) as smtp:
        smtp.starttls(context=ssl.create_default_context(cafile=postrider.folder / "ca.pem"))
        smtp.login("postrider", postrider.key)
        smtp.send_message(message)

    for to in ["a@example.org", "b@example.org"]:
        copy = postrider.provider.message(to)
        assert (copy["Subject"], body(copy, "plain").split()) == ("Účtenka", [".", "Děkujeme"])
        assert attachment(copy) == ("účet.pdf", FILE)
        assert copy["Date"] and copy["Message-ID"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
def test_swaks_submits(postrider: Postrider, mechanism: str) -> None:
    server = ["--server", f"127.0.0.1:{postrider.smtp_port}", "--tls", "--pipeline"]
    login = ["--auth", mechanism, "--auth-user", "postrider", "--auth-password", postrider.key]
    subprocess.check_call(
        ["swaks", *server, *login, "--from", "s@example.com", "--to", "a@example.org", "--body", "Hi"]
    )
    assert body(postrider.provider.message("a@example.org"), "plain").strip() == "Hi"


def test_resends_python_sdk(postrider: Postrider) -> None:
    resend.api_url, resend.api_key = f"{postrider.url}/resend", postrider.key
    email: resend.Emails.SendParams = {
        "from": "shop@example.com",
        "to": "a@example.org",
        "subject": "Hi",
        "html": "<p>Hi",
    }
    full: resend.Emails.SendParams = {
        **email,
        "attachments": [{"filename": "účet.pdf", "content": list(FILE)}],
        "tags": [{"name": "kind", "value": "receipt"}],
    }
    sent = resend.Emails.send(full, {"idempotency_key": "k"})["id"]
    assert resend.Emails.send(full, {"idempotency_key": "k"})["id"] == sent
    eventually(lambda: resend.Emails.get(sent)["last_event"] == "sent")
    assert attachment(postrider.provider.message("a@example.org")) == ("účet.pdf", FILE)

    later = resend.Emails.send({**email, "scheduled_at": "in 1 hour"})["id"]
    resend.Emails.update({"id": later, "scheduled_at": "in 2 hours"})
    assert resend.Emails.get(later)["last_event"] == "scheduled"
    resend.Emails.cancel(later)
    assert [each["last_event"] for each in resend.Emails.list()["data"]] == ["canceled", "sent"]
    assert [each["id"] for each in resend.Emails.list({"after": later})["data"]] == [sent]
    assert [each["id"] for each in resend.Emails.list({"before": sent})["data"]] == [later]
    assert len(resend.Batch.send([{**email, "to": "b@example.org"}, {**email, "to": ["c@example.org"]}])["data"]) == 2
    postrider.provider.message("c@example.org")

    with pytest.raises(ResendError) as conflict:
        resend.Emails.send(email, {"idempotency_key": "k"})
    assert conflict.value.error_type == "invalid_idempotent_request"
    resend.api_key = "wrong"
    with pytest.raises(InvalidApiKeyError):
        resend.Emails.send(email)


def test_nodemailer_and_resends_node_sdk(postrider: Postrider) -> None:
    script = Path(__file__).parent / "node/clients.mjs"
    arguments = [postrider.url, str(postrider.smtp_port), postrider.key, str(postrider.folder / "ca.pem")]
    subprocess.check_call(["node", str(script), *arguments])
    for to in ["smtp@example.org", "sdk@example.org"]:
        assert attachment(postrider.provider.message(to)) == ("file.bin", b"\x00\xff\r\n")
