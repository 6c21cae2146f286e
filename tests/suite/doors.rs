//! The other ways in: SMTP submission and Resend's API. `tests/interop` drives both with real clients.

use encodify::base64::STANDARD;

use crate::support::*;

async fn world() -> World {
    World::with("smtp_listen = '127.0.0.1:0'", json!({"shared": true})).await
}

#[tokio::test]
async fn a_submitted_message_keeps_its_body_and_loses_its_bcc() {
    let world = world().await;
    let head = "From: Shop <shop@example.com>\r\nTo: Ana <r1@example.org>\r\nSubject: =?utf-8?q?=C3=9A=C4=8Det?=\r\n";
    let body = "\r\n..dot\r\nÚčet  \r\n\r\n";
    let message =
        format!("Bcc: hidden@example.org,\r\n more@example.org\r\n{head}X-Postrider-Tag: via-smtp\r\n{body}end");
    let reply = Smtp::logged_in(&world, &world.key)
        .await
        .send("bounces@example.com", &["r1@example.org", "hidden@example.org"], &message)
        .await;

    let stored = world.wait(&format!("/messages/{}", reply.trim().rsplit(' ').next().unwrap()), "status", "sent").await;
    assert_eq!(
        [&stored["source"], &stored["subject"], &stored["tag"], &stored["bcc"][0]],
        ["smtp", "Účet", "via-smtp", "hidden@example.org"]
    );
    world.relay.assert_once_each(&["r1@example.org", "hidden@example.org"]);
    let copy = world.relay.copies().remove(0);
    assert!(
        copy.raw().split_once("\r\n").unwrap().1.starts_with(&format!("{head}Date: "))
            && copy.raw().ends_with("@example.com>\r\n\r\n.dot\r\nÚčet  \r\n\r\nend\r\n"),
        "{}",
        copy.raw()
    );
    assert_eq!(copy.from, "bounces@example.com");
}

#[tokio::test]
async fn without_its_database_each_door_asks_for_another_try() {
    let world = world().await;
    let mut smtp = Smtp::logged_in(&world, &world.key).await;
    world.close_database().await;
    let reply = smtp.send("shop@example.com", &["r1@example.org"], "Subject: Receipt\r\n\r\nThank you").await;
    assert!(reply.starts_with("451 "), "{reply}");
    let message =
        json!({"from": "shop@example.com", "to": "r1@example.org", "subject": "Receipt", "text_body": "Thank you"});
    assert_eq!(world.try_post("/messages", message).await.status, 503);
    assert!(world.relay.copies().is_empty());
}

#[tokio::test]
async fn only_crlf_dot_crlf_ends_a_submitted_message() {
    let world = world().await;
    let smuggled = "Subject: One\r\n\r\nx\n.\nMAIL FROM:<a@example.com>\r.\rRCPT TO:<r2@example.org>\n.\r\nDATA";
    assert_has(&Smtp::logged_in(&world, &world.key).await.send(SENDER, &["r1@example.org"], smuggled).await, "250");
    assert_has(
        &world.relay.mail("r1@example.org", "One").await.raw(),
        "x\r\n.\r\nMAIL FROM:<a@example.com>\r\n.\r\nRCPT",
    );
    assert_eq!(world.all("/messages").await.len(), 1);
}

