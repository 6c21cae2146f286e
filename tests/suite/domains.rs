//! Domains: their records, their verification, and what is signed. `tests/interop` verifies the signatures.

use crate::support::*;

fn states(domain: &Value) -> [&str; 3] {
    [0, 1, 2].map(|at| text(&domain["records"][at]["state"]))
}

#[tokio::test]
async fn publishing_its_key_lets_an_organisation_send_signed_mail_through_the_shared_account() {
    let world = World::with("", json!({"shared": true})).await;
    let (shop, rival) = (world.organisation("shop", "full").await, world.organisation("rival", "full").await);
    let domain = shop.post("/organisations/2/domains", json!({"name": "Example.com"})).await;
    let claim = rival.post("/organisations/3/domains", json!({"name": "example.com"})).await;
    let (path, name, key) = (
        format!("/domains/{}", domain["id"]),
        text(&domain["records"][0]["name"]),
        text(&domain["records"][0]["value"]),
    );
    let check = async || shop.post(&format!("{path}/check"), json!({})).await;
    assert_eq!(states(&domain), ["unknown"; 3]);
    assert_eq!(states(&check().await), ["missing"; 3]);

    world.dns.publish(name, &key[..255]);
    world.dns.publish("example.com", "v=spf1 include:a.example ~all");
    world.dns.publish("example.com", "v=spf1 include:b.example ~all");
    world.dns.publish("_dmarc.example.com", "v=DMARC1; p=maybe");
    assert_eq!(states(&check().await), ["wrong"; 3]);
    shop.try_post("/messages", receipt(json!({}))).await.refused(403, "verify that domain");

    [name, "example.com", "_dmarc.example.com"].into_iter().for_each(|name| world.dns.withdraw(name));
    world.dns.publish(name, key);
    world.dns.publish("example.com", "v=spf1 -all");
    world.dns.publish("_dmarc.example.com", "v=DMARC1; p=reject");
    world.skip(seconds(301));
    assert_eq!(states(&shop.wait(&path, "verified", true).await), ["ok"; 3]);
    shop.message(json!({})).await;
    let signature = world.relay.mail("r1@example.org", "Receipt").await.header("DKIM-Signature").unwrap();
    assert_has(&signature, "d=example.com");
    assert_has(&signature, "Message-ID");
    assert_eq!(rival.post(&format!("/domains/{}/check", claim["id"]), json!({})).await["verified"], false);

    // These headers are replaced on the way through SES.
    world.patch(&world.account, json!({"events": {"provider": "ses", "key": "arn:aws:sns:eu-west-1:1:mail"}})).await;
    world.skip(seconds(2));
    let through_ses = eventually("the account's change to show", async || {
        shop.wait(&shop.message(json!({})).await, "status", "sent").await;
        world.relay.copies().pop().filter(|copy| copy.header("X-SES-MESSAGE-TAGS").is_some())
    });
    assert_lacks(&through_ses.await.header("DKIM-Signature").unwrap(), "Message-ID");

    world.dns.withdraw(name);
    assert_eq!(check().await["verified"], true, "a slip in DNS stops nothing at once");
    world.skip(seconds(4 * 24 * 3600));
    shop.wait(&path, "verified", false).await;
}

#[tokio::test]
async fn mail_from_a_domain_whose_key_is_not_published_is_not_signed() {
    let world = World::new().await;
    world.post("/organisations/1/domains", json!({"name": "example.com", "granted": true})).await;
    world.message(json!({})).await;
    assert_eq!(world.relay.mail("r1@example.org", "Receipt").await.header("DKIM-Signature"), None);
}
