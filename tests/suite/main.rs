//! Postrider's behaviour, seen through HTTP and SMTP.
//!
//! Each test has a server, a database and a relay of its own. The database is SQLite, unless
//! `TEST_POSTGRES_URL` names a PostgreSQL server on which the tests may create databases.

#![allow(clippy::unwrap_used, reason = "a test that cannot go on should fail")]

mod support;

mod admin;
mod api;
mod audiences;
mod backups;
mod bounce_mail;
mod clients;
mod commands;
mod corpora;
mod crashes;
mod domains;
mod doors;
mod events;
mod exports;
mod failures;
mod fairness;
mod fuzzing;
mod imports;
mod issues;
mod messages;
mod model;
mod nodes;
mod pace;
mod properties;
mod publishing;
mod readers_links;
mod rendering;
mod replies;
mod retention;
mod returns;
mod ses;
mod smtp_sessions;
mod stored;
mod suppressions;
mod templates;
mod tenants;
mod trials;
mod webhooks;
