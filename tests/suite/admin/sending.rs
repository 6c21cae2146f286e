//! Accounts, domains, suppressions and webhooks.

use super::browser::Browser;
use crate::support::*;

#[tokio::test]
async fn a_provider_is_connected_field_by_field_and_its_test_shows_the_conversation() {
    const SECRET: &str = "p@ss/wörd {host}";
    let relay =
        Relay::start(Setup { auth: Some(["PLAIN", "app@example.com", SECRET]), tls: Tls::Start, ..Setup::default() })
            .await;
    let world = World::without_account(&format!("tls_ca_file = {:?}", relay.certificate.path()), relay).await;
    let (browser, port) = (Browser::operator(&world).await, world.relay.address.port().to_string());
    let connect = async |page: &str, host, secret| {
        let fields =
            [("name", "Relay"), ("host", host), ("port", &port), ("user", "app@example.com"), ("secret", secret)];
        browser.submit(page, page, &fields).await
    };
    connect("/accounts/new", "no host", SECRET).await.says(422, "Host: must look like");
    let account = connect("/accounts/new", "127.0.0.1", "wrong").await.path;
    let test = async || browser.submit(&account, &format!("{account}/test"), &[("from", SENDER), ("to", OWNER)]).await;
    test().await.says(200, "The test failed 535");
    assert_lacks(&browser.get("").await.text(), "test it : done");

    connect(&format!("{account}/connection"), "127.0.0.1", SECRET).await;
    let seen = test().await.says(200, "The account works");
    assert_has(&seen.revealed(), "AUTH PLAIN");
    assert_lacks(&seen.html, "wörd");
    world.relay.mail(OWNER, "test message").await;
    browser.get("").await.says(200, "test it : done");
}

#[tokio::test]
async fn saving_an_account_keeps_what_its_page_does_not_show() {
    let world =
        World::with("", json!({"rate": null, "events": {"provider": "postmark", "key": "a long enough password"}}))
            .await;
    let browser = Browser::operator(&world).await;
    browser
        .submit("/accounts/1", "/accounts/1", &[("name", "Main"), ("rate:number", "10"), ("shared:bool", "true")])
        .await
        .says(200, "saved");
    assert_eq!(world.get("/accounts/1").await["rate"], 12, "the rate still follows the default");

    let hear = async |provider| {
        browser
            .submit("/accounts/1", "/accounts/1/feedback", &[("events.provider", provider), ("events.key", "")])
            .await
    };
    hear("postmark").await.says(200, "saved");
    hear("mailgun").await.says(422, "key: is missing");
    let bounce = json!({"RecordType": "Bounce", "Type": "HardBounce", "TypeCode": 1, "Email": "who@example.org", "Details": "<b>gone</b>", "MessageID": "x"});
    let posted =
        world.http.post(format!("{}/hooks/1", world.base)).basic_auth("postmark", Some("a long enough password"));
    Answer::to(posted.json(&bounce)).await.ok();
    browser.wait_for("", "could not be matched").await;
    assert_lacks(&browser.get("/bounces").await.says(200, "who@example.org Hard bounce").html, "<b>gone");
    browser.submit("/bounces", "/bounces/1/dismiss", &[]).await.says(200, "Nothing to look at");
    hear("").await;
    assert_eq!(world.get("/accounts/1").await["events_from"], json!(null));
}

#[tokio::test]
async fn a_domain_shows_its_records_and_what_is_wrong_with_them() {
    let world = World::new().await;
    world.dns.publish("example.com", "v=spf1 +all");
    let browser = Browser::operator(&world).await;
    browser.submit("/domains", "/domains", &[("name", "example.com")]).await.says(200, "v=DKIM1; k=rsa; p=MII");
    browser.submit("/domains/1", "/domains/1/check", &[]).await.says(200, "lets anyone send").says(200, "DKIM Missing");
    world.skip(seconds(25 * 3600));
    browser.wait_for("", "example.com is not verified").await;
}

#[tokio::test]
async fn suppressions_are_added_imported_and_lifted() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    browser.submit("/suppressions", "/suppressions", &[("email", "a@example.org"), ("evidence", "By phone")]).await;
    let upload = browser
        .request(reqwest::Method::POST, "/suppressions/import")
        .body("email,reason\nb@example.org,complaint\nx,\n");
    assert_has(text(&browser.send(upload).await.json()["said"]), "Added 1, knew 0 already, and rejected 1");
    assert_lacks(&browser.wait_for("/suppressions?reason=manual", "By phone").await.text(), "b@example.org");
    browser.submit("/suppressions", "/suppressions/1/lift", &[]).await.says(200, "lifted");
    assert_eq!(browser.get("/suppressions.csv").await.html.lines().count(), 2);
}

#[tokio::test]
async fn a_webhooks_log_shows_each_answer_and_a_call_can_be_replayed() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let new = [("url", &format!("{}/nowhere", world.base)[..]), ("events:list", ""), ("events:list", "email.sent")];
    assert!(browser.submit("/webhooks", "/webhooks", &new).await.revealed().starts_with("whsec_"));
    world.message(json!({})).await;
    browser.wait_for("/webhooks/1", "HTTP 404").await.says(200, "email.sent Pending");
    browser
        .submit("/webhooks/1", "/webhooks/1/replay", &[("call_id:number", "1")])
        .await
        .says(200, "1 call will be made again");
    until("a second attempt", async || browser.get("/webhooks/1").await.text().matches("HTTP 404").count() > 1).await;
}

/// No operator enters these, so their hosts are looked for only at the world's DNS server, which has none of them.
#[tokio::test]
async fn each_providers_form_asks_for_its_fields_and_makes_its_url() {
    let world = World::with("paused = true", json!({})).await;
    let owner = Browser::operator(&world).await.tenant(&world, "shop").await;
    let secret = ("secret", "t0ken/+@x");
    let forms: [(_, &[_], _); 7] = [
        ("smtp", &[("host", "relay.example"), ("port", "465"), ("security", "tls")], "smtps://relay.example:465"),
        ("ses", &[("host", "eu-west-1"), ("user", "AKIAEXAMPLE"), secret], "ses://AKIAEXAMPLE@eu-west-1"),
        ("postmark", &[secret], "smtp://smtp.postmarkapp.com:587"),
        ("mailgun", &[("host", "eu.example"), ("user", "a@b"), secret], "smtp://a%40b@eu.example:587"),
        ("sendgrid", &[secret], "smtp://apikey@smtp.sendgrid.net:587"),
        ("resend", &[secret], "smtps://resend@smtp.resend.com:465"),
        ("url", &[("url", "smtp://app:t0ken@relay.example")], "smtp://app@relay.example"),
    ];
    for (provider, fields, url) in forms {
        let page = format!("/accounts/new?provider={provider}");
        let form = owner.get(&page).await.html;
        assert_has(&form, &format!("name=\"provider\" value=\"{provider}\""));
        fields.iter().for_each(|(name, _)| assert_has(&form, &format!("name=\"{name}\"")));
        let submit = async |fields: &[(&str, &str)]| {
            owner
                .submit(&page, "/accounts/new", &[&[("provider", provider), ("name", "Ours")][..], fields].concat())
                .await
        };
        submit(&fields[1..]).await.says(422, "is missing");
        let saved = submit(fields).await.says(200, "Test it now");
        assert_lacks(&saved.html, "t0ken");
        assert_eq!(world.get(&saved.path).await["url"], url);
    }
}
