"""Bounces that a real Postfix writes: to our listener, and into a mailbox that a real Dovecot serves."""

from dataclasses import replace
from typing import Any

import pytest

from conftest import Postrider, eventually
from servers import delivered, dovecot, open_folder, postfix

DEAD = "nobody-here@example.org"


def send_issue(postrider: Postrider) -> dict[str, Any]:
    """Sends to a reader and to a dead address, and returns the closed issue."""
    newsletter = postrider.api("POST", "/newsletters", {"name": "N", "from": "news@example.com"})["id"]
    for email in ["reader@example.org", DEAD]:
        postrider.api("POST", f"/newsletters/{newsletter}/subscribers", {"email": email})
    issue = postrider.api("POST", f"/newsletters/{newsletter}/issues", {"subject": "S", "markdown": "M"})["id"]
    postrider.api("POST", f"/issues/{issue}/send")
    eventually(lambda: postrider.api("GET", f"/issues/{issue}")["closed_at"])
    return postrider.api("GET", f"/issues/{issue}")


def suppressed(postrider: Postrider) -> list[dict[str, Any]]:
    return list(postrider.api("GET", f"/suppressions?email={DEAD}")["data"])


def check_that_the_platform_has_learned(postrider: Postrider) -> None:
    (entry,) = eventually(lambda: suppressed(postrider))
    assert (entry["reason"], entry["platform"]) == ("hard_bounce", True)
    assert "unknown user" in entry["evidence"]
    assert postrider.api("GET", "/issues/1/report")["hard_bounces"] == 1

    other = postrider.api("POST", "/organisations", {"name": "Other"})["id"]
    postrider.api("POST", f"/organisations/{other}/domains", {"name": "example.com", "granted": True})
    key = postrider.api("POST", f"/organisations/{other}/keys", {"scope": "full"})["key"]
    counts = send_issue(replace(postrider, key=key))["counts"]
    assert (counts["total"], counts["sent"]) == (1, 1)


def test_postfix_bounces_to_the_listener(postrider: Postrider) -> None:
    with open_folder() as folder, postfix(folder, postrider.smtp_port) as port:
        account = {"url": f"smtp://127.0.0.1:{port}?tls=none", "return_path": "b@return.example.com", "shared": True}
        postrider.api("PATCH", "/accounts/1", account)
        assert send_issue(postrider)["counts"]["sent"] == 2
        check_that_the_platform_has_learned(postrider)


@pytest.mark.parametrize("scheme", ["imap", "imaps"])
def test_dovecot_serves_the_bounce_mailbox(postrider: Postrider, scheme: str) -> None:
    with (
        open_folder() as folder,
        postfix(folder, postrider.smtp_port) as port,
        dovecot(folder, postrider.folder / "server.pem") as imap_ports,
    ):
        account = {"url": f"smtp://127.0.0.1:{port}?tls=none", "return_path": "bounces@example.com", "shared": True}
        postrider.api("PATCH", "/accounts/1", account)
        send_issue(postrider)
        # The owner has no mailbox there either, so the summary bounces too.
        eventually(lambda: len(delivered(folder, "bounces")) == 2)
        mailbox = f"{scheme}://bounces:s3cret@127.0.0.1:{imap_ports[scheme == 'imaps']}"

        postrider.api("PATCH", "/accounts/1", {"bounce_mailbox": f"{mailbox}/Missing"})
        assert "Missing" in eventually(lambda: postrider.api("GET", "/accounts/1")["bounce_mailbox_fault"])
        assert "s3cret" not in str(postrider.api("PATCH", "/accounts/1", {"bounce_mailbox": mailbox}))
        check_that_the_platform_has_learned(postrider)
        assert postrider.api("POST", "/accounts/1/test", {})["ok"]
        assert not any(mail.name.endswith("S") for mail in delivered(folder, "bounces")), "nothing is marked as seen"
