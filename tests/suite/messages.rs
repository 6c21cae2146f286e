//! Single messages: what is recorded, what arrives, and what can be done to them afterwards.

use encodify::base64::STANDARD;
use futures_util::future::join_all;
use reqwest::Method;

use crate::support::*;

const ANA: &str = "ana@example.org";

#[tokio::test]
async fn a_message_is_recorded_and_arrives_as_given() {
    let world = World::new().await;
    let fields = json!({"to": format!("Ana <{ANA}>"), "reply_to": "help@example.com", "html_body": "<p>Thanks</p>", "text_body": null,
                        "tag": "order-7", "priority": 5, "headers": {"X-Order": "7", "X-Town": "Plzeň"}});
    let sent = world.wait(&world.message(fields).await, "status", "sent").await;

    assert_eq!(text(&sent["external_id"]).len(), 32);
    for (field, value) in json!({
        "status_id": 4, "priority": 5, "failed_attempts_count": 0, "tag": "order-7", "from": SENDER, "to": [format!("Ana <{ANA}>")],
        "html_body": "<p>Thanks</p>", "kind": "transactional", "guarantee": "at_least_once", "source": "api", "organisation_id": 1,
        "note": "250 2.0.0 queued as 4Xy7", "send_earliest_next_attempt_at": null,
    })
    .as_object()
    .unwrap()
    {
        assert_eq!(&sent[field], value, "{field}");
    }
    assert!(text(&sent["datetime_sent"]) >= text(&sent["datetime_inserted"]));
    assert_eq!((&sent["attempts"][0]["stage"], &sent["attempts"][0]["recipient"]), (&json!("message"), &json!(ANA)));

    let copy = world.relay.mail(ANA, "Receipt").await;
    assert_eq!(copy.html(), "<p>Thanks</p>");
    assert_eq!(copy.header("Reply-To").unwrap(), "<help@example.com>");
    assert_eq!(copy.header("X-Town").unwrap(), format!("=?utf-8?B?{}?=", STANDARD.encode("Plzeň")));
    assert_eq!(copy.header("List-Unsubscribe"), None);
}

#[tokio::test]
async fn each_recipient_has_her_own_state_and_a_bcc_is_in_no_header() {
    let world = World::new().await;
    world.relay.script(|at, to| match (at, to) {
        (At::Rcpt, "gone@example.org") => "550 5.1.1 no such user".into(),
        (At::Rcpt, "later@example.org") => "450 4.2.0 try later".into(),
        _ => Act::Usual,
    });
    let fields = json!({"to": [ANA, "ANA@example.org"], "cc": ["gone@example.org", "later@example.org"], "bcc": "hidden@example.org"});
    let message = world.message(fields).await;
    world.wait(&message, "recipients/2/failed_attempts", 1).await;
    world.wait(&message, "recipients/1/status", "undeliverable").await;
    assert!(world.wait(&message, "status_id", 3).await["send_earliest_next_attempt_at"].is_string());

    world.relay.behave();
    world.skip(seconds(37));
    assert_eq!(world.wait(&message, "status", "sent").await["attempts"].as_array().unwrap().len(), 5);
    world.relay.assert_once_each(&[ANA, "later@example.org", "hidden@example.org"]);
    let copies = world.relay.copies();
    let unmarked = |copy: &Copy| copy.raw().replace(&copy.header("X-Postrider-Id").unwrap(), "");
    assert!(copies.iter().all(|copy| unmarked(copy) == unmarked(&copies[0])));
    assert_lacks(&copies[0].raw(), "hidden@");

    // The dead address is now in quarantine.
    assert_has(
        text(
            &world.wait(&world.message(json!({"to": "gone@example.org"})).await, "status", "undeliverable").await["note"],
        ),
        "suppressed",
    );
    assert_eq!(world.relay.count(At::Rcpt, "gone@example.org"), 1);
}

