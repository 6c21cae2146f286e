//! SES's API and its events through SNS, against a stand-in that plays AWS's documented answers.

use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use encodify::base64::STANDARD;

use crate::support::*;

const SEND: &str = "/v2/email/outbound-emails";
const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:mail";

fn standing(rate: f64, quota: f64, used: f64, production: bool) -> Play {
    Play::ok(json!({
        "SendQuota": {"MaxSendRate": rate, "Max24HourSend": quota, "SentLast24Hours": used},
        "ProductionAccessEnabled": production, "SendingEnabled": true, "EnforcementStatus": "HEALTHY",
    }))
}

fn taken() -> Play {
    Play::ok(json!({"MessageId": format!("{:032x}-000000", fastrand::u128(..))}))
}

fn error(status: u16, kind: &str, message: &str) -> Play {
    let kind = format!("{kind}:http://internal.amazon.com/coral/");
    Play::Answer(status, vec![("x-amzn-ErrorType", kind)], json!({"message": message}).to_string())
}

async fn world(account: Value, standing: Play) -> (World, Web) {
    let aws = Web::start(move |call| if call.path == SEND { taken() } else { standing.clone() }).await;
    let mut world = World::without_account("", Relay::start(Setup::default()).await).await;
    let url = format!("ses://AKIAEXAMPLE:se/cr+et@eu-west-1?configuration_set=events&endpoint={}", aws.url);
    world.account = world.account(&url, account).await;
    aws.called("/v2/email/account", 1).await;
    (world, aws)
}

#[tokio::test]
async fn the_rate_and_the_quota_become_what_ses_reports_and_the_sandbox_is_named() {
    let (world, aws) = world(json!({"rate": null}), error(403, "AccessDeniedException", "not allowed")).await;
    let account = eventually("a warning", async || {
        Some(world.get(&world.account).await).filter(|account| !account["warning"].is_null())
    })
    .await;
    assert_has(text(&account["warning"]), "ses:GetAccount");
    assert_eq!((&account["rate"], text(&account["state"])), (&json!(10), "healthy"));
    assert_lacks(&account.to_string(), "cr+et");

    aws.script(|call| if call.path == SEND { taken() } else { standing(200.0, 200.0, 197.0, false) });
    world.skip(seconds(16 * 60));
    let account = world.wait(&world.account, "rate", 170).await;
    assert_has(text(&account["warning"]), "sandbox");
    assert_eq!(account["daily_quota"], 200);

    // Only three are left of the day, whoever used the rest.
    let message = world.message(json!({"to": readers(5)})).await;
    world.wait(&message, "note", "waiting for room in the daily quota").await;
    assert_eq!(aws.called(SEND, 3).await.len(), 3);
    aws.script(|call| if call.path == SEND { taken() } else { standing(200.0, -1.0, 0.0, true) });
    world.skip(seconds(16 * 60));
    world.wait(&message, "status", "sent").await;
    assert_eq!(world.get(&world.account).await["warning"], Value::Null);

    let call = &aws.calls(SEND)[0];
    assert_has(call.header("authorization"), "/eu-west-1/ses/aws4_request");
    let request = call.json();
    assert_eq!(
        (request["Destination"]["ToAddresses"].as_array().unwrap().len(), text(&request["ConfigurationSetName"])),
        (1, "events")
    );
    let mail = String::from_utf8(STANDARD.decode(text(&request["Content"]["Raw"]["Data"])).unwrap()).unwrap();
    assert_has(&mail, &format!("X-Postrider-Id: {}\r\n", text(&request["EmailTags"][0]["Value"])));
}

