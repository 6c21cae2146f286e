//! The end of a newsletter's public URL.
//!
//! Forms and links on other sites cannot be changed from here. So a slug that a newsletter has had
//! goes on leading to it, and never passes to another.

use crate::error::{Error, Result};
use crate::ids::NewsletterId;
use crate::mail::field_name;
use crate::secrets::token;
use crate::store::{Db, Tx, sql};

/// The random end keeps a page that nobody has linked to from being found by its name.
pub fn made_from(name: &str) -> Result<String> {
    let stem: String = field_name(name).replace('_', "-").chars().filter(char::is_ascii).take(40).collect();
    Ok(format!("{stem}-{}", token::<4>()?).trim_start_matches('-').into())
}

/// The newsletter that has this slug, or once had it.
pub async fn holder(db: &Db, slug: &str) -> Result<Option<NewsletterId>> {
    sql!(
        db,
        "SELECT COALESCE((SELECT id FROM newsletters WHERE slug = {slug}), (SELECT newsletter_id FROM former_slugs WHERE slug = {slug}))",
        slug,
    )
    .value()
    .await
}

/// Checks that the newsletter may have this slug.
pub async fn check(db: &Db, id: NewsletterId, slug: &str) -> Result<()> {
    if !(1..=60).contains(&slug.len()) || !slug.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
        return Err(Error::invalid("slug", "must have 1 to 60 lower-case letters, digits and hyphens"));
    }
    match holder(db, slug).await? {
        Some(other) if other != id => Err(Error::invalid("slug", "is taken")),
        _ => Ok(()),
    }
}

/// Has a slug that the newsletter gives up go on leading to it.
pub async fn keep(tx: &Tx, id: NewsletterId, slug: &str) -> Result<()> {
    sql!(tx, "INSERT INTO former_slugs VALUES ({slug}, {id}) ON CONFLICT DO NOTHING", slug, id).run().await.map(drop)
}
