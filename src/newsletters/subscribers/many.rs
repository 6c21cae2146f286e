//! Many readers at once: searching, changing and exporting them.

use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{SHOWN, Subscriber, SubscriberStatus, Tags};
use crate::error::{Error, Result};
use crate::ids::{NewsletterId, SegmentId, SubscriberId};
use crate::mail::Address;
use crate::newsletters::Newsletter;
use crate::newsletters::consent::{self, Via};
use crate::newsletters::segments::{self, Audience};
use crate::page::{Page, Paging};
use crate::spreadsheet;
use crate::store::{Db, Rows, When, sql};
use crate::tenancy::{Editor, Viewer};

const CHUNK: i64 = 1000;

/// All the conditions that are given must hold.
#[derive(Clone, Default, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct SubscriberFilter {
    pub email: Option<Address>,
    /// Part of an address or a name.
    pub q: Option<String>,
    pub status: Option<SubscriberStatus>,
    pub tag: Option<String>,
    pub segment_id: Option<SegmentId>,
}

/// Names its readers by `ids` or by a `filter`; `{}` as the filter is everyone.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BulkChange {
    pub ids: Option<Vec<SubscriberId>>,
    #[serde(default, deserialize_with = "strict")]
    pub filter: Option<SubscriberFilter>,
    #[serde(default)]
    pub add_tags: Vec<String>,
    #[serde(default)]
    pub remove_tags: Vec<String>,
    /// Leavers can only be brought back one at a time.
    #[serde(default)]
    pub unsubscribe: bool,
}

/// A misspelt condition must not quietly widen a change to everyone.
fn strict<'de, D: serde::Deserializer<'de>>(filter: D) -> Result<Option<SubscriberFilter>, D::Error> {
    const KNOWN: &[&str] = &["email", "q", "status", "tag", "segment_id"];
    let Some(given) = Option::<serde_json::Map<String, serde_json::Value>>::deserialize(filter)? else {
        return Ok(None);
    };
    match given.keys().find(|name| !KNOWN.contains(&name.as_str())) {
        Some(name) => Err(serde::de::Error::unknown_field(name, KNOWN)),
        None => serde_json::from_value(given.into()).map_err(serde::de::Error::custom),
    }
}

#[derive(Serialize, ToSchema)]
pub struct Changed {
    /// How many readers the change was applied to.
    pub matched: i64,
}

struct Search {
    newsletter: NewsletterId,
    filter: SubscriberFilter,
    audience: Audience,
    ids: Option<Vec<SubscriberId>>,
}

impl Search {
    async fn new(by: &Viewer, newsletter: NewsletterId, filter: SubscriberFilter) -> Result<Self> {
        Newsletter::load(by, &by.store, newsletter).await?;
        let audience = segments::audience(&by.store, newsletter, filter.segment_id.as_slice(), &[], by.now()).await?;
        Ok(Self { newsletter, filter, audience, ids: None })
    }

    async fn after(&self, db: &Db, after: i64, limit: i64) -> Result<Vec<Subscriber>> {
        let filter = &self.filter;
        sql!(
            db,
            "SELECT * FROM {SHOWN} WHERE newsletter_id = {newsletter} AND id > {after}
             AND {ids} AND {email} AND {status} AND {tag} AND {text} AND {audience} ORDER BY id LIMIT {limit}",
            SHOWN,
            newsletter = self.newsletter,
            after,
            ids = When("id IN (SELECT id FROM ? AS r)", self.ids.as_ref().map(Rows::ids)),
            email = When("email_key = ?", filter.email.as_ref().map(Address::key)),
            status = When("status = ?", filter.status),
            tag = When("REPLACE(tags, ?, '') <> tags", filter.tag.as_deref().map(Tags::needle)),
            text = When(
                "(REPLACE(email_key, LOWER(?), '') <> email_key OR REPLACE(LOWER(name), LOWER(?), '') <> LOWER(name))",
                filter.q.as_deref().map(str::trim).filter(|text| !text.is_empty()),
            ),
            audience = &self.audience,
            limit,
        )
        .all()
        .await
    }
}

