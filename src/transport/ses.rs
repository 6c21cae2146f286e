//! A connection to the HTTP API of Amazon SES, version 2.
//!
//! SendEmail has no idempotency token, so a request is made exactly once, on a connection of our own
//! and not a library's pool. That also tells a request that was never written from one whose answer
//! was lost.

mod errors;

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;
use encodify::base64::STANDARD;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::dialer::Timeouts;
use super::endpoint::{Security, Ses};
use super::transcript::Speaker;
use super::{Answer, Dialer, Endpoint, Outgoing, Stage, Transcript, Verdict, cause_of};
use crate::mail::submitted::has_header;

const MAX_ANSWER: usize = 64 * 1024;

pub struct Session {
    /// `None` once a request has failed, since the next answer could then be the wrong one's.
    sender: Option<SendRequest<String>>,
    driver: AbortOnDropHandle<hyper::Result<()>>,
    host: String,
    credentials: Credentials,
    ses: Ses,
    timeouts: Timeouts,
    log: Transcript,
}

/// The answer to GetAccount.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Standing {
    pub send_quota: Quota,
    pub production_access_enabled: bool,
    pub sending_enabled: bool,
    pub enforcement_status: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Quota {
    /// -1 is unlimited.
    pub max24_hour_send: f64,
    pub max_send_rate: f64,
    pub sent_last24_hours: f64,
}

impl Session {
    pub async fn open(
        dialer: &Dialer,
        endpoint: &Endpoint,
        ses: &Ses,
        trusted: bool,
        log: Transcript,
    ) -> Result<Self, Answer> {
        let socket = dialer.open(endpoint, trusted, &log).await?;
        let (sender, connection) =
            handshake(TokioIo::new(socket)).await.map_err(|error| outage(Stage::Connect, cause_of(error)))?;
        let (key, secret) = endpoint.credentials.clone().unwrap_or_default();
        Ok(Self {
            sender: Some(sender),
            driver: AbortOnDropHandle::new(tokio::spawn(connection)),
            host: match (endpoint.security, endpoint.port) {
                (Security::Implicit, 443) | (Security::None, 80) => endpoint.host.to_string(),
                (_, port) => format!("{}:{port}", endpoint.host),
            },
            credentials: Credentials::new(key, secret, None, None, "account"),
            ses: ses.clone(),
            timeouts: dialer.timeouts,
            log,
        })
    }

    pub fn is_open(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| !sender.is_closed())
    }

    pub fn hang_up(&mut self) {
        self.sender = None;
        self.driver.abort();
    }

    pub async fn prepare(&mut self, mail: &Outgoing) -> Result<(), Answer> {
        for (address, verdict) in [(&mail.author, Verdict::SenderFault), (&mail.envelope.to, Verdict::Refused)] {
            if !address.as_str().is_ascii() {
                let cause = format!("{address} has letters outside ASCII, which SES does not take");
                return Err(Answer::new(Stage::Rcpt, verdict, cause));
            }
        }
        self.ready().await
    }

    pub async fn commit(&mut self, mail: &Outgoing) -> Answer {
        // There is no FromEmailAddress: it would replace the From header, and lose the sender's name.
        let mut fields = json!({"Destination": {"ToAddresses": [mail.envelope.to]}});
        if mail.envelope.from != mail.author {
            fields["FeedbackForwardingEmailAddress"] = json!(mail.envelope.from);
        }
        if let Some(name) = &self.ses.configuration_set {
            fields["ConfigurationSetName"] = json!(name);
        }
        // These would replace the sender's own tags.
        if let Some(mark) = mail.mark.as_ref().filter(|_| !has_header(&mail.bytes, "x-ses-message-tags")) {
            fields["EmailTags"] = json!([{"Name": Outgoing::MARK, "Value": mark}]);
        }
        // Base64 needs no escaping, so the message is not put through the JSON writer.
        let body =
            [r#"{"Content":{"Raw":{"Data":""#, &STANDARD.encode(&mail.bytes), r#""}},"#, &fields.to_string()[1..]];
        match self.call(Method::POST, "/v2/email/outbound-emails", body.concat(), self.timeouts.final_reply).await {
            Ok(answer) => match answer["MessageId"].as_str() {
                Some(id) => Answer::new(Stage::Message, Verdict::Accepted, errors::words(200, "Ok", id)),
                None => Answer::new(Stage::Message, Verdict::Doubt, "the answer has no MessageId, and is not SES's"),
            },
            Err(failure) => failure,
        }
    }

    pub async fn standing(&mut self) -> Result<Standing, Answer> {
        let answer = self.call(Method::GET, "/v2/email/account", String::new(), self.timeouts.command).await?;
        serde_json::from_value(answer)
            .map_err(|error| outage(Stage::Message, format!("the answer is not SES's: {error}")))
    }

    async fn ready(&mut self) -> Result<(), Answer> {
        if let Some(sender) = &mut self.sender
            && let Ok(Ok(())) = timeout(self.timeouts.command, sender.ready()).await
        {
            return Ok(());
        }
        self.hang_up();
        Err(outage(Stage::Data, "the server closed the connection before the request was sent"))
    }

    /// The JSON of a successful answer.
    async fn call(&mut self, method: Method, path: &str, body: String, patience: Duration) -> Result<Value, Answer> {
        self.ready().await?;
        self.log.add(Speaker::Postrider, || format!("{method} {path} (signed, {} bytes)", body.len()));
        let request = self.signed(method, path, body).map_err(|error| outage(Stage::Data, cause_of(error)))?;
        let mut sender = self.sender.take().ok_or_else(|| outage(Stage::Data, "the connection is closed"))?;
        let doubt = |cause: String| Answer::new(Stage::Message, Verdict::Doubt, format!("SES did not answer: {cause}"));
        let exchange = async {
            let (head, body) = match sender.try_send_request(request).await {
                Ok(response) => response.into_parts(),
                Err(failure) if failure.message().is_some() => {
                    return Err(outage(Stage::Data, cause_of(failure.into_error())));
                }
                Err(failure) => return Err(doubt(cause_of(failure.into_error()))),
            };
            let body = axum::body::to_bytes(axum::body::Body::new(body), MAX_ANSWER).await;
            Ok((head, body.map_err(|error| doubt(cause_of(error)))?))
        };
        let late = |_| doubt(format!("timed out after {}", humantime::format_duration(patience)));
        let (head, body) = timeout(patience, exchange).await.map_err(late)??;
        self.sender = Some(sender);
        self.log.add(Speaker::Provider, || format!("{}\n{}", head.status, String::from_utf8_lossy(&body)));
        let json = serde_json::from_slice(&body).unwrap_or(Value::Null);
        if head.status.is_success() { Ok(json) } else { Err(errors::judge(&head, &json)) }
    }

    /// Signed by the system's time, which AWS compares with its own.
    fn signed(&self, method: Method, path: &str, body: String) -> anyhow::Result<Request<String>> {
        let identity = self.credentials.clone().into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(&self.ses.region)
            .name("ses")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let headers = [("content-type", "application/json"), ("host", self.host.as_str())];
        let signable =
            SignableRequest::new(method.as_str(), path, headers.into_iter(), SignableBody::Bytes(body.as_bytes()))?;
        let (signature, _) = sign(signable, &parameters.into())?.into_parts();
        let request = Request::builder().method(method).uri(path);
        let request = headers
            .into_iter()
            .chain(signature.headers())
            .fold(request, |request, (name, value)| request.header(name, value));
        Ok(request.body(body)?)
    }
}

fn outage(stage: Stage, cause: impl Into<String>) -> Answer {
    Answer::new(stage, Verdict::Outage, cause)
}
