//! An account's URL: where its provider is, and how to get in.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Security {
    StartTls,
    Implicit,
    None,
}

#[derive(Clone)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
    pub security: Security,
    /// The user name and the password.
    pub credentials: Option<(String, String)>,
    without_password: Url,
}

impl Endpoint {
    /// The host as a resolver or a certificate knows it: an IPv6 address has no brackets.
    pub fn host_name(&self) -> String {
        self.host.to_string().trim_matches(['[', ']']).into()
    }
}

/// No error repeats any part of the text, which holds a password.
impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str = "must look like smtp://user:password@host:587, \
                             with any / ? # @ or % in the user or password percent-encoded";
        let mut url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        let (mut security, port) = match url.scheme() {
            "smtp" => (Security::StartTls, 587),
            "smtps" => (Security::Implicit, 465),
            _ => return Err("must start with smtp:// or smtps://"),
        };
        if !matches!(url.path(), "" | "/") || url.fragment().is_some() || url.port() == Some(0) {
            return Err(SHAPE);
        }
        for (key, value) in url.query_pairs() {
            match (key.as_ref(), value.as_ref(), url.scheme()) {
                ("tls", "none", "smtp") => security = Security::None,
                _ => return Err("takes no option but tls=none, and that only with smtp://"),
            }
        }
        let decoded = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| SHAPE);
        let credentials = match (url.username(), url.password()) {
            ("", None) => None,
            ("", Some(_)) | (_, None) => return Err("must have both a user and a password, or neither"),
            (user, Some(password)) => Some((decoded(user)?, decoded(password)?)),
        };
        // Parsed again, since only the host of a web URL is checked and put in its usual form.
        let host = Host::parse(url.host_str().ok_or(SHAPE)?).map_err(|_| "has no valid host")?;
        let _ = url.set_password(None);
        Ok(Self { host, port: url.port().unwrap_or(port), security, credentials, without_password: url })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.without_password.fmt(f)
    }
}
