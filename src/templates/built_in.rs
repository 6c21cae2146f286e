//! The templates that come with the server.
//!
//! Each is one file for all languages: its first line is the subject, and `[[key]]` stands for the
//! words of a language. So what an organisation fetches, to make its own, reads as plain German.

use std::sync::LazyLock;

use super::{Kind, Template, TemplateHead};
use crate::mail::Locale;
use crate::mail::template::Texts;

macro_rules! files {
    ($($name:literal: $kind:ident,)*) => {
        [$(($name, Kind::$kind, include_str!(concat!("../../templates/builtin/", $name, ".html")))),*]
    };
}

pub fn all() -> &'static [Template] {
    static ALL: LazyLock<Vec<Template>> = LazyLock::new(|| {
        let files = files! {
            "order_status": Transactional,
            "invoice_sent": Transactional,
            "workflow_escalated": Notification,
            "issue_summary": Notification,
            "issue_report": Notification,
            "issue_paused": Notification,
            "account_paused": Notification,
            "confirm_subscription": Transactional,
        };
        files.into_iter().flat_map(|file| Locale::spoken().map(move |locale| translated(file, locale))).collect()
    });
    &ALL
}

fn translated((name, kind, source): (&str, Kind, &str), locale: Locale) -> Template {
    let pieces = source
        .split("[[")
        .map(|piece| piece.split_once("]]").map_or([piece, ""], |(key, rest)| [locale.word(key), rest]));
    let source: String = pieces.flatten().collect();
    let (subject, html) = source.split_once('\n').unwrap_or_default();
    Template {
        head: TemplateHead { name: name.into(), locale, version: 0, kind, own: false, created_at: None },
        texts: Texts { subject: subject.into(), html: html.into(), text: None },
    }
}
