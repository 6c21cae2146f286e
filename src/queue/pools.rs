//! This node's connections, for an operator to look at.

use std::sync::Weak;

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use super::Shared;
use crate::app::App;
use crate::ids::AccountId;

/// One account's connections on this node.
#[derive(Serialize, ToSchema)]
pub struct PoolState {
    pub account_id: AccountId,
    pub working: usize,
    pub idle: usize,
    pub dialling: usize,
    /// Deliveries that are next in line for them.
    pub held: usize,
    /// Recipients a second now, which is below the account's rate after a throttle. Null is unlimited.
    pub rate: Option<f64>,
}

#[derive(Default)]
pub(super) struct Running(pub Mutex<Weak<Shared>>);

/// An account that has nothing to send has no pool.
pub fn pools(app: &App) -> Vec<PoolState> {
    let Some(shared) = app.part::<Running>().0.lock().upgrade() else { return Vec::new() };
    let board = shared.board.lock();
    let states = board.outlets().map(|outlet| PoolState {
        account_id: outlet.account.id,
        working: outlet.pool.working,
        idle: outlet.pool.idle(),
        dialling: outlet.pool.dialling,
        held: outlet.lines.held(),
        rate: outlet.pace.rate(app.now()),
    });
    let mut states: Vec<_> = states.collect();
    states.sort_by_key(|state| state.account_id);
    states
}
