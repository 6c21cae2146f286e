//! Who gets an issue: segments, bulk changes, the preflight, erasure, and the choices after a send.

use crate::support::*;

const READERS: &str = "email,tags,town,spent,joined\nr1@example.org,vip;early,Brno,120.5,2020-01-01\nr2@example.org,VIP,graz,9,2024-01-01\nr3@example.org,,Graz,n/a,2024-06-01\nr4@example.org,vip-not,,,2025-01-01\n";

async fn segment(world: &World, newsletter: &str, filter: Value) -> Value {
    world.post(&format!("{newsletter}/segments"), json!({"name": "S", "filter": filter})).await["id"].take()
}

#[tokio::test]
async fn segments_filter_on_tags_fields_dates_and_engagement() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    world.import(&newsletter, READERS).await;
    world.closed(&world.send(&newsletter).await, "sent").await;
    world.follow(&world.relay.copies_to("r2@example.org")[0].attributes("href")[0]).await;
    world.http.get(world.relay.copies_to("r3@example.org")[0].attributes("src").pop().unwrap()).send().await.unwrap();

    let field = |field: &str, op: &str, value: Value| json!({"fields": [{"field": field, "op": op, "value": value}]});
    let cases = [
        (json!({"any_tags": ["VIP", "none"]}), "12"),
        (json!({"all_tags": ["vip", "early"]}), "1"),
        (json!({"no_tags": ["vip"]}), "34"),
        (field("Town", "is", json!("GRAZ")), "23"),
        (field("town", "is_not", json!("graz")), "14"),
        (field("town", "is_blank", Value::Null), "4"),
        (field("town", "contains", json!("' OR 1=1 --")), ""),
        (field("spent", "above", json!(10)), "1"),
        (json!({"joined_after": "2023-01-01T00:00:00Z", "joined_before": "2024-03-01T00:00:00Z"}), "2"),
        (json!({"opened_within_days": 30}), "23"),
        (json!({"clicked_within_days": 30}), "2"),
        (json!({"silent_for_days": 30}), "14"),
    ];
    for (filter, expected) in cases {
        let id = segment(&world, &newsletter, filter.clone()).await;
        let found = world.all(&format!("{newsletter}/subscribers?segment_id={id}")).await;
        assert_eq!(found.iter().map(|reader| &text(&reader["email"])[1..2]).collect::<String>(), expected, "{filter}");
        assert_eq!(world.get(&format!("/segments/{id}")).await["count"], expected.len());
    }
}

#[tokio::test]
async fn the_preflight_says_what_the_send_then_does() {
    let world = World::with("", json!({"rate": 50})).await;
    world.dns.publish("example.com", "v=spf1 -all");
    let newsletter = world.newsletter(0).await;
    world.import(&newsletter, READERS).await;
    world
        .import(
            &newsletter,
            "email,tags,status\nu@example.org,vip,unsubscribed\np@example.org,vip,pending\ns@example.org,vip,\n",
        )
        .await;
    world.post("/suppressions", json!({"email": "s@example.org"})).await;
    let segments = json!({
        "include": [segment(&world, &newsletter, json!({"any_tags": ["vip"]})).await, segment(&world, &newsletter, json!({"any_tags": ["vip-not"]})).await],
        "exclude": [segment(&world, &newsletter, json!({"any_tags": ["early"]})).await],
    });
    let issue = world
        .draft(
            &newsletter,
            json!({"subject": "Hi", "markdown": "word ".repeat(22_000) + "*|FNAME|*", "segments": segments}),
        )
        .await;

    let preflight = world.get(&format!("{issue}/preflight")).await;
    assert_eq!(preflight["recipients"], 2);
    assert_eq!(
        preflight["excluded"],
        json!({"unsubscribed": 1, "undeliverable": 0, "pending": 1, "suppressed": 1, "outside_segments": 2})
    );
    let warnings = preflight["warnings"].as_array().unwrap();
    assert_eq!(
        warnings.iter().map(|warning| text(&warning["about"])).collect::<Vec<_>>(),
        ["size", "merge_tags", "postal_address", "dns"]
    );
    assert_has(text(&warnings[3]["text"]), "no DMARC record");
    world.patch(&world.account, json!({"daily_quota": 1})).await;
    assert!(
        time(&world.get(&format!("{issue}/preflight")).await["finishes_at"]) > world.clock.now() + seconds(23 * 3600)
    );
    world.patch(&world.account, json!({"daily_quota": null})).await;

    world.press(&issue, "send").await.ok();
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2)]);
    world.relay.assert_once_each(&["r2@example.org", "r4@example.org"]);
}

