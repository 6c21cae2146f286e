//! Posts events as Postmark, Mailgun, SendGrid and Resend do: in their shapes, with their proofs.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::hmac;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair};
use encodify::base64::STANDARD;
use postrider::clock::Clock;

use super::{Answer, Api, Copy, Value, World, json, text};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Told {
    Delivered,
    Delayed,
    Dead,
    Full,
    /// A refusal for spam, which the provider calls permanent.
    Blocked,
    Withheld,
    Complaint,
}

pub struct Poster {
    provider: &'static str,
    pub url: String,
    secret: String,
    pair: EcdsaKeyPair,
    http: reqwest::Client,
    clock: Clock,
}

impl Poster {
    /// Has the world's account take this provider's events.
    pub async fn new(world: &World, provider: &'static str) -> Self {
        Self::for_account(world, world, &world.account, provider).await
    }

    pub async fn for_account(world: &World, api: &Api, account: &str, provider: &'static str) -> Self {
        let poster = Self::stranger(world, provider, "");
        let key = match provider {
            "sendgrid" => STANDARD.encode(poster.pair.public_key().as_der().unwrap().as_ref()),
            "resend" => format!("whsec_{}", STANDARD.encode(&poster.secret)),
            _ => poster.secret.clone(),
        };
        let account = api.patch(account, json!({"events": {"provider": provider, "key": key}})).await;
        Self { url: text(&account["events_url"]).into(), ..poster }
    }

    /// One with keys that the server does not know.
    pub fn stranger(world: &World, provider: &'static str, url: &str) -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
        let (secret, url) = (format!("{:032x}", fastrand::u128(..)), url.into());
        Self { provider, url, secret, pair, http: world.http.clone(), clock: world.clock.clone() }
    }

    pub async fn tell(&self, copy: &Copy, told: Told) {
        assert_eq!(self.post(&self.event(copy, told)).await, 200);
    }

    pub async fn post(&self, event: &Value) -> u16 {
        Answer::to(self.signed(event)).await.status
    }

    pub fn signed(&self, event: &Value) -> reqwest::RequestBuilder {
        let (request, now, token) =
            (self.http.post(&self.url), self.clock.now().seconds().to_string(), fastrand::u128(..).to_string());
        let mac =
            |text: String| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes()), text.as_bytes());
        match self.provider {
            "postmark" => request.basic_auth("postmark", Some(&self.secret)).json(event),
            "mailgun" => {
                let signature =
                    json!({"timestamp": now, "token": token, "signature": hex::encode(mac(format!("{now}{token}")))});
                request.json(&json!({"signature": signature, "event-data": event}))
            }
            "sendgrid" => {
                let body = format!("[{event}]\r\n");
                let signature =
                    self.pair.sign(&aws_lc_rs::rand::SystemRandom::new(), format!("{now}{body}").as_bytes()).unwrap();
                request
                    .header("X-Twilio-Email-Event-Webhook-Timestamp", now)
                    .header("X-Twilio-Email-Event-Webhook-Signature", STANDARD.encode(signature))
                    .body(body)
            }
            _ => request
                .header(
                    "svix-signature",
                    format!("v1,b2xk v1,{}", STANDARD.encode(mac(format!("{token}.{now}.{event}")))),
                )
                .header("svix-id", token)
                .header("svix-timestamp", now)
                .body(event.to_string()),
        }
    }

    /// The event about a copy. It knows the copy only by what that provider reads from its headers.
    pub fn event(&self, copy: &Copy, told: Told) -> Value {
        use Told::*;
        let to = &copy.to;
        let words = match told {
            Dead => format!("550 5.1.1 <{to}>: no such user here"),
            Full => "552 5.2.2 mailbox full".into(),
            Blocked => "550 5.7.1 our filters hold this to be spam".into(),
            _ => String::new(),
        };
        let header = |name: &str| copy.header(name).unwrap();
        let json_header = |name: &str| serde_json::from_str::<Value>(&header(name)).unwrap();
        let pick = |names: [&'static str; 5]| match told {
            Delivered => names[0],
            Delayed => names[1],
            Dead | Full | Blocked => names[2],
            Withheld => names[3],
            Complaint => names[4],
        };
        match self.provider {
            "postmark" => json!({
                "RecordType": pick(["Delivery", "Bounce", "Bounce", "Bounce", "SpamComplaint"]),
                "Type": pick(["", "Transient", "HardBounce", "SMTPApiError", "SpamComplaint"]),
                "Email": to, "Details": words, "Metadata": {"postrider_id": header("X-PM-Metadata-postrider_id")},
            }),
            "mailgun" => json!({
                "event": pick(["delivered", "failed", "failed", "failed", "complained"]),
                "severity": pick(["", "temporary", "permanent", "permanent", ""]),
                "reason": pick(["", "generic", "bounce", "suppress-bounce", ""]),
                "recipient": to, "delivery-status": {"message": words}, "user-variables": json_header("X-Mailgun-Variables"),
            }),
            "sendgrid" => json!({
                "event": pick(["delivered", "deferred", "bounce", "dropped", "spamreport"]), "type": "bounce",
                "email": to, "reason": words, "postrider_id": json_header("X-SMTPAPI")["unique_args"]["postrider_id"],
            }),
            _ => json!({
                "type": pick(["email.delivered", "email.delivery_delayed", "email.bounced", "email.suppressed", "email.complained"]),
                "data": {
                    "to": [to], "headers": [{"name": "X-Postrider-Id", "value": header("X-Postrider-Id")}],
                    "bounce": {"type": "Permanent", "subType": "General", "diagnosticCode": [words]},
                },
            }),
        }
    }
}
