//! Organisations, and who may act for them.
//!
//! Every feature takes a handle from this module and filters by its organisation. The handle's type
//! is the right that the feature needs, so a door cannot call it without having checked: an
//! [`Operator`] is a [`Manager`], which is an [`Editor`], which is a [`Viewer`].

pub mod accounts;
pub mod audit;
pub mod domains;
pub mod hosts;
pub mod keys;
pub mod members;
pub mod organisations;

use std::fmt::Display;
use std::ops::Deref;

use crate::app::App;
use crate::error::{Error, Result};
use crate::ids::{KeyId, MemberId, OrganisationId};
use crate::store::Tx;

/// Someone who has proved that they act for an organisation.
#[derive(Clone)]
pub struct Tenant {
    app: App,
    pub organisation: OrganisationId,
    pub actor: Actor,
    pub level: Level,
    /// The organisation is the operator's own, whoever acts for it.
    pub is_home: bool,
    pub suspended: bool,
}

#[derive(Clone)]
pub struct Actor {
    pub key: Option<KeyId>,
    pub member: Option<MemberId>,
    /// How the audit trail names them.
    pub name: String,
}

/// Each level may do all that those before it may, except that a viewer may not send.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Send,
    View,
    Edit,
    Manage,
    Operate,
}

impl Tenant {
    /// Commits what this actor has written, with its line in the audit trail.
    pub async fn commit(&self, tx: Tx, action: &str, subject: impl Display) -> Result<()> {
        audit::record(self, &tx, self.organisation, action, subject.to_string()).await?;
        tx.commit().await
    }

    pub fn is_operator(&self) -> bool {
        self.level == Level::Operate
    }

    fn at(self, suffices: impl Fn(Level) -> bool, needs: &str) -> Result<Self> {
        if suffices(self.level) { Ok(self) } else { Err(Error::Forbidden(format!("this needs {needs}"))) }
    }

    fn unless_suspended(self) -> Result<Self> {
        if self.suspended { Err(Error::Forbidden("the organisation is suspended".into())) } else { Ok(self) }
    }
}

impl Deref for Tenant {
    type Target = App;

    fn deref(&self) -> &App {
        &self.app
    }
}

/// A handle that only some tenants get.
pub trait Right: Sized {
    fn of(tenant: Tenant) -> Result<Self>;
}

impl Right for Tenant {
    fn of(tenant: Tenant) -> Result<Self> {
        Ok(tenant)
    }
}

macro_rules! rights {
    ($($(#[$doc:meta])* $name:ident($inner:ident) = |$tenant:ident| $check:expr;)*) => {$(
        $(#[$doc])*
        pub struct $name($inner);

        impl Right for $name {
            fn of($tenant: Tenant) -> Result<Self> {
                $inner::of($check?).map(Self)
            }
        }

        impl Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }
    )*};
}

rights! {
    /// May send messages.
    Sender(Tenant) = |tenant| tenant.at(|level| level != Level::View, "an editor or an API key")?.unless_suspended();
    /// May read the organisation's data.
    Viewer(Tenant) = |tenant| tenant.at(|level| level >= Level::View, "a key with the scope `full`");
    /// May change newsletters, readers, templates and messages.
    Editor(Viewer) = |tenant| tenant.at(|level| level >= Level::Edit, "an editor, or a key with the scope `full`")?.unless_suspended();
    /// May change accounts, keys, members and domains.
    Manager(Editor) = |tenant| tenant.at(|level| level >= Level::Manage, "an owner, or a key with the scope `full`");
    /// Runs the server, and may act on any organisation.
    Operator(Manager) = |tenant| tenant.at(|level| level == Level::Operate, "an operator");
}
