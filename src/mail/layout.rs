//! The frame around Markdown issues and templated messages, in an organisation's branding.

use askama::Template;
use serde::{Deserialize, Serialize};

use super::Locale;

/// `#rrggbb`. Nothing else can be one, so it is safe in a stylesheet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, utoipa::ToSchema)]
#[serde(try_from = "String")]
#[sqlx(transparent)]
#[schema(pattern = "^#[0-9a-fA-F]{6}$", example = "#b4400f")]
pub struct Colour(String);

impl TryFrom<String> for Colour {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let valid = text.strip_prefix('#').is_some_and(|digits| digits.len() == 6 && hex::decode(digits).is_ok());
        if valid { Ok(Self(text.to_ascii_lowercase())) } else { Err("must be a colour such as #b4400f") }
    }
}

impl Colour {
    fn channels(&self) -> Vec<u8> {
        hex::decode(self.0.trim_start_matches('#')).unwrap_or_default()
    }

    /// This colour moved `share` of the way towards the grey `level`.
    fn towards(&self, level: f64, share: f64) -> Self {
        let mixed =
            self.channels().into_iter().map(|channel| (f64::from(channel) * (1.0 - share) + level * share) as u8);
        Self(format!("#{}", hex::encode(mixed.collect::<Vec<_>>())))
    }

    /// Whether white text on it would have less than WCAG's contrast of 4.5.
    fn is_light(&self) -> bool {
        let linear = self.channels().into_iter().map(|channel| (f64::from(channel) / 255.0).powf(2.2));
        linear.zip([0.2126, 0.7152, 0.0722]).map(|(channel, weight)| channel * weight).sum::<f64>() > 0.183
    }

    /// For text on this colour.
    pub fn ink(&self) -> &'static str {
        if self.is_light() { "#1c1917" } else { "#ffffff" }
    }

    /// A shade of it that can be read on white.
    pub fn on_light(&self) -> Self {
        let mut shades = (0..10).map(|step| self.towards(0.0, f64::from(step) / 10.0));
        shades.find(|shade| !shade.is_light()).unwrap_or_else(|| self.clone())
    }

    /// A tint of it that can be read on a dark page.
    pub fn on_dark(&self) -> Self {
        self.towards(255.0, if self.is_light() { 0.2 } else { 0.55 })
    }
}

impl std::fmt::Display for Colour {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Serialize, sqlx::FromRow, utoipa::ToSchema)]
pub struct Branding {
    pub name: String,
    /// Used where a recipient's own is not known, or has no template.
    pub locale: Locale,
    pub logo_url: Option<String>,
    /// Of buttons and links.
    pub colour: Colour,
    /// Of the page around a mail's content.
    pub background: Colour,
    pub postal_address: Option<String>,
}

impl Default for Branding {
    fn default() -> Self {
        let (colour, background) = (Colour("#b4400f".into()), Colour("#f4f2ee".into()));
        Self {
            name: String::new(),
            locale: Locale::default(),
            logo_url: None,
            colour,
            background,
            postal_address: None,
        }
    }
}

/// What kind of mail a layout is around, which decides its footer.
#[derive(Debug, Clone, Copy)]
pub enum Frame<'a> {
    Transactional,
    Notification,
    Marketing {
        unsubscribe_url: &'a str,
    },
    Issue {
        unsubscribe_url: &'a str,
    },
    /// An issue in the archive.
    Web {
        signup_url: &'a str,
    },
}

#[derive(Template)]
#[template(path = "mail/layout.html")]
pub struct Layout<'a> {
    pub branding: &'a Branding,
    pub locale: &'a Locale,
    pub frame: Frame<'a>,
    pub content: &'a str,
}

/// For an issue that brings its own layout, but no unsubscribe link.
#[derive(Template)]
#[template(path = "mail/issue_footer.html")]
pub struct Footer<'a> {
    pub branding: &'a Branding,
    pub unsubscribe_url: &'a str,
}
