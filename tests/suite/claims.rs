//! The claim, which stops a mail even after the provider has accepted its envelope.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn whatever_changes_before_the_claim_stops_the_hand_over() {
    // A path that starts with `~` is the message's own.
    let changes = [
        (Method::POST, "~/cancel", json!({}), "cancelled", None),
        (Method::PATCH, "~", json!({"send_earliest_at": "2999-01-01T00:00:00Z"}), "in-queue", None),
        (
            Method::POST,
            "/suppressions",
            json!({"email": "r1@example.org", "platform": true}),
            "undeliverable",
            Some("by hand"),
        ),
        (Method::PATCH, "/organisations/2", json!({"suspended": true}), "in-queue", Some("suspended")),
        (Method::PATCH, "/accounts/1", json!({"shared": false}), "in-queue", Some("no sending account")),
        (Method::POST, "/sending/pause", json!({}), "in-queue", Some("paused")),
    ];
    for (method, path, body, status, note) in changes {
        let world = World::with("", json!({"shared": true})).await;
        let shop = world.tenant("shop").await;
        world.relay.on(At::Data, None, || Act::Hold);
        let message = shop.message(json!({"account_id": 1})).await;
        world.relay.holding(1).await;
        let by = if path.starts_with('~') { &shop } else { &world };
        Answer::to(by.request(method, &path.replace('~', &message)).json(&body)).await.ok();
        world.relay.behave();
        let has_ended = async || world.relay.record().open == 0 || !world.relay.copies().is_empty();
        until("the conversation to end", has_ended).await;
        assert!(world.relay.copies().is_empty(), "{path}");
        let stopped = shop.wait(&message, "status", status).await;
        assert_eq!(stopped["failed_attempts_count"], 0);
        if let Some(words) = note {
            assert_has(text(&stopped["note"]), words);
        }
    }
}
