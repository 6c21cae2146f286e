//! Addresses, rendering and MIME. Nothing here does I/O.
//!
//! A body goes from source to wire in three steps: [`render`] turns Markdown or HTML into
//! [`Stencil`]s, once; [`Body`] encodes them, once; and [`Letter::compose`] joins the encoded runs
//! with one reader's values, for each copy.

mod address;
mod attachment;
pub mod bounce;
mod compose;
mod css;
pub mod dkim;
mod layout;
mod links;
mod locale;
mod merge;
mod nesting;
mod render;
mod stencil;
pub mod submitted;
pub mod template;
mod text;

pub use address::{Address, Mailbox};
pub use attachment::{Attachment, Base64};
pub use compose::{Body, Letter};
pub use layout::{Branding, Colour, Frame};
pub use locale::Locale;
pub use merge::{field_name, with_defaults};
pub use render::{Format, Links, Rendition, Source, off_thread, prepend_to, render, render_for_web, track};
pub use stencil::{NoValues, Stencil, Value, Values, is_web_url};
