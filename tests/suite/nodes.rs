//! Several nodes on one PostgreSQL. SQLite cannot be shared, so there each test shows that a second node is refused.

use std::collections::HashSet;

use crate::support::*;

async fn cluster(settings: &str, account: Value) -> Option<(Installation, Vec<Running>, Relay)> {
    let (installation, relay) = (Installation::empty(settings).await, Relay::start(Setup::default()).await);
    if !is_on_postgres() {
        let _first = installation.serve().await;
        installation.run(&["serve"]).await.fails_with("several nodes need PostgreSQL");
        return None;
    }
    // All at once on an empty database, so that they race to migrate it and to make the secret key.
    let mut nodes = futures_util::future::join_all((0..3).map(|_| installation.serve())).await;
    let founded = installation.run(&["init", "--email", OWNER, "--json"]).await;
    let key = serde_json::from_str::<Value>(&founded.stdout).unwrap()["api_key"].take();
    nodes.iter_mut().for_each(|node| node.api.key = text(&key).into());
    nodes[0].api.account(&relay.url(), account).await;
    Some((installation, nodes, relay))
}

async fn connections(node: &Running) -> u64 {
    node.api.all("/pools").await.iter().map(|pool| pool["working"].as_u64().unwrap()).sum()
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_share_a_limit_on_connections_and_a_rolling_restart_leaves_no_doubt() {
    let Some((installation, mut nodes, relay)) = cluster("", json!({"max_connections": 6})).await else { return };
    relay.script(|at, _| if at == At::Dot { Act::Wait(std::time::Duration::from_millis(10)) } else { Act::Usual });
    let issue = nodes[0].api.send(&nodes[0].api.newsletter(3000).await).await;
    for node in &nodes {
        until("every node to take part", async || connections(node).await > 0).await;
    }
    for _ in 0..3 {
        let leaving = nodes.remove(0);
        let key = leaving.api.key.clone();
        leaving.terminate().await;
        nodes.push(installation.serve().await);
        nodes[2].api.key = key;
    }
    assert_counts(&nodes[0].api.closed(&issue, "sent").await, &[("sent", 3000)]);
    relay.assert_once_each(&readers(3000));
    assert_eq!(relay.record().most_waiting, 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_single_connection_goes_to_whichever_node_has_the_mail() {
    let Some((_installation, nodes, relay)) = cluster("", json!({"max_connections": 1})).await else { return };
    relay.script(|at, _| if at == At::Dot { Act::Wait(std::time::Duration::from_millis(5)) } else { Act::Usual });
    for (node, reader) in nodes.iter().cycle().zip(readers(30)) {
        node.api.message(json!({"to": reader})).await;
    }
    relay.has(30).await;
    relay.assert_once_each(&readers(30));
    assert_eq!(relay.record().most_waiting, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_node_is_taken_over_and_mails_nobody_twice_when_it_thaws() {
    let Some((_installation, nodes, relay)) = cluster("node_timeout = '3s'", json!({"max_connections": 6})).await
    else {
        return;
    };
    relay.script(|at, _| if at == At::Dot { Act::Wait(std::time::Duration::from_millis(10)) } else { Act::Usual });
    let issue = nodes[0].api.send(&nodes[0].api.newsletter(1500).await).await;
    until("the node to take part", async || connections(&nodes[2]).await > 0).await;
    nodes[2].signal("STOP").await;
    let counts = nodes[0].api.closed(&issue, "sent").await["counts"].take();
    assert!(counts["unconfirmed"].as_u64() <= Some(6) && counts["waiting"] == 0, "{counts}");

    nodes[2].signal("CONT").await;
    let message = nodes[2].api.message(json!({"to": "after@example.org"})).await;
    nodes[2].api.wait(&message, "status", "sent").await;
    let got = relay.recipients();
    assert_eq!(got.len(), HashSet::<_>::from_iter(&got).len());
    let missing = nodes[2].api.all(&format!("{issue}/recipients?status=unconfirmed")).await;
    assert!(
        readers(1500).iter().all(|reader| got.contains(reader) || missing.iter().any(|row| row["email"] == *reader))
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_node_probes_a_paused_account() {
    let Some((_installation, nodes, relay)) = cluster("probe_interval = '200ms'", json!({})).await else { return };
    relay.on(At::Greeting, None, || "421 4.3.2 down".into());
    let message = nodes[0].api.message(json!({})).await;
    nodes[1].api.wait("/accounts/1", "state", "paused").await;
    relay.behave();
    nodes[2].api.wait(&message, "status", "sent").await;
    assert_eq!(relay.copies_to(OWNER).len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_accounts_rate_is_that_of_all_nodes_together() {
    let Some((_installation, nodes, relay)) = cluster("", json!({"rate": 20})).await else { return };
    let api = &nodes[0].api;
    api.closed(&api.send(&api.newsletter(80).await).await, "sent").await;
    crate::pace::assert_within(20.0, 40, &relay.copies());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hosts_limit_is_that_of_all_nodes_and_accounts_together() {
    let Some((_installation, nodes, relay)) = cluster("", json!({})).await else { return };
    let api = &nodes[0].api;
    api.account(&relay.url(), json!({})).await;
    api.post("/hosts", json!({"host": "127.0.0.1", "max_connections": 3})).await;
    relay.on(At::Dot, None, || Act::Wait(std::time::Duration::from_millis(10)));
    for account in [1, 2] {
        api.post("/messages/batch", vec![receipt(json!({"to": readers(50), "account_id": account})); 5].into()).await;
    }
    relay.has(500).await;
    let most = relay.record().most_waiting;
    assert!(most <= 3, "{most} at once");
}
