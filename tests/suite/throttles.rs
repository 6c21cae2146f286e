//! How an account slows down and speeds up again. The clock stands still in most of these, so their figures are exact.

use std::time::Duration;

use crate::support::*;

/// Lets every conversation that is held at `MAIL` run into a throttle.
fn throttle(relay: &Relay) {
    relay.behave();
    relay.on(At::Rcpt, None, || "454 Throttling failure: Maximum sending rate exceeded".into());
}

#[tokio::test]
async fn throttles_halve_the_achieved_rate_once_an_episode_and_each_calm_five_seconds_double_it() {
    let world = World::new().await;
    world.clock.stop();
    world.wait(&world.message(json!({"to": readers(12)})).await, "status", "sent").await;
    world.skip(seconds(1));
    world.relay.on(At::Mail, None, || Act::Hold);
    let message = world.message(json!({"to": readers(4)})).await;
    world.relay.holding(4).await;
    throttle(&world.relay);
    world.wait(&message, "attempts/3/verdict", "throttled").await;

    world.relay.on(At::Mail, None, || Act::Hold);
    world.skip(Duration::from_millis(4999));
    world.relay.holding(1).await;
    for (rate, wait) in [(6.0, Duration::from_millis(1)), (12.0, seconds(5)), (24.0, Duration::ZERO)] {
        assert_eq!(world.get("/pools").await["data"][0]["rate"], rate);
        world.skip(wait);
    }
    throttle(&world.relay);
    world.wait("/pools", "data/0/rate", 12.0).await;

    world.relay.behave();
    assert_eq!(world.hurrying(world.wait(&message, "status", "sent")).await["failed_attempts_count"], 0);
}

#[tokio::test]
async fn throttles_that_come_together_are_one_of_a_batchs_three_attempts() {
    let world = World::new().await;
    world.relay.on(At::Mail, None, || Act::Hold);
    let issue = world.send(&world.newsletter(6).await).await;
    world.relay.holding(6).await;
    throttle(&world.relay);
    let parked = format!("{issue}/recipients?status=waiting-for-next-attempt");
    until("six throttles", async || {
        world.all(&parked).await.len() == 6 && world.database.count_rows("attempts").await == 6
    })
    .await;
    world.relay.behave();
    assert_counts(&world.hurrying(world.closed(&issue, "sent")).await, &[("sent", 6)]);
}

#[tokio::test]
async fn nothing_goes_while_a_claim_is_stalled_and_it_then_costs_a_second_slot() {
    let world = World::with("", json!({"rate": 1})).await;
    world.clock.stop();
    let (began, turn) = (world.clock.now(), || tokio::time::sleep(Duration::from_millis(10)));
    world.relay.on(At::Data, None, || Act::Hold);
    world.message(json!({"to": readers(2)})).await;
    world.relay.holding(1).await;
    // A stall is measured in real time. These are many short waits so that the server has its turns within them.
    let meanwhile = async {
        world.relay.behave();
        for _ in 0..60 {
            turn().await;
        }
        assert!(world.relay.copies().is_empty());
    };
    world.database.stall(meanwhile).await;
    world.relay.has(1).await;
    until("the second copy", async || {
        let has_come = world.relay.copies().len() == 2;
        world.skip(Duration::from_millis(if has_come { 0 } else { 20 }));
        has_come
    })
    .await;
    assert!(world.clock.now().since(began) >= seconds(2));
}

#[tokio::test]
async fn work_that_has_had_no_slot_for_a_minute_is_given_back_at_no_cost() {
    let world = World::with("", json!({"rate": 0.01})).await;
    world.clock.stop();
    let message = world.message(json!({"to": readers(2)})).await;
    world.wait(&message, "recipients/0/status", "sent").await;
    let picks = async || world.database.number("SELECT version FROM deliveries WHERE status = 'in-queue'").await;
    world.wait("/pools", "data/0/held", 1).await;
    let before = picks().await;
    world.skip(seconds(61));
    until("it to be picked anew", async || picks().await > before).await;
    assert_eq!(world.relay.copies().len(), 1);
    world.skip(seconds(39));
    let sent = world.wait(&message, "status", "sent").await;
    assert_eq!((&sent["failed_attempts_count"], sent["attempts"].as_array().unwrap().len()), (&json!(0), 2));
}
