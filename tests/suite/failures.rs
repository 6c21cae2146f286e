//! The failure table, for issues: each kind of answer, and what becomes of the send.

use crate::support::*;

fn attempts(recipient: &Value) -> Vec<&str> {
    recipient["attempts"].as_array().unwrap().iter().map(|attempt| text(&attempt["verdict"])).collect()
}

#[tokio::test]
async fn only_a_dead_address_is_suppressed_and_the_send_goes_on() {
    let world = World::new().await;
    world.relay.script(|at, to| match (at, to) {
        (At::Rcpt, "r1@example.org") => "550 5.7.1 sending host is listed".into(),
        (At::Dot, "r2@example.org") => "554 5.6.0 bad header".into(),
        (At::Rcpt, "r3@example.org" | "r4@example.org") => {
            Act::Reply(format!("550 5.1.1 <{to}>: unknown user, id 7{}", to.len()))
        }
        _ => Act::Usual,
    });
    let newsletter = world.newsletter(10).await;
    let issue = world.send(&newsletter).await;

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 6), ("failed", 4)]);
    let first = world.recipient(&issue, "r1@example.org").await;
    assert_eq!((text(&first["status"]), text(&first["note"])), ("sending-error", "550 5.7.1 sending host is listed"));
    assert_eq!(world.all(&format!("{issue}/recipients?status=undeliverable")).await.len(), 2);
    assert_eq!(world.all(&format!("{issue}/recipients?status=failed")).await.len(), 4);
    assert_eq!(world.all(&format!("{newsletter}/subscribers?status=undeliverable")).await.len(), 2);
    assert_eq!(world.all("/suppressions").await.len(), 2);

    let summary = world.relay.mail(OWNER, "Sent to 6 of 10").await.text();
    assert_has(&summary, "for 2 of them");
    assert_has(&summary, "550 5.1.1 …: unknown user, id …");

    world.relay.behave();
    assert_counts(&world.closed(&world.send(&newsletter).await, "sent").await, &[("sent", 8)]);
}

#[tokio::test]
async fn a_deferred_reader_has_three_attempts_30_seconds_and_2_minutes_apart() {
    let world = World::new().await;
    world.relay.on(At::Rcpt, Some("r2@example.org"), || "452 4.2.2 The inbox is out of storage space".into());
    let issue = world.send(&world.newsletter(3).await).await;

    world.wait(&issue, "counts/sent", 2).await;
    for (made, wait) in [(1, 30), (2, 120)] {
        until("an attempt", async || attempts(&world.recipient(&issue, "r2@example.org").await).len() == made).await;
        assert_eq!(world.get(&issue).await["status"], "sending");
        world.skip(seconds(wait));
    }
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2), ("failed", 1)]);
    let reader = world.recipient(&issue, "r2@example.org").await;
    let at = |number: usize| time(&reader["attempts"][number]["at"]);
    assert_eq!((text(&reader["status"]), attempts(&reader)), ("sending-error", vec!["deferred"; 3]));
    assert!(at(1).since(at(0)) >= seconds(30) && at(2).since(at(1)) >= seconds(120));
}

#[tokio::test]
async fn a_throttle_puts_the_batch_off_and_loses_nobody() {
    let world = World::serial().await;
    world.relay.on(At::Dot, Some("r3@example.org"), || "454 4.7.0 slow down".into());
    let issue = world.send(&world.newsletter(5).await).await;

    let parked = format!("{issue}/recipients?status=waiting-for-next-attempt");
    until("the batch to wait", async || world.all(&parked).await.len() == 3).await;
    world.relay.behave();
    assert_eq!(world.get(&world.account).await["state"], "healthy");
    world.skip(seconds(30));

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 5)]);
    world.relay.assert_once_each(&readers(5));
    assert_eq!(world.all("/suppressions").await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_batch_throttled_three_times_stays_waiting_while_the_others_run() {
    let world = World::with("batch_size = 4", json!({"max_connections": 1})).await;
    world.relay.on(At::Rcpt, Some("r6@example.org"), || "454 Throttling failure: Maximum sending rate exceeded".into());
    let issue = world.send(&world.newsletter(12).await).await;

    assert_counts(&world.hurrying(world.closed(&issue, "partial")).await, &[("sent", 9), ("waiting", 3)]);
    assert_eq!(world.relay.count(At::Rcpt, "r6@example.org"), 3);
    let summary = world.hurrying(world.relay.mail(OWNER, "Partly sent, to 9 of 12")).await;
    assert_has(&summary.text(), "Never attempted: 3");

    world.relay.behave();
    world.press(&issue, "resume").await.ok();
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 12)]);
    world.relay.assert_once_each(&readers(12));
}

