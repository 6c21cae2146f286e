"""The binary, and a mail server that we did not write, for tests with independent clients and parsers."""

import email
import email.policy
import json
import os
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from email.message import EmailMessage
from pathlib import Path
from socketserver import BaseRequestHandler, UDPServer
from threading import Thread
from typing import Any, TypeVar

import dns.message
import dns.rrset
import pytest
import requests
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

BINARY = os.environ.get("BINARY", str(Path(__file__).parents[2] / "target/debug/postrider"))
OWNER = "owner@example.com"
T = TypeVar("T")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def eventually(look: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + 60
    while not (found := look()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


@dataclass
class Provider:
    """An aiosmtpd handler. Mailboxes that start with "gone" do not exist."""

    mail: dict[str, list[bytes]] = field(default_factory=dict)

    async def handle_RCPT(self, _: SMTP, __: Session, envelope: Envelope, address: str, ___: list[str]) -> str:
        if address.startswith("gone"):
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _: SMTP, __: Session, envelope: Envelope) -> str:
        for recipient in envelope.rcpt_tos:
            self.mail.setdefault(recipient, []).append(envelope.original_content or b"")
        return "250 OK"

    def message(self, to: str) -> EmailMessage:
        """The one message for this address, which must parse without a defect."""
        (raw,) = eventually(lambda: self.mail.get(to))
        message = email.message_from_bytes(raw, policy=email.policy.strict)
        assert isinstance(message, EmailMessage)
        return message


def body(message: EmailMessage, subtype: str) -> str:
    part = message.get_body((subtype,))
    assert isinstance(part, EmailMessage)
    return str(part.get_content())


@dataclass
class Postrider:
    url: str
    smtp_port: int
    key: str
    folder: Path
    environment: dict[str, str]
    provider: Provider
    dns: dict[str, str]

    def api(self, method: str, path: str, content: object = None) -> dict[str, Any]:
        headers = {"Authorization": f"Bearer {self.key}"}
        response = requests.request(method, f"{self.url}/api/v1{path}", json=content, headers=headers, timeout=30)
        assert response.ok, response.text
        return dict(response.json())

    def run(self, *arguments: str) -> str:
        return subprocess.check_output([BINARY, *arguments], env=self.environment, cwd=self.folder, text=True)


def check_password(_: SMTP, __: Session, ___: Envelope, ____: str, given: LoginPassword) -> AuthResult:
    return AuthResult(success=(given.login, given.password) == (b"app", b"s3cret"), handled=False)


def is_up(url: str) -> bool:
    try:
        return requests.get(f"{url}/healthz", timeout=5).ok
    except requests.ConnectionError:
        return False


@pytest.fixture
def name_server() -> Iterator[tuple[int, dict[str, str]]]:
    """The port of a DNS server, and its TXT records by name."""
    records: dict[str, str] = {}

    class Handler(BaseRequestHandler):
        def handle(self) -> None:
            reply = dns.message.make_response(dns.message.from_wire(self.request[0]))
            name = reply.question[0].name
            if text := records.get(name.to_text(omit_final_dot=True)):
                strings = " ".join(f'"{text[at : at + 255]}"' for at in range(0, len(text), 255))
                reply.answer.append(dns.rrset.from_text(name, 60, "IN", "TXT", strings))
            self.request[1].sendto(reply.to_wire(max_size=1232), self.client_address)

    with UDPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1], records
        server.shutdown()


@pytest.fixture
def postrider(tmp_path: Path, name_server: tuple[int, dict[str, str]]) -> Iterator[Postrider]:
    """A running server whose account leads, over STARTTLS and with a password, to aiosmtpd."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.configure_cert(context)
    certificate.private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    provider = Provider()
    relay = Controller(
        provider,
        hostname="127.0.0.1",
        port=free_port(),
        tls_context=context,
        require_starttls=True,
        auth_required=True,
        authenticator=check_password,
    )
    relay.start()

    address, smtp_port = f"127.0.0.1:{free_port()}", free_port()
    settings = {"LISTEN": address, "URL": f"http://{address}", "TLS_CA_FILE": "ca.pem", "LOG": "warn"}
    settings |= {"SMTP_LISTEN": f"127.0.0.1:{smtp_port}", "SMTP_TLS_CERT": "server.pem", "SMTP_TLS_KEY": "server.pem"}
    settings["DNS_SERVER"] = f"127.0.0.1:{name_server[0]}"
    environment = {f"POSTRIDER_{name}": value for name, value in settings.items()}
    server = Postrider(f"http://{address}", smtp_port, "", tmp_path, environment, provider, name_server[1])
    server.key = json.loads(server.run("init", "--email", OWNER, "--json"))["api_key"]
    environment["POSTRIDER_API_KEY"] = server.key
    with subprocess.Popen([BINARY, "serve"], env=environment, cwd=tmp_path) as process:
        try:
            eventually(lambda: is_up(server.url))
            account = {"name": "aiosmtpd", "url": f"smtp://app:s3cret@127.0.0.1:{relay.port}", "rate": "unlimited"}
            server.api("POST", "/accounts", account)
            yield server
        finally:
            process.terminate()
    relay.stop()
