//! The installation's secret key, and the three things made with it.
//!
//! Separate keys are derived for sealing credentials, for signing readers' links, and for the
//! fingerprint by which a database recognises its key. Losing the secret loses every credential
//! and breaks every link ever sent.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::{digest, hmac};
use encodify::base64::URL_SAFE_NO_PAD;

use crate::settings::Settings;

/// Leads every sealed value, so that a later key or cipher can be told apart.
const SEAL_VERSION: u8 = 1;

pub const KEY_FILE: &str = "secret.key";

pub struct Secrets {
    sealing: LessSafeKey,
    signing: hmac::Key,
    fingerprint: String,
}

impl Secrets {
    pub fn load(settings: &Settings) -> anyhow::Result<Self> {
        Self::derive(&text(settings)?)
    }

    fn derive(secret: &str) -> anyhow::Result<Self> {
        let secret = secret.trim();
        ensure!(secret.chars().count() >= 32, "secret_key must have at least 32 characters");
        let root = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let key_for = |purpose: &str| hmac::sign(&root, purpose.as_bytes());
        Ok(Self {
            sealing: LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, key_for("sealing").as_ref())?),
            signing: hmac::Key::new(hmac::HMAC_SHA256, key_for("signing").as_ref()),
            fingerprint: URL_SAFE_NO_PAD.encode(key_for("fingerprint")),
        })
    }

    pub fn fingerprint(&self) -> &str {
        &self.fingerprint
    }

    pub fn sign(&self, message: &[u8]) -> hmac::Tag {
        hmac::sign(&self.signing, message)
    }

    /// Encrypts `text` so that it opens only for the same `owner`, and cannot be moved to another row.
    pub fn seal(&self, owner: &str, text: &str) -> anyhow::Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        let mut body = text.as_bytes().to_vec();
        self.sealing.seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::from(owner), &mut body)?;
        Ok([&[SEAL_VERSION][..], &nonce, &body].concat())
    }

    pub fn unseal(&self, owner: &str, sealed: &[u8]) -> anyhow::Result<String> {
        let damaged = || anyhow!("the stored secret of {owner} is damaged");
        let sealed = sealed.strip_prefix(&[SEAL_VERSION]).ok_or_else(damaged)?;
        let (nonce, body) = sealed.split_first_chunk().ok_or_else(damaged)?;
        let mut body = body.to_vec();
        let text = self.sealing.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(owner), &mut body);
        Ok(String::from_utf8(text.map_err(|_| damaged())?.to_vec())?)
    }
}

/// An unguessable text of `2 * BYTES` hexadecimal digits.
pub fn token<const BYTES: usize>() -> anyhow::Result<String> {
    Ok(hex::encode(random::<BYTES>()?))
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes.as_ref()))
}

pub fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).context("the system has no random numbers to give")?;
    Ok(bytes)
}

/// The secret key: from the settings, or else from the data folder, where one is made if need be.
pub fn text(settings: &Settings) -> anyhow::Result<String> {
    let path = settings.data_dir.join(KEY_FILE);
    let from_folder = || {
        if !path.exists() {
            keep(&path, &token::<32>()?)?;
        }
        anyhow::Ok(std::fs::read_to_string(&path)?.trim().into())
    };
    settings.secret_key.clone().map_or_else(from_folder, Ok).with_context(|| format!("cannot use {}", path.display()))
}

/// The file appears whole, readable by its owner alone, and never replaces one that another process has
/// made meanwhile.
pub fn keep(path: &Path, key: &str) -> anyhow::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().context("no folder")?)?;
    writeln!(file, "{key}")?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if !path.exists() => Err(failure.error.into()),
        _ => Ok(()),
    }
}