#[tokio::test]
async fn a_revoked_credential_fails_the_issue_and_a_new_one_resumes_it() {
    let relay = Relay::start(Setup { auth: Some(["PLAIN", "app", "new-secret"]), ..Setup::default() }).await;
    let world = World::without_account("", relay).await;
    let url = |password: &str| format!("smtp://app:{password}@{}?tls=none", world.relay.address);
    let account = world.account(&url("old-secret"), json!({})).await;
    let issue = world.send(&world.newsletter(4).await).await;

    let failed = world.closed(&issue, "failed").await;
    assert_counts(&failed, &[("waiting", 4)]);
    assert_has(text(&failed["reason"]), "535 5.7.8");
    let paused = world.get(&account).await;
    assert_eq!(paused["state"], "paused");
    assert_lacks(&paused.to_string(), "old-secret");

    // Resuming without mending it fails again, and says so.
    world.press(&issue, "resume").await.ok();
    world.closed(&issue, "failed").await;

    assert_eq!(world.patch(&account, json!({"url": url("new-secret")})).await["state"], "healthy");
    world.press(&issue, "resume").await.ok();
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 4)]);
    world.relay.assert_once_each(&readers(4));
}

#[tokio::test]
async fn the_owner_hears_of_a_suspended_account_through_another() {
    let world = World::serial().await;
    let spare = Relay::start(Setup::default()).await;
    world.account(&spare.url(), json!({"name": "Spare"})).await;
    world.relay.on(At::Dot, Some("r3@example.org"), || "554 Message rejected: Sending paused for this account.".into());
    let issue = world.send(&world.newsletter(6).await).await;

    assert_counts(&world.closed(&issue, "failed").await, &[("sent", 2), ("waiting", 4)]);
    assert_has(&spare.mail(OWNER, "\"Relay\" is paused").await.text(), "Sending paused for this account");
    spare.mail(OWNER, "Stopped after 2 of 6").await;
    assert!(spare.copies().is_empty(), "readers' mail never falls back by itself");
}

#[tokio::test]
async fn a_refused_sender_stops_the_issue_but_not_the_account() {
    let world = World::new().await;
    world.relay.on(At::Mail, Some(SENDER), || "553 5.7.1 Sender address rejected: not owned by user".into());
    let newsletter = world.newsletter(40).await;
    let issue = world.send(&newsletter).await;

    assert_counts(&world.closed(&issue, "failed").await, &[("waiting", 40)]);
    assert_eq!(world.get(&world.account).await["state"], "healthy");

    world.patch(&newsletter, json!({"from": "verified@example.com"})).await;
    world.press(&issue, "resume").await.ok();
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 40)]);
    world.relay.assert_once_each(&readers(40));
}

#[tokio::test]
async fn twenty_refusals_in_a_row_for_one_reason_stop_the_issue() {
    let world = World::serial().await;
    world.relay.script(|at, to| {
        if at == At::Dot {
            Act::Reply(format!("550 5.7.1 spam to {to}, ref {}", fastrand::u32(..)))
        } else {
            Act::Usual
        }
    });
    let issue = world.send(&world.newsletter(100).await).await;

    let failed = world.closed(&issue, "failed").await;
    assert_counts(&failed, &[("failed", 20), ("waiting", 80)]);
    assert_has(text(&failed["reason"]), "20 readers in a row: 550 5.7.1 spam");
}

#[tokio::test]
async fn an_outage_pauses_the_account_and_a_test_message_ends_it() {
    let world = World::serial().await;
    let mut accepted = 0;
    world.relay.script(move |at, _| {
        accepted += usize::from(at == At::Dot);
        if accepted >= 3 && at != At::Dot { Act::HangUp } else { Act::Usual }
    });
    let issue = world.send(&world.newsletter(6).await).await;

    assert_has(text(&world.wait(&world.account, "state", "paused").await["reason"]), "greeting");
    let waiting = world.wait(&issue, "counts/sent", 3).await;
    assert_eq!(waiting["status"], "sending");
    assert_has(text(&waiting["reason"]), "cannot be reached");

    world.relay.behave();
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 6)]);
    world.relay.assert_once_each(&readers(6));
    let fourth = world.relay.record().copies[3].clone();
    assert_eq!(
        (fourth.subject().as_str(), fourth.from.as_str(), fourth.to.as_str()),
        ("Postrider test message", SENDER, OWNER)
    );
    assert_eq!(attempts(&world.recipient(&issue, "r4@example.org").await), ["accepted"]);
}

