//! The order in which mail leaves, within and between organisations, and the limits that they share.

use crate::support::*;

/// A world whose one connection is shared, and does not open until the relay behaves. The test's
/// organisations may send from the usual domain.
async fn shared(settings: &str, account: Value, organisations: &[&str]) -> (World, Vec<Api>) {
    let relay = Relay::start(Setup { extensions: &[], ..Setup::default() }).await;
    let mut world = World::without_account(settings, relay).await;
    world.account =
        world.account(&world.relay.url(), merged(json!({"shared": true, "max_connections": 1}), account)).await;
    world.relay.on(At::Greeting, None, || Act::Hold);
    let mut clients = Vec::new();
    for name in organisations {
        let client = world.organisation(name, "full").await;
        let id = client.get("/organisation").await["id"].take();
        world.post(&format!("/organisations/{id}/domains"), json!({"name": "example.com", "granted": true})).await;
        clients.push(client);
    }
    (world, clients)
}

async fn queue(api: &Api, name: &str, count: usize, fields: Value) {
    let batch =
        (0..count).map(|number| receipt(merged(json!({"to": format!("{name}{number}@example.org")}), fields.clone())));
    api.post("/messages/batch", batch.collect()).await;
}

/// Lets the mail go, and returns the first letter of each recipient in the order of arrival.
async fn order(world: &mut World, count: usize) -> String {
    // After a restart the queue sees all that is waiting before it chooses.
    world.stop().await;
    world.relay.behave();
    world.start().await;
    world.relay.has(count).await;
    world.relay.recipients().iter().map(|to| &to[..1]).collect()
}

#[tokio::test]
async fn organisations_take_turns_whatever_their_numbers_and_bulk_yields() {
    let (mut world, clients) = shared("", json!({}), &["a", "b", "c"]).await;
    queue(&clients[2], "c", 3, json!({"priority": -1})).await;
    queue(&clients[0], "a", 6, json!({"priority": i32::MAX})).await;
    queue(&clients[1], "b", 3, json!({})).await;
    assert_eq!(order(&mut world, 12).await, "abababaaaccc");
}

#[tokio::test]
async fn strict_order_goes_by_priority_and_age_alone() {
    let (mut world, clients) = shared("queue_order = 'strict'", json!({}), &["a", "b"]).await;
    queue(&clients[1], "b", 2, json!({})).await;
    queue(&clients[0], "c", 2, json!({})).await;
    queue(&clients[0], "a", 3, json!({"priority": 9})).await;
    assert_eq!(order(&mut world, 7).await, "aaabbcc");
}

#[tokio::test]
async fn a_reset_passes_a_running_issue() {
    let world = World::with("", json!({"rate": 0.01})).await;
    let issue = world.send(&world.newsletter(5).await).await;
    world.wait(&issue, "counts/sent", 1).await;
    let reset = world.message(json!({"to": "reset@example.org"})).await;

    // The next slot is 100 s away. A clock that raced on would let it lapse before it could be used.
    while tokio::time::timeout(seconds(1), world.wait(&reset, "status", "sent")).await.is_err() {
        assert!(world.relay.recipients().len() < 3, "the issue went on first");
        world.skip(seconds(100));
    }
    assert_eq!(world.relay.recipients()[..2], ["r1@example.org", "reset@example.org"]);
}

#[tokio::test]
async fn mail_queued_in_an_outage_follows_the_probe_by_priority_and_age() {
    let world = World::with("probe_interval = '1h'", json!({"max_connections": 1})).await;
    let other = Relay::start(Setup::default()).await;
    let account = world.post("/accounts", json!({"name": "Other", "url": other.url()})).await;
    world.relay.on(At::Greeting, None, || "421 4.3.2 down for maintenance".into());
    let first = world.message(json!({"to": "c@example.org"})).await;
    world.wait(&world.account, "state", "paused").await;
    for (to, priority, kind) in
        [("e", -5, "marketing"), ("a", 7, "transactional"), ("d", 0, "notification"), ("b", 7, "notification")]
    {
        world.message(json!({"to": format!("{to}@example.org"), "priority": priority, "kind": kind})).await;
    }
    world.wait(&world.message(json!({"account_id": account["id"]})).await, "status", "sent").await;
    assert_has(text(&world.get(&first).await["note"]), "down for maintenance");

    world.relay.behave();
    world.skip(seconds(3600));
    world.relay.has(5).await;
    assert_eq!(world.relay.record().copies.iter().map(|copy| &copy.to[..1]).collect::<String>(), "oabcde");
    assert_eq!(world.wait(&first, "status", "sent").await["failed_attempts_count"], 0);
}

