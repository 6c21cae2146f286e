//! A conversation with a provider, written down for a person, with its secrets left out.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use utoipa::ToSchema;

use crate::text::{one_line, shortened};

const MAX_LINES: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Speaker {
    Postrider,
    Provider,
    /// Something that happened below the protocol.
    Note,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Said {
    pub by: Speaker,
    pub text: String,
}

/// The default one writes nothing down, and costs nothing. Clones share their lines.
#[derive(Clone, Default)]
pub struct Transcript(Option<Arc<Mutex<Vec<Said>>>>);

impl Transcript {
    pub fn kept() -> Self {
        Self(Some(Arc::default()))
    }

    pub(super) fn add(&self, by: Speaker, text: impl FnOnce() -> String) {
        if let Some(lines) = &self.0 {
            let mut lines = lines.lock();
            for line in text().lines().take(MAX_LINES.saturating_sub(lines.len())) {
                lines.push(Said { by, text: shortened(&one_line(line), 1000).into() });
            }
        }
    }

    pub fn lines(&self) -> Vec<Said> {
        self.0.as_ref().map_or_default(|lines| lines.lock().clone())
    }
}
