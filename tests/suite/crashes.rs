//! The real binary, stopped in the middle of a send.

use std::collections::HashSet;

use crate::support::*;

/// On PostgreSQL a dead node's work is taken over only after its timeout.
const SETTINGS: &str = "node_timeout = '2s'";

async fn unconfirmed(api: &Api, issue: &str) -> HashSet<String> {
    let rows = api.all(&format!("{issue}/recipients?status=unconfirmed")).await;
    rows.iter().map(|row| text(&row["email"]).into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_mail_nobody_twice_and_report_everyone_who_is_missing() {
    const READERS: usize = 4000;
    const KILLS: usize = 6;
    let (installation, relay) = (Installation::new(SETTINGS).await, Relay::start(Setup::default()).await);
    let mut server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    let issue = server.api.send(&server.api.newsletter(READERS).await).await;

    // The first kill comes while the list is being frozen.
    for kill in 0..KILLS {
        relay.has(kill * 500).await;
        server.kill().await;
        server = installation.serve().await;
    }
    let closed = server.api.closed(&issue, "sent").await;

    let (got, in_doubt) = (relay.recipients(), unconfirmed(&server.api, &issue).await);
    let distinct: HashSet<_> = got.iter().cloned().collect();
    assert_eq!(distinct.len(), got.len(), "someone was mailed twice");
    assert!(readers(READERS).iter().all(|reader| distinct.contains(reader) || in_doubt.contains(reader)));
    assert!(in_doubt.len() <= 25 * KILLS);
    assert_counts(&closed, &[("sent", (READERS - in_doubt.len()) as u64), ("unconfirmed", in_doubt.len() as u64)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn exactly_the_hand_overs_in_flight_are_in_doubt_after_a_kill() {
    let (installation, relay) = (Installation::new(SETTINGS).await, Relay::start(Setup::default()).await);
    let server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    relay.on(At::Dot, None, || Act::Hold);
    let issue = server.api.send(&server.api.newsletter(200).await).await;
    relay.holding(25).await;
    let in_flight: HashSet<_> = relay.recipients().into_iter().collect();
    server.kill().await;
    relay.behave();

    let server = installation.serve().await;
    assert_counts(&server.api.closed(&issue, "sent").await, &[("sent", 175), ("unconfirmed", 25)]);
    assert_eq!(unconfirmed(&server.api, &issue).await, in_flight);
    relay.assert_once_each(&readers(200));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clean_shutdown_leaves_no_doubt() {
    let (installation, relay) = (Installation::new("").await, Relay::start(Setup::default()).await);
    let mut server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    let issue = server.api.send(&server.api.newsletter(2000).await).await;
    for stop in 1..=3 {
        relay.has(stop * 300).await;
        server.terminate().await;
        server = installation.serve().await;
    }
    assert_counts(&server.api.closed(&issue, "sent").await, &[("sent", 2000)]);
    relay.assert_once_each(&readers(2000));
}

#[tokio::test(flavor = "multi_thread")]
async fn waiting_for_the_rate_is_never_doubt() {
    let (installation, relay) = (Installation::new(SETTINGS).await, Relay::start(Setup::default()).await);
    let server = installation.serve().await;
    let account = server.api.account(&relay.url(), json!({"rate": 0.01})).await;
    let issue = server.api.send(&server.api.newsletter(10).await).await;
    server.api.wait(&issue, "counts/sent", 1).await;
    server.kill().await;

    let server = installation.serve().await;
    assert_counts(&server.api.get(&issue).await, &[("sent", 1), ("waiting", 9)]);
    server.api.patch(&account, json!({"rate": "unlimited"})).await;
    assert_counts(&server.api.closed(&issue, "sent").await, &[("sent", 10)]);
    relay.assert_once_each(&readers(10));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_acknowledged_message_survives_kills_and_a_repeat_has_its_first_message_id() {
    let (installation, relay) = (Installation::new(SETTINGS).await, Relay::start(Setup::default()).await);
    let mut server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    let mut acknowledged = Vec::new();
    for round in 1..=4 {
        let post_until_it_fails = async |api: Api, client: usize| {
            let mut taken = Vec::new();
            loop {
                let to = format!("m{round}-{client}-{}@example.org", taken.len());
                match api.request(reqwest::Method::POST, "/messages").json(&receipt(json!({"to": to}))).send().await {
                    Ok(answer) if answer.status() == 202 => taken.push(to),
                    _ => return taken,
                }
            }
        };
        let clients =
            futures_util::future::join_all((0..8).map(|client| post_until_it_fails(server.api.clone(), client)));
        let kill = async {
            relay.has(relay.recipients().len() + 150).await;
            server.kill().await;
        };
        acknowledged.extend(tokio::join!(clients, kill).0.concat());
        server = installation.serve().await;
    }
    let all_there = async || {
        let got: HashSet<_> = relay.recipients().into_iter().collect();
        acknowledged.iter().all(|to| got.contains(to))
    };
    until("every acknowledged message", all_there).await;
    let ids: HashSet<_> = relay.copies().iter().map(|copy| (copy.to.clone(), copy.header("Message-ID"))).collect();
    assert_eq!(ids.len(), ids.iter().map(|(to, _)| to).collect::<HashSet<_>>().len());
}
