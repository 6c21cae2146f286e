//! Events from the webhooks of Postmark, Mailgun, SendGrid and Resend.

use crate::support::Told::*;
use crate::support::*;

const PROVIDERS: [&str; 4] = ["postmark", "mailgun", "sendgrid", "resend"];

/// Sends an issue, and returns its copies in the order of the readers.
async fn sent(world: &World, newsletter: &str, count: usize) -> (String, Vec<Copy>) {
    let issue = world.send(newsletter).await;
    world.closed(&issue, "sent").await;
    (issue, readers(count).iter().map(|reader| world.relay.copies_to(reader).pop().unwrap()).collect())
}

/// Delivered, hard bounces, soft bounces, withheld and complaints; and who is suppressed for what.
async fn figures(world: &World, issue: &str) -> (Value, Vec<String>) {
    let report = world.get(&format!("{issue}/report")).await;
    let entries = world.all("/suppressions").await;
    let mut barred: Vec<_> =
        entries.iter().map(|entry| format!("{} {}", text(&entry["email"]), text(&entry["reason"]))).collect();
    barred.sort();
    (
        ["delivered", "hard_bounces", "soft_bounces", "withheld", "complaints"]
            .iter()
            .map(|name| report[name].clone())
            .collect(),
        barred,
    )
}

#[tokio::test]
async fn each_providers_events_are_counted_and_only_dead_addresses_and_complaints_suppress() {
    for provider in PROVIDERS {
        let world = World::new().await;
        let poster = Poster::new(&world, provider).await;
        let (issue, copies) = sent(&world, &world.newsletter(7).await, 7).await;
        for (copy, told) in copies.iter().zip([Delivered, Delayed, Dead, Full, Blocked, Withheld, Complaint]) {
            poster.tell(copy, told).await;
        }
        let barred = vec!["r3@example.org hard_bounce".into(), "r7@example.org complaint".into()];
        assert_eq!(figures(&world, &issue).await, (json!([1, 1, 2, 1, 1]), barred), "{provider}");
        assert_counts(&world.get(&issue).await, &[("sent", 7)]);
        let bounced = world.all(&format!("{issue}/recipients?event=hard_bounce")).await;
        assert_eq!(
            (bounced.len(), text(&bounced[0]["events"][0]["reply"])),
            (1, "550 5.1.1 <r3@example.org>: no such user here")
        );
        assert_eq!(world.get("/stats").await["bounced"], 1);
        assert!(world.all("/unmatched").await.is_empty());
    }
}

#[tokio::test]
async fn a_forged_or_malformed_event_changes_nothing() {
    for provider in PROVIDERS {
        let world = World::new().await;
        let poster = Poster::new(&world, provider).await;
        let (issue, copies) = sent(&world, &world.newsletter(1).await, 1).await;
        let event = poster.event(&copies[0], Dead);
        assert_eq!(Poster::stranger(&world, provider, &poster.url).post(&event).await, 401, "{provider}");
        let unsigned = Answer::to(world.http.post(&poster.url).body("{")).await;
        assert_eq!(unsigned.status, if provider == "mailgun" { 406 } else { 401 });
        if ["mailgun", "resend"].contains(&provider) {
            let stale = poster.signed(&event);
            world.skip(seconds(13 * 3600));
            assert_eq!(Answer::to(stale).await.status, 401);
        }
        assert!(world.all("/unmatched").await.is_empty());

        // Genuine, but senseless or about mail that is not ours: retrying cannot help, and a person should see it.
        let mark = copies[0].header("X-Postrider-Id").unwrap();
        let foreign = event.to_string().replace(&mark, &format!("{}{}", &mark[..4], "0".repeat(20)));
        for event in [json!({"what": "ever"}), serde_json::from_str(&foreign).unwrap()] {
            assert_eq!((poster.post(&event).await, poster.post(&event).await), (200, 200));
        }
        let kept = world.all("/unmatched").await;
        assert_eq!(Vec::from_iter(kept.iter().map(|each| &each["kind"])), [&json!("hard_bounce"), &Value::Null]);
        assert_eq!(figures(&world, &issue).await, (json!([0, 0, 0, 0, 0]), vec![]));
        world.try_delete(&format!("/unmatched/{}", kept[0]["id"])).await.ok();
        assert_eq!(world.all("/unmatched").await.len(), 1);
    }
}

#[tokio::test]
async fn mailguns_signature_cannot_be_put_on_another_event() {
    let world = World::new().await;
    let poster = Poster::new(&world, "mailgun").await;
    let (issue, copies) = sent(&world, &world.newsletter(1).await, 1).await;
    let genuine = poster.signed(&poster.event(&copies[0], Delivered)).build().unwrap();
    let mut body: Value = serde_json::from_slice(genuine.body().unwrap().as_bytes().unwrap()).unwrap();
    world.http.execute(genuine).await.unwrap();
    body["event-data"] = poster.event(&copies[0], Dead);
    Answer::to(world.http.post(&poster.url).json(&body)).await.ok();
    assert_eq!(figures(&world, &issue).await, (json!([1, 0, 0, 0, 0]), vec![]));
}