#[tokio::test]
async fn a_bulk_change_touches_only_whom_it_names() {
    let world = World::new().await;
    let (newsletter, other) = (world.newsletter(0).await, world.newsletter(1).await);
    world.import(&newsletter, READERS).await;
    let all = format!("{newsletter}/subscribers");
    world
        .try_patch(&all, json!({"filter": {"tags": "vip"}, "unsubscribe": true}))
        .await
        .invalid("filter", "unknown field");
    assert_eq!(
        world.patch(&all, json!({"filter": {"tag": "vip"}, "add_tags": ["gold"], "remove_tags": ["vip"]})).await["matched"],
        2
    );
    assert_eq!(world.patch(&all, json!({"ids": [1, 2], "unsubscribe": true})).await["matched"], 1);

    let first = world.get("/subscribers/2/data").await;
    assert_eq!((&first["tags"], &first["consents"][1]["status"]), (&json!(["early", "gold"]), &json!("unsubscribed")));
    assert_eq!(world.all(&format!("{other}/subscribers?status=active")).await.len(), 1);
}

#[tokio::test]
async fn an_erased_reader_leaves_only_a_hash_and_the_report_still_adds_up() {
    let world = World::new().await;
    let (newsletter, second) = (world.newsletter(2).await, world.newsletter(1).await);
    let poster = Poster::new(&world, "postmark").await;
    let issue = world.send(&newsletter).await;
    world.closed(&issue, "sent").await;

    poster.tell(&world.relay.copies_to("r1@example.org")[0], Told::Full).await;
    assert_eq!(world.database.count_rows("soft_bounces").await, 1);

    world.try_delete("/subscribers/1").await.ok();
    assert_eq!(world.database.count_rows("soft_bounces").await, 0);
    assert_counts(&world.get(&issue).await, &[("sent", 2)]);
    assert!(world.all(&format!("{second}/subscribers")).await.is_empty());
    assert_lacks(&world.get(&format!("{issue}/recipients")).await.to_string(), "r1@");
    assert_eq!(world.import(&newsletter, "email\nR1@example.org").await["rejected"], 1);
    assert_eq!(
        world.http.post(world.relay.copies_to("r1@example.org")[0].unsubscribe_url()).send().await.unwrap().status(),
        200
    );
}

#[tokio::test]
async fn erasure_reaches_rejected_rows_samples_unmatched_bounces_and_the_audit_trail() {
    let world = World::new().await;
    let file = "email,status\nana@example.org,\nAna@Example.org,vip\njoana@example.org,vip\n";
    let import = format!("/imports/{}", world.import(&world.newsletter(0).await, file).await["id"]);
    let poster = Poster::new(&world, "postmark").await;
    for email in ["ana@example.org", "joana@example.org"] {
        poster
            .post(&json!({"RecordType": "SpamComplaint", "MessageID": email.len().to_string(), "Email": email}))
            .await;
    }
    assert_eq!(world.all("/unmatched").await.len(), 2);
    for email in ["ana@example.org", "joana@example.org"] {
        let entry = world.post("/suppressions", json!({"email": email})).await;
        world.try_delete(&format!("/suppressions/{}", entry["id"])).await.ok();
    }

    world.try_delete("/subscribers/1").await.ok();
    let rejected = world.all(&format!("{import}/rejections")).await;
    assert_eq!([&rejected[0]["cells"], &rejected[1]["cells"]], ["", "joana@example.org,vip"]);
    assert_lacks(&world.get(&import).await.to_string(), "example.org");
    let unmatched = world.all("/unmatched").await;
    assert_eq!((unmatched.len(), text(&unmatched[0]["recipient"])), (1, "joana@example.org"));
    let lifts = world.all("/audit").await.into_iter().filter(|line| line["action"] == "suppression.lift");
    assert_eq!(Vec::from_iter(lifts.map(|mut line| line["subject"].take())), ["joana@example.org", "(erased)"]);
}

