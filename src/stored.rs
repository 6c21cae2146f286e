//! Values that are kept as JSON in a column of text. The driver's own `Json` wants a JSON column of PostgreSQL.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// For a field with `#[sqlx(try_from = "String")]`. It is shown as its value is.
#[derive(Clone, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Stored<T>(pub T);

impl<T: DeserializeOwned> TryFrom<String> for Stored<T> {
    type Error = serde_json::Error;

    fn try_from(json: String) -> serde_json::Result<Self> {
        serde_json::from_str(&json).map(Self)
    }
}

impl<T> std::ops::Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
