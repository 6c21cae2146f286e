//! Data to try a template with.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::error::Result;
use crate::mail::off_thread;
use crate::mail::template::{Data, Texts};

/// What the server gives every template, or what the language itself has.
const GIVEN: [&str; 5] = ["organisation", "unsubscribe_url", "range", "dict", "namespace"];

/// What a built-in template of this name is sent with. For any other name, nothing.
pub fn data(name: &str) -> Value {
    static ALL: LazyLock<Value> = LazyLock::new(|| {
        serde_json::from_str(include_str!("../../templates/builtin/samples.json")).expect("the samples are constants")
    });
    ALL.get(name).cloned().unwrap_or(json!({}))
}

/// `data`, with `[its name]` for each value that the template would miss. If there is any data at
/// all it is left as it is, so that a preview shows what would really happen with it.
pub async fn completed(texts: &Texts, data: Data) -> Result<Data> {
    if !data.is_empty() {
        return Ok(data);
    }
    let source = [&texts.subject, &texts.html].into_iter().chain(&texts.text).cloned().collect::<String>();
    let find = move || {
        minijinja::Environment::new().template_from_str(&source).map(|found| found.undeclared_variables(true)).ok()
    };
    let mut paths = Vec::from_iter(off_thread(find).await?.unwrap_or_default());
    paths.sort();
    let mut data = json!({});
    for path in paths.iter().filter(|path| !GIVEN.contains(&path.split('.').next().unwrap_or_default())) {
        let place = path.splitn(8, '.').fold(&mut data, |parent, name| {
            *parent = if parent.is_object() { parent.take() } else { json!({}) };
            &mut parent[name]
        });
        *place = json!(format!("[{path}]"));
    }
    Ok(data.as_object_mut().map_or_default(std::mem::take))
}
