//! What a webhook can be told of.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::events::EventKind;
use crate::text::word;

macro_rules! topics {
    ($($(#[$doc:meta])* $name:ident = $text:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
        #[sqlx(type_name = "text")]
        #[schema(as = WebhookEvent)]
        pub enum Topic {
            $($(#[$doc])* #[serde(rename = $text)] #[sqlx(rename = $text)] $name,)*
        }

        impl Topic {
            pub const ALL: &[Self] = &[$(Self::$name),*];
        }
    };
}

topics! {
    /// The provider took a message. An issue's copies are summed up by `issue.closed` instead.
    Sent = "email.sent",
    /// It ended without being sent, or unconfirmed.
    Failed = "email.failed",
    Delivered = "email.delivered",
    Delayed = "email.delayed",
    Bounced = "email.bounced",
    Complained = "email.complained",
    Opened = "email.opened",
    Clicked = "email.clicked",
    /// Someone left through the link in a mail.
    Left = "email.unsubscribed",
    Subscribed = "subscriber.subscribed",
    Unsubscribed = "subscriber.unsubscribed",
    IssuePaused = "issue.paused",
    IssueClosed = "issue.closed",
    IssueReported = "issue.reported",
    AccountPaused = "account.paused",
    AccountResumed = "account.resumed",
}

impl Topic {
    pub fn of(kind: EventKind) -> Option<Self> {
        use EventKind::*;
        Some(match kind {
            Delivered => Self::Delivered,
            Delayed => Self::Delayed,
            HardBounce | MailboxBounce | SoftBounce | Withheld => Self::Bounced,
            Complaint => Self::Complained,
            Open => Self::Opened,
            Click => Self::Clicked,
            Unsubscribe => Self::Left,
            MachineOpen | MachineClick => return None,
        })
    }
}

/// Stored with a space before and after each, which lets a query look for one as plain text.
#[derive(Serialize)]
pub struct Topics(pub Vec<Topic>);

impl Topics {
    pub(super) fn stored(&self) -> String {
        let names: Vec<_> = Topic::ALL.iter().filter(|topic| self.0.contains(topic)).map(word).collect();
        format!(" {} ", names.join(" "))
    }
}

impl From<String> for Topics {
    fn from(stored: String) -> Self {
        Self(Topic::ALL.iter().copied().filter(|topic| stored.contains(&format!(" {} ", word(topic)))).collect())
    }
}
