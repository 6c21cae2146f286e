//! Checks a message and renders it, so that storing it is quick and cannot be refused.

use std::collections::HashSet;
use std::sync::Arc;

use super::content::{Content, Record, Source, Submitted};
use super::fields::{Guarantee, MAX_BYTES, Mailboxes, MessageFields, too_large};
use super::ready::SMALL;
use crate::app::App;
use crate::blobs;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::codes;
use crate::ids::{BlobId, LaneId, OrganisationId, SubscriberId};
use crate::mail::template::Texts;
use crate::mail::{self, Address, off_thread};
use crate::queue::rows::Start;
use crate::queue::{LaneKind, LaneSpec, Status};
use crate::recent::Recent;
use crate::secrets::token;
use crate::store::sql;
use crate::templates::{self, Kind, TemplateHead};
use crate::tenancy::{Actor, Tenant, organisations};

const MARKETING_PRIORITY: i32 = -10;

/// Routes that took these sender domains a moment ago, each with its lane. A sender is checked again
/// when its mail leaves.
type Allowed = Recent<(LaneSpec, Vec<String>, bool), LaneId>;

/// Who makes a message, and through which door.
pub struct Origin<'a> {
    pub app: &'a App,
    pub organisation: OrganisationId,
    pub actor: Option<&'a Actor>,
    pub source: Source,
}

impl<'a> Origin<'a> {
    pub fn of(by: &'a Tenant, source: Source) -> Self {
        Self { app: by, organisation: by.organisation, actor: Some(&by.actor), source }
    }
}

pub struct Prepared {
    pub external_id: String,
    pub organisation: OrganisationId,
    pub lane: LaneId,
    /// In bytes, as the caller gave it.
    pub size: usize,
    pub record: Arc<Record>,
    pub tag: Option<String>,
    /// Each person once.
    pub recipients: Vec<Address>,
    /// The newsletter's reader whom it is for. It is skipped if she has left by then.
    pub subscriber: Option<SubscriberId>,
    /// Where its tracked links lead; `None` if it is not tracked.
    pub targets: Option<Vec<String>>,
    /// The content's JSON, unless it has been moved to `blob`.
    pub inline: Option<String>,
    pub blob: Option<BlobId>,
    /// The content itself, if it is small and may leave at once.
    pub small: Option<Arc<Content>>,
    held: bool,
    /// Why its template could not be rendered.
    broken: Option<String>,
}

impl Prepared {
    pub fn start(&self, now: Timestamp) -> Start<'_> {
        match (&self.broken, self.record.send_earliest_at) {
            _ if self.held => Start::Held,
            (Some(cause), _) => Start::Broken(cause),
            (_, Some(at)) if at > now => Start::At(at),
            _ => Start::Now,
        }
    }

    pub fn status(&self) -> Status {
        match &self.broken {
            _ if self.held => Status::NotReadyToQueue,
            Some(_) => Status::PreparingError,
            None => Status::InQueue,
        }
    }

    /// Moves the content to a blob unless it fits in `room`, which is what the commit may still carry.
    pub async fn stage(&mut self, app: &App, room: &mut usize) -> Result<()> {
        match self.inline.take_if(|json| json.len() > *room) {
            Some(json) => self.blob = Some(blobs::store(app, json.as_bytes()).await?),
            None => *room -= self.inline.as_ref().map_or(0, String::len),
        }
        Ok(())
    }
}

