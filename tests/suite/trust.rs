//! What only an operator's trust allows: a private address, and feedback that binds every organisation.
//!
//! Every name here is known only to the world's DNS server, and leads to a listener of the test's own.

use crate::support::*;

const PRIVATE: &str = "resolves to a private address";

fn postmark() -> Value {
    json!({"events": {"provider": "postmark", "key": "a long enough password"}})
}

#[tokio::test]
async fn no_name_that_an_organisation_enters_may_lead_to_a_private_address() {
    let (world, web) = (World::new().await, Web::start(|_| Play::ok("")).await);
    let shop = world.organisation("shop", "full").await;
    world.dns.point_at_loopback("inside.example");
    let named = |url: &str| url.replace("127.0.0.1", "inside.example");
    let mailbox = world.relay.url().replace("smtp://", "imap://app:secret@");
    shop.post("/webhooks", json!({"url": named(&web.url)})).await;
    let account = shop.account(&named(&world.relay.url()), json!({"bounce_mailbox": named(&mailbox)})).await;
    shop.try_patch(&account, json!({"bounce_mailbox": mailbox})).await.invalid("bounce_mailbox", "only an operator");
    shop.message(json!({})).await;

    for (path, field) in [
        (&account[..], "/reason"),
        (&account, "/bounce_mailbox_fault"),
        ("/webhooks/1/calls", "/data/0/attempts/0/reply"),
    ] {
        let fault = async || Some(shop.get(path).await.pointer(field)?.as_str()?.to_string());
        assert_has(&eventually(field, fault).await, PRIVATE);
    }
    assert_has(text(&shop.post(&format!("{account}/test"), json!({})).await["error"]), PRIVATE);
    let email = json!({"from": SENDER, "to": OWNER, "subject": "S", "text": "T", "attachments": [{"path": named(&web.url), "filename": "a"}]});
    let fetching = shop.http.post(format!("{}/resend/emails", shop.base)).bearer_auth(&shop.key).json(&email);
    assert_has(text(&Answer::to(fetching).await.body["message"]), PRIVATE);
    assert_eq!((world.relay.record().most_open, web.calls("").len()), (0, 0));
}

#[tokio::test]
async fn an_account_at_a_private_address_works_only_while_it_is_trusted() {
    let world = World::with("", json!({"trusted": false})).await;
    let message = world.message(json!({})).await;
    assert_has(text(&world.wait(&world.account, "state", "paused").await["reason"]), PRIVATE);
    assert_eq!(world.relay.record().most_open, 0);
    let owner = world.with_key(world.post("/keys", json!({"scope": "full"})).await);
    owner.try_patch(&world.account, json!({"trusted": true})).await.refused(403, "operator");
    world.patch(&world.account, json!({"trusted": true})).await;
    world.wait(&message, "status", "sent").await;
}

#[tokio::test]
async fn trust_is_lost_when_anyone_else_changes_where_mail_goes_or_how_it_is_heard_of() {
    let world = World::new().await;
    let owner = world.with_key(world.post("/keys", json!({"scope": "full"})).await);
    let edits = [
        (json!({"name": "Ours", "rate": 5, "events": null, "bounce_mailbox": null, "return_path": null}), true),
        (json!({"url": "smtp://relay.example"}), false),
        (postmark(), false),
        (json!({"bounce_mailbox": "imaps://app:secret@mail.example"}), false),
        (json!({"return_path": "back@shop.example"}), false),
    ];
    for (edit, trusted) in edits {
        let account = world.account(&world.relay.url(), json!({})).await;
        assert_eq!(owner.patch(&account, edit.clone()).await["trusted"], trusted, "{edit}");
    }
}

#[tokio::test]
async fn an_operator_who_mends_a_url_does_not_vouch_for_an_organisations_key() {
    let world = World::new().await;
    let shop = world.organisation("shop", "full").await;
    for (fields, trusted) in [(json!({}), true), (postmark(), false)] {
        let account = shop.account("smtp://relay.example", fields).await;
        assert_eq!(world.patch(&account, json!({"rate": 5})).await["trusted"], false);
        assert_eq!(world.patch(&account, json!({"url": world.relay.url()})).await["trusted"], trusted);
    }
    shop.try_post("/suppressions", json!({"email": "r1@example.org", "platform": true})).await.refused(403, "operator");
}
