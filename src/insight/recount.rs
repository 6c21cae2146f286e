//! Keeps a page quick when a figure on it takes long to count.
//!
//! Every figure is counted from rows, by the function that the API uses. One that is quick is counted
//! for each page. For one that is slow the page gets the last count, with its time, while a single
//! recount runs behind it. Counts take turns, so that they leave some of the database's readers to the
//! queue, and long ones have a line of their own, so that a search never waits behind a report.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::app::App;
use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::ids::OrganisationId;
use crate::tenancy::{Level, Right, Tenant, Viewer};

/// How long a page waits for a count. These times measure real work, and so are not the clock's.
const PATIENCE: Duration = Duration::from_millis(40);
/// A count that took longer than this is not waited for the next time, and rests between runs.
const SLOW: Duration = Duration::from_millis(100);
/// One that took longer than this joins the line of the long.
const LONG: Duration = Duration::from_millis(1500);
/// A slow count rests this many times as long as it took.
const REST: u32 = 5;
/// A count that is younger than this is shown without its time.
const RECENT: Duration = Duration::from_secs(5);
const ROOM: usize = 2000;

pub struct Counted<T> {
    /// `None` until the first count has ended.
    pub value: Option<Arc<T>>,
    /// When it was counted, unless that was just now.
    pub as_of: Option<Timestamp>,
    /// Asking again soon will give one that is worth having.
    pub is_catching_up: bool,
}

impl<T> Counted<T> {
    pub(super) const NOTHING: Self = Self { value: None, as_of: None, is_catching_up: false };
}

#[derive(Clone)]
struct Count {
    value: Arc<dyn Any + Send + Sync>,
    began: Instant,
    took: Duration,
}

#[derive(Default)]
struct Slot {
    last: Mutex<Option<Count>>,
    /// For whoever asks next.
    failure: Mutex<Option<Error>>,
    counting: Arc<tokio::sync::Mutex<()>>,
}

/// How long a count is taken to be until it has been timed.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// At worst it reads one list through.
    Short,
    /// It reads whole sends, or waits for the network.
    Long,
}

struct Counts {
    slots: Mutex<HashMap<(OrganisationId, String), Arc<Slot>>>,
    askers: Mutex<HashMap<OrganisationId, Arc<Asker>>>,
    /// For each [`Effort`].
    lines: [Semaphore; 2],
}

#[derive(Default)]
struct Asker {
    changed: Mutex<Option<Instant>>,
    /// An organisation has one long count at a time, so that it cannot keep others from theirs.
    long_count: tokio::sync::Mutex<()>,
}

impl Default for Counts {
    fn default() -> Self {
        Self { slots: Mutex::default(), askers: Mutex::default(), lines: [Semaphore::new(2), Semaphore::new(2)] }
    }
}

impl Counts {
    fn asker(&self, organisation: OrganisationId) -> Arc<Asker> {
        self.askers.lock().entry(organisation).or_default().clone()
    }

    /// When there is no more room, the half that was quickest to count is forgotten.
    fn slot(&self, key: (OrganisationId, String)) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        if slots.len() >= ROOM {
            let took = |slot: &Slot| slot.last.lock().as_ref().map(|count| count.took);
            let mut times: Vec<_> = slots.values().map(|slot| took(slot)).collect();
            let middle = *times.select_nth_unstable(ROOM / 2).1;
            slots.retain(|_, slot| took(slot) > middle);
        }
        slots.entry(key).or_default().clone()
    }
}

/// Says that a person has changed something, and will expect to see that in the figures.
pub fn note_change(app: &App, organisation: OrganisationId) {
    *app.part::<Counts>().asker(organisation).changed.lock() = Some(Instant::now());
}

/// The result of `count`, now or lately. The `key` has to name all that it depends on but who
/// asks: owners and operators, who may see more, have counts of their own.
pub async fn recounted<T, F>(
    by: &Viewer,
    effort: Effort,
    key: String,
    count: impl FnOnce(Viewer) -> F,
) -> Result<Counted<T>>
where
    T: Send + Sync + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (counts, asked) = (by.part::<Counts>(), Instant::now());
    let slot = counts.slot((by.organisation, format!("{:?} {key}", by.level.max(Level::Edit))));
    let asker = counts.asker(by.organisation);
    let changed = *asker.changed.lock();
    let is_outdated = |count: &Count| Some(count.began) < changed;
    let before = slot.last.lock().clone();
    let effort = before.as_ref().map_or(effort, |count| if count.took > LONG { Effort::Long } else { Effort::Short });
    let slow = before.filter(|count| count.took > SLOW);
    let is_due =
        slow.as_ref().is_none_or(|count| is_outdated(count) || count.began.elapsed() > count.took * (REST + 1));
    if is_due && let Ok(counting) = slot.counting.clone().try_lock_owned() {
        let (slot, work) = (slot.clone(), count(Viewer::of(Tenant::clone(by))?));
        tokio::spawn(async move {
            let _own_turn = if effort == Effort::Long { Some(asker.long_count.lock().await) } else { None };
            let (_counting, _turn, began) = (counting, counts.lines[effort as usize].acquire().await, Instant::now());
            match work.await {
                Ok(value) => *slot.last.lock() = Some(Count { value: Arc::new(value), began, took: began.elapsed() }),
                Err(error) => *slot.failure.lock() = Some(error),
            }
        });
    }
    let is_counting = match slow {
        Some(_) => slot.counting.try_lock().is_err(),
        None => tokio::time::timeout(PATIENCE, slot.counting.lock()).await.is_err(),
    };
    if let Some(error) = slot.failure.lock().take() {
        return Err(error);
    }
    let Some(last) = slot.last.lock().clone() else { return Ok(Counted { is_catching_up: true, ..Counted::NOTHING }) };
    let age = asked.saturating_duration_since(last.began);
    Ok(Counted {
        as_of: (age > RECENT).then(|| by.now() - age),
        is_catching_up: is_outdated(&last) || is_counting && age > RECENT,
        value: last.value.downcast().ok(),
    })
}
