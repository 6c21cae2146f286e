//! How much of its day an account has used.
//!
//! A day is the last 24 hours, counted in steps of ten minutes and rounded against us.

use crate::clock::Timestamp;
use crate::error::Result;
use crate::ids::{AccountId, OrganisationId};
use crate::store::{Db, Rows, Tx, sql};

const STEP_SECONDS: i64 = 600;
const STEPS_A_DAY: i64 = 24 * 3600 / STEP_SECONDS;
/// Under this id is the use by all organisations together.
pub const EVERYONE: OrganisationId = OrganisationId(0);

pub fn first_step(now: Timestamp) -> i64 {
    now.seconds() / STEP_SECONDS - STEPS_A_DAY
}

pub async fn of_day(db: &Db, account: AccountId, organisation: OrganisationId, now: Timestamp) -> Result<i64> {
    sql!(
        db,
        "SELECT CAST(COALESCE(SUM(used), 0) AS BIGINT) FROM quota_use
         WHERE account_id = {account} AND organisation_id = {organisation} AND step >= {first}",
        account,
        organisation,
        first = first_step(now),
    )
    .value()
    .await
}

pub async fn add(tx: &Tx, account: AccountId, organisation: OrganisationId, used: i64, now: Timestamp) -> Result<()> {
    sql!(
        tx,
        "INSERT INTO quota_use (account_id, organisation_id, step, used)
         SELECT {account}, id, {step}, {used} FROM {organisations} AS r WHERE TRUE
         ON CONFLICT (account_id, organisation_id, step) DO UPDATE SET used = quota_use.used + excluded.used",
        account,
        step = now.seconds() / STEP_SECONDS,
        used,
        organisations = Rows::ids([EVERYONE, organisation]),
    )
    .run()
    .await
    .map(drop)
}
