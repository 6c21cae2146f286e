//! The server's own mail to an organisation's owners.

use crate::support::*;

const SYSTEM: &str = "postrider@platform.example";
const SHOPKEEPER: &str = "owner@shop.example";

async fn platform() -> (World, Api) {
    let world = World::with(&format!("system_from = 'Platform <{SYSTEM}>'"), json!({"shared": true})).await;
    let shop = world.tenant("shop").await;
    (world, shop)
}

#[tokio::test]
async fn summaries_reports_and_alerts_are_from_system_from() {
    let (world, shop) = platform().await;
    shop.closed(&shop.send(&shop.newsletter(1).await).await, "sent").await;
    assert_eq!(world.relay.mail(SHOPKEEPER, "Sent to 1 of 1").await.from, SYSTEM);
    world.skip(hours(24));
    assert_eq!(world.relay.mail(SHOPKEEPER, "Report").await.from, SYSTEM);
    assert_eq!(world.database.count_rows("cards").await, 1, "the card is made with the report");
    assert_eq!(world.relay.copies()[0].from, SENDER);

    let revoked = Relay::start(Setup { auth: Some(["PLAIN", "app", "secret"]), ..Setup::default() }).await;
    world.account(&revoked.url(), json!({})).await;
    world.message(json!({"account_id": 2})).await;
    assert_eq!(world.relay.mail(OWNER, "is paused").await.from, SYSTEM);
}

#[tokio::test]
async fn an_organisation_cannot_put_its_own_words_under_the_operators_sender() {
    let (world, shop) = platform().await;
    let template = |subject: &str| json!({"name": "issue_summary", "subject": subject, "html": "Hello"});
    shop.post("/templates", template("Renew your password")).await;
    let newsletter = shop.newsletter(0).await;
    shop.closed(&shop.send(&newsletter).await, "sent").await;
    assert_has(&world.relay.mail(SHOPKEEPER, "").await.subject(), "Sent to 0 of 0");

    // Any other message that cannot be rendered may be changed in every way.
    world.post("/templates", merged(template("{{ nothing }}"), json!({"platform": true}))).await;
    shop.closed(&shop.send(&newsletter).await, "sent").await;
    let broken = format!("/messages/{}", text(&shop.all("/messages?status=preparing-error").await[0]["external_id"]));
    let forged = json!({"from": "ceo@bank.example", "to": "r1@example.org", "data": {"nothing": "Pay"}});
    shop.try_patch(&broken, forged).await.refused(409, "not changed");
    world.post("/templates", merged(template("Mended"), json!({"platform": true}))).await;
    shop.press(&broken, "retry").await.ok();
    assert_eq!(world.relay.mail(SHOPKEEPER, "Mended").await.from, SYSTEM);
    shop.wait(&broken, "status", "sent").await;
    shop.press(&broken, "resend").await.refused(403, "platform.example");
}

#[tokio::test]
async fn a_summary_names_the_main_failure_only_above_one_in_twenty() {
    let world = World::new().await;
    world.relay.on(At::Rcpt, Some("r1@example.org"), || "550 5.7.1 blocked".into());
    for count in [19, 20] {
        world.send(&world.newsletter(count).await).await;
        let summary = world.relay.mail(OWNER, &format!("Sent to {} of {count}", count - 1)).await;
        assert_eq!(summary.text().contains("blocked"), count == 19);
    }
}
