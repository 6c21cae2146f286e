//! DKIM keys and signatures.
//!
//! Headers and body are canonicalised `relaxed`, so a relay may fold the one anew and trim the other's lines.

use anyhow::Context;
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use encodify::base64::STANDARD;
use mail_auth::crypto::{Algorithm, RsaKey, Sha256, SigningKey};
use mail_auth::dkim::{Canonicalization, DkimSigner};
use mail_auth::headers::{HeaderWriter, Writable};
use rustls::pki_types::PrivateKeyDer;

use super::submitted::header_names;

/// Each is signed only if it is there, since a relay may add the ones that are not.
const SIGNED: [&str; 15] = [
    "from",
    "sender",
    "reply-to",
    "to",
    "cc",
    "subject",
    "date",
    "message-id",
    "in-reply-to",
    "references",
    "mime-version",
    "content-type",
    "content-transfer-encoding",
    "list-unsubscribe",
    "list-unsubscribe-post",
];

/// Both in base64: the private key as PKCS #8, and the public one as DNS has it.
pub struct Keys {
    pub private: String,
    pub public: String,
}

impl Keys {
    /// Takes a few tenths of a second.
    pub fn generate() -> anyhow::Result<Self> {
        let pair = KeyPair::generate(KeySize::Rsa2048)?;
        let (private, public) = (pair.as_der()?, pair.public_key().as_der()?);
        Ok(Self { private: STANDARD.encode(private.as_ref()), public: STANDARD.encode(public.as_ref()) })
    }
}

pub struct Signer {
    domain: String,
    selector: String,
    key: RsaKey<Sha256>,
}

impl Signer {
    pub fn new(domain: String, selector: String, private_key: &str) -> anyhow::Result<Self> {
        let der = STANDARD.decode(private_key).ok().context("the DKIM key is damaged")?;
        Ok(Self { domain, selector, key: RsaKey::from_key_der(PrivateKeyDer::Pkcs8(der.into()))? })
    }

    /// The DKIM-Signature header for `message`, which leaves out the headers that a relay will replace.
    pub fn sign(&self, message: &[u8], replaced: &[&str]) -> anyhow::Result<String> {
        let present: Vec<_> = header_names(message).collect();
        let names = SIGNED.into_iter().filter(|name| present.iter().any(|has| has == name) && !replaced.contains(name));
        let signer = DkimSigner::from_key(self).domain(&self.domain).selector(&self.selector).headers(names);
        let signer =
            signer.header_canonicalization(Canonicalization::Relaxed).body_canonicalization(Canonicalization::Relaxed);
        Ok(signer.sign(message)?.to_header())
    }
}

/// Lends the key, which is slow to parse, to a signer that is made for one message.
impl SigningKey for &Signer {
    type Hasher = Sha256;

    fn sign(&self, input: impl Writable) -> mail_auth::Result<Vec<u8>> {
        self.key.sign(input)
    }

    fn algorithm(&self) -> Algorithm {
        self.key.algorithm()
    }
}
