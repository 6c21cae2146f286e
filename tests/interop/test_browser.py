"""A reader's whole way, in a real browser with JavaScript off."""

import re
import shutil
from collections.abc import Iterator
from email import message_from_bytes, policy
from email.message import EmailMessage

import pytest
import requests
from playwright.sync_api import Page, expect, sync_playwright

from conftest import Postrider, body, eventually

READER = "ana@example.org"


@pytest.fixture
def page() -> Iterator[Page]:
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        yield browser.new_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
        browser.close()


def mail(postrider: Postrider, number: int) -> str:
    """The HTML of the reader's first, second or third mail."""
    raw = eventually(lambda: postrider.provider.mail.get(READER, [])[number - 1 :])[0]
    message = message_from_bytes(raw, policy=policy.strict)
    assert isinstance(message, EmailMessage)
    return body(message, "html")


def scan(postrider: Postrider, html: str) -> None:
    """Fetches every link as a mail gateway does, and checks that the subscription is as it was."""
    before = postrider.api("GET", "/subscribers/1")
    for link in re.findall(r'href="([^"]+)"', html):
        for method in ["HEAD", "GET"]:
            assert requests.request(method, link, headers={"User-Agent": "Link Scanner"}, timeout=30).ok
    assert postrider.api("GET", "/subscribers/1") == before


def test_a_visitor_signs_up_reads_clicks_and_leaves(postrider: Postrider, page: Page) -> None:
    postrider.api("POST", "/newsletters", {"name": "The Weekly", "from": "news@example.com"})
    postrider.api("POST", "/templates", {"name": "hello", "subject": "Welcome", "html": "Welcome, {{ first_name }}"})
    postrider.api("POST", "/rules", {"event_type": "subscriber.confirmed", "template": "hello"})

    page.goto(postrider.api("GET", "/newsletters/1/form")["url"])
    page.get_by_label("Your e-mail address").fill(READER)
    page.get_by_label("Your name").fill("Ana Lind")
    page.get_by_role("button", name="Subscribe").click()
    expect(page.get_by_role("heading")).to_have_text("Check your inbox")

    scan(postrider, mail(postrider, 1))
    page.set_content(mail(postrider, 1))
    page.get_by_role("link", name="Yes, subscribe me").click()
    page.get_by_role("button", name="Yes, subscribe me").click()
    expect(page.get_by_role("heading")).to_have_text("You are subscribed")
    assert "Welcome, Ana" in mail(postrider, 2)
    scan(postrider, mail(postrider, 2))

    story = f"{postrider.url}/healthz"
    postrider.api("POST", "/newsletters/1/issues", {"subject": "News", "markdown": f"[The story]({story})"})
    postrider.api("POST", "/issues/1/send")
    scan(postrider, mail(postrider, 3))
    for link, lands_at in [("The story", story), ("Unsubscribe", "**/u/*")]:
        # From a page of the server's own, since Chromium keeps other pages from loading images off loopback.
        page.goto(story)
        page.set_content(mail(postrider, 3))
        page.get_by_role("link", name=link).click()
        page.wait_for_url(lands_at)
    page.get_by_role("button", name="Unsubscribe").click()
    expect(page.get_by_role("heading")).to_have_text("You are unsubscribed")

    report = postrider.api("GET", "/issues/1/report")
    figures = {name: report[name] for name in ["opens", "clicks", "unsubscribes", "machine_opens", "machine_clicks"]}
    assert figures == {"opens": 1, "clicks": 1, "unsubscribes": 1, "machine_opens": 0, "machine_clicks": 1}
