//! A segment's conditions, and the SQL that they become. Every value in them is bound.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::clock::Timestamp;
use crate::error::{Error, Result};
use crate::feedback::visits::BY_A_PERSON;
use crate::mail::field_name;
use crate::newsletters::subscribers::Tags;
use crate::store::{Param, Params};
use crate::text::word;

/// All the conditions that are given must hold.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
#[schema(as = SegmentFilter)]
pub struct Filter {
    /// She has at least one of these.
    pub any_tags: Vec<String>,
    pub all_tags: Vec<String>,
    pub no_tags: Vec<String>,
    pub fields: Vec<FieldTest>,
    pub joined_after: Option<Timestamp>,
    pub joined_before: Option<Timestamp>,
    /// She opened or clicked in an issue that was sent within this many days.
    pub opened_within_days: Option<u16>,
    pub clicked_within_days: Option<u16>,
    /// She neither opened nor clicked in any.
    pub silent_for_days: Option<u16>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldTest {
    /// A merge field, or `email`, `name` or `locale`.
    pub field: String,
    pub op: Operator,
    /// Text is compared without regard to the case of ASCII letters.
    #[serde(default)]
    pub value: serde_json::Value,
}

#[derive(Clone, Copy, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FieldOperator)]
pub enum Operator {
    Is,
    IsNot,
    Contains,
    IsSet,
    IsBlank,
    /// Compares numbers if the value is one, and else text, which suits ISO dates.
    Above,
    Below,
}

impl Filter {
    /// The filter as it is stored.
    pub(super) fn checked(&self) -> Result<String> {
        if self.any_tags.len() + self.all_tags.len() + self.no_tags.len() + self.fields.len() > 40 {
            return Err(Error::invalid("filter", "may have 40 tags and fields"));
        }
        let lacks_value =
            |test: &FieldTest| test.value.is_null() && !matches!(test.op, Operator::IsSet | Operator::IsBlank);
        if let Some(at) = self.fields.iter().position(lacks_value) {
            return Err(Error::invalid(format!("filter.fields[{at}].value"), "is missing"));
        }
        serde_json::to_string(self).map_err(Error::internal)
    }

    fn sql(&self, params: &mut Params<'_>, now: Timestamp) -> String {
        let mut tagged = |tags: &[String]| -> Vec<_> {
            tags.iter().map(|tag| format!("REPLACE(d.tags, {}, '') <> d.tags", params.add(Tags::needle(tag)))).collect()
        };
        let mut all = tagged(&self.all_tags);
        all.extend((!self.any_tags.is_empty()).then(|| any(tagged(&self.any_tags))));
        all.push(format!("NOT {}", any(tagged(&self.no_tags))));
        all.extend(self.fields.iter().map(|test| test.sql(params)));
        all.extend(self.joined_after.map(|time| format!("d.created_at >= {}", params.add(time))));
        all.extend(self.joined_before.map(|time| format!("d.created_at < {}", params.add(time))));
        let engagement = [
            (self.opened_within_days, "", "'open', 'click'"),
            (self.clicked_within_days, "", "'click'"),
            (self.silent_for_days, "NOT", "'open', 'click'"),
        ];
        for (days, negation, kinds) in engagement {
            let Some(days) = days else { continue };
            let since = params.add(now - Duration::from_secs(u64::from(days) * 24 * 3600));
            all.push(format!(
                "{negation} EXISTS (SELECT 1 FROM issues i CROSS JOIN deliveries sent CROSS JOIN events e
                 WHERE i.newsletter_id = d.newsletter_id AND i.started_at >= {since} AND sent.lane_id = i.lane_id AND sent.subscriber_id = d.id
                   AND e.lane_id = i.lane_id AND e.kind IN ({kinds}) AND e.delivery_id = sent.id AND {})",
                params.add(BY_A_PERSON),
            ));
        }
        format!("({})", all.join(" AND "))
    }
}

impl FieldTest {
    fn sql(&self, params: &mut Params<'_>) -> String {
        let text = match field_name(&self.field).as_str() {
            "email" => "d.email".into(),
            "name" => "d.name".into(),
            "locale" => "d.locale".into(),
            name => params.json_text("d.fields", name),
        };
        let sign = match self.op {
            Operator::Is => "=",
            Operator::IsNot => "<>",
            Operator::Above => ">",
            Operator::Below => "<",
            Operator::IsSet => return format!("COALESCE({text}, '') <> ''"),
            Operator::IsBlank => return format!("COALESCE({text}, '') = ''"),
            Operator::Contains => {
                let part = params.add(word(&self.value).to_ascii_lowercase());
                return format!("COALESCE(REPLACE(LOWER({text}), {part}, '') <> LOWER({text}), FALSE)");
            }
        };
        let comparison = match self.value.as_f64() {
            Some(number) => format!("{} {sign} {}", params.number(&text), params.add(number)),
            None => format!("LOWER({text}) {sign} {}", params.add(word(&self.value).to_ascii_lowercase())),
        };
        format!("COALESCE({comparison}, {})", matches!(self.op, Operator::IsNot))
    }
}

fn any(conditions: Vec<String>) -> String {
    if conditions.is_empty() { "FALSE".into() } else { format!("({})", conditions.join(" OR ")) }
}

/// Whom an issue is for. As a parameter, it is a condition on the subscriber `d`.
#[derive(Serialize, Deserialize)]
pub struct Audience {
    pub include: Vec<Filter>,
    pub exclude: Vec<Filter>,
    /// What "within so many days" counts back from.
    pub now: Timestamp,
}

impl Param<'_> for &Audience {
    fn add_to(self, params: &mut Params<'_>) -> Cow<'static, str> {
        let mut any_of = |filters: &[Filter]| any(filters.iter().map(|filter| filter.sql(params, self.now)).collect());
        let included = if self.include.is_empty() { "TRUE".into() } else { any_of(&self.include) };
        format!("({included} AND NOT {})", any_of(&self.exclude)).into()
    }
}
