//! An issue's life: one claim, a frozen list, pause, resume, cancel, the schedule and the close-out.

use std::collections::HashSet;

use futures_util::future::join_all;

use crate::support::*;

#[tokio::test]
async fn every_reader_gets_one_copy_and_the_owner_a_summary() {
    let world = World::new().await;
    let issue = world.send(&world.newsletter(450).await).await;

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 450)]);
    world.relay.assert_once_each(&readers(450));
    let ids: HashSet<_> = world.relay.copies().iter().map(|copy| copy.header("Message-ID").unwrap()).collect();
    assert_eq!(ids.len(), 450);

    let summary = world.relay.mail(OWNER, "Sent to 450 of 450 readers: News").await;
    assert_eq!(summary.from, SENDER);
    assert_has(&summary.text(), "Sent: 450");
    assert_lacks(&summary.text(), "interrupted");
    let recipient = world.recipient(&issue, "r7@example.org").await;
    assert_eq!(recipient["attempts"][0]["reply"], "250 2.0.0 queued as 4Xy7");
    assert_eq!(world.all(&format!("{issue}/recipients")).await.len(), 450);
}

#[tokio::test]
async fn sixteen_presses_at_once_give_one_send() {
    let world = World::new().await;
    let issue = world.plain_draft(&world.newsletter(30).await).await;

    let answers = join_all((0..16).map(|_| world.press(&issue, "send"))).await;
    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(|answer| answer.status == 202);
    assert_eq!(won.len(), 1);
    lost.into_iter().for_each(|answer| drop(answer.refused(409, "already")));

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 30)]);
    world.relay.assert_once_each(&readers(30));
}

#[tokio::test]
async fn a_press_racing_the_scheduler_gives_one_send() {
    let world = World::new().await;
    let newsletter = world.newsletter(3).await;
    for round in 1..=8 {
        let issue = world.plain_draft(&newsletter).await;
        let at = world.clock.now() + seconds(60);
        assert_eq!(world.post(&format!("{issue}/send"), json!({"at": at})).await["status"], "scheduled");

        // The press comes just before the hour in some rounds, and just after it in others.
        let strike = async {
            join_all((0..round % 3).map(|_| world.get(&issue))).await;
            world.skip(seconds(60));
        };
        let (press, ()) = tokio::join!(world.press(&issue, "send"), strike);
        assert!([202, 409].contains(&press.status));
        assert_counts(&world.closed(&issue, "sent").await, &[("sent", 3)]);
        assert_eq!(world.relay.recipients().len(), 3 * round);
    }
}

#[tokio::test]
async fn a_schedule_waits_for_its_time_and_can_be_taken_back() {
    let world = World::new().await;
    let newsletter = world.newsletter(2).await;
    let (kept, taken_back) = (world.plain_draft(&newsletter).await, world.plain_draft(&newsletter).await);
    for issue in [&taken_back, &kept] {
        world.post(&format!("{issue}/send"), json!({"at": world.clock.now() + seconds(3600)})).await;
    }
    world.try_post(&format!("{kept}/send"), json!({"at": "2027-03-28T09:00:00"})).await.invalid("at", "offset");
    world.try_post(&format!("{kept}/send"), json!({"at": "2020-01-01T00:00:00Z"})).await.invalid("at", "past");
    assert_eq!(world.press(&taken_back, "pause").await.ok()["status"], "draft");
    world.post(&format!("{newsletter}/subscribers"), json!({"email": "r3@example.org"})).await;

    world.skip(seconds(3600));
    assert_counts(&world.closed(&kept, "sent").await, &[("sent", 3)]);
    assert_eq!(world.get(&taken_back).await["status"], "draft");
    world.relay.assert_once_each(&readers(3));
}

#[tokio::test]
async fn a_schedule_that_is_long_overdue_is_held_for_a_person() {
    let mut world = World::new().await;
    let newsletter = world.newsletter(1).await;
    let (stale, late) = (world.plain_draft(&newsletter).await, world.plain_draft(&newsletter).await);
    world.post(&format!("{stale}/send"), json!({"at": world.clock.now() + seconds(3600)})).await;
    world.post(&format!("{late}/send"), json!({"at": world.clock.now() + seconds(7 * 3600)})).await;

    world.stop().await;
    world.skip(seconds(8 * 3600));
    world.start().await;
    world.closed(&late, "sent").await;
    assert_has(text(&world.wait(&stale, "status", "draft").await["reason"]), "too long ago");
    world.relay.assert_once_each(&readers(1));
}

#[tokio::test]
async fn the_list_is_those_who_could_be_mailed_at_the_press() {
    let world = World::serial().await;
    let newsletter = world.newsletter(3).await;
    world.import(&newsletter, "email,status\nleft@example.org,unsubscribed\nunsure@example.org,pending\n").await;
    world.post("/suppressions", json!({"email": "R3@example.org", "reason": "hard_bounce"})).await;
    world.relay.on(At::Greeting, None, || Act::Hold);

    let issue = world.send(&newsletter).await;
    world.post(&format!("{newsletter}/subscribers"), json!({"email": "late@example.org"})).await;
    world.try_patch(&issue, json!({"subject": "Changed"})).await.refused(409, "is sending");
    world.relay.behave();

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2)]);
    world.relay.assert_once_each(&readers(2));
}

