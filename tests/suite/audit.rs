//! The audit trail. Every route in the OpenAPI document that is not a GET must be named here.

use std::collections::BTreeSet;

use crate::support::*;

/// These change nothing, or make a message, which itself records who made it.
const UNRECORDED: [&str; 6] = [
    "POST /previews",
    "POST /messages",
    "POST /messages/batch",
    "POST /events",
    "POST /messages/{external_id}/resend",
    "POST /issues/{id}/test",
];

/// In an order in which each can succeed. A body that is text is sent as it is.
fn actions(relay: &str) -> Vec<(&'static str, Value)> {
    let (name, nothing) = (|| json!({"name": "Other"}), || json!({}));
    let (rule, segment) = (json!({"event_type": "e", "template": SECRET}), json!({"name": "S", "filter": {}}));
    vec![
        ("POST /sending/pause", nothing()),
        ("POST /organisations", name()),
        ("PATCH /organisations/{id}", name()),
        ("POST /organisations/{id}/keys", json!({"scope": "send"})),
        ("POST /organisations/{id}/domains", json!({"name": "other.example"})),
        ("PATCH /organisation", name()),
        ("POST /keys", json!({"scope": "send"})),
        ("DELETE /keys/{id}", nothing()),
        ("POST /members", json!({"email": "other@example.com", "role": "viewer"})),
        ("PATCH /members/{id}", json!({"role": "editor"})),
        ("DELETE /members/{id}", nothing()),
        ("POST /accounts", json!({"name": "Other", "url": relay})),
        ("PATCH /accounts/{id}", name()),
        ("POST /accounts/{id}/test", nothing()),
        ("POST /hosts", json!({"host": "relay.example", "max_connections": 1})),
        ("POST /domains/{id}/check", nothing()),
        ("DELETE /domains/{id}", nothing()),
        ("POST /newsletters", json!({"name": "Other", "from": SENDER})),
        ("PATCH /newsletters/{id}", name()),
        ("POST /images", json!("GIF89a-")),
        ("POST /newsletters/{id}/imports", json!("email\nb@example.org")),
        ("POST /newsletters/{id}/subscribers", json!({"email": "c@example.org"})),
        ("PATCH /newsletters/{id}/subscribers", json!({"ids": [1], "add_tags": ["vip"]})),
        ("PATCH /subscribers/{id}", name()),
        ("DELETE /subscribers/{id}", nothing()),
        ("POST /newsletters/{id}/segments", segment.clone()),
        ("PUT /segments/{id}", segment),
        ("DELETE /segments/{id}", nothing()),
        ("POST /newsletters/{id}/issues", json!({"subject": "S", "markdown": "M"})),
        ("PATCH /issues/{id}", json!({"subject": "Other"})),
        ("POST /issues/{id}/send", nothing()),
        ("POST /issues/{id}/pause", nothing()),
        ("POST /issues/{id}/resume", nothing()),
        ("POST /issues/{id}/cancel", nothing()),
        ("POST /issues/{id}/settle", nothing()),
        ("POST /issues/{id}/retry", json!({"readers": "failed"})),
        ("PATCH /messages/{external_id}", json!({"subject": "Other"})),
        ("POST /messages/{external_id}/release", nothing()),
        ("POST /messages/{external_id}/cancel", nothing()),
        ("POST /messages/{external_id}/retry", nothing()),
        ("POST /rules", rule.clone()),
        ("PUT /rules/{id}", rule),
        ("DELETE /rules/{id}", nothing()),
        ("POST /templates", json!({"name": "other", "subject": "S", "html": "H"})),
        ("DELETE /templates/{name}", nothing()),
        ("DELETE /suppressions/{id}", nothing()),
        ("POST /suppressions/import", json!("email\nd@example.org")),
        ("POST /suppressions", json!({"email": "e@example.org"})),
        ("POST /suppressions/lift", json!({"ids": [1, 2, 3]})),
        ("DELETE /unmatched/{id}", nothing()),
        ("POST /webhooks", json!({"url": "http://127.0.0.1/", "enabled": false})),
        ("PATCH /webhooks/{id}", json!({"events": ["issue.paused"], "enabled": true})),
        ("POST /webhooks/{id}/replay", nothing()),
        ("DELETE /webhooks/{id}", nothing()),
        ("POST /sending/resume", nothing()),
    ]
}

#[tokio::test]
async fn every_action_is_recorded_with_who_took_it_and_when() {
    let world = World::new().await;
    let possessions = Possessions::of(&world).await;
    let closed = world.send(&world.newsletter(0).await).await;
    world.closed(&closed, "sent").await;
    let actions = actions(&world.relay.url());

    let document = Answer::to(world.http.get(format!("{}/api/openapi.json", world.base))).await.ok();
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(route, operations)| {
        let methods =
            operations.as_object().unwrap().keys().filter(|key| !["get", "parameters"].contains(&key.as_str()));
        methods.map(|method| format!("{} {}", method.to_uppercase(), route.strip_prefix("/api/v1").unwrap()))
    });
    let named: BTreeSet<_> = actions.iter().map(|(name, _)| *name).chain(UNRECORDED).map(String::from).collect();
    assert_eq!(Vec::from_iter(routes.filter(|route| !named.contains(route))), [""; 0]);

    let mut unrecorded = Vec::new();
    for (name, body) in actions {
        world.skip(seconds(1));
        let (began, (method, route)) = (world.clock.now(), name.split_once(' ').unwrap());
        let path = match route.strip_prefix("/issues/{id}") {
            Some(button @ ("/settle" | "/retry")) => format!("{closed}{button}"),
            _ => possessions.path(route).0,
        };
        let body = body.as_str().map_or(body.to_string(), String::from);
        let answer = Answer::to(world.request(method.parse().unwrap(), &path).body(body)).await;
        assert!(answer.status < 300, "{name}: {answer:?}");
        let last = world.get("/audit?limit=1").await["data"][0].take();
        assert_eq!((&last["key_id"], text(&last["actor"])), (&json!(1), &format!("key {}", &world.key[..9])[..]));
        unrecorded.extend((time(&last["at"]) + seconds(1) / 2 < began).then_some(name));
    }
    assert_eq!(unrecorded, [""; 0]);
}
