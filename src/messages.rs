//! Single messages: receipts, resets and notices, from any door.
//!
//! Every door makes the same [`MessageFields`]. `prepare` checks and renders them, `intake` stores
//! the result with one delivery for each recipient, and `copies` makes the bytes when the queue asks.
//! A message is rendered before it is stored, so it keeps its content whatever becomes of its
//! template, and a retry sends the same mail.

pub mod actions;
mod content;
pub mod copies;
mod fields;
pub mod intake;
pub mod log;
pub mod notices;
mod prepare;
pub mod ready;
pub mod retention;
pub mod rules;
pub mod tracking;

pub use content::{Source, Submitted};
pub use fields::{MAX_BYTES, MAX_RECIPIENTS, Mailboxes, MessageFields, too_large};
