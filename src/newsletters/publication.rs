//! A newsletter as it faces its readers: with its organisation's branding, under its own name.

use super::{Newsletter, slugs};
use crate::error::Result;
use crate::ids::{NewsletterId, OrganisationId};
use crate::mail::Branding;
use crate::messages::MessageFields;
use crate::settings::Settings;
use crate::store::{Db, Fragment, sql};

#[derive(sqlx::FromRow)]
pub struct Publication {
    #[sqlx(flatten)]
    newsletter: Newsletter,
    pub organisation_id: OrganisationId,
    #[sqlx(flatten)]
    pub branding: Branding,
}

impl std::ops::Deref for Publication {
    type Target = Newsletter;

    fn deref(&self) -> &Newsletter {
        &self.newsletter
    }
}

const ROWS: Fragment = Fragment(
    "SELECT n.*, o.locale, o.logo_url, o.colour, o.background, o.postal_address
     FROM newsletters n JOIN organisations o ON o.id = n.organisation_id",
);

impl Publication {
    pub async fn by_id(db: &Db, id: NewsletterId) -> Result<Self> {
        sql!(db, "{ROWS} WHERE n.id = {id}", ROWS, id).one("newsletter").await
    }

    /// Only one that has something to show to the public.
    pub async fn by_slug(db: &Db, slug: &str) -> Result<Self> {
        let id = slugs::holder(db, slug).await?;
        sql!(db, "{ROWS} WHERE n.id = {id} AND (n.signup OR n.archive) AND NOT o.suspended", ROWS, id).one("page").await
    }

    pub fn url(&self, settings: &Settings) -> String {
        format!("{}/n/{}", settings.public_base(), self.slug)
    }

    /// The start of a message that goes as the newsletter's issues do.
    pub(super) fn message(&self) -> MessageFields {
        MessageFields { from: Some(self.from.clone()), account_id: self.account_id, ..MessageFields::default() }
    }
}
