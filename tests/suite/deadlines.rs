//! What happens when a wait runs out, and how waits grow.

use crate::support::*;

#[tokio::test]
async fn a_dot_with_no_answer_in_time_is_doubt_until_a_click_settles_it() {
    let world = World::with("final_timeout = '100ms'", json!({})).await;
    world.relay.on(At::Dot, None, || Act::Hold);
    let html = "<a href=\"https://example.com/\">More</a>";
    let message = world.message(json!({"guarantee": "at_most_once", "html_body": html, "track": true})).await;
    assert_has(text(&world.wait(&message, "status", "unconfirmed").await["note"]), "timed out after 100ms");
    world.follow(&world.relay.mail("r1@example.org", "Receipt").await.attributes("href")[0]).await;
    world.wait(&message, "status", "sent").await;
    world.relay.assert_once_each(&readers(1));
}

#[tokio::test]
async fn a_shutdown_gives_up_on_a_silent_provider_and_the_log_says_why_a_message_went_again() {
    let mut world = World::with("shutdown_timeout = '1s'", json!({})).await;
    world.relay.on(At::Dot, None, || Act::Hold);
    let once = world.message(json!({"guarantee": "at_most_once"})).await;
    let again = world.message(json!({"to": "r2@example.org"})).await;
    world.relay.holding(2).await;
    tokio::time::timeout(seconds(25), world.stop()).await.expect("it should stop waiting");
    world.relay.behave();
    world.start().await;
    world.hurrying(world.wait(&once, "status", "unconfirmed")).await;
    assert_has(text(&world.wait(&again, "status", "sent").await["attempts"][0]["reply"]), "the server stopped");
    world.relay.assert_once_each(&["r1@example.org", "r2@example.org", "r2@example.org"]);
}

#[tokio::test]
async fn no_message_waits_behind_a_silent_one_while_more_connections_may_be_opened() {
    let world = World::new().await;
    world.relay.on(At::Dot, None, || Act::Hold);
    let message = world.message(json!({"to": readers(10)})).await;
    world.relay.holding(10).await;
    world.relay.behave();
    world.wait(&message, "status", "sent").await;
    world.relay.assert_once_each(&readers(10));
}

#[tokio::test]
async fn a_request_that_could_not_be_begun_is_no_doubt() {
    // Nobody else can take this port, and it refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let world = World::new().await;
    let url = format!("ses://AKIAEXAMPLE:secret@eu-west-1?endpoint=http://{}", socket.local_addr().unwrap());
    world.patch(&world.account, json!({"url": url})).await;
    let message = world.message(json!({"guarantee": "at_most_once"})).await;
    world.wait(&world.account, "state", "paused").await;
    world.patch(&world.account, json!({"url": world.relay.url()})).await;
    assert_eq!(world.wait(&message, "status", "sent").await["attempts"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn a_deferred_message_is_tried_for_four_days_and_at_least_every_four_hours() {
    let world = World::new().await;
    world.clock.stop();
    world.relay.on(At::Rcpt, None, || "451 4.3.0 local error".into());
    let (began, message) = (world.clock.now(), world.message(json!({})).await);
    for failures in 1..33 {
        let due = time(&world.wait(&message, "failed_attempts_count", failures).await["send_earliest_next_attempt_at"]);
        assert!(due <= world.clock.now() + hours(4));
        world.skip(due.since(world.clock.now()) + seconds(1));
    }
    world.wait(&message, "status", "sending-error").await;
    assert!((hours(3 * 24)..hours(5 * 24)).contains(&world.clock.now().since(began)));
}

#[tokio::test]
async fn an_account_that_flaps_is_probed_less_often_until_it_has_been_steady() {
    let world = World::new().await;
    world.clock.stop();
    for (steady_for, gap) in [(0, 5), (0, 10), (60, 20), (600, 5)] {
        world.skip(seconds(steady_for));
        world.relay.on(At::Mail, None, || "421 4.3.2 Service shutting down".into());
        let message = world.message(json!({})).await;
        world.wait(&world.account, "state", "paused").await;
        assert_eq!(world.database.until_job("probe", &world.clock).await, seconds(gap));
        world.relay.behave();
        world.skip(seconds(gap));
        world.wait(&message, "status", "sent").await;
    }
}
