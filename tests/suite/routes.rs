//! Which account mail goes through, and what it may say there.

use crate::support::*;

#[tokio::test]
async fn waiting_mail_follows_a_change_of_default_and_never_falls_back_by_itself() {
    let world = World::with("probe_interval = '1h'", json!({})).await;
    let other = Relay::start(Setup::default()).await;
    let spare = world.account(&other.url(), json!({"shared": true})).await;
    world.relay.on(At::Greeting, None, || "421 4.3.2 down".into());
    let following = world.message(json!({"to": "following@example.org"})).await;
    let bound = world.message(json!({"to": "bound@example.org", "account_id": 1})).await;
    let issue = world.send(&world.newsletter(1).await).await;
    world.wait(&world.account, "state", "paused").await;
    world.wait(&issue, "counts/waiting", 1).await;
    let last = world.message(json!({"to": "last@example.org", "account_id": 2, "priority": -99})).await;
    world.wait(&last, "status", "sent").await;
    other.assert_once_each(&["last@example.org"]);

    world.patch(&spare, json!({"default": true})).await;
    world.closed(&issue, "sent").await;
    assert_eq!(world.wait(&following, "status", "sent").await["attempts"][0]["account_id"], 2);
    world.relay.behave();
    world.patch(&world.account, json!({"url": world.relay.url()})).await;
    world.wait(&bound, "status", "sent").await;
    world.relay.assert_once_each(&["bound@example.org"]);
}

#[tokio::test]
async fn all_accounts_together_make_25_hand_overs_and_one_that_waits_for_its_rate_holds_none() {
    let world = World::with("", json!({"rate": 0.01})).await;
    world.clock.stop();
    world.wait(&world.message(json!({"to": readers(30)})).await, "recipients/0/status", "sent").await;
    world.relay.on(At::Dot, None, || Act::Hold);
    for account in [2, 3] {
        world.account(&world.relay.url(), json!({})).await;
        world.message(json!({"to": readers(40), "account_id": account})).await;
    }
    world.relay.holding(25).await;
    let busy = |pool: &Value| pool["working"].as_u64().unwrap() + pool["dialling"].as_u64().unwrap();
    assert_eq!(world.all("/pools").await.iter().map(busy).sum::<u64>(), 25);
}

#[tokio::test]
async fn events_and_resends_api_keep_to_the_rules_of_a_shared_account() {
    let world = World::with("", json!({"shared": true})).await;
    let shop = world.tenant("shop").await;
    let foreign = "ceo@bank.example";
    shop.try_post("/messages", receipt(json!({"headers": {"Sender": foreign}})))
        .await
        .invalid("headers.Sender", "cannot be set");
    let event = json!({"type": "workflow.escalated", "from": foreign, "to": "r1@example.org", "data": {"title": "T"}});
    shop.try_post("/events", event).await.refused(403, "bank.example");
    let resend = async |from: &str| {
        let headers = json!({"X-SES-FROM-ARN": "other", "X-Order": "7"});
        let email = json!({"from": from, "to": "r1@example.org", "subject": "Hi", "text": "Hi", "headers": headers});
        Answer::to(shop.http.post(format!("{}/resend/emails", shop.base)).bearer_auth(&shop.key).json(&email)).await
    };
    assert_eq!(resend(foreign).await.status, 403);
    resend(SENDER).await.ok();
    let copy = world.relay.mail("r1@example.org", "Hi").await;
    assert_eq!((copy.header("X-SES-FROM-ARN"), copy.header("X-Order")), (None, Some("7".into())));
    assert_eq!(shop.all("/messages").await.len(), 1);
}

#[tokio::test]
async fn mail_whose_links_would_be_dead_is_refused_unless_a_setting_allows_it() {
    for url in ["https://10.0.0.5", "https://mail.internal"] {
        for allowed in [false, true] {
            let settings = format!("public_url = '{url}'\nallow_private_links = {allowed}");
            let world = World::without_account(&settings, Relay::start(Setup::default()).await).await;
            world.message(json!({})).await;
            let answers = [
                world.press(&world.plain_draft(&world.newsletter(0).await).await, "send").await,
                world.try_post("/messages", receipt(json!({"kind": "marketing"}))).await,
                world.try_post("/messages", receipt(json!({"html_body": "<p>Hi</p>", "track": true}))).await,
            ];
            assert_eq!(answers.map(|answer| answer.status), [if allowed { 202 } else { 422 }; 3], "{settings}");
        }
    }
}
