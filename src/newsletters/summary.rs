//! Tells an issue's owners, and its webhooks, how its send went.

use serde_json::{Value, json};

use super::close_out::Ending;
use crate::app::App;
use crate::error::Result;
use crate::ids::{IssueId, LaneId, OrganisationId};
use crate::mail::with_defaults;
use crate::messages::notices::Notice;
use crate::queue::report;
use crate::store::{Tx, sql};
use crate::text::shortened;
use crate::webhooks::{Topic, outbox};

pub struct Summary {
    organisation: OrganisationId,
    data: Value,
    mail: Notice,
}

impl Summary {
    pub async fn queue(&self, app: &App, tx: &Tx) -> Result<()> {
        self.mail.queue(app, tx).await?;
        outbox::announce(tx, self.organisation, Topic::IssueClosed, &self.data, app.now()).await
    }
}

pub async fn notice(app: &App, id: IssueId, lane: LaneId, ending: &Ending) -> Result<Summary> {
    let (organisation, newsletter, subject, sender): (OrganisationId, String, String, String) = sql!(
        app.store,
        "SELECT n.organisation_id, n.name, i.subject, i.sender FROM issues i JOIN newsletters n ON n.id = i.newsletter_id WHERE i.id = {id}",
        id,
    )
    .one("issue")
    .await?;
    let counts = report::counts(&app.store, lane).await?;
    let mut main_failure = None;
    if counts.failed * 20 > counts.sent + counts.failed + counts.unconfirmed {
        let reasons = report::reasons(&app.store, lane).await?.into_iter();
        main_failure = reasons.map(|(reason, count)| json!({"reason": reason, "count": count})).next();
    }
    let data = json!({
        "issue_id": id,
        "newsletter": newsletter,
        "subject": shortened(&with_defaults(&subject), 100),
        "status": ending.status,
        "reason": ending.reason,
        "counts": counts,
        "main_failure": main_failure,
    });
    let mail = Notice::new(app, organisation, "issue_summary", data.clone(), sender.parse().ok()).await?;
    Ok(Summary { organisation, data, mail })
}
