//! An account's rate, as callers write it and as it is stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::{ObjectBuilder, OneOfBuilder, RefOr, Schema, Type};

use crate::settings::{MAX_RATE, MIN_RATE, Settings};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Rate {
    /// Recipients a second.
    Limited(f64),
    Unlimited,
}

impl Rate {
    pub(super) fn stored(self) -> f64 {
        self.limit().unwrap_or(f64::INFINITY)
    }

    /// The rate of an account that has this one stored, and whose provider allows the `reported` one.
    pub(super) fn in_force(stored: Option<f64>, reported: Option<f64>, shared: bool, settings: &Settings) -> Self {
        let usual = match shared {
            true => settings.shared_rate.min(reported.unwrap_or(f64::INFINITY)),
            false => reported.unwrap_or(settings.own_rate),
        };
        match stored.unwrap_or(usual) {
            f64::INFINITY => Self::Unlimited,
            rate => Self::Limited(rate),
        }
    }

    pub fn limit(self) -> Option<f64> {
        match self {
            Self::Limited(rate) => Some(rate),
            Self::Unlimited => None,
        }
    }
}

impl TryFrom<Value> for Rate {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_f64() {
            Some(rate @ MIN_RATE..=MAX_RATE) => Ok(Self::Limited(rate)),
            _ if value == "unlimited" => Ok(Self::Unlimited),
            _ => Err(format!("must be a number from {MIN_RATE} to {MAX_RATE}, or \"unlimited\"")),
        }
    }
}

impl From<Rate> for Value {
    fn from(rate: Rate) -> Self {
        match rate {
            Rate::Limited(rate) if rate.fract() == 0.0 => (rate as u64).into(),
            Rate::Limited(rate) => rate.into(),
            Rate::Unlimited => "unlimited".into(),
        }
    }
}

impl utoipa::PartialSchema for Rate {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new()
            .description(Some("Recipients a second."))
            .item(ObjectBuilder::new().schema_type(Type::Number).minimum(Some(MIN_RATE)).maximum(Some(MAX_RATE)))
            .item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["unlimited"])))
            .into()
    }
}

impl utoipa::ToSchema for Rate {}
