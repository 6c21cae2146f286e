//! Keeping a server running: its backups, its growth, and the figures that show how it is.

pub mod backup;
pub mod hold;
pub mod metrics;
pub mod pruning;
