"""Private instances of Postfix and Dovecot, each with folders of its own and on loopback. Starting them takes root."""

import os
import pwd
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conftest import eventually, free_port

NOBODY = pwd.getpwnam("nobody")
SERVICES = """
    cleanup unix n - n - 0 cleanup
    qmgr unix n - n 300 1 qmgr
    rewrite unix - - n - - trivial-rewrite
    bounce unix - - n - 0 bounce
    defer unix - - n - 0 bounce
    trace unix - - n - 0 bounce
    proxymap unix - - n - - proxymap
    smtp unix - - n - - smtp
    virtual unix - n n - - virtual
    error unix - - n - - error
    anvil unix - - n - 1 anvil
    scache unix - - n - 1 scache
    postlog unix-dgram n - n - 1 postlogd
"""


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def open_folder() -> Iterator[Path]:
    """A folder that the servers' own users can enter, with a `mail` in it that belongs to nobody."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "mail").mkdir()
        os.chown(folder / "mail", NOBODY.pw_uid, NOBODY.pw_gid)
        yield folder


@contextmanager
def postfix(folder: Path, bounces_to_port: int) -> Iterator[int]:
    """Takes any mail, as a relay does, and only then finds that example.org has nobody but `reader`.

    What goes to return.example.com is passed on to that port. `bounces@example.com` is a maildir.
    """
    port, etc = free_port(), folder / "postfix"
    settings = f"""
        compatibility_level = 3.6
        queue_directory = {folder}/queue
        data_directory = {folder}/data
        maillog_file = {folder}/postfix.log
        maillog_file_prefixes = {folder}
        myhostname = mx.example.org
        mydestination =
        alias_maps =
        inet_interfaces = 127.0.0.1
        inet_protocols = ipv4
        mynetworks = 127.0.0.0/8
        smtp_dns_support_level = disabled
        smtpd_peername_lookup = no
        smtpd_reject_unlisted_recipient = no
        recipient_delimiter = +
        default_transport = error
        transport_maps = inline:{{return.example.com=smtp:[127.0.0.1]:{bounces_to_port}}}
        virtual_mailbox_domains = example.org example.com
        virtual_mailbox_base = {folder}/mail
        virtual_mailbox_maps = inline:{{reader@example.org=reader/, bounces@example.com=bounces/}}
        virtual_uid_maps = static:{NOBODY.pw_uid}
        virtual_gid_maps = static:{NOBODY.pw_gid}
    """
    services = [f"127.0.0.1:{port} inet n - n - - smtpd", *SERVICES.splitlines()]
    etc.mkdir()
    (folder / "queue").mkdir()
    for name, lines in [("main.cf", settings.splitlines()), ("master.cf", services)]:
        (etc / name).write_text("".join(f"{line.strip()}\n" for line in lines))
        # Postfix waits for as long as a settings file looks as if it were still being written.
        os.utime(etc / name, (time.time() - 60,) * 2)
    subprocess.check_call(["/usr/sbin/postfix", "-c", etc, "start"])
    try:
        yield port
    finally:
        subprocess.check_call(["/usr/sbin/postfix", "-c", etc, "stop"])


@contextmanager
def dovecot(folder: Path, certificate: Path) -> Iterator[tuple[int, int]]:
    """Serves the maildirs to whoever has the password `s3cret`. Gives its ports for STARTTLS and for TLS."""
    ports = free_port(), free_port()
    settings = f"""
        base_dir = {folder}/run
        state_dir = {folder}/state
        log_path = {folder}/dovecot.log
        protocols = imap
        listen = 127.0.0.1
        ssl = required
        ssl_cert = <{certificate}
        ssl_key = <{certificate}
        mail_location = maildir:{folder}/mail/%n
        passdb {{
            driver = static
            args = password=s3cret
        }}
        userdb {{
            driver = static
            args = uid={NOBODY.pw_uid} gid={NOBODY.pw_gid} home={folder}/mail/%n
        }}
        service imap-login {{
            inet_listener imap {{
                port = {ports[0]}
            }}
            inet_listener imaps {{
                port = {ports[1]}
            }}
        }}
    """
    (folder / "dovecot.conf").write_text(settings)
    with subprocess.Popen(["/usr/sbin/dovecot", "-F", "-c", folder / "dovecot.conf"]) as process:
        try:
            eventually(lambda: listens(ports[0]))
            yield ports
        finally:
            process.terminate()


def delivered(folder: Path, user: str) -> list[Path]:
    return [mail for part in ["new", "cur"] for mail in folder.glob(f"mail/{user}/{part}/*")]
