//! The mail that tells an issue's owners how its send went.

use askama::Template;

use super::close_out::Ending;
use super::issues::IssueStatus;
use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{IssueId, LaneId, OrganisationId};
use crate::mail::Mailbox;
use crate::messages::notices::Notice;
use crate::queue::report::{self, Counts};
use crate::store::{Db, Tx, sql};
use crate::text::{grouped, shortened};

pub struct Summary {
    organisation: OrganisationId,
    sender: Mailbox,
    notice: Notice,
}

#[derive(Template)]
#[template(path = "mail/summary.html")]
struct Page<'a> {
    title: &'a str,
    headline: &'a str,
    subject: &'a str,
    reason: Option<&'a str>,
    counts: Counts,
    rows: Vec<(&'a str, String)>,
    main_failure: Option<(String, String)>,
}

impl Summary {
    pub async fn of(db: &Db, id: IssueId, lane: LaneId, ending: &Ending) -> Result<Self> {
        let (organisation, title, subject, sender): (OrganisationId, String, String, String) = sql!(
            db,
            "SELECT n.organisation_id, n.name, i.subject, i.sender FROM issues i JOIN newsletters n ON n.id = i.newsletter_id WHERE i.id = {id}",
            id,
        )
        .one("issue")
        .await?;
        let counts = report::counts(db, lane).await?;
        let attempted = counts.sent + counts.failed + counts.unconfirmed;
        let mut main_failure = None;
        if counts.failed * 20 > attempted {
            main_failure =
                report::reasons(db, lane).await?.into_iter().next().map(|(reason, count)| (reason, grouped(count)));
        }

        let outcome = match ending.status {
            IssueStatus::Failed => "Stopped after",
            IssueStatus::Cancelled => "Cancelled after",
            IssueStatus::Partial => "Partly sent, to",
            _ => "Sent to",
        };
        let headline = format!("{outcome} {} of {} readers", grouped(counts.sent), grouped(counts.total));
        let rows = [
            ("Sent", counts.sent),
            ("Failed", counts.failed),
            ("Unconfirmed", counts.unconfirmed),
            ("Skipped", counts.skipped),
            ("Never attempted", counts.waiting),
            ("Total", counts.total),
        ];
        let rows = rows.into_iter().map(|(label, count)| (label, grouped(count))).collect();
        let reason = ending.reason.as_deref();
        let page = Page { title: &title, headline: &headline, subject: &subject, reason, counts, rows, main_failure };
        let notice = Notice::new(format!("{headline}: {}", shortened(&subject, 100)), page)?;
        Ok(Self { organisation, sender: sender.parse().map_err(|cause| Error::invalid("from", cause))?, notice })
    }

    pub async fn queue(&self, app: &App, tx: &Tx) -> Result<()> {
        self.notice.queue(app, tx, self.organisation, &self.sender).await
    }
}
