//! Postrider, a self-hosted e-mail sending server.
//!
//! The product is the `postrider` binary and its HTTP API. This library exists so that the binary
//! can be thin and tests can run a server with a clock of their own; it makes no promise of
//! stability. `docs/architecture.md` is the map. Each module below imports only from later ones.

pub mod cli;
pub mod server;

mod http;
pub mod smtp_in;

mod newsletters;

mod messages;

mod queue;

mod suppression;
pub mod tenancy;

pub mod transport;

pub mod app;
mod jobs;
mod node;
mod secrets;
mod store;

pub mod settings;

pub mod mail;

pub mod clock;
mod error;
mod ids;
mod page;
mod patch;
mod text;
