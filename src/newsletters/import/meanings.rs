//! What a column's name, and a status word, mean: in plain lists, and in the exports of Mailchimp,
//! Substack, Ghost, listmonk, Buttondown and Kit.

use crate::mail::field_name;
use crate::newsletters::subscribers::SubscriberStatus::{self, *};

#[derive(Debug, Clone, PartialEq)]
pub enum Meaning {
    Email,
    Name,
    Status,
    /// Gives this status if it says yes, or holds a date.
    Is(SubscriberStatus),
    /// A reader for whom it says no has left.
    Wants,
    /// When she joined. Of several such columns, the lowest rank that is filled in counts.
    Joined(usize),
    Address,
    Tags,
    Locale,
    /// A JSON object of further fields.
    Json,
    Field(String),
    Nothing,
}

impl Meaning {
    pub fn in_words(&self) -> String {
        match self {
            Self::Email => "address",
            Self::Name => "name",
            Self::Status | Self::Is(_) | Self::Wants => "status",
            Self::Joined(_) => "join date",
            Self::Address => "network address of consent",
            Self::Tags => "tags",
            Self::Locale => "language",
            Self::Json => "further fields",
            Self::Field(name) => return format!("field {name}"),
            Self::Nothing => "nothing",
        }
        .into()
    }
}

const EMAIL: &[&str] =
    &["email", "e_mail", "email_address", "e_mail_address", "emailaddress", "mail", "e_mail_adresse", "emailadresse"];
/// The nearest to the reader's consent first.
const JOINED: &[&str] = &[
    "confirm_time",
    "confirmed_at",
    "consented_at",
    "consent_date",
    "optin_time",
    "opt_in_date",
    "subscription_date",
    "subscribed_at",
    "subscribed_on",
    "subscribe_date",
    "signup_date",
    "sign_up_date",
    "signed_up",
    "joined",
    "joined_at",
    "join_date",
    "date_joined",
    "start_date",
    "created_at",
    "creation_date",
    "created",
    "date_added",
];

const NEGATIONS: &[&str] =
    &["but", "not", "no", "non", "never", "without", "except", "excluding", "minus", "including", "incl", "with"];

pub fn is_email(label: &str) -> bool {
    EMAIL.contains(&field_name(label).as_str())
}

/// `names` are all of the table's columns, as field names.
pub fn of_column(name: &str, names: &[String]) -> Meaning {
    let has = |other: &str| names.iter().any(|name| name == other);
    match name {
        "" | "ignore" => Meaning::Nothing,
        _ if EMAIL.contains(&name) => Meaning::Email,
        "name" | "full_name" | "fullname" | "display_name" => Meaning::Name,
        "first_name" | "firstname" | "given_name" | "fname" => Meaning::Field("first_name".into()),
        "last_name" | "lastname" | "family_name" | "surname" | "lname" => Meaning::Field("last_name".into()),
        "status" | "subscription_status" | "subscriber_status" | "subscriber_type" | "email_marketing_status" => {
            Meaning::Status
        }
        // Elsewhere a `type` is only a field, as Kit's `state` is a place.
        "type" if has("secondary_id") || has("creation_date") => Meaning::Status,
        // Buttondown keeps that date when someone comes back.
        "unsubscription_date" if has("subscriber_type") || has("type") => Meaning::Nothing,
        "unsubscribed"
        | "is_unsubscribed"
        | "unsubscribed_at"
        | "unsubscribed_on"
        | "unsubscribe_date"
        | "unsubscription_date"
        | "unsub_time"
        | "deleted_at"
        | "email_disabled"
        | "opted_out"
        | "opt_out"
        | "optout"
        | "do_not_email"
        | "complained" => Meaning::Is(Unsubscribed),
        "bounced" | "bounced_at" | "clean_time" => Meaning::Is(Undeliverable),
        // Not Substack's `active_subscription`, which only says who pays.
        "subscribed"
        | "is_subscribed"
        | "subscribed_to_emails"
        | "opt_in"
        | "optin"
        | "opted_in"
        | "consent"
        | "accepts_marketing"
        | "accepts_email_marketing" => Meaning::Wants,
        "confirm_ip" | "optin_ip" | "ip_address" => Meaning::Address,
        "tags" | "labels" => Meaning::Tags,
        "locale" | "language" | "lang" => Meaning::Locale,
        "attributes" | "metadata" => Meaning::Json,
        _ => JOINED
            .iter()
            .position(|joined| *joined == name)
            .map_or_else(|| Meaning::Field(name.into()), Meaning::Joined),
    }
}

/// The status of everyone in a table, if its name or its columns say. Mailchimp exports a file for each.
pub fn of_table(table: &str, names: &[String]) -> Option<SubscriberStatus> {
    let has = |column: &str| names.iter().any(|name| name == column) && names.iter().all(|name| name != "last_changed");
    let table = field_name(table.rsplit('/').next().unwrap_or_default());
    // `all_but_unsubscribed` has the word too, and means the opposite.
    let negates = |before: &str| before.split('_').any(|word| NEGATIONS.contains(&word));
    let says = |word: &str| {
        table.starts_with(word) || table.split_once(&format!("_{word}")).is_some_and(|(before, _)| !negates(before))
    };
    if says("unsubscribed") || has("unsub_time") {
        Some(Unsubscribed)
    } else if table.starts_with("cleaned") || says("bounced") || has("clean_time") {
        Some(Undeliverable)
    } else {
        (says("nonsubscribed") || says("non_subscribed")).then_some(Pending)
    }
}

pub fn of_status(word: &str) -> Option<SubscriberStatus> {
    Some(match field_name(word).as_str() {
        "active" | "subscribed" | "confirmed" | "enabled" | "regular" | "premium" | "gifted" | "churned" => Active,
        "unsubscribed" | "cancelled" | "canceled" | "complained" | "blocklisted" | "blocked" | "disabled"
        | "removed" => Unsubscribed,
        "undeliverable" | "bounced" | "cleaned" => Undeliverable,
        "pending" | "unconfirmed" | "inactive" | "unactivated" | "paused" | "nonsubscribed" | "non_subscribed" => {
            Pending
        }
        _ => return None,
    })
}

pub fn of_yes_or_no(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "true" | "yes" | "y" | "t" | "1" | "x" | "ja" | "ano" | "wahr" => Some(true),
        "false" | "no" | "n" | "f" | "0" | "nein" | "ne" | "falsch" | "null" => Some(false),
        _ => None,
    }
}