#[tokio::test]
async fn an_account_speaks_only_of_its_own_mail_and_binds_the_platform_only_if_trusted() {
    let world = World::new().await;
    let poster = Poster::new(&world, "postmark").await;
    let (issue, copies) = sent(&world, &world.newsletter(2).await, 2).await;
    let other = world.account(&world.relay.url(), json!({})).await;
    Poster::for_account(&world, &world, &other, "postmark").await.tell(&copies[0], Dead).await;
    assert_eq!(figures(&world, &issue).await, (json!([0, 0, 0, 0, 0]), vec![]));

    // The address that an event names is not believed.
    let lying = merged(poster.event(&copies[0], Dead), json!({"Email": "victim@example.org"}));
    poster.post(&lying).await;
    let owner = world.with_key(world.post("/keys", json!({"scope": "full"})).await);
    let poster = Poster::for_account(&world, &owner, &world.account, "postmark").await;
    poster.tell(&copies[1], Dead).await;
    let scopes: Vec<_> =
        world.all("/suppressions").await.iter().map(|entry| json!([entry["email"], entry["platform"]])).collect();
    assert_eq!(scopes, [json!(["r2@example.org", false]), json!(["r1@example.org", true])]);
}

#[tokio::test]
async fn an_event_settles_a_copy_in_doubt_and_the_figures_follow() {
    let world = World::serial().await;
    let poster = Poster::new(&world, "sendgrid").await;
    world.relay.on(At::Dot, Some("r2@example.org"), || Act::HangUp);
    let (issue, copies) = sent(&world, &world.newsletter(3).await, 3).await;
    assert_counts(&world.get(&issue).await, &[("sent", 2), ("unconfirmed", 1)]);
    // A late bounce has none of SendGrid's own ids.
    let by_message_id = json!({"event": "delivered", "smtp-id": copies[1].header("Message-ID")});
    poster.post(&by_message_id).await;
    assert_counts(&world.get(&issue).await, &[("sent", 3)]);
}

#[tokio::test]
async fn an_event_that_comes_before_our_own_outcome_counts() {
    let world = World::new().await;
    let poster = Poster::new(&world, "postmark").await;
    world.relay.on(At::Dot, None, || Act::Hold);
    let message = world.message(json!({})).await;
    world.relay.holding(1).await;
    poster.tell(&world.relay.copies()[0], Dead).await;
    world.relay.behave();
    let message = world.wait(&message, "attempts/0/verdict", "accepted").await;
    assert_eq!(
        (text(&message["status"]), text(&message["recipients"][0]["events"][0]["kind"])),
        ("sent", "hard_bounce")
    );

    // This one has only the id from a reply that the relay is yet to give.
    let id = "0c8a7d52-64f1-4c0e-9b7e-5d1a2b3c4d5e";
    poster.post(&json!({"RecordType": "SpamComplaint", "MessageID": id})).await;
    assert_eq!(world.all("/unmatched").await.len(), 1);
    world.relay.on(At::Dot, None, move || Act::Reply(format!("250 2.0.0 Ok: queued as {id}")));
    world.wait(&world.message(json!({"to": "r2@example.org"})).await, "recipients/0/events/0/kind", "complaint").await;
    assert!(world.all("/unmatched").await.is_empty());
}

#[tokio::test]
async fn events_shuffled_and_sent_twice_give_the_figures_that_they_give_in_order() {
    const READERS: usize = 12;
    let world = World::new().await;
    let newsletter = world.newsletter(READERS).await;
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let poster = Poster::new(&world, PROVIDERS[seed as usize % 4]).await;
        let kinds = [Delayed, Delivered, Full, Blocked, Withheld, Dead, Complaint];
        let mut script: Vec<_> = (0..READERS).flat_map(|reader| kinds.map(|told| (reader, told))).collect();
        script.retain(|_| random.u8(..3) == 0);
        let mut disorder = script.repeat(2);
        random.shuffle(&mut disorder);

        let mut results = Vec::new();
        for (events, at_once) in [(script, 1), (disorder, 8)] {
            let (issue, copies) = sent(&world, &newsletter, READERS).await;
            for group in events.chunks(at_once) {
                futures_util::future::join_all(group.iter().map(|(reader, told)| poster.tell(&copies[*reader], *told)))
                    .await;
            }
            results.push(figures(&world, &issue).await);
            let ids: Vec<_> = world.all("/suppressions").await.iter().map(|entry| entry["id"].clone()).collect();
            world.post("/suppressions/lift", json!({"ids": ids})).await;
        }
        assert!(!results[0].1.is_empty());
        assert_eq!(results[0], results[1], "seed {seed}");
    }
}

#[tokio::test]
async fn a_send_pauses_itself_when_the_bounces_come_as_events() {
    let world = World::serial().await;
    let poster = Poster::new(&world, "postmark").await;
    world.relay.on(At::Rcpt, Some("r520@example.org"), || Act::Hold);
    let issue = world.send(&world.newsletter(600).await).await;
    world.relay.holding(1).await;
    for copy in &world.relay.copies()[..60] {
        poster.tell(copy, Dead).await;
    }
    assert_has(text(&world.wait(&issue, "status", "paused").await["reason"]), "recipients bounced");
    world.relay.behave();
}
