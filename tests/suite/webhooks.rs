//! Outgoing webhooks. `tests/interop` verifies their signatures.

use crate::support::*;

async fn hooked(world: &World, events: Value) -> (Web, String) {
    let web = Web::start(|_| Play::ok("thanks")).await;
    let made = world.post("/webhooks", json!({"url": web.url, "events": events})).await;
    assert!(text(&made["secret"]).starts_with("whsec_"));
    (web, format!("/webhooks/{}", made["id"]))
}

#[tokio::test]
async fn what_happens_is_told_once_and_only_to_its_own_organisation() {
    let world = World::with("", json!({"shared": true})).await;
    let poster = Poster::new(&world, "postmark").await;
    let (web, hook) = hooked(&world, Value::Null).await;
    let (only_bounces, _) = hooked(&world, json!(["email.bounced"])).await;
    let shop = world.organisation("shop", "full").await;
    world.post("/organisations/2/domains", json!({"name": "example.com", "granted": true})).await;
    shop.wait(&shop.message(json!({"to": "customer@example.org"})).await, "status", "sent").await;
    shop.try_post("/webhooks", json!({"url": web.url})).await.invalid("url", "only an operator");

    world.relay.on(At::Rcpt, Some("gone@example.org"), || "550 5.1.1 no such user".into());
    let message = world.message(json!({"to": ["ana@example.org", "gone@example.org"], "tag": "order-7"})).await;
    world.wait(&message, "status", "sent").await;
    let copy = world.copy(r#"<a href="https://example.com/story">Read</a>"#).await;
    for _ in 0..2 {
        poster.tell(&world.relay.copies_to("ana@example.org")[0], Told::Full).await;
        world.follow(&copy.attributes("href")[0]).await;
        world.http.post(copy.unsubscribe_url()).send().await.unwrap();
    }

    let mut types: Vec<_> =
        world.all(&format!("{hook}/calls")).await.iter().map(|call| text(&call["type"]).to_string()).collect();
    types.sort();
    let expected =
        "email.bounced email.clicked email.failed email.sent email.unsubscribed issue.closed subscriber.unsubscribed";
    assert_eq!(types.join(" "), expected);
    let data = async |kind: &str| web.called(kind, 1).await[0].json()["data"].take();
    let failed = json!({"email": "gone@example.org", "external_id": &message[10..], "tag": "order-7", "status": "undeliverable", "reply": "550 5.1.1 no such user"});
    assert_eq!(data("email.failed").await, failed);
    assert_eq!(data("email.clicked").await["url"], "https://example.com/story");
    assert_eq!(data("issue.closed").await["counts"]["sent"], 1);
    assert_eq!(only_bounces.called("type", 1).await[0].json()["data"]["kind"], "mailbox_bounce");
    assert_lacks(&world.get(&hook).await.to_string(), "whsec_");
}

#[tokio::test]
async fn a_call_outlives_a_restart_is_retried_for_days_and_can_be_replayed() {
    let mut world = World::new().await;
    let (web, hook) = hooked(&world, json!(["email.sent"])).await;
    web.script(|_| Play::Answer(302, vec![("location", "/elsewhere".into())], "moved".into()));
    world.message(json!({})).await;
    let calls = format!("{hook}/calls");
    world.wait(&calls, "data/0/attempts/0/reply", "moved").await;
    world.stop().await;
    world.start().await;
    for attempt in 1..10 {
        world.skip(seconds(27 * 3600));
        world.wait(&calls, &format!("data/0/attempts/{attempt}/http_status"), 302).await;
    }
    assert_eq!(world.all(&format!("{calls}?status=failed")).await.len(), 1);

    web.script(|_| Play::ok(""));
    assert_eq!(world.post(&format!("{hook}/replay"), json!({})).await["replayed"], 1);
    world.wait(&calls, "data/0/status", "delivered").await;
    let made = web.calls("email.sent");
    assert_eq!((made.len(), web.calls("/elsewhere").len()), (11, 0));
    assert!(
        made.iter().all(|call| call.header("webhook-id") == made[0].header("webhook-id") && call.body == made[0].body)
    );
    assert_ne!(made[0].header("webhook-timestamp"), made[1].header("webhook-timestamp"));
}

#[tokio::test]
async fn an_endpoint_can_ask_for_a_rest_or_say_that_it_is_gone() {
    let world = World::new().await;
    let (web, hook) = hooked(&world, json!(["email.sent"])).await;
    web.script(|_| Play::Answer(429, vec![("retry-after", "600".into())], String::new()));
    world.message(json!({})).await;
    world.wait(&format!("{hook}/calls"), "data/0/attempts/0/http_status", 429).await;
    world.skip(seconds(300));
    world.wait(&world.message(json!({})).await, "status", "sent").await;
    web.script(|_| Play::status(410));
    assert_eq!(web.calls("email.sent").len(), 1);
    world.skip(seconds(301));
    assert_has(text(&world.wait(&hook, "enabled", false).await["reason"]), "410");

    web.script(|_| Play::ok(""));
    world.patch(&hook, json!({"enabled": true})).await;
    world
        .hurrying(until("both calls", async || world.all(&format!("{hook}/calls?status=delivered")).await.len() == 2))
        .await;
    world.try_delete(&hook).await.ok();
    world.try_get(&format!("{hook}/calls")).await.refused(404, "no such");
}

#[tokio::test]
async fn an_outage_of_the_relay_is_told_although_no_mail_can_go() {
    let world = World::new().await;
    let (web, _) = hooked(&world, json!(["account.paused", "account.resumed"])).await;
    world.relay.on(At::Greeting, None, || "421 4.3.2 down for repairs".into());
    world.message(json!({})).await;
    assert_has(&web.called("account.paused", 1).await[0].body, "down for repairs");
    world.relay.behave();
    world.hurrying(web.called("account.resumed", 1)).await;
}

#[tokio::test]
async fn later_news_a_new_reader_and_the_report_are_told_too() {
    let world = World::new().await;
    let poster = Poster::new(&world, "postmark").await;
    let (web, _) = hooked(&world, Value::Null).await;
    let copy = world.copy("<p>Hello</p>").await;
    for told in [Told::Delayed, Told::Delivered, Told::Complaint] {
        poster.tell(&copy, told).await;
    }
    world.http.get(copy.attributes("src").pop().unwrap()).send().await.unwrap();
    world.post("/newsletters/1/subscribers", json!({"email": "r2@example.org"})).await;
    let data = async |kind: &str| web.called(kind, 1).await[0].json()["data"].take();
    for kind in ["email.delayed", "email.delivered", "email.complained", "email.opened"] {
        let data = data(kind).await;
        assert_eq!((text(&data["email"]), &data["issue_id"]), ("r1@example.org", &json!(1)), "{kind}");
    }
    assert_eq!(data("subscriber.subscribed").await["email"], "r2@example.org");
    world.skip(hours(24));
    assert_eq!(data("issue.reported").await["report"]["opens"], 1);
}

#[tokio::test]
async fn a_message_that_cannot_be_built_is_told_as_failed() {
    let world = World::new().await;
    let (web, _) = hooked(&world, json!(["email.failed"])).await;
    world.post("/events", json!({"type": "invoice.sent", "to": readers(2), "data": {"amount": "€9"}})).await;
    for reader in readers(2) {
        let data = web.called(&reader, 1).await[0].json()["data"].take();
        assert_eq!(data["status"], "preparing-error");
        assert_has(text(&data["reply"]), "invoice_number");
    }
}