#[tokio::test]
async fn each_error_has_the_result_that_the_failure_table_gives() {
    let unverified = |who: &str| {
        format!("Email address is not verified. The following identities failed the check in region EU-WEST-1: {who}")
    };
    // What SES plays; the verdict; the message's status; whether the account pauses.
    let waits = |play| (play, "account_fault", "in-queue", true);
    let cases = [
        (
            error(429, "TooManyRequestsException", "Maximum sending rate exceeded."),
            "throttled",
            "waiting-for-next-attempt",
            false,
        ),
        (
            error(400, "ThrottlingException", "Maximum sending rate exceeded."),
            "throttled",
            "waiting-for-next-attempt",
            false,
        ),
        (error(429, "TooManyRequestsException", "Daily message quota exceeded."), "over_quota", "in-queue", true),
        (error(400, "ThrottlingException", "Daily message quota exceeded."), "over_quota", "in-queue", true),
        waits(error(400, "LimitExceededException", "There are too many of something.")),
        waits(error(400, "SendingPausedException", "")),
        waits(error(400, "AccountSuspendedException", "")),
        waits(error(400, "MessageRejected", "Sending paused for this account.")),
        waits(error(404, "NotFoundException", "Configuration set <events> does not exist.")),
        waits(error(403, "AccessDeniedException", "User is not authorized to perform ses:SendRawEmail")),
        waits(error(403, "UnrecognizedClientException", "The security token included in the request is invalid.")),
        waits(error(403, "InvalidSignatureException", "Signature expired")),
        waits(error(403, "SignatureDoesNotMatch", "")),
        waits(error(403, "ExpiredTokenException", "")),
        (error(400, "MessageRejected", &unverified(SENDER)), "sender_fault", "sending-error", false),
        (error(400, "MailFromDomainNotVerifiedException", ""), "sender_fault", "sending-error", false),
        (error(400, "MessageRejected", &unverified("r1@example.org")), "refused", "sending-error", false),
        (error(400, "MessageRejected", "Message contains a virus."), "refused", "sending-error", false),
        (
            Play::Answer(
                400,
                vec![],
                json!({"__type": "aws#BadRequestException", "Message": "Illegal address"}).to_string(),
            ),
            "refused",
            "sending-error",
            false,
        ),
        (error(500, "InternalFailure", ""), "doubt", "unconfirmed", false),
        (Play::ok("<html>A proxy's page</html>"), "doubt", "unconfirmed", false),
        (Play::HangUp, "doubt", "unconfirmed", false),
    ];
    for (play, verdict, status, pauses) in cases {
        let (world, aws) = world(json!({}), standing(100.0, -1.0, 0.0, true)).await;
        aws.script(move |_| play.clone());
        let message = world.message(json!({"guarantee": "at_most_once"})).await;
        world.wait(&message, "attempts/0/verdict", verdict).await;
        let message = world.wait(&message, "status", status).await;
        assert_eq!(world.get(&world.account).await["state"] == "paused", pauses, "{message}");
        assert_eq!(message["failed_attempts_count"], u8::from(status == "sending-error"), "{message}");
        if !status.contains("waiting") && !pauses {
            assert_eq!(aws.calls("r1@example.org").len(), 1, "no library may try again");
        }
        assert!(world.all("/suppressions").await.is_empty());
    }
}

#[tokio::test]
async fn lost_answers_pause_the_account_and_a_repeat_is_the_same_mail() {
    let (world, aws) = world(json!({"max_connections": 1}), standing(100.0, -1.0, 0.0, true)).await;
    aws.script(|_| Play::HangUp);
    let issue = world.send(&world.newsletter(10).await).await;
    world.wait(&world.account, "state", "paused").await;
    aws.script(|_| taken());
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 7), ("unconfirmed", 3)]);
    assert_eq!(aws.calls("@example.org").len(), 10);

    let mut plays = vec![taken(), Play::HangUp];
    aws.script(move |call| call.body.contains("ana@").then(|| plays.pop()).flatten().unwrap_or_else(taken));
    world.wait(&world.message(json!({"to": "ana@example.org"})).await, "status", "sent").await;
    let [first, second] = &aws.calls("ana@")[..] else { panic!("it should have gone twice") };
    assert_eq!(first.body, second.body);
}

struct Sns {
    key: RsaKeyPair,
    certificate: String,
}

