//! The errors that a caller gets to see.
//!
//! Features return [`Error`], and each door words it in its own protocol. Start-up and the command
//! line, where the only reader is a person, use `anyhow`.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request cannot be read at all.
    #[error("{0}")]
    Malformed(String),
    #[error("{field}: {cause}")]
    Invalid { field: String, cause: String },
    /// Past a stated limit, which the text names.
    #[error("{0}")]
    TooLarge(String),
    #[error("a valid API key is needed, as `Authorization: Bearer KEY`")]
    Unauthenticated,
    #[error("{0}")]
    Forbidden(String),
    /// Also the answer for what belongs to another organisation.
    #[error("there is no such {0}")]
    NotFound(&'static str),
    /// The request is fine, but not in the state that things are in.
    #[error("{0}")]
    Conflict(String),
    #[error("the server is busy with other large requests; try again")]
    Busy,
    #[error("the database failed: {0}")]
    Database(String),
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub fn invalid(field: impl Into<String>, cause: impl Display) -> Self {
        Self::Invalid { field: field.into(), cause: cause.to_string() }
    }

    /// Puts a field's name under `parent`, as in `[3].to`.
    pub fn within(self, parent: impl Display) -> Self {
        match self {
            Self::Invalid { field, cause } => Self::Invalid { field: format!("{parent}.{field}"), cause },
            other => other,
        }
    }

    /// A failure of a shared write, for one more of those who shared it.
    pub fn for_another(&self) -> Self {
        match self {
            Self::Database(cause) => Self::Database(cause.clone()),
            other => Self::Internal(anyhow::anyhow!("{other}")),
        }
    }

    pub fn internal(cause: impl Into<anyhow::Error>) -> Self {
        Self::Internal(cause.into())
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.to_string())
    }
}
