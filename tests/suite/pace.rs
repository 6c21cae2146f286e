//! Rates, turns and connection limits, by what the relay sees.
//!
//! A rate is checked only for never being exceeded, so a slow machine cannot fail these.

use std::time::Duration;

use crate::support::*;

/// Checks that any `count` copies in a row took as long as `rate` requires, less a slot for jitter.
#[track_caller]
pub fn assert_within(rate: f64, count: usize, copies: &[Copy]) {
    let least = Duration::from_secs_f64((count - 1) as f64 / rate * 0.7);
    assert!(copies.len() >= count);
    for run in copies.windows(count) {
        let took = run[count - 1].at - run[0].at;
        assert!(took >= least, "{count} copies came within {took:?}");
    }
}

#[tokio::test]
async fn accounts_have_the_default_rate_of_their_kind() {
    let world = World::new().await;
    let make =
        async |shared| world.post("/accounts", json!({"name": "A", "url": world.relay.url(), "shared": shared})).await;
    assert_eq!((&make(true).await["rate"], &make(false).await["rate"]), (&json!(12), &json!(10)));
}

#[tokio::test]
async fn two_issues_take_turns_and_keep_to_the_rate_together_across_a_restart() {
    let mut world = World::with("", json!({"rate": 20})).await;
    let newsletter = world.newsletter(20).await;
    world.relay.on(At::Greeting, None, || Act::Hold);
    let mut issues = Vec::new();
    for subject in ["One", "Two"] {
        let issue = world.draft(&newsletter, json!({"subject": subject, "markdown": "Hello"})).await;
        world.press(&issue, "send").await.ok();
        world.wait(&issue, "counts/total", 20).await;
        issues.push(issue);
    }
    world.relay.behave();
    world.relay.has(16).await;
    world.stop().await;
    world.start().await;

    for issue in &issues {
        assert_counts(&world.closed(issue, "sent").await, &[("sent", 20)]);
    }
    let copies = world.relay.copies();
    assert_within(20.0, 15, &copies);
    let ones = copies[..16].iter().filter(|copy| copy.subject() == "One").count();
    assert!((6..=10).contains(&ones), "{ones} of the first 16 were of the first issue");
}

#[tokio::test]
async fn a_stall_of_the_provider_is_not_followed_by_a_burst() {
    let world = World::with("", json!({"rate": 20})).await;
    world.relay.on(At::Data, None, || Act::Hold);
    let issue = world.send(&world.newsletter(24).await).await;
    world.relay.holding(16).await;
    world.relay.behave();

    world.closed(&issue, "sent").await;
    assert_within(20.0, 15, &world.relay.copies());
}

#[tokio::test]
async fn a_short_list_uses_every_connection_and_no_more() {
    let world = World::new().await;
    world.relay.on(At::Dot, None, || Act::Hold);
    let issue = world.send(&world.newsletter(150).await).await;
    world.relay.holding(25).await;
    assert_eq!(world.all(&format!("{issue}/recipients?status=sending")).await.len(), 25);
    world.relay.behave();

    world.closed(&issue, "sent").await;
    assert_eq!(world.relay.record().most_open, 25);
    assert!(world.relay.record().dots_with_next > 0, "envelopes should ride behind the dot");
    world.relay.assert_once_each(&readers(150));
}

#[tokio::test]
async fn a_stuck_provider_leaves_room_for_other_accounts() {
    let world = World::new().await;
    let other = Relay::start(Setup::default()).await;
    let account = world.post("/accounts", json!({"name": "Other", "url": other.url(), "rate": "unlimited"})).await;
    world.relay.on(At::Dot, None, || Act::Hold);
    world.send(&world.newsletter(100).await).await;
    world.relay.holding(20).await;

    let newsletter = world.newsletter(30).await;
    world.patch(&newsletter, json!({"account_id": account["id"]})).await;
    world.closed(&world.send(&newsletter).await, "sent").await;
    other.assert_once_each(&readers(30));
    assert_eq!(world.relay.record().most_open, 20);
}

#[tokio::test]
async fn a_provider_that_allows_three_connections_gets_all_the_mail_over_three() {
    let world = World::new().await;
    let mut connections = 0;
    world.relay.script(move |at, _| {
        connections += usize::from(at == At::Greeting);
        if at == At::Greeting && connections > 3 { "421 4.7.0 too many connections".into() } else { Act::Usual }
    });
    let issue = world.send(&world.newsletter(300).await).await;

    assert_counts(&world.closed(&issue, "sent").await, &[("sent", 300)]);
    assert!(world.relay.count(At::Greeting, "") < 10);
}
