//! An account's URLs: where its provider and its bounce mailbox are, and how to get in.
//!
//! No error repeats any part of the text, which holds a password.

use std::fmt;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

const SHAPE: &str = "must look like smtp://user:password@host:587, \
                     with any / ? # @ or % in the user or password percent-encoded";
const SES_SHAPE: &str = "must look like ses://ACCESS_KEY:SECRET@eu-west-1";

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
    /// The user name and the password, or the access key and its secret.
    pub credentials: Option<(String, String)>,
    /// Set if it is SES's HTTP API, and not an SMTP or IMAP server.
    pub ses: Option<Ses>,
    without_password: Url,
}

#[derive(Clone)]
pub struct Ses {
    pub region: String,
    pub configuration_set: Option<String>,
    /// A server that stands in for all of AWS.
    pub stand_in: Option<Url>,
}

impl Endpoint {
    /// The host as a resolver or a certificate knows it: an IPv6 address has no brackets.
    pub fn host_name(&self) -> String {
        self.host.to_string().trim_matches(['[', ']']).into()
    }

    /// An IMAP server, with the name of a folder as its path.
    pub fn mailbox(text: &str) -> Result<Self, &'static str> {
        const SHAPE: &str = "must look like imaps://user:password@host/INBOX, \
                             with any / ? # @ or % in the user or password percent-encoded";
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        let usual = match url.scheme() {
            "imap" => (Security::StartTls, 143),
            "imaps" => (Security::Implicit, 993),
            _ => return Err("must start with imaps:// or imap://"),
        };
        let endpoint = Self::server(url, usual, SHAPE)?;
        let is_plain = |text: &str| !text.contains(char::is_control);
        let fits = endpoint.credentials.as_ref().is_some_and(|(user, password)| is_plain(user) && is_plain(password));
        if fits && is_plain(&endpoint.folder()) { Ok(endpoint) } else { Err(SHAPE) }
    }

    pub fn folder(&self) -> String {
        match self.without_password.path().trim_start_matches('/') {
            "" => "INBOX".into(),
            path => percent_decode_str(path).decode_utf8_lossy().into(),
        }
    }

    fn server(mut url: Url, (mut security, port): (Security, u16), shape: &'static str) -> Result<Self, &'static str> {
        if url.fragment().is_some() || url.port() == Some(0) {
            return Err(shape);
        }
        for (key, value) in url.query_pairs() {
            match (key.as_ref(), value.as_ref(), security) {
                ("tls", "none", Security::StartTls) => security = Security::None,
                _ => return Err("takes no option but tls=none, and that only with smtp:// or imap://"),
            }
        }
        let credentials = credentials(&url, shape)?;
        // Parsed again, since only the host of a web URL is checked and put in its usual form.
        let host = Host::parse(url.host_str().ok_or(shape)?).map_err(|_| "has no valid host")?;
        let _ = url.set_password(None);
        // Postmark takes one token as both.
        if credentials.as_ref().is_some_and(|(user, password)| user == password) {
            let _ = url.set_username("");
        }
        Ok(Self { host, port: url.port().unwrap_or(port), security, credentials, ses: None, without_password: url })
    }

    /// `rest` follows `ses://`.
    fn ses(rest: &str) -> Result<Self, &'static str> {
        // Every other AWS secret has a slash, and it is pasted as it is.
        let (keys, place) = rest.rsplit_once('@').ok_or(SES_SHAPE)?;
        let mut url = Url::parse(&format!("ses://{}@{place}", keys.replace('/', "%2F"))).map_err(|_| SES_SHAPE)?;
        let region = url.host_str().unwrap_or_default().to_ascii_lowercase();
        let is_name = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let credentials = credentials(&url, SES_SHAPE)?.filter(|(key, _)| is_name(key)).ok_or(SES_SHAPE)?;
        if !is_name(&region) || !region.contains('-') || url.port().is_some() || !matches!(url.path(), "" | "/") {
            return Err(SES_SHAPE);
        }
        let mut ses = Ses { region, configuration_set: None, stand_in: None };
        for (key, value) in url.query_pairs() {
            match key.as_ref() {
                "configuration_set" if is_name(&value) => ses.configuration_set = Some(value.into()),
                "endpoint" => {
                    let origin = Url::parse(&value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
                    let origin = origin.filter(|url| url.path() == "/");
                    ses.stand_in = Some(origin.ok_or("has an endpoint that is not like https://host:port")?);
                }
                _ => return Err("takes no options but configuration_set and endpoint"),
            }
        }
        let usual = Url::parse(&format!("https://{}", aws_host("email", &ses.region))).map_err(|_| SES_SHAPE)?;
        let origin = ses.stand_in.clone().unwrap_or(usual);
        let _ = url.set_password(None);
        Ok(Self {
            host: origin.host().ok_or(SES_SHAPE)?.to_owned(),
            port: origin.port_or_known_default().ok_or(SES_SHAPE)?,
            security: if origin.scheme() == "https" { Security::Implicit } else { Security::None },
            credentials: Some(credentials),
            ses: Some(ses),
            without_password: url,
        })
    }
}

/// The host of an AWS service in a region.
pub fn aws_host(service: &str, region: &str) -> String {
    format!("{service}.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" })
}

fn credentials(url: &Url, shape: &'static str) -> Result<Option<(String, String)>, &'static str> {
    let decoded = |part| percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| shape);
    match (url.username(), url.password()) {
        ("", None) => Ok(None),
        ("", Some(_)) | (_, None) => Err("must have both a user and a password, or neither"),
        (user, Some(password)) => Ok(Some((decoded(user)?, decoded(password)?))),
    }
}

/// A provider to send through.
impl FromStr for Endpoint {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if let Some(rest) = text.trim().strip_prefix("ses://") {
            return Self::ses(rest);
        }
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        let usual = match url.scheme() {
            "smtp" => (Security::StartTls, 587),
            "smtps" => (Security::Implicit, 465),
            _ => return Err("must start with smtp://, smtps:// or ses://"),
        };
        if matches!(url.path(), "" | "/") { Self::server(url, usual, SHAPE) } else { Err(SHAPE) }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.without_password.fmt(f)
    }
}
