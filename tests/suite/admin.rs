//! The admin, through HTTP.
