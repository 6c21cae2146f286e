//! The pages that say what happened to a mail.

use super::browser::Browser;
use crate::support::*;

#[tokio::test]
async fn the_search_says_why_each_reader_did_not_get_an_issue() {
    let world = World::new().await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(6).await);
    world.patch("/subscribers/2", json!({"status": "unsubscribed"})).await;
    world.patch("/subscribers/3", json!({"status": "pending"})).await;
    world.post("/suppressions", json!({"email": "r4@example.org", "evidence": "Asked by phone"})).await;
    world.relay.on(At::Rcpt, Some("r5@example.org"), || "550 5.1.1 No such user here".into());
    world.closed(&world.send(&newsletter).await, "sent").await;
    world.import(&newsletter, "email,joined\nlate@example.org,2020-01-01").await;
    world.try_delete("/subscribers/6").await.ok();

    let answers = [
        ("R1", ["Nothing stands in the way", "Accepted"]),
        ("r2", ["Has left The Weekly", "Had unsubscribed"]),
        ("r3", ["Make active", "Had not confirmed"]),
        ("r4", ["Asked by phone", "Left out"]),
        ("r5", ["Lift the suppression", "550 5.1.1 No such user here"]),
        ("r6", ["was erased", "Not on the list of The Weekly"]),
        ("late", ["Was not on the list yet", "by an import"]),
        ("nobody", ["Nothing was ever addressed here", "Check its spelling"]),
    ];
    for (reader, words) in answers {
        browser.get(&format!("/search?q={reader}@example.org")).await.says(200, words[0]).says(200, words[1]);
    }
    browser
        .submit("/search?q=r2@example.org", "/readers/2/status", &[("status", "active")])
        .await
        .says(200, "Nothing stands in the way");
    let message = world.message(json!({})).await;
    assert_eq!(browser.get(&format!("/search?q={}", message.trim_start_matches("/messages/"))).await.path, message);
}

#[tokio::test]
async fn a_reports_groups_add_up_and_open_to_their_readers_and_their_action() {
    let world = World::serial().await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(8).await);
    world.relay.script(|at, to| match (at, to) {
        (At::Rcpt, "r2@example.org" | "r3@example.org") => format!("552 5.2.2 <{to}> is full").as_str().into(),
        (At::Rcpt, "r4@example.org") => "550 5.7.1 Blocked".into(),
        (At::Dot, "r5@example.org") => Act::HangUp,
        (At::Rcpt, "r6@example.org" | "r7@example.org" | "r8@example.org") => {
            "550 5.1.8 Sender address rejected".into()
        }
        _ => Act::Usual,
    });
    let issue = world.send(&newsletter).await;
    assert_counts(
        &world.closed(&issue, "failed").await,
        &[("sent", 1), ("failed", 3), ("unconfirmed", 1), ("waiting", 3)],
    );
    let report = browser.wait_for(&issue, "3 Never attempted").await.text();
    for words in [
        "1 of 8 sent",
        "3 Failed",
        "2 552 5.2.2 … is full",
        "1 550 5.7.1 Blocked",
        "1 Unconfirmed",
        "0 Skipped",
        "8 In all",
    ] {
        assert_has(&report, words);
    }
    let full =
        browser.wait_for(&format!("{issue}/readers?status=failed&reason=552 5.2.2 … is full"), "r3@").await.text();
    assert!(full.contains("r2@") && !full.contains("r4@") && full.contains("Retry the failed"));
    browser.wait_for(&format!("{issue}/readers?status=unconfirmed"), "r5@").await.says(200, "Count as sent");
    browser.wait_for("", "The sender is refused").await;

    world.relay.behave();
    browser.submit(&issue, &format!("{issue}/settle"), &[]).await;
    browser.submit(&issue, &format!("{issue}/retry"), &[("readers", "failed")]).await;
    browser.wait_for(&issue, "8 of 8 sent Sent").await;
    world.relay.assert_once_each(&readers(8));
}

