//! The mail that tells an issue's owners how its send went.

use serde_json::json;

use super::close_out::Ending;
use crate::app::App;
use crate::error::Result;
use crate::ids::{IssueId, LaneId, OrganisationId};
use crate::mail::with_defaults;
use crate::messages::notices::Notice;
use crate::queue::report;
use crate::store::sql;
use crate::text::shortened;

pub async fn notice(app: &App, id: IssueId, lane: LaneId, ending: &Ending) -> Result<Notice> {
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
        "newsletter": newsletter,
        "subject": shortened(&with_defaults(&subject), 100),
        "status": ending.status,
        "reason": ending.reason,
        "counts": counts,
        "main_failure": main_failure,
    });
    Notice::new(app, organisation, "issue_summary", data, sender.parse().ok()).await
}
