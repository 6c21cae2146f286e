//! How an action ends, and where it may lead. `door` carries that out.

use axum::Extension;
use axum::http::Uri;
use axum::response::{IntoResponse, Response};

use super::page::Reveal;
use crate::identity::sessions::Token;

pub const HOME: &str = "/admin";

/// Back on the form's page with a few words, unless it says otherwise.
#[derive(Clone, Default)]
pub struct Done {
    pub(super) said: String,
    pub(super) to: Option<String>,
    pub(super) reveal: Option<Reveal>,
    /// The cookie's new value.
    pub(super) session: Option<String>,
}

impl Done {
    pub fn say(said: impl Into<String>) -> Self {
        Self { said: said.into(), ..Self::default() }
    }

    /// Shows the form's page with something that is kept nowhere, and so cannot follow a redirect.
    pub fn reveal(title: impl Into<String>, text: impl Into<String>, value: impl Into<String>) -> Self {
        let reveal = Reveal { title: title.into(), text: text.into(), value: value.into(), tone: "good" };
        Self { reveal: Some(reveal), ..Self::default() }
    }

    pub fn with_bad_news(self) -> Self {
        Self { reveal: self.reveal.map(|reveal| Reveal { tone: "bad", ..reveal }), ..self }
    }

    pub fn to(self, path: impl Into<String>) -> Self {
        Self { to: Some(path.into()), ..self }
    }

    /// Signs in, and leads to `next` by way of the second factor if that is needed.
    pub fn signed_in(token: Token, next: Option<&str>) -> Self {
        let next = own_path(next);
        let to = if token.needs_code { with_next("/admin/code", next) } else { next.into() };
        Self { session: Some(token.secret), ..Self::default() }.to(to)
    }

    pub fn signed_out(self) -> Self {
        Self { session: Some(String::new()), ..self }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Extension(self).into_response()
    }
}

/// `path` if it is one of the admin's, so that a link cannot lead someone who signs in elsewhere.
pub(super) fn own_path(path: Option<&str>) -> &str {
    let is_ours = |path: &&str| path.starts_with("/admin/") || path.starts_with("/admin?");
    path.filter(is_ours).filter(|path| path.parse::<Uri>().is_ok() && path.is_ascii()).unwrap_or(HOME)
}

pub(super) fn with_next(path: &str, next: &str) -> String {
    let query = serde_urlencoded::to_string([("next", next)]).unwrap_or_default();
    if next == HOME { path.into() } else { format!("{path}?{query}") }
}