#[tokio::test]
async fn a_running_send_shows_its_end_and_can_be_paused_and_cancelled() {
    let world = World::with("", json!({"rate": 0.01})).await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(37).await);
    let issue = world.send(&newsletter).await;
    let running = browser.wait_for(&issue, "1 of 37 sent").await;
    assert_has(&running.html, "data-poll");
    let end = running.html.split_once("finishes <time datetime=\"").unwrap().1.split('"').next().unwrap();
    assert!((3500..=3600).contains(&time(&json!(end)).since(world.clock.now()).as_secs()), "{end}");
    browser.wait_for("", "Waiting their turn 36").await;
    browser.submit(&issue, &format!("{issue}/pause"), &[]).await.says(200, "Resume");
    browser.wait_for("", "Held or paused 36").await;
    browser.submit(&issue, &format!("{issue}/cancel"), &[]).await;
    browser.wait_for(&issue, "36 Skipped").await;
}

#[tokio::test]
async fn the_overview_and_the_operators_health_count_what_happened() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    world.relay.script(|at, to| match (at, to) {
        (At::Rcpt, "r3@example.org") => "550 5.1.1 No such user".into(),
        (At::Rcpt, "r4@example.org") => "550 5.7.1 Blocked".into(),
        _ => Act::Usual,
    });
    for (to, status) in readers(4).iter().zip(["sent", "sent", "undeliverable", "sending-error"]) {
        world.wait(&world.message(json!({"to": to})).await, "status", status).await;
    }
    browser.wait_for("?span=day", "Bounce rate 25.0%").await.says(200, "Sent 2");
    browser.wait_for("", "1 message in the last week Failed").await;
    browser.wait_for("/health", "127.0.0.1 4 2 50.0% 0%").await;

    let rival = browser.tenant(&world, "rival").await;
    rival.submit("/members", "/members", &[("email", "new@rival.example"), ("role", "viewer")]).await;
    rival.wait_for("", "there is no sending account").await;
    browser.wait_for("/health", "rival 1").await;
    browser
        .submit("/organisations/2", "/organisations/2/standing", &[("suspended:bool", "true")])
        .await
        .says(200, "Reinstate");
    rival.submit("/newsletters", "/newsletters", &[]).await.says(403, "suspended");
}

#[tokio::test]
async fn everyone_is_told_when_all_sending_is_paused_and_only_an_operator_is_offered_to_resume_it() {
    let world = World::new().await;
    let operator = Browser::operator(&world).await;
    let rival = operator.tenant(&world, "rival").await;
    operator.submit("/health", "/health/pause", &[]).await.says(200, "Resume sending");
    let message = world.message(json!({})).await;
    assert_lacks(&rival.get("/members").await.says(200, "because an operator has paused it").text(), "Resume");
    assert_lacks(
        &operator.submit(&message, "/health/resume", &[]).await.says(200, "goes on").text(),
        "Nothing is being sent",
    );
    operator.wait_for(&message, "Accepted").await;
}

#[tokio::test]
async fn pruned_mail_keeps_its_totals_and_offers_nothing_that_cannot_be_done() {
    let world = World::with("keep_history = '20d'\nkeep_bodies = '1d'", json!({})).await;
    let browser = Browser::operator(&world).await;
    world.relay.on(At::Rcpt, Some("r2@example.org"), || "550 5.7.1 Blocked".into());
    let (issue, message) = (world.send(&world.newsletter(3).await).await, world.message(json!({})).await);
    world.closed(&issue, "sent").await;
    browser.wait_for(&message, "Send again").await;
    world.skip(seconds(3 * 24 * 3600));
    assert_lacks(&browser.wait_for(&message, "No body to show").await.text(), "Send again");

    world.skip(seconds(20 * 24 * 3600));
    // The first pruning may still be running, and would then put the next one an hour after this leap.
    until("the next pruning", async || {
        world.skip(seconds(120));
        browser.get(&issue).await.text().contains("have been pruned")
    })
    .await;
    assert_lacks(&browser.wait_for(&issue, "have been pruned").await.says(200, "2 of 3 sent").text(), "Retry");
    browser.wait_for(&format!("{issue}/readers?status=failed"), "Only the totals are left").await;
    assert_lacks(&browser.wait_for("/search?q=r1@example.org", "older than the history").await.text(), "Left out");
}
