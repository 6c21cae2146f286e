//! Asks SES for an account's real rate and quota, when it is added and then every quarter of an hour.

use std::time::Duration;

use super::{Account, usage};
use crate::app::App;
use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::AccountId;
use crate::jobs::Job;
use crate::settings::{MAX_RATE, MIN_RATE};
use crate::store::{Signal, Tx, sql};
use crate::transport::{Answer, Standing};

const EVERY: Duration = Duration::from_secs(15 * 60);
/// SES may take less than it reports.
const SHARE_OF_RATE: f64 = 0.85;

pub async fn read_standing(app: &App, id: AccountId) -> Result<()> {
    let Some(account) = Account::load(app, [id]).await?.pop().filter(|account| account.endpoint.ses.is_some()) else {
        return Ok(());
    };
    let asked = async { account.connect(app).await?.standing().await };
    let standing = asked.await;
    let tx = app.store.write().await?;
    // After a new URL this is another account's standing, and that edit has scheduled a look of its own.
    let unchanged =
        sql!(tx, "SELECT url = {url} FROM accounts WHERE id = {id}", url = account.endpoint.to_string(), id);
    if unchanged.value().await? {
        store(&tx, id, standing, app.now()).await?;
        Job::ReadStanding(id).schedule(&tx, app.now() + EVERY).await?;
    }
    tx.commit().await
}

/// After a failure, what was last reported still holds.
async fn store(tx: &Tx, id: AccountId, standing: Result<Option<Standing>, Answer>, now: Timestamp) -> Result<()> {
    let warning = match standing {
        Ok(None) => None,
        Ok(Some(standing)) => {
            let quota = &standing.send_quota;
            sql!(
                tx,
                "UPDATE accounts SET reported_rate = {rate}, reported_quota = {quota}, used_elsewhere = {elsewhere}
                 WHERE id = {id}",
                rate = (quota.max_send_rate > 0.0)
                    .then(|| (quota.max_send_rate * SHARE_OF_RATE).clamp(MIN_RATE, MAX_RATE)),
                quota = (quota.max24_hour_send >= 0.0).then_some(quota.max24_hour_send as i64),
                elsewhere = (quota.sent_last24_hours as i64)
                    .saturating_sub(usage::of_day(tx, id, usage::EVERYONE, now).await?)
                    .max(0),
                id,
            )
            .run()
            .await?;
            warning(&standing).map(String::from)
        }
        Err(failure) => Some(unknown(&failure)),
    };
    tx.signal(Signal::Queue);
    sql!(tx, "UPDATE accounts SET warning = {warning} WHERE id = {id}", warning, id).run().await.map(drop)
}

pub(super) fn unknown(failure: &Answer) -> String {
    format!("its quota cannot be read, which takes the permission ses:GetAccount: {failure}")
}

pub(super) fn warning(standing: &Standing) -> Option<&'static str> {
    Some(match standing.enforcement_status.as_deref() {
        status if status == Some("SHUTDOWN") || !standing.sending_enabled => "SES has paused sending for this account",
        _ if !standing.production_access_enabled => {
            "this account is in SES's sandbox, and can send only to addresses that are verified there; \
             request production access for its region in the SES console"
        }
        Some("PROBATION") => "SES has this account under review, usually for its bounces or complaints",
        _ => return None,
    })
}
