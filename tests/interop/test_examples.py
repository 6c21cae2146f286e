"""The programs in examples/ do what they say."""

import subprocess
import sys
from pathlib import Path

from conftest import Postrider, body

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_each_example_sends_its_mail(postrider: Postrider) -> None:
    def run(program: str, example: str, to: str) -> str:
        command = [program, str(EXAMPLES / example), "shop@example.com", to]
        return subprocess.check_output(command, env=postrider.environment, text=True)

    assert run("sh", "receipt.sh", "a@example.org") == run("sh", "receipt.sh", "a@example.org")
    assert postrider.provider.message("a@example.org")["Subject"] == "Your receipt"
    assert run(sys.executable, "reset.py", "b@example.org") == "sent\n"
    run("node", "newsletter.mjs", "c@example.org")
    assert "Hello there, and welcome" in body(postrider.provider.message("c@example.org"), "plain").replace("*", "")