/// For a message that came whole, `fields` only describe it.
pub async fn prepare(origin: &Origin<'_>, fields: MessageFields, submitted: Option<Submitted>) -> Result<Prepared> {
    let Origin { app, organisation, actor, source } = *origin;
    let from = fields.from.clone().ok_or(Error::invalid("from", "is missing"))?;
    let size = fields.size();
    if size > MAX_BYTES {
        return Err(too_large());
    }
    fields.check()?;
    if submitted.is_none() {
        fields.check_content()?;
    }
    if let Some(member) = fields.from_member_id {
        let known = sql!(
            app.store,
            "SELECT id FROM members WHERE id = {member} AND organisation_id = {organisation}",
            member,
            organisation
        );
        known.column::<i64>().await?.pop().ok_or(Error::invalid("from_member_id", "there is no such member"))?;
    }
    let Rendering { template, kind, texts } = render(origin, &fields).await?;
    let (rendered, broken) = texts.transpose().map_or_else(|cause| (None, Some(cause)), |texts| (texts, None));

    let priority = fields.priority.unwrap_or(if kind == Kind::Marketing { MARKETING_PRIORITY } else { 0 });
    let lane_kind = match kind {
        _ if source == Source::System => LaneKind::Notice,
        Kind::Transactional => LaneKind::Transactional,
        Kind::Notification => LaneKind::Notification,
        Kind::Marketing => LaneKind::Marketing,
    };
    let route = LaneSpec { organisation, kind: lane_kind, account: fields.account_id, priority: priority.into() };
    let list = |mailboxes: &Option<Mailboxes>| mailboxes.clone().unwrap_or_default().0;
    let subject = fields
        .subject
        .as_ref()
        .map(|subject| subject.as_str())
        .or(rendered.as_ref().map(|texts| texts.subject.as_str()));
    let record = Record {
        from,
        to: list(&fields.to),
        cc: list(&fields.cc),
        bcc: list(&fields.bcc),
        reply_to: list(&fields.reply_to),
        subject: subject.unwrap_or_default().into(),
        kind,
        source,
        priority,
        guarantee: fields.guarantee.unwrap_or(if kind == Kind::Marketing {
            Guarantee::AtMostOnce
        } else {
            Guarantee::AtLeastOnce
        }),
        send_earliest_at: fields.send_earliest_at,
        expires_at: fields.expires_at,
        account_id: fields.account_id,
        from_member_id: fields.from_member_id.or(actor.and_then(|actor| actor.member)),
        key_id: actor.and_then(|actor| actor.key),
        template_version: template.as_ref().map(|head| head.version),
        locale: template.as_ref().map(|head| head.locale.clone()).or(fields.locale.clone()),
        template: template.map(|head| head.name),
        note: fields.note.as_ref().map(|note| note.as_str().into()),
    };

    let mut content = Content { fields, rendered, tracked: None, submitted };
    let mut targets = None;
    if let Some(html) = content.html().filter(|_| content.fields.track == Some(true)) {
        let (html, links) = (html.to_string(), codes::links(&app.settings));
        let tracked = off_thread(move || mail::track(&html, &links)).await?;
        (content.tracked, targets) = tracked.map(Some).map_err(|cause| Error::invalid("html_body", cause))?.unzip();
    }
    let lane = if source == Source::System {
        // A notice is checked when it is sent: what causes it must not fail because it cannot go.
        route.shared_lane(&app.store).await?
    } else {
        let (senders, has_links) = (content.senders(), kind == Kind::Marketing || targets.is_some());
        let key = (route, senders.iter().map(|sender| sender.domain().to_string()).collect(), has_links);
        let check = async {
            route.check(&app.store, &app.settings, &senders, has_links).await?;
            route.shared_lane(&app.store).await
        };
        app.part::<Allowed>().get_or_read(key, check).await?
    };
    let json = serde_json::to_string(&content).map_err(Error::internal)?;
    if json.len() > MAX_BYTES / 2 * 3 {
        return Err(too_large());
    }

    let held = content.fields.ready == Some(false);
    let is_worth_keeping = json.len() <= SMALL && !held && record.send_earliest_at.is_none();
    let mut seen = HashSet::new();
    let everyone = [&record.to, &record.cc, &record.bcc].into_iter().flatten().map(|mailbox| mailbox.address.clone());
    Ok(Prepared {
        // The time in front keeps new ids together in their index; the 88 random bits make it unguessable.
        external_id: format!("{:010x}{}", (app.now().micros() >> 12) % (1 << 40), token::<11>()?),
        organisation,
        lane,
        size,
        tag: content.fields.tag.as_ref().map(|tag| tag.as_str().into()),
        recipients: everyone.filter(|address| seen.insert(address.key())).collect(),
        record: record.into(),
        subscriber: None,
        targets,
        inline: Some(json),
        blob: None,
        small: is_worth_keeping.then(|| content.into()),
        held,
        broken,
    })
}

struct Rendering {
    template: Option<TemplateHead>,
    kind: Kind,
    /// `None` if the body leaves as given. An error is the message's `preparing-error`.
    texts: Option<Result<Texts, String>>,
}

async fn render(origin: &Origin<'_>, fields: &MessageFields) -> Result<Rendering> {
    let db = &origin.app.store;
    if let Some(name) = &fields.template {
        // An organisation must not choose the words of a mail that has the operator's sender.
        let (template, branding) = if origin.source == Source::System && origin.app.settings.system_from.is_some() {
            templates::of_platform(db, origin.organisation, name).await?
        } else {
            templates::named(db, origin.organisation, name, fields.locale.as_ref()).await?
        };
        let kind = fields.kind.unwrap_or(template.head.kind);
        let (dress, data) =
            (kind.dress(branding, template.head.locale.clone()), fields.data.clone().unwrap_or_default());
        let texts = off_thread(move || template.texts.render(&data, &dress)).await?;
        let texts = texts.map_err(|cause| format!("the template {:?} cannot be rendered: {cause}", name.as_str()));
        return Ok(Rendering { template: Some(template.head), kind, texts: Some(texts) });
    }
    let kind = fields.kind.unwrap_or_default();
    if fields.layout != Some(true) {
        return Ok(Rendering { template: None, kind, texts: None });
    }
    let html = fields.html_body.clone().ok_or(Error::invalid("layout", "needs an html_body to go around"))?;
    let branding = organisations::load(db, origin.organisation).await?.branding;
    let locale = fields.locale.clone().unwrap_or(branding.locale.clone());
    let (given, dress) =
        (Texts { subject: String::new(), html, text: fields.text_body.clone() }, kind.dress(branding, locale));
    let texts = off_thread(move || given.dressed(&dress)).await?.map_err(|cause| Error::invalid("html_body", cause))?;
    Ok(Rendering { template: None, kind, texts: Some(Ok(texts)) })
}
