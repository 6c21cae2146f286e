//! Addresses, rendering and MIME. Nothing here does I/O.
//!
//! A body goes from source to wire in three steps: [`render`] turns Markdown or HTML into
//! [`Stencil`]s, once; [`Body`] encodes them, once; and [`Letter::compose`] joins the encoded runs
//! with one reader's values, for each copy.

mod address;
mod compose;
mod css;
mod links;
mod merge;
mod nesting;
mod render;
mod stencil;
mod text;

pub use address::{Address, Mailbox};
pub use compose::{Body, Letter};
pub use merge::field_name;
pub use render::{Format, Links, MAX_SOURCE, Rendition, Source, finish, render};
pub use stencil::{NoValues, Stencil, Value, Values};