#[tokio::test]
async fn attachments_and_inline_images_arrive_byte_for_byte() {
    let world = World::new().await;
    let large: Vec<u8> = (0..3_000_000_u32).map(|number| (number % 251) as u8).collect();
    let attachments = json!([
        {"filename": "řádky \"1\".txt", "content": STANDARD.encode("a\nb\r\nc\rd"), "content_type": "application/octet-stream"},
        {"filename": "invoice.pdf", "content": STANDARD.encode(&large)},
        {"filename": "logo.png", "content": STANDARD.encode("png"), "content_id": "logo"},
    ]);
    let message = world
        .message(
            json!({"text_body": "a\nb\r\nc\rd", "html_body": "<img src=\"cid:logo\">", "attachments": attachments}),
        )
        .await;
    assert_eq!(world.wait(&message, "status", "sent").await["attachments"][1]["size"], large.len());

    let copy = world.relay.copies().remove(0);
    assert!(copy.raw().split("\r\n").all(|line| line.len() <= 100 && !line.contains(['\r', '\n'])));
    assert_eq!(copy.text(), "a\nb\nc\nd");
    let parsed = copy.parsed();
    let file = |name: &str| parsed.attachments().find(|part| part.attachment_name() == Some(name)).unwrap();
    assert_eq!(file("řádky \"1\".txt").decoded(), &b"a\nb\r\nc\rd"[..]);
    assert!(file("invoice.pdf").decoded() == large && file("invoice.pdf").is_content_type("application", "pdf"));
    assert_eq!(file("logo.png").content_id(), Some("logo"));
    assert_has(&copy.raw(), "multipart/related");
}

#[tokio::test]
async fn a_wrong_message_is_refused_by_field_and_nothing_is_stored() {
    let world = World::new().await;
    let file = |extra: Value| json!({"attachments": [merged(json!({"filename": "a.txt", "content": "YQ=="}), extra)]});
    let cases = [
        (json!({"from": null}), "from", "missing"),
        (json!({"to": []}), "to", "missing"),
        (json!({"to": [ANA, "nope"]}), "to[1]", "no @"),
        (json!({"to": "a@example.org, B <b@example.org>"}), "to", "more than one"),
        (json!({"to": readers(30), "bcc": readers(21)}), "to", "50 recipients"),
        (json!({"subject": "Hi\r\nBcc: x@example.org"}), "subject", "one line"),
        (json!({"text_body": null}), "html_body", "give html_body"),
        (json!({"headers": {"bcc": "x@example.org"}}), "headers.bcc", "cannot be set"),
        (json!({"headers": {"X-A": "1\r\nBcc: x@example.org"}}), "headers.X-A", "one line"),
        (json!({"headers": {"X A:": "1"}}), "headers.X A:", "not a header"),
        (file(json!({"content": "*"})), "attachments[0].content", "base64"),
        (file(json!({"content_type": "text/plain\r\nX: y"})), "attachments[0].content_type", "type such as"),
        (json!({"tag": "x".repeat(65)}), "tag", "64"),
        (json!({"send_earliest_at": "2027-01-05 09:00"}), "send_earliest_at", "offset"),
        (json!({"template": "nothing", "text_body": null}), "template", "no template named"),
        (json!({"account_id": 99}), "account_id", "no such account"),
    ];
    for (fields, field, words) in cases {
        world.try_post("/messages", receipt(fields)).await.invalid(field, words);
    }
    world
        .try_post("/messages/batch", json!([receipt(json!({})), receipt(json!({"subject": null}))]))
        .await
        .invalid("[1].subject", "missing");
    world.try_post("/messages/batch", vec![receipt(json!({})); 501].into()).await.invalid("body", "500");
    assert!(world.all("/messages").await.is_empty());

    let batch: Value = readers(500).iter().map(|to| receipt(json!({"to": to}))).collect();
    assert_eq!(world.post("/messages/batch", batch).await["data"].as_array().unwrap().len(), 500);
    world.relay.has(500).await;
    world.relay.assert_once_each(&readers(500));
}

