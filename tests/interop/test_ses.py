"""Our SES requests before moto and botocore, and SNS's older signatures, made with another library."""

import base64
import json

import requests
import trustme
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from moto.server import ThreadedMotoServer

from conftest import Postrider, eventually, free_port
from web import Request, serve

KEY, SECRET, REGION = "AKIAEXAMPLE", "se/cr+et", "eu-west-1"
TOPIC = f"arn:aws:sns:{REGION}:123456789012:mail"


def use_ses(postrider: Postrider, endpoint: str) -> None:
    account = {"url": f"ses://{KEY}:{SECRET}@{REGION}?endpoint={endpoint}", "events": {"provider": "ses", "key": TOPIC}}
    postrider.api("PATCH", "/accounts/1", account)


def send(postrider: Postrider) -> str:
    """Sends a message, and returns the status that it ends with."""
    attachment = {"filename": "a.bin", "content": base64.b64encode(bytes(range(256))).decode()}
    fields = {"from": "Obchůdek <shop@example.com>", "to": "ana@example.org", "subject": "Účtenka", "text_body": "Díky"}
    path = "/messages/" + postrider.api("POST", "/messages", fields | {"attachments": [attachment]})["external_id"]
    eventually(lambda: postrider.api("GET", path)["attempts"])
    return str(postrider.api("GET", path)["status"])


def test_moto_takes_our_requests(postrider: Postrider) -> None:
    port = free_port()
    moto, url = ThreadedMotoServer("127.0.0.1", port, verbose=False), f"http://127.0.0.1:{port}"
    moto.start()
    try:
        use_ses(postrider, url)
        assert send(postrider) == "sending-error", "the sender is not verified yet"
        identity = AWSRequest("POST", f"{url}/v2/email/identities", data=json.dumps({"EmailIdentity": "example.com"}))
        SigV4Auth(Credentials(KEY, SECRET), "ses", REGION).add_auth(identity)
        assert requests.post(str(identity.url), identity.data, headers=dict(identity.headers), timeout=30).ok
        assert send(postrider) == "sent"
        (mail,) = requests.get(f"{url}/moto-api/data.json", timeout=30).json()["ses"]["RawMessage"]
        assert 'filename="a.bin"' in mail["raw_data"]
    finally:
        moto.stop()


def test_our_signature_is_botocores_and_sns_may_sign_with_sha1(postrider: Postrider) -> None:
    certificate = trustme.CA().issue_cert("sns.amazonaws.com", key_type=trustme.KeyType.RSA)
    seen: list[Request] = []

    def aws(request: Request) -> tuple[int, bytes]:
        if request.path.endswith(".pem"):
            return 200, certificate.cert_chain_pems[0].bytes()
        seen.append(request)
        return 200, b'{"MessageId": "0102019aaaaaaaaa-000000"}'

    with serve(aws) as url:
        use_ses(postrider, url)
        assert send(postrider) == "sent"
        eventually(lambda: {request.method for request in seen} == {"GET", "POST"})
        for request in seen:
            headers = {name: request.headers[name] for name in ["content-type", "x-amz-date"]}
            theirs = AWSRequest(request.method, url + request.path, headers, request.body)
            theirs.context["timestamp"] = headers["x-amz-date"]
            signer = SigV4Auth(Credentials(KEY, SECRET), "ses", REGION)
            signature = signer.signature(signer.string_to_sign(theirs, signer.canonical_request(theirs)), theirs)
            assert request.headers["authorization"].endswith(f"Signature={signature}")

        event = {
            "notificationType": "Complaint",
            "mail": {"messageId": "0102019aaaaaaaaa-000000"},
            "complaint": {"complainedRecipients": [{"emailAddress": "ana@example.org"}]},
        }
        envelope = {"Message": json.dumps(event), "MessageId": "1", "Timestamp": "T", "TopicArn": TOPIC}
        envelope["Type"] = "Notification"
        key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
        assert isinstance(key, rsa.RSAPrivateKey)
        signed = "".join(f"{name}\n{value}\n" for name, value in envelope.items()).encode()
        envelope["Signature"] = base64.b64encode(key.sign(signed, padding.PKCS1v15(), hashes.SHA1())).decode()
        envelope |= {"SignatureVersion": "1", "SigningCertURL": f"https://sns.{REGION}.amazonaws.com/key.pem"}
        assert requests.post(f"{postrider.url}/hooks/1", json=envelope | {"Subject": None}, timeout=30).ok
    assert postrider.api("GET", "/suppressions")["data"][0]["reason"] == "complaint"
