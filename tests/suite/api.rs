//! What holds for the API as a whole: keys, tenants, problems and pages.

use reqwest::Method;

use crate::support::*;

#[tokio::test]
async fn a_key_works_until_it_is_revoked_and_is_shown_once() {
    let world = World::new().await;
    let made = world.post("/keys", json!({"scope": "full", "name": "Shop"})).await;
    let shop = world.with_key(made.clone());
    shop.get("/newsletters").await;
    assert_lacks(&shop.get("/keys").await.to_string(), &shop.key);
    shop.try_post("/keys", json!({"scope": "operator"})).await.refused(403, "operator");

    world.try_delete(&format!("/keys/{}", made["id"])).await.ok();
    shop.try_get("/newsletters").await.refused(401, "API key");
    let actions: Vec<_> = world.all("/audit").await.iter().map(|entry| entry["action"].clone()).collect();
    assert_eq!(actions, ["key.revoke", "key.create", "account.create"]);
}

#[tokio::test]
async fn bad_input_gets_a_problem_that_names_the_field() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    let subscribers = format!("{newsletter}/subscribers");
    let cases = [
        ("/newsletters", json!({"name": "N"}), "from", "is missing"),
        ("/newsletters", json!({"name": "N\r\nBcc: x", "from": SENDER}), "name", "one line"),
        ("/newsletters", json!({"name": "N", "from": "A\r\nBcc: x <a@example.com>"}), "from", "one line"),
        ("/newsletters", json!({"name": "N", "from": SENDER, "account_id": 99}), "account_id", "no such account"),
        ("/newsletters", json!({"name": "N", "from": SENDER, "form": 1}), "form", "unknown field"),
        (&subscribers, json!({"email": "a@example.org>\r\nRCPT TO:<b@example.org"}), "email", "line break"),
        (&subscribers, json!({"email": "a@localhost"}), "email", "no ending"),
        (&subscribers, json!({"email": "a@example.org", "status": "vip"}), "status", "expected one of"),
        ("/accounts", json!({"name": "A", "url": "http://example.com"}), "url", "smtp://"),
        ("/accounts", json!({"name": "A", "url": "smtp://u:p/w@example.com"}), "url", "percent-encoded"),
        ("/accounts", json!({"name": "A", "url": "smtp://example.com", "rate": 0}), "rate", "unlimited"),
        (
            "/accounts",
            json!({"name": "A", "url": "smtp://example.com", "max_connections": 0}),
            "max_connections",
            "between",
        ),
    ];
    for (path, body, field, words) in cases {
        world.try_post(path, body).await.invalid(field, words);
    }
    world.try_post(&subscribers, json!({"email": "R1@example.org"})).await.refused(409, "already");
    world.try_post(&subscribers, json!({"email": "a@example.org", "name": "\0"})).await.refused(400, "NUL");
    world.try_get("/newsletters?limit=1001").await.invalid("limit", "1000");
    world.try_get("/issues/abc").await.refused(404, "no such");
    Answer::to(world.request(Method::POST, "/newsletters").body("{")).await.refused(400, "not valid JSON");

    let counts = [
        world.all("/newsletters").await.len(),
        world.all("/accounts").await.len(),
        world.all(&subscribers).await.len(),
    ];
    assert_eq!(counts, [1, 1, 1]);
}

#[tokio::test]
async fn only_an_operator_may_enter_a_private_host() {
    let world = World::new().await;
    let shop = world.organisation("shop", "full").await;
    shop.try_post("/accounts", json!({"name": "A", "url": world.relay.url()})).await.invalid("url", "only an operator");
    shop.try_post("/accounts", json!({"name": "A", "url": "smtp://example.com", "shared": true}))
        .await
        .refused(403, "operator");
}

#[tokio::test]
async fn a_bounce_binds_the_platform_without_saying_whose_mail_it_was() {
    let world = World::new().await;
    world.relay.on(At::Rcpt, Some("r1@example.org"), || "550 5.1.1 no such user".into());
    world.closed(&world.send(&world.newsletter(1).await).await, "sent").await;
    world.post("/suppressions", json!({"email": "r2@example.org"})).await;

    let shop = world.organisation("shop", "full").await;
    assert!(shop.all("/suppressions?email=r1@example.org").await.is_empty(), "it does not hold that address");
    shop.newsletter(2).await;
    let seen = shop.all("/suppressions").await;
    assert_eq!(seen.len(), 1);
    assert_eq!(
        (&seen[0]["email"], &seen[0]["reason"], &seen[0]["evidence"]),
        (&json!("r1@example.org"), &json!("hard_bounce"), &Value::Null)
    );

    let entry = format!("/suppressions/{}", seen[0]["id"]);
    shop.try_delete(&entry).await.refused(404, "no such");
    world.try_delete(&entry).await.ok();
    assert!(shop.all("/suppressions").await.is_empty());
}

#[tokio::test]
async fn a_mistyped_query_parameter_is_refused_by_name() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    world.try_get("/messages?staus=sent").await.invalid("staus", "this call takes tag, status, to");
    world.try_get(&format!("{newsletter}/subscribers.csv?tags=vip")).await.invalid("tags", "unknown query parameter");
    let import = world.request(Method::POST, &format!("{newsletter}/imports?dryrun=true")).body("a@example.org");
    Answer::to(import).await.invalid("dryrun", "dry_run");
    let issue = world.plain_draft(&newsletter).await;
    world.press(&issue, "send?at=2999-01-01T00:00:00Z").await.invalid("at", "this call takes none");

    for foreign in ["/resend/emails?new=1", "/healthz?probe=1"] {
        Answer::to(world.http.get(format!("{}{foreign}", world.base)).bearer_auth(&world.key)).await.ok();
    }
}

#[tokio::test]
async fn a_list_without_ids_comes_in_pages_too() {
    let world = World::new().await;
    for host in ["a.example", "b.example", "c.example"] {
        world.post("/hosts", json!({"host": host, "max_connections": 1})).await;
    }
    for list in ["/hosts", "/templates"] {
        let (all, first) = (world.all(list).await, world.get(&format!("{list}?limit=2")).await);
        let rest = world.get(&format!("{list}?cursor={}", text(&first["next"]))).await;
        assert_eq!((&first["data"], rest), (&json!(all[..2]), json!({"data": all[2..], "next": null})));
    }
}

#[tokio::test]
async fn a_shared_account_can_be_read_by_its_id_as_it_is_listed_and_no_further() {
    let world = World::with("", json!({"shared": true, "probe_to": OWNER})).await;
    let (shop, private) =
        (world.organisation("shop", "full").await, world.account(&world.relay.url(), json!({})).await);
    let seen = shop.get(&world.account).await;
    assert_eq!([&seen["state"], &seen["url"], &seen["probe_to"]], [&json!("healthy"), &Value::Null, &Value::Null]);
    assert_eq!(shop.all("/accounts").await, [seen]);

    shop.try_patch(&world.account, json!({"name": "Mine"})).await.refused(403, "the operator's");
    shop.press(&world.account, "test").await.refused(403, "the operator's");
    shop.try_get(&private).await.refused(404, "no such account");
}