#[tokio::test]
async fn the_failed_and_the_unconfirmed_are_sent_again_only_by_choice() {
    let world = World::serial().await;
    world.relay.script(|at, to| match (at, to) {
        (At::Rcpt, "r1@example.org") => "550 5.7.1 blocked".into(),
        (At::Rcpt, "r2@example.org") => "550 5.1.1 no such user".into(),
        (At::Dot, "r3@example.org") => Act::HangUp,
        _ => Act::Usual,
    });
    let issue = world.send(&world.newsletter(4).await).await;
    world.closed(&issue, "sent").await;
    world.relay.on(At::Dot, Some("r3@example.org"), || Act::HangUp);

    for (readers, copies_of_third) in [("failed", 1), ("unconfirmed", 2)] {
        world.post(&format!("{issue}/retry"), json!({"readers": readers})).await;
        assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2), ("failed", 1), ("unconfirmed", 1)]);
        assert_eq!(world.relay.copies_to("r3@example.org").len(), copies_of_third);
    }
    assert_counts(&world.press(&issue, "settle").await.ok(), &[("sent", 3), ("failed", 1)]);
    assert_eq!(world.relay.copies_to("r4@example.org").len(), 1);
}

#[tokio::test]
async fn a_send_pauses_itself_on_bounces_or_complaints_and_can_be_resumed() {
    for bouncing in [true, false] {
        let (world, web) = (World::serial().await, Web::start(|_| Play::ok("")).await);
        world.post("/webhooks", json!({"url": web.url, "events": ["issue.paused"]})).await;
        world.patch("/organisation", json!({"from": "shop@example.com"})).await;
        world.relay.script(move |at, to| {
            match (at, to[1.min(to.len())..].split('@').next().unwrap().parse::<usize>()) {
                (At::Rcpt, Ok(number)) if bouncing && number % 8 == 0 => "550 5.1.1 no such user".into(),
                (At::Data, Ok(560)) => Act::Hold,
                (At::Rcpt, Ok(561)) => Act::Hold,
                _ => Act::Usual,
            }
        });
        let issue = world.send(&world.newsletter(600).await).await;
        if !bouncing {
            world.relay.holding(1).await;
            for email in readers(3) {
                world.post("/suppressions", json!({"email": email, "reason": "complaint"})).await;
            }
        }
        let paused = world.wait(&issue, "status", "paused").await;
        assert_has(
            text(&paused["reason"]),
            if bouncing { "bounced" } else { "3 of the last 559 recipients complained" },
        );
        world.relay.behave();
        assert_eq!(world.relay.mail(OWNER, "paused itself").await.from, SENDER);
        assert_eq!(web.called("issue.paused", 1).await[0].json()["data"]["reason"], paused["reason"]);
        world.press(&issue, "resume").await.ok();
        assert_eq!(world.closed(&issue, "sent").await["counts"]["waiting"], 0);
    }
}

#[tokio::test]
async fn a_time_in_a_named_zone_is_exact_or_refused() {
    let world = World::new().await;
    let send = format!("{}/send", world.plain_draft(&world.newsletter(0).await).await);
    let at = async |local: &str| world.try_post(&send, json!({"at": local, "time_zone": "Europe/Berlin"})).await;
    assert_eq!(at("2055-03-27T09:00").await.ok()["scheduled_at"], "2055-03-27T08:00:00.000Z");
    assert_eq!(at("2055-03-28 09:00").await.ok()["scheduled_at"], "2055-03-28T07:00:00.000Z");
    at("2055-03-28T02:30").await.invalid("at", "does not exist");
    at("2055-10-31T02:30").await.invalid("at", "comes twice");
}