#[tokio::test]
async fn a_provider_that_drops_every_connection_is_tried_at_growing_gaps() {
    let world = World::new().await;
    world.relay.on(At::Greeting, None, || Act::HangUp);
    let issue = world.send(&world.newsletter(100).await).await;
    world.wait(&world.account, "state", "paused").await;
    let began = world.clock.now();

    world.hurrying(until("five probes", async || world.relay.count(At::Greeting, "") >= 6)).await;
    assert!(world.clock.now().since(began) >= seconds(5 + 10 + 20 + 40 + 60 - 1));
    world.relay.behave();
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 100)]);
}

#[tokio::test]
async fn a_failure_that_follows_one_reader_past_a_good_probe_is_her_own() {
    let world = World::serial().await;
    world.relay.on(At::Rcpt, Some("r2@example.org"), || Act::HangUp);
    let issue = world.send(&world.newsletter(4).await).await;

    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 3), ("failed", 1)]);
    assert_eq!(world.relay.copies_to(OWNER).iter().filter(|copy| copy.subject().contains("test message")).count(), 1);
}

#[tokio::test]
async fn a_daily_quota_is_waited_out_without_using_attempts() {
    let world = World::serial().await;
    world.relay.on(At::Data, None, || "550 5.4.5 Daily user sending limit exceeded".into());
    let issue = world.send(&world.newsletter(3).await).await;

    world.hurrying(until("five refusals", async || world.relay.count(At::Data, "r1@example.org") >= 5)).await;
    assert_counts(&world.get(&issue).await, &[("waiting", 3)]);
    world.relay.behave();
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 3)]);
}

#[tokio::test]
async fn a_lost_answer_is_unconfirmed_and_never_retried_until_an_open_settles_it() {
    let world = World::serial().await;
    world.relay.on(At::Dot, Some("r2@example.org"), || Act::HangUp);
    let issue = world.send(&world.newsletter(3).await).await;

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2), ("unconfirmed", 1)]);
    assert_has(&world.relay.mail(OWNER, "Sent to 2 of 3").await.text(), "The send was interrupted");

    let pixel = world.relay.copies_to("r2@example.org")[0].attributes("src").pop().unwrap();
    world.http.head(&pixel).send().await.unwrap();
    assert_eq!(world.get(&issue).await["counts"]["unconfirmed"], 1);
    world.http.get(&pixel).send().await.unwrap();
    assert_counts(&world.wait(&issue, "counts/sent", 3).await, &[("sent", 3)]);
    world.relay.assert_once_each(&readers(3));
}

#[tokio::test]
async fn three_doubts_in_a_row_pause_the_account() {
    let world = World::with("probe_interval = '1h'", json!({"max_connections": 1})).await;
    world.relay.on(At::Dot, None, || Act::HangUp);
    let issue = world.send(&world.newsletter(50).await).await;

    world.wait(&world.account, "state", "paused").await;
    assert_counts(&world.get(&issue).await, &[("unconfirmed", 3), ("waiting", 47)]);
}

#[tokio::test]
async fn a_test_message_is_never_from_a_tenant_and_waits_while_sending_is_paused() {
    let world = World::with("", json!({"shared": true, "max_connections": 1})).await;
    let shop = world.organisation("shop", "full").await;
    world.post("/organisations/2/domains", json!({"name": "shop.example", "granted": true})).await;
    let order = async || shop.message(json!({"from": "orders@shop.example"})).await;
    shop.wait(&order().await, "status", "sent").await;
    world.relay.script(|_, _| Act::HangUp);
    let waiting = order().await;
    world.wait(&world.account, "state", "paused").await;

    world.post("/sending/pause", json!({})).await;
    world.relay.behave();
    let until_then = world.clock.now() + seconds(150);
    world.hurrying(until("probes to fall due", async || world.clock.now() > until_then)).await;
    assert_eq!(world.relay.recipients(), readers(1));

    world.post("/sending/resume", json!({})).await;
    assert_eq!(world.relay.mail(OWNER, "test message").await.from, OWNER);
    shop.wait(&waiting, "status", "sent").await;
}
