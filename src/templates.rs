//! Message templates, by name and locale. Saving one adds a version, and the newest is used.
//!
//! A name is looked up among the organisation's own templates, then the platform's, then those built
//! in. Within each, the locale widens (`cs-CZ`, `cs`), then falls to the organisation's, then to
//! English. An organisation's template wins even over a better language, since its data may differ.

mod built_in;
pub mod sample;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::OrganisationId;
use crate::mail::template::{Data, Dress, Texts};
use crate::mail::{Branding, Frame, Locale, off_thread};
use crate::page::{Page, Paging};
use crate::store::{Db, sql};
use crate::tenancy::{Editor, Viewer, organisations};
use crate::text::{Name, Subject};

/// Under this id are the templates that operators made for everyone.
const PLATFORM: OrganisationId = OrganisationId(0);
/// Stands in a marketing message until each recipient's copy is made.
const UNSUBSCRIBE_URL: &str = "{{unsubscribe_url}}";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, sqlx::Type, ToSchema)]
#[serde(rename_all = "lowercase")]
#[sqlx(type_name = "text", rename_all = "lowercase")]
pub enum Kind {
    /// A receipt or a reset: something that the recipient is waiting for.
    #[default]
    Transactional,
    Notification,
    /// Carries one-click unsubscribe, and honours it.
    Marketing,
}