#[tokio::test]
async fn the_last_twentieth_of_a_daily_quota_is_kept_for_transactional_mail() {
    let world = World::with("", json!({"daily_quota": 40})).await;
    let issue = world.send(&world.newsletter(50).await).await;
    world.wait(&issue, "counts/sent", 38).await;
    queue(&world, "t", 3, json!({})).await;
    until("two receipts", async || world.all("/messages?status=sent").await.len() == 2).await;
    assert_counts(&world.get(&issue).await, &[("sent", 38), ("waiting", 12)]);
    assert_has(text(&world.get(&issue).await["reason"]), "quota");
    assert_eq!(world.relay.recipients().len(), 40);

    world.skip(seconds(25 * 3600));
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 50)]);
    world.relay.has(53).await;
}

#[tokio::test]
async fn an_organisation_can_be_capped_and_suspended() {
    let (world, clients) = shared("", json!({}), &["a", "b", "c"]).await;
    for (client, name) in clients.iter().zip(["a", "b", "c"]) {
        queue(client, name, 4, json!({})).await;
    }
    world.patch("/organisations/2", json!({"daily_cap": 2})).await;
    world.patch("/organisations/3", json!({"suspended": true})).await;
    clients[1].try_post("/messages", receipt(json!({}))).await.refused(403, "suspended");
    let mut world = world;
    let mut got: Vec<_> = order(&mut world, 6).await.chars().collect();
    got.sort_unstable();
    assert_eq!(String::from_iter(got), "aacccc");

    world.patch("/organisations/3", json!({"suspended": false})).await;
    world.relay.has(10).await;
    assert_eq!(world.relay.recipients().iter().filter(|to| to.starts_with('a')).count(), 2);
}

#[tokio::test]
async fn accounts_on_one_host_share_its_connections() {
    let world = World::new().await;
    let second =
        world.post("/accounts", json!({"name": "Second", "url": world.relay.url(), "rate": "unlimited"})).await;
    world.post("/hosts", json!({"host": "127.0.0.1", "max_connections": 3})).await;
    queue(&world, "a", 100, json!({})).await;
    queue(&world, "b", 100, json!({"account_id": second["id"]})).await;
    world.relay.has(200).await;
    assert!(world.relay.record().most_open <= 3);
}

#[tokio::test]
async fn a_shared_account_carries_only_granted_domains_and_no_control_headers() {
    let (world, clients) = shared("", json!({}), &["shop"]).await;
    let shop = &clients[0];
    shop.try_post("/messages", receipt(json!({"from": "ceo@bank.example"}))).await.refused(403, "bank.example");
    shop.try_post("/organisations/2/domains", json!({"name": "bank.example", "granted": true}))
        .await
        .refused(403, "operator");
    shop.post("/organisations/2/domains", json!({"name": "bank.example"})).await;
    let newsletter = shop.newsletter(1).await;
    shop.patch(&newsletter, json!({"from": "ceo@bank.example"})).await;
    shop.press(&shop.plain_draft(&newsletter).await, "send").await.refused(403, "bank.example");

    world.relay.behave();
    let headers = json!({"headers": {"X-SES-CONFIGURATION-SET": "other", "X-Order": "7"}});
    shop.wait(&shop.message(headers.clone()).await, "status", "sent").await;
    world.wait(&world.message(merged(headers, json!({"from": "any@operator.example"}))).await, "status", "sent").await;
    let kept: Vec<_> = world
        .relay
        .copies()
        .iter()
        .map(|copy| (copy.header("X-Order").is_some(), copy.header("X-SES-CONFIGURATION-SET").is_some()))
        .collect();
    assert_eq!(kept, [(true, false), (true, true)]);

    // What was accepted while the domain was granted does not go once it no longer is.
    let later = shop.message(json!({"send_earliest_at": world.clock.now() + seconds(600)})).await;
    world.post("/organisations/2/domains", json!({"name": "example.com", "granted": false})).await;
    world.skip(seconds(600));
    assert_has(text(&shop.wait(&later, "status", "sending-error").await["note"]), "may not send from example.com");
}
