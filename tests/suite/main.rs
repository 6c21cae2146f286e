//! Postrider's behaviour, seen through HTTP and SMTP.
//!
//! Each test has a server, a database and a relay of its own. The database is SQLite, unless
//! `TEST_POSTGRES_URL` names a PostgreSQL server on which the tests may create databases.

#![allow(clippy::unwrap_used, reason = "a test that cannot go on should fail")]

mod support;

mod admin;
mod api;
mod audiences;
mod audit;
mod backups;
mod bounce_mail;
mod claims;
mod clients;
mod commands;
mod corpora;
mod crashes;
mod credentials;
mod deadlines;
mod domains;
mod doors;
mod events;
mod exports;
mod failures;
mod fairness;
mod fuzzing;
mod imports;
mod issues;
mod limits;
mod messages;
mod model;
mod nodes;
mod notices;
mod pace;
mod passwords;
mod properties;
mod publishing;
mod readers_links;
mod rendering;
mod repeats;
mod replies;
mod retention;
mod returns;
mod routes;
mod ses;
mod smtp_sessions;
mod stored;
mod suppressions;
mod templates;
mod tenants;
mod throttles;
mod trials;
mod trust;
mod webhooks;
