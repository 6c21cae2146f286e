//! Segments: saved filters on a newsletter's readers, which an issue can include or exclude.

mod filter;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use filter::{Audience, Filter};

use super::Newsletter;
use super::subscribers::SHOWN;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::{NewsletterId, SegmentId};
use crate::page::{Page, Paging};
use crate::store::{Db, sql};
use crate::stored::Stored;
use crate::tenancy::{Editor, Tenant, Viewer};
use crate::text::Name;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SegmentFields {
    pub name: Name,
    pub filter: Filter,
}

#[derive(Serialize, sqlx::FromRow, ToSchema)]
pub struct Segment {
    pub id: SegmentId,
    pub newsletter_id: NewsletterId,
    pub name: String,
    #[sqlx(try_from = "String")]
    #[schema(value_type = Filter)]
    pub filter: Stored<Filter>,
    /// Its active readers now; null in a list.
    #[sqlx(skip)]
    pub count: Option<i64>,
}

async fn load(by: &Tenant, db: &Db, id: SegmentId) -> Result<Segment> {
    sql!(
        db,
        "SELECT s.* FROM segments s JOIN newsletters n ON n.id = s.newsletter_id WHERE s.id = {id} AND n.organisation_id = {organisation}",
        id,
        organisation = by.organisation,
    )
    .one("segment")
    .await
}

pub async fn get(by: &Viewer, id: SegmentId) -> Result<Segment> {
    let segment = load(by, &by.store, id).await?;
    Ok(Segment { count: Some(count(by, segment.newsletter_id, &segment.filter).await?), ..segment })
}

pub async fn get_uncounted(by: &Viewer, id: SegmentId) -> Result<Segment> {
    load(by, &by.store, id).await
}

/// How many active readers fit a filter, whether or not it has been saved.
pub async fn count(by: &Viewer, newsletter: NewsletterId, filter: &Filter) -> Result<i64> {
    Newsletter::load(by, &by.store, newsletter).await?;
    filter.checked()?;
    sql!(
        by.store,
        "SELECT COUNT(*) FROM {SHOWN} WHERE d.newsletter_id = {newsletter} AND d.status = 'active' AND {audience}",
        SHOWN,
        newsletter,
        audience = &Audience { include: vec![filter.clone()], exclude: Vec::new(), now: by.now() },
    )
    .value()
    .await
}

pub async fn list(by: &Viewer, newsletter: NewsletterId, paging: &Paging) -> Result<Page<Segment>> {
    Newsletter::load(by, &by.store, newsletter).await?;
    let (after, limit) = (paging.after(), paging.fetch()?);
    let rows = sql!(
        by.store,
        "SELECT * FROM segments WHERE newsletter_id = {newsletter} AND id > {after} ORDER BY id LIMIT {limit}",
        newsletter,
        after,
        limit
    );
    Ok(paging.page(rows.all().await?, |segment: &Segment| segment.id.0))
}

pub async fn create(by: &Editor, newsletter: NewsletterId, fields: SegmentFields) -> Result<Segment> {
    let tx = by.store.write().await?;
    Newsletter::load(by, &tx, newsletter).await?;
    let (name, filter) = (fields.name.as_str(), fields.filter.checked()?);
    let id = sql!(
        tx,
        "INSERT INTO segments (newsletter_id, name, filter) VALUES ({newsletter}, {name}, {filter}) RETURNING id",
        newsletter,
        name,
        filter
    );
    let id = id.value().await?;
    by.commit(tx, "segment.create", id).await?;
    get(by, id).await
}

pub async fn replace(by: &Editor, id: SegmentId, fields: SegmentFields) -> Result<Segment> {
    let tx = by.store.write().await?;
    load(by, &tx, id).await?;
    let (name, filter) = (fields.name.as_str(), fields.filter.checked()?);
    sql!(tx, "UPDATE segments SET name = {name}, filter = {filter} WHERE id = {id}", name, filter, id).run().await?;
    by.commit(tx, "segment.edit", id).await?;
    get(by, id).await
}

/// A draft that names it can then not be sent until it is given another audience.
pub async fn delete(by: &Editor, id: SegmentId) -> Result<()> {
    let tx = by.store.write().await?;
    load(by, &tx, id).await?;
    sql!(tx, "DELETE FROM segments WHERE id = {id}", id).run().await?;
    by.commit(tx, "segment.delete", id).await
}

/// Those in any of the segments to `include`, or everyone if there are none, less those in any to `exclude`.
pub(super) async fn audience(
    db: &Db,
    newsletter: NewsletterId,
    include: &[SegmentId],
    exclude: &[SegmentId],
    now: Timestamp,
) -> Result<Audience> {
    if include.len() + exclude.len() > 20 {
        return Err(Error::invalid("segments", "an issue may name 20"));
    }
    let mut audience = Audience { include: Vec::new(), exclude: Vec::new(), now };
    for (ids, filters) in [(include, &mut audience.include), (exclude, &mut audience.exclude)] {
        for id in ids {
            let found =
                sql!(db, "SELECT * FROM segments WHERE id = {id} AND newsletter_id = {newsletter}", id, newsletter)
                    .optional::<Segment>();
            filters.push(
                found
                    .await?
                    .ok_or(Error::invalid("segments", format!("this newsletter has no segment {id}")))?
                    .filter
                    .0,
            );
        }
    }
    Ok(audience)
}
