//! The admin, through HTTP. `tests/interop/test_admin.py` has what needs a real browser.

mod access;
mod answers;
mod browser;
mod entrance;
mod forms;
mod restores;
mod sending;
mod writing;

pub use browser::Browser;