#[tokio::test]
async fn a_reader_who_complains_or_leaves_during_the_send_is_skipped() {
    let world = World::serial().await;
    let newsletter = world.newsletter(5).await;
    // The second reader's envelope is accepted already: only the claim can still stop her copy.
    world.relay.script(|at, to| match (at, to) {
        (At::Data, "r2@example.org") => Act::Hold,
        (At::Rcpt, "r5@example.org") => "550 5.1.1 no such user".into(),
        _ => Act::Usual,
    });
    let issue = world.send(&newsletter).await;
    world.relay.holding(1).await;
    world.post("/suppressions", json!({"email": "r2@example.org", "reason": "complaint"})).await;
    let third = &world.get(&format!("{newsletter}/subscribers?email=r3@example.org")).await["data"][0]["id"];
    world.patch(&format!("/subscribers/{third}"), json!({"status": "unsubscribed"})).await;
    world.relay.behave();
    world.relay.on(At::Rcpt, Some("r5@example.org"), || "550 5.1.1 no such user".into());

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2), ("skipped", 2), ("failed", 1)]);
    world.relay.assert_once_each(&["r1@example.org", "r4@example.org"]);
    assert_has(text(&world.recipient(&issue, "r2@example.org").await["note"]), "complaint");
}

#[tokio::test]
async fn a_paused_issue_resumes_where_it_stopped() {
    let world = World::serial().await;
    world.relay.on(At::Data, Some("r4@example.org"), || Act::Hold);
    let issue = world.send(&world.newsletter(6).await).await;
    world.relay.holding(1).await;

    assert_eq!(world.press(&issue, "pause").await.ok()["status"], "paused");
    world.relay.behave();
    until("the refused claim to end its connection", async || world.relay.record().open == 0).await;
    assert_counts(&world.get(&issue).await, &[("sent", 3), ("waiting", 3)]);
    world.press(&issue, "send").await.refused(409, "paused");

    world.press(&issue, "resume").await.ok();
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 6)]);
    world.relay.assert_once_each(&readers(6));
    world.press(&issue, "resume").await.refused(409, "is sent");
}

#[tokio::test]
async fn a_cancelled_issue_closes_once_its_last_hand_over_has_an_answer() {
    let world = World::serial().await;
    world.relay.on(At::Dot, Some("r2@example.org"), || Act::Hold);
    let issue = world.send(&world.newsletter(5).await).await;
    world.relay.holding(1).await;

    assert!(world.press(&issue, "cancel").await.ok()["closed_at"].is_null());
    world.relay.behave();
    assert_counts(&world.closed(&issue, "cancelled").await, &[("sent", 2), ("skipped", 3)]);
    world.relay.mail(OWNER, "Cancelled after 2 of 5").await;
    world.relay.assert_once_each(&readers(2));
    world.press(&issue, "resume").await.refused(409, "cancelled");
}

#[tokio::test]
async fn an_issue_with_no_readers_closes() {
    let world = World::new().await;
    let issue = world.send(&world.newsletter(0).await).await;
    assert_counts(&world.closed(&issue, "sent").await, &[]);
}

#[tokio::test]
async fn without_an_account_mail_waits_and_then_follows_the_first() {
    let world =
        World::without_account("public_url = 'https://mail.example.com'", Relay::start(Setup::default()).await).await;
    let issue = world.send(&world.newsletter(2).await).await;
    let waiting = world.wait(&issue, "counts/waiting", 2).await;
    assert_has(text(&waiting["reason"]), "no sending account");

    world.account(&world.relay.url(), json!({})).await;
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2)]);
    assert!(world.relay.copies()[0].unsubscribe_url().starts_with("https://mail.example.com/u/"));
}

#[tokio::test]
async fn an_issue_is_refused_while_its_links_would_be_dead() {
    let world =
        World::without_account("public_url = 'http://mail.example.com'", Relay::start(Setup::default()).await).await;
    let issue = world.plain_draft(&world.newsletter(1).await).await;
    world.press(&issue, "send").await.invalid("public_url", "POSTRIDER_PUBLIC_URL");
    assert_eq!(world.get(&issue).await["status"], "draft");
}

#[tokio::test]
async fn the_list_of_recipients_is_whole_while_their_statuses_change() {
    let world = World::new().await;
    let issue = world.send(&world.newsletter(900).await).await;
    world.wait(&issue, "counts/total", 900).await;
    loop {
        assert_eq!(world.all(&format!("{issue}/recipients")).await.len(), 900);
        if world.get(&issue).await["status"] == "sent" {
            break;
        }
    }
}

#[tokio::test]
async fn every_copy_of_a_send_has_the_same_content_whatever_changes_meanwhile() {
    let mut world = World::serial().await;
    let newsletter = world.newsletter(2).await;
    world.relay.on(At::Data, Some("r2@example.org"), || Act::Hold);
    let issue = world.send(&newsletter).await;
    world.relay.holding(1).await;
    world.patch("/organisation", json!({"colour": "#0055aa", "postal_address": "1 Mill Lane"})).await;
    world.patch(&newsletter, json!({"name": "The Daily", "from": "daily@example.com", "tracking": false})).await;
    world.stop().await;
    world.relay.behave();
    world.start().await;
    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 2)]);
    let codes = regex::Regex::new(r"/[cou]/[\w-]+").unwrap();
    let content =
        |copy: &Copy| (copy.header("From"), codes.replace_all(&(copy.html() + &copy.text()), "").into_owned());
    let copies = world.relay.copies();
    assert_eq!(content(&copies[0]), content(&copies[1]));
}