#[tokio::test]
async fn one_idempotency_key_makes_one_message_for_a_day() {
    let world = World::new().await;
    let post = async |api: &Api, fields| {
        Answer::to(api.request(Method::POST, "/messages").header("Idempotency-Key", "k1").json(&receipt(fields))).await
    };

    let answers: Vec<_> =
        join_all((0..16).map(|_| post(&world, json!({})))).await.into_iter().map(Answer::ok).collect();
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    world.relay.has(1).await;
    assert_eq!(post(&world, json!({})).await.ok(), answers[0]);
    post(&world, json!({"subject": "Other"})).await.refused(409, "another request");
    assert_ne!(post(&world.organisation("shop", "send").await, json!({})).await.ok(), answers[0]);
    assert_eq!(world.all("/messages").await.len(), 1);

    world.skip(seconds(24 * 3600 + 1));
    assert_ne!(post(&world, json!({})).await.ok(), answers[0]);
}

#[tokio::test]
async fn a_held_message_is_edited_and_then_released() {
    let world = World::new().await;
    let held = world.message(json!({"ready": false, "note": "check the sum"})).await;
    let edited = world.patch(&held, json!({"subject": "Corrected", "to": "r2@example.org"})).await;
    assert_eq!((&edited["status_id"], &edited["note"]), (&json!(2), &json!("check the sum")));
    world.wait(&world.message(json!({})).await, "status", "sent").await;

    world.press(&held, "release").await.ok();
    assert_has(&world.relay.mail("r2@example.org", "Corrected").await.text(), "Thank you");
    world.relay.assert_once_each(&readers(2));
    world.try_patch(&held, json!({"subject": "Too late"})).await.refused(409, "only its send_earliest_at");
}

#[tokio::test]
async fn a_scheduled_message_can_be_moved_cancelled_or_outlived() {
    let world = World::new().await;
    let hours = |count: u64| world.clock.now() + seconds(count * 3600);
    let moved = world.message(json!({"to": "moved@example.org", "send_earliest_at": hours(1)})).await;
    let cancelled = world.message(json!({"to": "cancelled@example.org", "send_earliest_at": hours(1)})).await;
    let expired = world.message(json!({"to": "expired@example.org", "ready": false, "expires_at": hours(1)})).await;
    let kept = world.message(json!({"to": "kept@example.org", "send_earliest_at": hours(1)})).await;
    assert_eq!(world.all("/messages?status=in-queue").await.len(), 3);

    world.patch(&moved, json!({"send_earliest_at": hours(3)})).await;
    assert_eq!(world.press(&cancelled, "cancel").await.ok()["status_id"], 11);
    world.skip(seconds(2 * 3600));
    world.wait(&kept, "status", "sent").await;
    world.wait(&expired, "status_id", 12).await;
    world.relay.assert_once_each(&["kept@example.org"]);
    world.press(&kept, "cancel").await.refused(409, "too late");

    world.skip(seconds(3600));
    world.wait(&moved, "status", "sent").await;
}

#[tokio::test]
async fn a_message_that_is_moved_just_after_it_came_leaves_with_its_new_date() {
    let world = World::with("paused = true", json!({})).await;
    let (message, later) = (world.message(json!({})).await, world.clock.now() + seconds(3600));
    world.patch(&message, json!({"send_earliest_at": later})).await;
    world.skip(seconds(3601));
    world.post("/sending/resume", json!({})).await;
    world.wait(&message, "status", "sent").await;
    assert_eq!(world.relay.copies()[0].parsed().date().unwrap().to_timestamp(), later.seconds());
}

#[tokio::test]
async fn a_message_that_expires_at_the_last_moment_is_not_handed_over() {
    let world = World::new().await;
    world.relay.on(At::Data, None, || Act::Hold);
    let message = world.message(json!({"expires_at": world.clock.now() + seconds(50)})).await;
    world.relay.holding(1).await;
    world.skip(seconds(51));
    world.relay.behave();
    world.wait(&message, "status", "expired").await;
    until("the connection to end", async || world.relay.record().open == 0).await;
    assert!(world.relay.copies().is_empty());
}