impl Sns {
    fn new() -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
        let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
        Self { key: RsaKeyPair::from_pkcs8(&key.serialize_der()).unwrap(), certificate }
    }

    fn signed(&self, fields: Value) -> Value {
        let usual = json!({"Type": "Notification", "MessageId": "1", "TopicArn": TOPIC, "Timestamp": "2027-01-01T00:00:00Z", "Message": ""});
        let envelope = merged(usual, fields);
        let mut lines: Vec<_> =
            envelope.as_object().unwrap().iter().map(|(name, value)| format!("{name}\n{}\n", text(value))).collect();
        lines.sort();
        let mut signature = vec![0; self.key.public_modulus_len()];
        self.key
            .sign(&RSA_PKCS1_SHA256, &aws_lc_rs::rand::SystemRandom::new(), lines.concat().as_bytes(), &mut signature)
            .unwrap();
        let url = "https://sns.eu-west-1.amazonaws.com/key.pem";
        merged(
            envelope,
            json!({"SignatureVersion": "2", "Signature": STANDARD.encode(signature), "SigningCertURL": url}),
        )
    }
}

#[tokio::test]
async fn sns_is_believed_only_for_its_topic_with_its_own_signature() {
    let (world, aws) =
        world(json!({"events": {"provider": "ses", "key": TOPIC}}), standing(100.0, -1.0, 0.0, true)).await;
    let (sns, url) = (Sns::new(), format!("{}/hooks/1", world.base));
    let post = async |envelope: Value| Answer::to(world.http.post(&url).body(envelope.to_string())).await.status;
    let message = world.message(json!({"to": readers(4)})).await;
    let attempts = world.wait(&message, "status", "sent").await["attempts"].take();
    let about = |reader: usize, event: Value| {
        let attempt = attempts
            .as_array()
            .unwrap()
            .iter()
            .find(|attempt| attempt["recipient"] == readers(reader)[reader - 1])
            .unwrap();
        let mail = json!({"mail": {"messageId": text(&attempt["reply"]).rsplit(' ').next()}});
        sns.signed(json!({"Subject": "Event", "Message": merged(event, mail).to_string()}))
    };
    let bounce = |reader, kind: &str, subtype: &str| {
        about(
            reader,
            json!({"notificationType": "Bounce", "bounce": {"bounceType": kind, "bounceSubType": subtype, "bouncedRecipients": [{}]}}),
        )
    };

    aws.script(|_| Play::status(503));
    assert_eq!(post(bounce(1, "Permanent", "General")).await, 500, "SNS must try again");
    let certificate = sns.certificate.clone();
    aws.script(move |_| Play::ok(&certificate));
    let subscription =
        |url: &str| sns.signed(json!({"Type": "SubscriptionConfirmation", "Token": "t", "SubscribeURL": url}));
    let forgeries = [
        merged(bounce(1, "Permanent", "General"), json!({"Subject": "Another"})),
        merged(
            bounce(1, "Permanent", "General"),
            json!({"SigningCertURL": "https://sns.eu-west-1.amazonaws.com.invalid/key.pem"}),
        ),
        sns.signed(json!({"TopicArn": "arn:aws:sns:eu-west-1:999999999999:mail"})),
        subscription(&format!("{}/?Action=ConfirmSubscription", aws.url)),
    ];
    for forgery in forgeries {
        assert_eq!(post(forgery).await, 401);
    }
    assert_eq!(post(json!({"eventType": "Bounce"})).await, 400);
    assert!(aws.calls("ConfirmSubscription").is_empty() && world.all("/suppressions").await.is_empty());

    let genuine = [
        subscription("https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=t"),
        sns.signed(json!({"Message": "Successfully validated SNS topic for Amazon SES event publishing."})),
        bounce(1, "Permanent", "General"),
        bounce(2, "Permanent", "OnAccountSuppressionList"),
        bounce(3, "Transient", "MailboxFull"),
        about(
            4,
            json!({"eventType": "Complaint", "complaint": {"complaintFeedbackType": "not-spam", "complainedRecipients": [{}]}}),
        ),
        about(4, json!({"eventType": "Delivery"})),
    ];
    for envelope in genuine {
        assert_eq!(post(envelope).await, 200);
    }
    assert_eq!((aws.calls("ConfirmSubscription").len(), aws.calls("key.pem").len()), (1, 2));
    let recipients = world.get(&message).await["recipients"].take();
    let kinds = recipients
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|to| to["events"].as_array().unwrap())
        .map(|event| text(&event["kind"]));
    assert_eq!(Vec::from_iter(kinds), ["hard_bounce", "withheld", "mailbox_bounce", "delivered"]);
    assert_eq!((world.all("/suppressions").await.len(), world.all("/unmatched").await.len()), (1, 0));
}
