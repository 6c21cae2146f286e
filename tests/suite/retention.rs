//! What is pruned, and what never is.

use crate::support::*;

const DAY: u64 = 24 * 3600;

#[tokio::test]
async fn only_a_finished_message_loses_its_body() {
    let world = World::with("keep_bodies = '1d'\nretry_base = '4h'\nretry_for = '30d'", json!({})).await;
    world.relay.on(At::Rcpt, Some("busy@example.org"), || "450 4.2.0 later".into());
    let next_week = world.clock.now() + seconds(7 * DAY);
    let file = json!([{"filename": "a.bin", "content": "AAEC".repeat(800_000)}]);
    let sent = world.message(json!({"attachments": file})).await;
    let deferred = world.message(json!({"to": ["r2@example.org", "busy@example.org"]})).await;
    let scheduled = world.message(json!({"to": "later@example.org", "send_earliest_at": next_week})).await;
    world.wait(&deferred, "status", "waiting-for-next-attempt").await;
    world.wait(&sent, "status", "sent").await;

    world.skip(seconds(2 * DAY));
    assert_eq!(world.wait(&sent, "text_body", Value::Null).await["attempts"][0]["verdict"], "accepted");
    world.press(&sent, "resend").await.refused(409, "no longer kept");
    until("the attachment to go", async || world.database.count_rows("blob_parts").await == 0).await;
    world.relay.behave();
    world.skip(seconds(6 * DAY));
    for (message, to) in [(deferred, "busy@example.org"), (scheduled, "later@example.org")] {
        world.hurrying(world.wait(&message, "status", "sent")).await;
        assert_has(&world.relay.copies_to(to)[0].text(), "Thank you");
    }
}

#[tokio::test]
async fn pruned_history_leaves_totals_suppressions_consents_and_working_links() {
    let world = World::with("keep_history = '30d'", json!({})).await;
    let poster = Poster::new(&world, "postmark").await;
    let web = Web::start(|_| Play::ok("")).await;
    world.post("/webhooks", json!({"url": web.url})).await;
    world.relay.on(At::Dot, None, || Act::Reply(format!("250 queued as {:032x}", fastrand::u128(..))));
    let html: String = (1..=5).map(|link| format!(r#"<a href="https://example.com/{link}">Link</a>"#)).collect();
    let copies = world
        .copies(&format!("email\n{}\nnope", readers(100).join("\n")), json!({"subject": "News", "html": html}))
        .await;
    for copy in &copies[..10] {
        world.follow(&copy.attributes("href")[0]).await;
    }
    poster.tell(&copies[20], Told::Dead).await;
    poster.post(&json!("unreadable")).await;
    world.http.post(copies[21].unsubscribe_url()).send().await.unwrap();
    let offer = json!({"to": "buyer@example.org", "kind": "marketing", "track": true, "html_body": html});
    let keyed = world.request(reqwest::Method::POST, "/messages").header("Idempotency-Key", "1").json(&receipt(offer));
    let message = format!("/messages/{}", text(&Answer::to(keyed).await.ok()["external_id"]));
    world.wait(&message, "status", "sent").await;
    world.skip(seconds(DAY));
    world.relay.mail(OWNER, "Report").await;
    until("the outbox to empty", async || world.all("/webhooks/1/calls?status=pending").await.is_empty()).await;
    let before = (world.get("/issues/1").await, world.get("/issues/1/report").await);

    world.skip(seconds(31 * DAY));
    until("the audit trail to go", async || world.all("/audit").await.is_empty()).await;
    let emptied = [
        "deliveries",
        "attempts",
        "events",
        "messages",
        "message_bodies",
        "provider_ids",
        "unmatched",
        "webhook_calls",
        "webhook_attempts",
        "idempotency_keys",
        "import_rejections",
    ];
    for (table, rows) in
        emptied.map(|table| (table, 0)).into_iter().chain([("links", 5), ("suppressions", 1), ("consents", 1)])
    {
        assert_eq!(world.database.count_rows(table).await, rows, "{table}");
    }
    assert_eq!((world.get("/issues/1").await, world.get("/issues/1/report").await), before);
    world.try_post("/issues/1/retry", json!({"readers": "failed"})).await.refused(409, "no longer kept");

    let offer = &world.relay.copies_to("buyer@example.org")[0];
    for copy in [&copies[50], offer] {
        assert_eq!(world.follow(&copy.attributes("href")[4]).await, "https://example.com/5");
        Answer::to(world.http.post(copy.unsubscribe_url())).await.ok();
    }
    assert_eq!(world.all("/newsletters/1/subscribers?status=unsubscribed").await.len(), 2);
    assert_eq!(world.all("/suppressions?email=buyer@example.org").await.len(), 1);
}

#[tokio::test]
async fn an_issue_with_readers_waiting_is_not_pruned() {
    let world = World::with("keep_history = '30d'", json!({})).await;
    world.relay.on(At::Mail, None, || "550 5.1.8 sender address rejected".into());
    let issue = world.send(&world.newsletter(5).await).await;
    world.closed(&issue, "failed").await;
    world.skip(seconds(40 * DAY));
    until("the pruning", async || world.all("/audit").await.is_empty()).await;
    world.relay.behave();
    world.press(&issue, "resume").await.ok();
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 5)]);
}

#[tokio::test]
async fn each_side_table_is_kept_while_it_is_needed_and_no_longer() {
    let world = World::with("", json!({"daily_quota": 100})).await;
    let poster = Poster::new(&world, "mailgun").await;
    let form = world.get(&format!("{}/form", world.newsletter(0).await)).await;
    Answer::to(world.http.post(text(&form["url"])).body("email=r1@example.org")).await.ok();
    let confirmation = world.relay.mail("r1@example.org", "").await;
    poster.tell(&confirmation, Told::Full).await;
    let tables = ["used_tokens", "quota_use", "signups", "soft_bounces"];
    for (after, kept) in [(11, &tables[..]), (6 * 24, &tables[2..]), (24, &tables[3..]), (360 * 24, &[])] {
        world.prune_after(hours(after)).await;
        for table in tables {
            assert_eq!(world.database.count_rows(table).await > 0, kept.contains(&table), "{table}, of {kept:?}");
        }
        let link = Answer::to(world.http.get(&confirmation.attributes("href")[0])).await;
        assert_eq!(link.status, if kept.contains(&"signups") { 200 } else { 404 });
    }
}

#[tokio::test]
async fn by_default_a_body_goes_after_90_days_unless_it_is_held_and_the_history_stays() {
    let world = World::new().await;
    let (sent, unready) = (world.message(json!({})).await, world.message(json!({"ready": false})).await);
    world.wait(&sent, "status", "sent").await;
    world.post("/sending/pause", json!({})).await;
    let held = world.message(json!({"guarantee": "at_most_once"})).await;
    let world = world.restored().await;
    assert_eq!(world.post("/sending/resume", json!({})).await["held_messages"], 1);
    let trail = world.all("/audit").await;

    world.prune_after(hours(89 * 24)).await;
    assert_eq!(world.get(&sent).await["text_body"], "Thank you");
    world.prune_after(hours(2 * 24)).await;
    let pruned = world.get(&sent).await;
    assert_eq!((&pruned["text_body"], text(&pruned["attempts"][0]["verdict"])), (&Value::Null, "accepted"));
    assert_eq!((world.all("/audit").await, world.relay.copies().len()), (trail, 1));
    for (message, button) in [(unready, "release"), (held, "retry")] {
        world.press(&message, button).await.ok();
        world.wait(&message, "status", "sent").await;
        assert_has(&world.relay.copies().pop().unwrap().text(), "Thank you");
    }
}
