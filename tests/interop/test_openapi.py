"""Schemathesis calls every route with invented input, and holds the answers against the document."""

import socket
import subprocess
import sys

from conftest import Postrider

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_no_answer_is_a_server_error_or_departs_from_the_document(postrider: Postrider) -> None:
    # It invents hosts for accounts, which the server would then call.
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this where only loopback exists: see .ci/run"
    newsletter = postrider.api("POST", "/newsletters", {"name": "N", "from": "news@example.com"})["id"]
    postrider.api("POST", f"/newsletters/{newsletter}/subscribers", {"email": "a@example.org"})
    postrider.api("POST", f"/newsletters/{newsletter}/issues", {"subject": "S", "markdown": "M"})
    postrider.api(
        "POST", "/messages", {"from": "a@example.com", "to": "a@example.org", "subject": "S", "text_body": "T"}
    )
    # Revoking the key in use would turn the rest of the run into 401s.
    options = ["--checks", CHECKS, "--max-examples", "25", "--seed", "1", "--exclude-name", "DELETE /api/v1/keys/{id}"]
    target = [f"{postrider.url}/api/openapi.json", "--header", f"Authorization: Bearer {postrider.key}"]
    command = [sys.executable, "-m", "schemathesis.cli", "run", *target, "--phases", "examples,fuzzing", *options]
    subprocess.check_call(command, cwd=postrider.folder)