#[tokio::test]
async fn submission_refuses_what_the_api_would() {
    let world = world().await;
    let mut stranger = Smtp::connect(&world).await;
    stranger.say("MAIL FROM:<a@example.com>").await;
    assert_has(&stranger.say("RCPT TO:<r1@example.org>").await, "530");
    stranger.say("RSET").await;
    assert_has(&stranger.say(&format!("AUTH PLAIN {}", STANDARD.encode("\0any\0wrong"))).await, "535");

    let shop = world.organisation("shop", "send").await;
    world.post("/organisations/2/domains", json!({"name": "example.com", "granted": true})).await;
    let mut smtp = Smtp::logged_in(&world, &shop.key).await;
    let refusals = [
        ("x@bank.example", "From: a@example.com", "550 5.7.1"),
        (SENDER, "From: x@bank.example", "550 5.7.1"),
        (SENDER, "From: a@example.com, x@bank.example", "550 5.7.1"),
        (SENDER, "From: a@example.com\r\nSender: x@bank.example", "550 5.7.1"),
        (SENDER, "From: a@example.com\r\nFrom : x@bank.example", "more than one from"),
        (SENDER, "From: a@example.com\r\nno header\r\nFrom: x@bank.example", "not a header"),
    ];
    for (from, head, words) in refusals {
        assert_has(&smtp.send(from, &["r1@example.org"], &format!("{head}\r\n\r\nHi")).await, words);
    }
    assert_has(&smtp.say("MAIL FROM:<a@example.com> SIZE=50000000").await, "552 5.3.4 A message may have 40 MB");
    assert_has(
        &smtp.send(SENDER, &["r1@example.org"], &format!("Subject: Big\r\n\r\n{}", "x".repeat(41 << 20))).await,
        "552",
    );

    assert_has(
        &smtp.send(SENDER, &["r1@example.org"], "Subject: Fine\r\nX-SES-FROM-ARN: other\r\n\r\nHi").await,
        "250",
    );
    assert_eq!(world.relay.mail("r1@example.org", "Fine").await.header("X-SES-FROM-ARN"), None);
    assert_eq!(world.relay.copies().len(), 1);
}

#[tokio::test]
async fn resends_api_has_its_own_errors_times_and_batches() {
    let world = World::new().await;
    let request = |path: &str| world.http.post(format!("{}/resend{path}", world.base));
    let post = async |path: &str, body: Value| {
        Answer::to(request(path).bearer_auth(&world.key).header("x-batch-validation", "permissive").json(&body)).await
    };
    let email = json!({"from": SENDER, "to": "r1@example.org", "subject": "Hi", "text": "Hi"});

    assert_eq!(Answer::to(request("/emails").json(&email)).await.body["name"], "missing_api_key");
    let missing = post("/emails", merged(email.clone(), json!({"subject": null}))).await.body;
    assert_eq!(missing, json!({"statusCode": 422, "name": "missing_required_field", "message": "subject: is missing"}));
    let batch = post("/emails/batch", json!([{"to": "nope"}, email])).await.ok();
    assert_eq!((batch["data"].as_array().unwrap().len(), &batch["errors"][0]["index"]), (1, &json!(0)));

    let tomorrow = jiff::Timestamp::now().in_tz("America/New_York").unwrap().date().tomorrow().unwrap();
    let id = post("/emails", merged(email.clone(), json!({"scheduled_at": "tomorrow at 9:30pm ET"}))).await.ok()["id"]
        .take();
    let scheduled = time(&world.get(&format!("/messages/{}", text(&id))).await["send_earliest_at"]);
    assert_eq!(scheduled, tomorrow.at(21, 30, 0, 0).in_tz("America/New_York").unwrap().timestamp().into());

    // The server's own health page stands in for a file on the web.
    let fetched =
        merged(email, json!({"subject": "File", "attachments": [{"path": format!("{}/healthz", world.base)}]}));
    post("/emails", fetched.clone()).await.ok();
    assert_eq!(
        world.relay.mail("r1@example.org", "File").await.parsed().attachments().next().unwrap().decoded(),
        &b"ok\n"[..]
    );
    let tenant = world.organisation("shop", "send").await;
    assert_has(
        text(&Answer::to(request("/emails").bearer_auth(&tenant.key).json(&fetched)).await.body["message"]),
        "private address",
    );
}

#[tokio::test]
async fn a_revoked_key_or_a_suspension_stops_a_connection_that_has_logged_in() {
    let world = world().await;
    let shop = world.tenant("shop").await;
    let mut smtp = Smtp::logged_in(&world, &shop.key).await;
    let mut submit = async || smtp.send(SENDER, &["r1@example.org"], "Subject: Hi\r\n\r\nHi").await;
    assert_has(&submit().await, "250");
    world.patch("/organisations/2", json!({"suspended": true})).await;
    assert_has(&submit().await, "550 5.7.1 the organisation is suspended");
    world.try_delete("/keys/2").await.ok();
    assert_has(&submit().await, "535");
}