pub async fn list(
    by: &Viewer,
    newsletter: NewsletterId,
    filter: SubscriberFilter,
    paging: &Paging,
) -> Result<Page<Subscriber>> {
    let rows = Search::new(by, newsletter, filter).await?.after(&by.store, paging.after(), paging.fetch()?).await?;
    Ok(paging.page(rows, |subscriber| subscriber.id.0))
}

/// Goes a chunk at a time, and is safe to repeat if it is cut off.
pub async fn change(by: &Editor, newsletter: NewsletterId, change: BulkChange) -> Result<Changed> {
    let search = Search::new(by, newsletter, change.filter.clone().unwrap_or_default()).await?;
    if change.ids.is_none() && change.filter.is_none() {
        return Err(Error::invalid("filter", "give ids or a filter"));
    }
    Tags::default().extend(&change.add_tags).map_err(|cause| Error::invalid("add_tags", cause))?;
    let (search, mut after, mut matched) = (Search { ids: change.ids, ..search }, 0, 0);
    loop {
        // Finding them may take long, so it is not done in the transaction.
        let ids: Vec<_> = search.after(&by.store, after, CHUNK).await?.iter().map(|reader| reader.id).collect();
        let tx = by.store.write().await?;
        let Some(last) = ids.last() else {
            return by.commit(tx, "subscriber.change_many", newsletter).await.map(|()| Changed { matched });
        };
        (after, matched) = (last.0, matched + ids.len() as i64);

        let mut tagged = Vec::new();
        let current = sql!(
            tx,
            "SELECT s.id, s.tags FROM {ids} AS r CROSS JOIN subscribers s WHERE s.id = r.id",
            ids = Rows::ids(&ids)
        );
        for (id, stored) in current.all::<(SubscriberId, String)>().await? {
            let mut tags = Tags::from(stored);
            tags.remove(&change.remove_tags);
            tags.extend(&change.add_tags).map_err(|cause| Error::invalid("add_tags", cause))?;
            tagged.push((id, tags.stored()));
        }
        let tagged = Rows::new("id BIGINT, tags TEXT", tagged);
        sql!(
            tx,
            "UPDATE subscribers AS s SET tags = r.tags FROM {tagged} AS r WHERE s.id = r.id AND s.tags <> r.tags",
            tagged
        )
        .run()
        .await?;
        let leavers: Vec<_> =
            ids.iter().filter(|_| change.unsubscribe).map(|id| (*id, SubscriberStatus::Unsubscribed)).collect();
        consent::set_statuses(&tx, &leavers, Via::Api, None, by.now()).await?;
        tx.commit().await?;
    }
}

/// The readers as a CSV file that imports to the same readers, a piece at a time.
pub async fn export(
    by: &Viewer,
    newsletter: NewsletterId,
    filter: SubscriberFilter,
) -> Result<impl Stream<Item = Result<String>> + use<>> {
    const COLUMNS: [&str; 6] = ["email", "name", "status", "tags", "locale", "created_at"];
    let search = Search::new(by, newsletter, filter).await?;
    let fields = super::field_names(by, newsletter).await?;
    let labels =
        fields.iter().map(|name| if COLUMNS.contains(&name.as_str()) { format!("{name}_field") } else { name.clone() });
    let header = spreadsheet::line(COLUMNS.map(String::from).into_iter().chain(labels));

    let line = |reader: &Subscriber, fields: &[String]| {
        let own = [
            reader.email.to_string(),
            reader.name.clone().unwrap_or_default(),
            crate::text::word(&reader.status),
            reader.tags.iter().collect::<Vec<_>>().join(", "),
            reader.locale.as_ref().map_or_default(|locale| locale.as_str().into()),
            reader.created_at.to_string(),
        ];
        spreadsheet::line(
            own.into_iter().chain(fields.iter().map(|name| reader.fields.get(name).map_or_default(crate::text::word))),
        )
    };
    let pieces = stream::try_unfold(
        (crate::app::App::clone(by), search, fields, 0),
        move |(app, search, fields, after)| async move {
            let readers = search.after(&app.store, after, CHUNK).await?;
            let text: String = readers.iter().map(|reader| line(reader, &fields)).collect();
            Ok(readers.last().map(|last| (text, (app, search, fields, last.id.0))))
        },
    );
    Ok(stream::iter([Ok(format!("{}{header}", spreadsheet::BYTE_ORDER_MARK))]).chain(pieces))
}
