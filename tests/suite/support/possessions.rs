//! One thing of each kind, for tests that walk every route.

use super::{Poster, Value, World, json};

/// Is in the name of each.
pub const SECRET: &str = "confidential";

/// Their ids, by the start of the routes that take them.
pub struct Possessions(Vec<(&'static str, String)>);

impl Possessions {
    pub async fn of(world: &World) -> Self {
        let id = async |path: &str, body: Value| world.post(path, body).await["id"].to_string();
        let last = |path: &str| path.rsplit('/').next().unwrap().to_string();
        let email = format!("{SECRET}@example.org");
        let newsletter = world.newsletter(0).await;
        world.patch(&newsletter, json!({"name": SECRET})).await;
        world.patch(&world.account, json!({"name": SECRET})).await;
        Poster::new(world, "postmark").await.post(&json!(SECRET)).await;
        world.post("/templates", json!({"name": SECRET, "subject": SECRET, "html": SECRET})).await;
        Self(vec![
            ("/organisations/{id}", "1".into()),
            ("/accounts/{id}", last(&world.account)),
            ("/newsletters/{id}", last(&newsletter)),
            ("/issues/{id}", last(&world.draft(&newsletter, json!({"subject": SECRET, "markdown": SECRET})).await)),
            (
                "/imports/{id}",
                world.import(&newsletter, format!("email\n{SECRET}\na@example.org")).await["id"].to_string(),
            ),
            ("/subscribers/{id}", id(&format!("{newsletter}/subscribers"), json!({"email": email})).await),
            ("/suppressions/{id}", id("/suppressions", json!({"email": email})).await),
            ("/keys/{id}", id("/keys", json!({"scope": "send", "name": SECRET})).await),
            ("/members/{id}", id("/members", json!({"email": email, "role": "viewer"})).await),
            ("/domains/{id}", id("/organisations/1/domains", json!({"name": format!("{SECRET}.example")})).await),
            ("/segments/{id}", id(&format!("{newsletter}/segments"), json!({"name": SECRET, "filter": {}})).await),
            ("/rules/{id}", id("/rules", json!({"event_type": SECRET, "template": SECRET})).await),
            (
                "/webhooks/{id}",
                id("/webhooks", json!({"url": format!("http://127.0.0.1/{SECRET}"), "enabled": false})).await,
            ),
            ("/unmatched/{id}", world.all("/unmatched").await[0]["id"].to_string()),
            ("/templates/{name}", SECRET.into()),
            ("/messages/{external_id}", last(&world.message(json!({"subject": SECRET, "ready": false})).await)),
        ])
    }

    /// A path that fits a route of the OpenAPI document, and the id that is in it.
    pub fn path(&self, route: &str) -> (String, Option<&str>) {
        let owned = self.0.iter().find(|(start, _)| route.starts_with(start));
        let path = owned.map_or(route.into(), |(start, id)| {
            format!("{}{id}{}", start.split('{').next().unwrap(), &route[start.len()..])
        });
        assert!(!path.contains('{'), "add something for {route} to `Possessions`");
        (path, owned.map(|(_, id)| id.as_str()))
    }
}
