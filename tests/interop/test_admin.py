"""The admin in Chromium. Any error on the console, or request to another host, fails a test.

With SCREENSHOTS set to a folder, every page that is inspected is also saved there in four ways.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, Envelope, Session
from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from conftest import BINARY, OWNER, Provider, body, eventually, free_port

PASSWORD = "correct horse battery"
AXE = Path(__file__).parent / "node/node_modules/axe-core/axe.min.js"
GIF = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff!\xf9\x04\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;"
SCHEMES: list[Literal["light", "dark"]] = ["light", "dark"]
WIDTHS = {"phone": 375, "desktop": 1360}

expect.set_options(timeout=30_000)


@dataclass
class Tab:
    page: Page
    complaints: list[str] = field(default_factory=list)

    def press(self, name: str) -> None:
        self.page.get_by_role("main").get_by_role("button", name=name, exact=True).first.click()

    def confirm(self, name: str) -> None:
        self.press(name)
        self.page.get_by_role("dialog").get_by_role("button", name=name).click()

    def follow(self, name: str) -> None:
        self.page.get_by_role("link", name=name).first.click()

    def field(self, label: str) -> Locator:
        return self.page.get_by_role("main").get_by_label(label, exact=True)

    def fill(self, values: dict[str, str]) -> None:
        for label, value in values.items():
            self.field(label).fill(value)

    def sees(self, words: str) -> None:
        expect(self.page.locator("body")).to_contain_text(words)

    def mail(self) -> Locator:
        return self.page.frame_locator("iframe").locator("body")

    @contextmanager
    def expecting(self, complaint: str) -> Iterator[None]:
        """Chromium logs each refusal as an error, also one that a test asks for."""
        yield
        # Playwright hands over its events only during a call.
        eventually(lambda: self.page.evaluate("true") and any(complaint in each for each in self.complaints))
        self.complaints[:] = [each for each in self.complaints if complaint not in each]

    def inspect(self, name: str) -> None:
        """Checks that the page fits a phone, and that axe-core finds no serious fault in it."""
        page, folder = self.page, os.environ.get("SCREENSHOTS")
        page.evaluate(AXE.read_text())
        for size, width in WIDTHS.items():
            page.set_viewport_size({"width": width, "height": 860})
            if page.evaluate("document.documentElement.scrollWidth") > width:
                self.complaints.append(f"{name} is too wide for a {size}")
            for scheme in SCHEMES:
                page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
                if folder:
                    page.screenshot(path=f"{folder}/{name}.{size}.{scheme}.png", full_page=True)
                if (size, scheme) in [("desktop", "light"), ("phone", "dark")]:
                    found = page.evaluate("axe.run({iframes: false, preload: false, resultTypes: ['violations']})")
                    serious = [each for each in found["violations"] if each["impact"] in ["serious", "critical"]]
                    self.complaints += [
                        f"{name}, {size}: {each['id']} at {each['nodes'][0]['html']}" for each in serious
                    ]

    def tour(self, prefix: str) -> set[str]:
        """Inspects one page of each kind that links lead to from here, and returns their kinds."""
        waiting, seen = [self.page.url], set[str]()
        while waiting:
            url = waiting.pop(0)
            kind = re.sub(r"/[0-9a-f]{32}|(?<!issues)/\d+", "", url.split("/admin")[1].split("?")[0])
            kind += "/one" * bool(re.search(r"(?<!issues)/\w*\d\w*$", url.split("?")[0]))
            kind = re.sub(r"issues/\d+/", "issues/", kind).strip("/").replace("/", "-") or "overview"
            kind += "-named" * ("name=" in url)
            if kind in seen or "." in kind:
                continue
            seen.add(kind)
            self.page.goto(url)
            expect(self.page.locator(".counting")).to_have_count(0)
            if self.page.locator("[data-preview]").count():
                expect(
                    self.page.locator("[data-subject], [data-fault]").filter(has_text=re.compile(r"\S"))
                ).to_be_visible()
            self.inspect(f"{prefix}-{kind}")
            waiting += self.page.eval_on_selector_all("a[href^='/admin']", "links => links.map(link => link.href)")
        return seen


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        yield chromium
        chromium.close()


@pytest.fixture
def tab(browser: Browser) -> Iterator[Tab]:
    context = browser.new_context(viewport={"width": WIDTHS["desktop"], "height": 860}, timezone_id="Europe/Prague")
    tab, hosts = Tab(context.new_page()), set[str]()

    def note(message: ConsoleMessage) -> None:
        if message.type == "error":
            tab.complaints.append(f"{message.text} at {message.location['url']}")

    context.on("console", note)
    context.on("weberror", lambda error: tab.complaints.append(str(error.error)))
    context.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    yield tab
    context.close()
    assert not tab.complaints, "\n".join(tab.complaints)
    assert len(hosts) == 1, hosts


@contextmanager
def started(folder: Path, *arguments: str) -> Iterator[str]:
    """Runs the binary, and gives the link into the admin that it prints."""
    command = [BINARY, *arguments, "--listen", f"127.0.0.1:{free_port()}"]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(command, cwd=folder, env={}, stdout=log, stderr=log) as server,
    ):
        try:
            yield eventually(lambda: re.search(r"http\S+/admin/link/\w{40}", (folder / "log").read_text())).group()
        finally:
            server.terminate()


@dataclass
class Relay(Provider):
    port: int = field(default_factory=free_port)
    refusal: str | None = None

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        return self.refusal or await super().handle_DATA(server, session, envelope)


@pytest.fixture
def relay() -> Iterator[Relay]:
    relay = Relay()
    controller = Controller(relay, hostname="127.0.0.1", port=relay.port)
    controller.start()
    yield relay
    controller.stop()


@pytest.fixture
def owner(tab: Tab, tmp_path: Path, name_server: tuple[int, dict[str, str]]) -> Iterator[Tab]:
    """Someone who has just followed the link that a server with an empty data folder printed."""
    with started(tmp_path, "serve", "--dns-server", f"127.0.0.1:{name_server[0]}") as link:
        tab.page.goto(link)
        tab.inspect("entrance-set-up")
        tab.fill({"Organisation": "Acme", "E-mail address": OWNER, "Password": PASSWORD})
        tab.press("Set up")
        tab.sees("Four steps to your first send")
        yield tab
        tab.page.goto("about:blank")


def connect(tab: Tab, relay: Relay) -> None:
    tab.follow("Connect")
    tab.fill({"Host": "127.0.0.1", "Port": str(relay.port)})
    tab.field("Encryption").select_option("none")
    tab.press("Save")
    tab.sees("Test it now")


def start_newsletter(tab: Tab) -> None:
    tab.follow("Newsletters")
    tab.fill({"Name": "The Weekly", "From": "The Weekly <news@example.com>"})
    tab.press("Start it")
    tab.sees("ready for readers")


def test_from_an_empty_folder_to_a_sent_issue(
    owner: Tab, relay: Relay, name_server: tuple[int, dict[str, str]]
) -> None:
    tab, page = owner, owner.page
    connect(tab, relay)
    tab.press("Run the test")
    tab.sees("The account works")
    tab.inspect("first-account-test")

    tab.follow("Overview")
    tab.follow("Add a domain")
    tab.fill({"Domain": "example.com"})
    tab.press("Add")
    tab.sees("v=DKIM1")
    name, value, *_ = page.locator("pre").all_inner_texts()
    name_server[1][name] = value
    tab.press("Check now")
    tab.sees("The domain is verified")

    start_newsletter(tab)
    csv = b"Kontakt,Wer,Town\nana@example.org,Ana Lind,Brno\nbo@example.org,Bo,Graz\ngone@example.org,,\nnonsense,,\n"
    page.locator("[type=file]").set_input_files({"name": "list.csv", "mimeType": "text/csv", "buffer": csv})
    tab.sees("This is what would happen")
    tab.field("Wer").select_option("name")
    tab.inspect("first-dry-run")
    tab.press("Import these readers")
    tab.sees("The import is done")

    tab.press("Write an issue")
    tab.fill({"Subject": "News for {{ first_name | default('you') }}", "Content": "Hello {{ town"})
    tab.sees("Saved, with a fault to mend")
    expect(page.locator("[data-fault]")).to_contain_text("line 1")
    tab.fill({"Content": "Hello {{ town }}, big"})
    for _ in "big":
        page.keyboard.press("Shift+ArrowLeft")
    tab.press("Bold")
    expect(tab.mail().locator("strong")).to_have_text("big")
    page.keyboard.press("End")
    with page.expect_file_chooser() as chooser:
        tab.press("Image")
    chooser.value.set_files({"name": "dot.gif", "mimeType": "image/gif", "buffer": GIF})
    expect(tab.mail().get_by_alt_text("dot")).to_have_js_property("naturalWidth", 1)
    expect(tab.mail()).to_contain_text("Hello Brno")
    tab.fill({"Preview as": "bo@example.org"})
    expect(tab.mail()).to_contain_text("Hello Graz")
    tab.press("Phone")
    expect(tab.mail()).to_have_js_property("clientWidth", 375)

    tab.follow("Review and send")
    tab.sees("To 3 readers")
    tab.fill({"Send a test copy to": "tester@example.org"})
    tab.press("Send a test")
    assert relay.message("tester@example.org")["Subject"] == "[Test] News for Ana"
    tab.confirm("Send now")
    tab.sees("2 of 3 sent Sent")
    copy = relay.message("ana@example.org")
    assert (copy["Subject"], "DKIM-Signature" in copy) == ("News for Ana", True)
    assert "Hello Brno, <strong>big</strong>" in body(copy, "html")
    tab.follow("550 5.1.1 No such user")
    tab.follow("gone@example.org")
    tab.sees("suppressed after a hard bounce")
    tab.inspect("first-bounced-address")


def test_a_failed_message_is_found_and_retried(owner: Tab, relay: Relay) -> None:
    tab, page = owner, owner.page
    connect(tab, relay)
    relay.refusal = "554 5.7.1 <img src=x onerror=alert(1)> is not welcome"
    tab.follow("Messages")
    tab.follow("Write a message")
    page.get_by_text("HTML or a template").click()
    html = '<p>Paid</p><script>document.body.append("ran")</script><img src="data:," onerror="parent.document.title=1">'
    tab.fill({"To": "ana", "Subject": "Your <i>receipt</i>", "HTML": html})
    tab.field("Set the HTML in our branded layout").uncheck()
    with tab.expecting("status of 422"):
        tab.press("Send")
    expect(tab.field("To")).to_be_focused()
    expect(tab.field("To")).to_have_accessible_description(re.compile("not an e-mail address"))
    tab.inspect("first-refused-form")

    tab.fill({"To": "ana@example.org"})
    with tab.expecting("Blocked script execution"):
        tab.press("Send")
        tab.sees(relay.refusal)
        expect(tab.mail()).to_have_text("Paid", use_inner_text=True)
    expect(page).to_have_title("Your <i>receipt</i> · Postrider")

    relay.refusal = None
    page.keyboard.press("/")
    page.keyboard.type("ana@example.org\n")
    tab.sees("is not welcome")
    tab.press("Retry")
    assert relay.message("ana@example.org")["Subject"] == "Your <i>receipt</i>"
    tab.follow("Messages")
    eventually(lambda: page.reload() and "Sent" in page.locator("tbody").inner_text())


def test_a_draft_outlives_a_lost_connection_and_another_editor(owner: Tab) -> None:
    tab, page = owner, owner.page
    start_newsletter(tab)
    tab.press("Write an issue")
    tab.sees("Saved by")
    page.on("dialog", lambda dialog: dialog.accept())
    with tab.expecting("ERR_FAILED"):
        page.route("**/draft", lambda route: route.abort())
        tab.fill({"Content": "Typed in a tunnel"})
        tab.sees("Not saved: the server cannot be reached")
        url = page.url
        page.goto(url.split("/issues")[0])
        page.unroute("**/draft")
    page.goto(url)
    expect(tab.field("Content")).to_have_value("Typed in a tunnel")
    expect(page.locator("#saving")).to_have_text("Saved")

    other = Tab(page.context.new_page())
    other.page.goto(url)
    other.fill({"Content": "Theirs"})
    expect(other.page.locator("#saving")).to_have_text("Saved")
    with tab.expecting("status of 409"):
        tab.fill({"Content": "Mine"})
        tab.sees("has changed this issue meanwhile")
    tab.inspect("first-conflict")
    tab.press("Keep mine as a new draft")
    tab.sees("This is a new draft")
    expect(tab.field("Content")).to_have_value("Mine")
    page.goto(url)
    expect(tab.field("Content")).to_have_value("Theirs")


def test_every_page_of_a_new_server_is_accessible(owner: Tab) -> None:
    start_newsletter(owner)
    owner.follow("Overview")
    assert len(owner.tour("empty")) >= 28
    owner.follow("Members")
    owner.fill({"E-mail address": "ana@example.com"})
    owner.press("Invite")
    invitation = owner.page.locator(".reveal pre").inner_text()
    owner.inspect("first-invitation")
    owner.page.get_by_role("button", name="Sign out").click()
    owner.sees("You are signed out")
    owner.inspect("entrance-sign-in")
    owner.follow("Forgot your password?")
    owner.inspect("entrance-forgot")
    owner.page.goto(invitation)
    owner.inspect("entrance-invitation")
    owner.fill({"Choose a password": PASSWORD})
    owner.press("Join")
    expect(owner.page.locator(".switch")).to_contain_text("Editor")
    with owner.expecting("status of 403"):
        owner.page.goto(owner.page.url + "/keys")
    owner.inspect("first-forbidden")
    with owner.expecting("status of 404"):
        owner.page.goto(invitation)
    owner.inspect("entrance-dead-link")


def test_the_demo_opens_on_a_running_send_and_every_page_is_accessible(tab: Tab, tmp_path: Path) -> None:
    page = tab.page
    with started(tmp_path, "demo", "--readers", "200") as link:
        page.goto(link)
        page.locator(".running").click()
        tab.sees("finishes in")
        expect(page.locator("h2.lead")).not_to_have_text(page.locator("h2.lead").inner_text())
        tab.press("Pause")
        tab.sees("The send is paused")
        tab.press("Resume")

        tab.follow("The Post Road")
        tab.follow("Segments")
        tab.follow("New segment")
        tab.fill({"Has any of": "patron"})
        expect(page.locator("output")).to_have_text("28 active readers fit")

        page.set_viewport_size({"width": WIDTHS["phone"], "height": 860})
        page.get_by_role("button", name="Menu").click()
        tab.follow("Overview")
        expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
        assert {"issues-readers", "issues-send", "messages-one", "search", "webhooks-one"} <= tab.tour("full")
        page.goto("about:blank")
