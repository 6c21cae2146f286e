//! What happens after the hand-over, to issues and messages alike.

pub mod codes;
pub mod visits;
