//! The signature of Standard Webhooks, which our calls carry and Resend's do too.

use aws_lc_rs::hmac;
use encodify::base64::STANDARD;

/// `None` if `secret` is not base64 after its `whsec_`.
pub fn sign(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> Option<String> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, &STANDARD.decode(secret.trim_start_matches("whsec_")).ok()?);
    let signed = [id.as_bytes(), timestamp.as_bytes(), body].join(&b'.');
    Some(format!("v1,{}", STANDARD.encode(hmac::sign(&key, &signed))))
}