impl Kind {
    pub fn dress(self, branding: Branding, locale: Locale) -> Dress {
        let frame = match self {
            Self::Transactional => Frame::Transactional,
            Self::Notification => Frame::Notification,
            Self::Marketing => Frame::Marketing { unsubscribe_url: UNSUBSCRIBE_URL },
        };
        Dress { branding, locale, frame }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTemplate {
    pub name: Name,
    /// The organisation's unless given.
    pub locale: Option<Locale>,
    /// `transactional` unless given.
    pub kind: Option<Kind>,
    pub subject: Subject,
    /// Goes inside the layout of its kind, unless it is a whole document.
    pub html: String,
    /// Made from the HTML unless given.
    pub text: Option<String>,
    /// Operators only: for every organisation that has none of this name.
    #[serde(default)]
    pub platform: bool,
}

#[derive(Clone, Serialize, sqlx::FromRow, ToSchema)]
pub struct TemplateHead {
    pub name: String,
    pub locale: Locale,
    /// 0 for one that is built in.
    pub version: i64,
    pub kind: Kind,
    /// Whether it is the organisation's own.
    pub own: bool,
    pub created_at: Option<Timestamp>,
}

impl TemplateHead {
    /// Of templates with one name the least remote are used: one's own, then the platform's, then those built in.
    pub fn remoteness(&self) -> (bool, bool) {
        (!self.own, self.version == 0)
    }
}

#[derive(Clone, Serialize, sqlx::FromRow, ToSchema)]
pub struct Template {
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub head: TemplateHead,
    #[serde(flatten)]
    #[sqlx(flatten)]
    pub texts: Texts,
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Which {
    /// The organisation's unless given.
    pub locale: Option<Locale>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Preview {
    /// A template's name; or else give a `draft`.
    pub template: Option<Name>,
    pub draft: Option<Texts>,
    /// For a draft.
    pub kind: Option<Kind>,
    pub locale: Option<Locale>,
    #[schema(value_type = Option<Object>)]
    pub data: Option<Data>,
}

/// The newest version of each template that the organisation can use by this name, or by any.
async fn heads(db: &Db, organisation: OrganisationId, name: Option<&str>) -> Result<Vec<TemplateHead>> {
    let stored = sql!(
        db,
        "SELECT name, locale, version, kind, organisation_id <> 0 AS own, created_at FROM templates t
         WHERE organisation_id IN (0, {organisation}) AND {name}
           AND version = (SELECT MAX(version) FROM templates WHERE organisation_id = t.organisation_id AND name = t.name AND locale = t.locale)
         ORDER BY name, locale",
        organisation,
        name = crate::store::When("name = ?", name),
    );
    let built_in = built_in::all().iter().map(|template| template.head.clone());
    Ok(stored
        .all()
        .await?
        .into_iter()
        .chain(built_in.filter(|head| name.is_none_or(|name| name == head.name)))
        .collect())
}

/// The template to use for this name and locale, with the organisation's branding.
pub async fn find(
    db: &Db,
    organisation: OrganisationId,
    name: &str,
    locale: Option<&Locale>,
) -> Result<(Template, Branding)> {
    look_up(db, organisation, organisation, name, locale).await
}

/// As [`find`], but passes over the organisation's own templates.
pub async fn of_platform(db: &Db, organisation: OrganisationId, name: &Name) -> Result<(Template, Branding)> {
    look_up(db, organisation, PLATFORM, name.as_str(), None).await
}

async fn look_up(
    db: &Db,
    organisation: OrganisationId,
    first_among: OrganisationId,
    name: &str,
    locale: Option<&Locale>,
) -> Result<(Template, Branding)> {
    let branding = organisations::load(db, organisation).await?.branding;
    let wanted: Vec<_> =
        locale.into_iter().chain([&branding.locale]).flat_map(Locale::widening).chain(["en"]).collect();
    let distance =
        |head: &TemplateHead| wanted.iter().position(|tag| *tag == head.locale.as_str()).unwrap_or(usize::MAX);
    let best =
        heads(db, first_among, Some(name)).await?.into_iter().min_by_key(|head| (head.remoteness(), distance(head)));
    let head = best.ok_or(Error::NotFound("template"))?;
    let texts = match built_in::all()
        .iter()
        .find(|built_in| head.version == 0 && built_in.head.name == name && built_in.head.locale == head.locale)
    {
        Some(built_in) => built_in.texts.clone(),
        None => {
            let owner = if head.own { organisation } else { PLATFORM };
            let texts = sql!(
                db,
                "SELECT subject, html, text FROM templates WHERE organisation_id = {owner} AND name = {name} AND locale = {locale} AND version = {version}",
                owner,
                name,
                locale = &head.locale,
                version = head.version,
            );
            texts.one("template").await?
        }
    };
    Ok((Template { head, texts }, branding))
}

/// As [`find`], for a name that a caller gave in the field `template`.
pub async fn named(
    db: &Db,
    organisation: OrganisationId,
    name: &Name,
    locale: Option<&Locale>,
) -> Result<(Template, Branding)> {
    find(db, organisation, name.as_str(), locale).await.map_err(|error| match error {
        Error::NotFound(_) => Error::invalid("template", format!("there is no template named {:?}", name.as_str())),
        other => other,
    })
}

pub async fn get(by: &Viewer, name: &str, which: Which) -> Result<Template> {
    Ok(find(&by.store, by.organisation, name, which.locale.as_ref()).await?.0)
}

pub async fn list(by: &Viewer) -> Result<Page<TemplateHead>> {
    Ok(Page { data: heads(&by.store, by.organisation, None).await?, next: None })
}

async fn locale_or_usual(by: &Viewer, locale: Option<Locale>) -> Result<Locale> {
    Ok(locale.unwrap_or(organisations::load(&by.store, by.organisation).await?.branding.locale))
}

/// The versions of one of the organisation's own templates, newest first.
pub async fn versions(by: &Viewer, name: &str, which: Which, paging: &Paging) -> Result<Page<Template>> {
    let locale = locale_or_usual(by, which.locale).await?;
    let rows = sql!(
        by.store,
        "SELECT *, TRUE AS own FROM templates WHERE organisation_id = {organisation} AND name = {name} AND locale = {locale}
         AND version < {before} ORDER BY version DESC LIMIT {limit}",
        organisation = by.organisation,
        name,
        locale,
        before = paging.before(),
        limit = paging.fetch()?,
    );
    Ok(paging.page(rows.all().await?, |template: &Template| template.head.version))
}

async fn checked(texts: Texts) -> Result<Texts> {
    off_thread(move || texts.check().map(|()| texts)).await?.map_err(|(field, cause)| Error::invalid(field, cause))
}

pub async fn save(by: &Editor, new: NewTemplate) -> Result<Template> {
    if new.platform && !by.is_operator() {
        return Err(Error::Forbidden("only an operator can save a template for the platform".into()));
    }
    let Texts { subject, html, text } =
        checked(Texts { subject: new.subject.as_str().into(), html: new.html, text: new.text }).await?;
    let locale = locale_or_usual(by, new.locale).await?;
    let tx = by.store.write().await?;
    let template: Template = sql!(
        tx,
        "INSERT INTO templates (organisation_id, name, locale, version, kind, created_at, subject, html, text)
         SELECT {owner}, {name}, {locale}, COALESCE(MAX(version), 0) + 1, {kind}, {now}, {subject}, {html}, {text}
         FROM templates WHERE organisation_id = {owner} AND name = {name} AND locale = {locale}
         RETURNING *, organisation_id <> 0 AS own",
        owner = if new.platform { PLATFORM } else { by.organisation },
        name = new.name.as_str(),
        locale,
        kind = new.kind.unwrap_or_default(),
        now = by.now(),
        subject,
        html,
        text,
    )
    .one("template")
    .await?;
    by.commit(tx, "template.save", &template.head.name).await?;
    Ok(template)
}

/// Deletes every version in one locale: of the organisation's own template, or else for an operator
/// of the platform's. Messages that were made from it keep their content.
pub async fn delete(by: &Editor, name: &str, which: Which) -> Result<()> {
    let locale = locale_or_usual(by, which.locale).await?;
    let tx = by.store.write().await?;
    for owner in [by.organisation].into_iter().chain(by.is_operator().then_some(PLATFORM)) {
        let deleted = sql!(
            tx,
            "DELETE FROM templates WHERE organisation_id = {owner} AND name = {name} AND locale = {locale}",
            owner,
            name,
            locale = &locale
        );
        if deleted.run().await? > 0 {
            return by.commit(tx, "template.delete", name).await;
        }
    }
    Err(Error::NotFound("template of this organisation"))
}

pub async fn preview(by: &Viewer, preview: Preview) -> Result<Texts> {
    let (texts, dress) = match (preview.template, preview.draft) {
        (Some(name), None) => {
            let (Template { head, texts }, branding) =
                named(&by.store, by.organisation, &name, preview.locale.as_ref()).await?;
            (texts, head.kind.dress(branding, head.locale))
        }
        (None, Some(draft)) => {
            let branding = organisations::load(&by.store, by.organisation).await?.branding;
            let locale = preview.locale.unwrap_or(branding.locale.clone());
            (
                checked(draft).await.map_err(|error| error.within("draft"))?,
                preview.kind.unwrap_or_default().dress(branding, locale),
            )
        }
        _ => return Err(Error::invalid("template", "give either a template's name or a draft")),
    };
    let data = preview.data.unwrap_or_default();
    off_thread(move || texts.render(&data, &dress)).await?.map_err(|cause| Error::invalid("data", cause))
}
