"""An issue, from two files to copies that Python's own parser reads."""

import re

import requests

from conftest import OWNER, Postrider, body


def test_an_issue_reaches_every_reader_once_and_whole(postrider: Postrider) -> None:
    rows = [f"r{number}@example.org;Zoë {number}" for number in range(200)] + ["gone@example.org;"]
    (postrider.folder / "readers.csv").write_text("\r\n".join(["E-mail;Name", *rows]), encoding="cp1252")
    (postrider.folder / "issue.md").write_text("Dear {{ name }},\n\n.\n\n[read](https://example.com/?a=1&b=2) €")

    postrider.run("import", "readers.csv", "--newsletter", "Týdeník", "--from", "Týdeník <news@example.com>")
    printed = postrider.run("send", "issue.md", "--newsletter", "Týdeník", "--subject", "Příliš " * 20 + "{{ name }}")
    assert printed == "Issue 1 is sent: 200 sent, 1 failed.\n"

    for number in range(200):
        copy = postrider.provider.message(f"r{number}@example.org")
        assert copy["Subject"] == "Příliš " * 20 + f"Zoë {number}"
        assert copy["From"].addresses[0].display_name == "Týdeník"
        assert f"Dear Zoë {number},\r\n\r\n.\r\n" in body(copy, "plain")
    link = re.findall(r'href="([^"]+)"', body(copy, "html"))[0]
    assert requests.get(link, allow_redirects=False, timeout=30).headers["Location"] == "https://example.com/?a=1&b=2"
    assert postrider.provider.message(OWNER)["Subject"].startswith("Sent to 200 of 201 readers")