#[tokio::test]
async fn a_deferred_message_backs_off_until_its_time_is_up_and_can_then_be_retried() {
    let world = World::with("retry_for = '10m'", json!({})).await;
    world.relay.on(At::Dot, None, || "451 4.3.0 local error".into());
    let message = world.message(json!({})).await;
    for (failures, wait) in [(1, 30), (2, 60), (3, 120), (4, 240), (5, 480)] {
        let waiting = world.wait(&message, "failed_attempts_count", failures).await;
        let gap = time(&waiting["send_earliest_next_attempt_at"]).since(time(&waiting["attempts"][failures - 1]["at"]));
        assert!(gap >= seconds(wait * 8 / 10) && gap <= seconds(wait * 12 / 10 + 20), "{gap:?} after {failures}");
        world.skip(gap);
    }
    assert_eq!(world.wait(&message, "status", "sending-error").await["note"], "451 4.3.0 local error");

    world.relay.behave();
    world.press(&message, "retry").await.ok();
    let id = world.wait(&message, "status", "sent").await["external_id"].take();
    assert_eq!(world.relay.copies()[0].header("Message-ID").unwrap(), format!("<{}@example.com>", text(&id)));
    world.press(&message, "retry").await.refused(409, "no recipient to retry");

    assert_ne!(world.press(&message, "resend").await.ok()["external_id"], id);
    world.relay.has(2).await;
    assert_eq!(world.get("/stats").await["retry_count"], 6);
}

#[tokio::test]
async fn doubt_is_retried_five_times_with_one_message_id_unless_at_most_once() {
    let world = World::new().await;
    world.relay.on(At::Dot, Some("r1@example.org"), || Act::HangUp);
    let once = world.message(json!({"guarantee": "at_most_once"})).await;
    world.wait(&once, "status_id", 9).await;
    assert_eq!(world.relay.copies().len(), 1);

    let message = world.message(json!({})).await;
    let resting = world.hurrying(world.wait(&message, "status", "unconfirmed")).await;
    assert_eq!(resting["attempts"][4]["verdict"], "doubt");
    let copies = &world.relay.copies()[1..];
    assert!(copies.len() == 5 && copies.iter().all(|copy| copy.bytes == copies[0].bytes));
}

#[tokio::test]
async fn a_throttle_or_a_refused_sender_costs_other_messages_nothing() {
    let world = World::new().await;
    let mut throttles = 0;
    world.relay.script(move |at, about| match (at, about) {
        (At::Mail, "fake@example.com") => "550 The from address does not match a verified Sender Identity".into(),
        (At::Dot, _) if std::mem::replace(&mut throttles, 1) == 0 => {
            "454 Throttling failure: Maximum sending rate exceeded".into()
        }
        _ => Act::Usual,
    });
    world.wait(&world.message(json!({"from": "fake@example.com"})).await, "status", "sending-error").await;
    let sent = world.hurrying(world.wait(&world.message(json!({})).await, "status", "sent")).await;
    assert_eq!((&sent["failed_attempts_count"], &sent["attempts"][0]["verdict"]), (&json!(0), &json!("throttled")));
}

#[tokio::test]
async fn marketing_carries_one_click_and_honours_it_while_receipts_still_go() {
    let world = World::new().await;
    let offer =
        json!({"kind": "marketing", "subject": "Offer", "html_body": "<a href=\"{{ unsubscribe_url }}\">Leave</a>"});
    let sent = world.wait(&world.message(offer.clone()).await, "status", "sent").await;
    assert_eq!((&sent["priority"], &sent["guarantee"]), (&json!(-10), &json!("at_most_once")));
    let copy = world.relay.copies().remove(0);
    assert_eq!(copy.attributes("href"), [copy.unsubscribe_url()]);

    assert_eq!(world.http.post(copy.unsubscribe_url()).send().await.unwrap().status(), 200);
    world.post("/suppressions", json!({"email": "r2@example.org", "reason": "complaint"})).await;
    for to in readers(2) {
        world.wait(&world.message(merged(offer.clone(), json!({"to": to}))).await, "status", "skipped").await;
        world.wait(&world.message(json!({"to": to})).await, "status", "sent").await;
    }
}

