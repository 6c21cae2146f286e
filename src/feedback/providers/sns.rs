//! Amazon SNS, in whose envelope SES's events come.
//!
//! A good signature shows only that some AWS customer's topic sent it. So the topic is compared first,
//! and nothing is fetched from any host but that region's own.

use std::collections::HashMap;

use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey,
};
use encodify::base64::STANDARD;
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;
use url::Url;

use super::{Hook, Refusal, text};
use crate::app::App;
use crate::error::Error;
use crate::ids::AccountId;
use crate::tenancy::accounts::{Account, EventSource, Provider};
use crate::transport::aws_host;

const MAX_ANSWER: usize = 16 * 1024;
const MAX_KEYS: usize = 200;

/// Public keys by the account that asked and the URL of their certificate. An account may have a stand-in
/// for AWS, whose keys must be good for it alone.
#[derive(Default)]
struct Keys(Mutex<HashMap<(AccountId, Url), Vec<u8>>>);

/// The event in a notification. A subscription is confirmed here, and has none.
pub async fn open(app: &App, source: &EventSource, hook: &Hook<'_>) -> Result<Option<Value>, Refusal> {
    let envelope: Value = serde_json::from_slice(hook.body).map_err(|_| Refusal::Malformed(Provider::Ses))?;
    let signed: &[&str] = match text(&envelope["Type"]) {
        "Notification" => &["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"],
        "SubscriptionConfirmation" | "UnsubscribeConfirmation" => {
            &["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"]
        }
        _ => return Err(Refusal::Malformed(Provider::Ses)),
    };
    if envelope["TopicArn"] != source.key {
        return Err(Refusal::Unproven("it is from another topic"));
    }
    let at_aws = |field: &str| {
        let start = format!("https://{}/", aws_host("sns", source.region().unwrap_or_default()));
        let url =
            Some(text(&envelope[field])).filter(|url| url.starts_with(&start)).and_then(|url| Url::parse(url).ok());
        url.ok_or(Refusal::Unproven("it names a URL that is not SNS's in the topic's region"))
    };
    let algorithm = match text(&envelope["SignatureVersion"]) {
        "1" => &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
        "2" => &RSA_PKCS1_2048_8192_SHA256,
        _ => return Err(Refusal::Unproven("its SignatureVersion is not known")),
    };
    let key = public_key(app, hook, at_aws("SigningCertURL")?).await?;
    let lines = signed.iter().filter_map(|name| Some(format!("{name}\n{}\n", envelope[name].as_str()?)));
    let signature = STANDARD.decode(text(&envelope["Signature"])).unwrap_or_default();
    let verified = UnparsedPublicKey::new(algorithm, key).verify(lines.collect::<String>().as_bytes(), &signature);
    verified.map_err(|_| Refusal::Unproven("its signature is wrong"))?;

    if envelope["Type"] == "SubscriptionConfirmation" {
        fetch(app, hook, at_aws("SubscribeURL")?).await?;
        tracing::info!(account = %hook.account, "the subscription to the SNS topic is confirmed");
    }
    let message = (envelope["Type"] == "Notification").then(|| text(&envelope["Message"]));
    Ok(message.map(|message| serde_json::from_str(message).unwrap_or_else(|_| message.into())))
}

async fn public_key(app: &App, hook: &Hook<'_>, url: Url) -> Result<Vec<u8>, Refusal> {
    if !url.path().ends_with(".pem") || url.query().is_some() {
        return Err(Refusal::Unproven("its SigningCertURL is not a certificate's"));
    }
    let (keys, name) = (app.part::<Keys>(), (hook.account, url.clone()));
    if let Some(key) = keys.0.lock().get(&name) {
        return Ok(key.clone());
    }
    let certificate = CertificateDer::from_pem_slice(&fetch(app, hook, url).await?).ok();
    let parsed = certificate.as_ref().and_then(|certificate| webpki::EndEntityCert::try_from(certificate).ok());
    let key = parsed.ok_or(Refusal::Unproven("its certificate cannot be read"))?.subject_public_key_info().to_vec();
    let mut keys = keys.0.lock();
    if keys.len() >= MAX_KEYS {
        keys.clear();
    }
    keys.insert(name, key.clone());
    Ok(key)
}

/// A failure is ours, so that SNS tries again.
async fn fetch(app: &App, hook: &Hook<'_>, url: Url) -> Result<Vec<u8>, Error> {
    let account = Account::load(app, [hook.account]).await?.pop().ok_or(Error::NotFound("account"))?;
    let (url, trusted) = match account.endpoint.ses.and_then(|ses| ses.stand_in) {
        Some(origin) => {
            (format!("{}{}", origin.origin().ascii_serialization(), &url[url::Position::BeforePath..]), account.trusted)
        }
        None => (url.into(), true),
    };
    app.dialer.fetch(&url, MAX_ANSWER, trusted).await.map_err(|error| error.context("cannot call SNS").into())
}
