//! Postrider, a self-hosted e-mail sending server.
//!
//! The product is the `postrider` binary and its HTTP API. This library exists so that the binary
//! can be thin and tests can run a server with a clock of their own; it makes no promise of
//! stability. `docs/architecture.md` is the map. Each module below imports only from later ones.

pub mod cli;
pub mod server;

mod http;
pub mod smtp_in;
mod submission;

mod identity;
mod insight;
mod operations;
pub use identity::first_step;

mod newsletters;

mod messages;
mod stats;
mod templates;

mod feedback;

mod queue;

mod suppression;
pub mod tenancy;
mod webhooks;

pub mod app;
mod blobs;
mod events;
mod jobs;
mod node;
mod secrets;
mod store;
mod threads;
mod together;

mod dns;
pub mod transport;

pub mod settings;

pub mod mail;

pub mod clock;
mod error;
mod ids;
mod meters;
mod page;
mod patch;
mod recent;
mod sockets;
mod spreadsheet;
mod stored;
mod text;
