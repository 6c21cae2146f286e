//! Trying an account, and checking a whole set-up.

use crate::support::*;

#[tokio::test]
async fn a_test_shows_the_conversation_without_its_secrets() {
    for mechanism in ["PLAIN", "LOGIN"] {
        let relay = Relay::start(Setup { auth: Some([mechanism, "app", "correct-horse"]), ..Setup::default() }).await;
        let world = World::without_account("", relay).await;
        let account = world.account(&world.relay.url().replace("//", "//app:correct-horse@"), json!({})).await;
        let test = async |fields| world.post(&format!("{account}/test"), fields).await;

        let sent = test(json!({"to": "r1@example.org"})).await;
        assert_eq!((&sent["ok"], world.relay.recipients()), (&json!(true), readers(1)));
        assert_has(&sent.to_string(), r#"{"by":"postrider","text":"RCPT TO:<r1@example.org>"}"#);
        world.relay.on(At::Auth, None, || "535 5.7.8 correct-horse is not the password".into());
        let refused = test(json!({})).await;
        assert_eq!((&refused["ok"], text(&refused["error"])), (&json!(false), "535 5.7.8 … is not the password"));
        for secret in ["correct-horse", "Y29ycmVjdC1ob3JzZQ", "AGFwcABjb3JyZWN0"] {
            assert_lacks(&format!("{sent}{refused}"), secret);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doctor_says_what_to_mend() {
    let (dns, relay) = (Dns::start().await, Relay::start(Setup::default()).await);
    let installation = Installation::new(&format!("dns_server = '{}'", dns.address)).await;
    let server = installation.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    server.api.post("/organisations/1/domains", json!({"name": "example.com"})).await;
    dns.publish("example.com", "v=spf1 -all");

    let well = installation.run(&["doctor"]).await;
    assert!(well.success, "{}", well.stdout);
    for words in
        ["ok       account 1", "ok       SPF of example.com", "has no DMARC record", "will not hear of bounces"]
    {
        assert_has(&well.stdout, words);
    }
    relay.on(At::Greeting, None, || "554 No service for you".into());
    let ill = installation.run(&["doctor"]).await;
    ill.fails_with("faults: 1");
    assert_has(&ill.stdout, "FAULT    account 1 (Relay): 554 No service for you");
    assert!(relay.record().copies.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_doctor_puts_a_paused_account_first_and_says_a_repeat_once() {
    let (dns, relay) = (Dns::start().await, Relay::start(Setup::default()).await);
    let installation = Installation::new(&format!("dns_server = '{}'", dns.address)).await;
    let server = installation.serve().await;
    let account = server.api.account(&relay.url(), json!({})).await;
    for name in ["a.example", "b.example"] {
        server.api.post("/organisations/1/domains", json!({"name": name})).await;
    }
    relay.on(At::Mail, None, || "530 5.7.0 Authentication required".into());
    server.api.message(json!({})).await;
    server.api.wait(&account, "state", "paused").await;

    let found = installation.run(&["doctor"]).await;
    found.fails_with("faults: 1");
    assert_has(found.stdout.lines().next().unwrap(), "FAULT    account 1 (Relay): it is paused");
    assert_eq!(found.stdout.matches("has no SPF record").count(), 1, "{}", found.stdout);
    assert_has(&found.stdout, "likewise SPF of b.example");
}

#[tokio::test]
async fn inspect_bounce_gives_a_line_for_each_file() {
    let installation = Installation::empty("").await;
    installation.write("a.eml", "From: a@example.org\nAuto-Submitted: auto-replied\n\nAway.");
    let output = installation.run(&["inspect-bounce", "missing.eml", "a.eml"]).await;
    output.fails_with("cannot read missing.eml");
    assert_eq!(
        serde_json::from_str::<Value>(&output.stdout).unwrap(),
        json!({"file": "a.eml", "kind": "autoreply", "findings": []})
    );
}
