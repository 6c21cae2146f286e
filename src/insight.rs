//! Answers that draw on several features at once. Nothing here writes to the database.

pub mod address;
pub mod figures;
pub mod health;
pub mod overview;
pub mod recount;