#[tokio::test]
async fn tracking_is_off_unless_asked_for_and_feeds_the_figures() {
    let world = World::new().await;
    world.relay.on(At::Rcpt, Some("gone@example.org"), || "550 5.1.1 no such user".into());
    let html = "<a href=\"https://example.com/reset?a=1&amp;b=2\">Reset</a>";
    world.wait(&world.message(json!({"html_body": html, "to": ANA})).await, "status", "sent").await;
    world.wait(&world.message(json!({"to": "gone@example.org"})).await, "status", "undeliverable").await;
    let tracked = world.message(json!({"html_body": html, "to": readers(2), "track": true})).await;
    world.wait(&tracked, "status", "sent").await;

    assert_eq!(world.relay.copies_to(ANA)[0].html(), html);
    let link = world.relay.copies_to("r2@example.org")[0].attributes("href").remove(0);
    assert_eq!(world.follow(&link).await, "https://example.com/reset?a=1&b=2");
    let recipients = world.get(&tracked).await["recipients"].take();
    assert_eq!((&recipients[0]["clicked"], &recipients[1]["clicked"]), (&json!(false), &json!(true)));

    let stats = world.get("/stats").await;
    assert_eq!((&stats["sent"], &stats["bounce_rate"], &stats["open_rate"]), (&json!(3), &json!(0.25), &json!(0.5)));
    assert_eq!(
        stats["throughput"].as_array().unwrap().iter().map(|hour| hour["sent"].as_u64().unwrap()).sum::<u64>(),
        3
    );
    world.skip(seconds(25 * 3600));
    assert_eq!(world.get("/stats").await["sent"], 0);
}

#[tokio::test]
async fn messages_are_found_by_tag_address_status_and_time() {
    let world = World::new().await;
    world.wait(&world.message(json!({"subject": "A", "tag": "x", "bcc": ANA})).await, "status", "sent").await;
    world.skip(seconds(100));
    let between = world.clock.now() - seconds(50);
    world.message(json!({"subject": "B", "tag": "x", "ready": false})).await;
    world.wait(&world.message(json!({"subject": "C", "to": ANA})).await, "status", "sent").await;

    let (since, until) = (format!("since={between}"), format!("until={between}"));
    let searches = [
        ("tag=x", "BA"),
        ("to=ANA@example.org", "CA"),
        ("status=sent", "CA"),
        ("status=not-ready-to-queue", "B"),
        ("tag=x&status=sent", "A"),
        (&since, "CB"),
        (&until, "A"),
    ];
    for (query, expected) in searches {
        let found = world.all(&format!("/messages?{query}")).await;
        assert_eq!(found.iter().map(|message| text(&message["subject"])).collect::<String>(), expected, "{query}");
    }
    let first = world.get("/messages?status=sent&limit=1").await;
    assert_eq!(
        world.get(&format!("/messages?status=sent&limit=1&cursor={}", text(&first["next"]))).await["data"][0]["subject"],
        "A"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_limit_on_size_counts_files_and_not_their_base64() {
    let world = World::new().await;
    // Written as text, since it is large.
    let with_file = |megabytes: usize| {
        let message = receipt(json!({"ready": false, "attachments": [{"filename": "a.bin", "content": "FILE"}]}));
        message.to_string().replace("FILE", &"AAEC".repeat((megabytes << 20) / 3))
    };
    let post = async |path, body: String| Answer::to(world.request(reqwest::Method::POST, path).body(body)).await;

    post("/messages", with_file(41)).await.refused(413, "40 MB");
    post("/messages/batch", format!("[{},{}]", with_file(1), with_file(40))).await.refused(413, "40 MB");
    assert!(world.all("/messages").await.is_empty());
    assert_eq!(post("/messages", with_file(39)).await.status, 202);
}
