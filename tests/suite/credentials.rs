//! Providers' credentials, which are never shown, stored as they are or logged.

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn no_credential_is_in_an_answer_the_database_or_the_log() {
    const TOKEN: &str = "correct-horse-battery";
    let relay = Relay::start(Setup { auth: Some(["PLAIN", TOKEN, TOKEN]), ..Setup::default() }).await;
    let (installation, web) =
        (Installation::new("log = 'info,postrider=trace'").await, Web::start(|_| Play::HangUp).await);
    let server = installation.serve().await;
    let (api, with_login) = (&server.api, |url: &str, user| url.replace("//", &format!("//{user}:{TOKEN}@")));
    let hook = api.post("/webhooks", json!({"url": with_login(&web.url, "app")})).await;
    let hearing = json!({
        "events": {"provider": "postmark", "key": TOKEN},
        "bounce_mailbox": with_login(&relay.url().replace("smtp", "imap"), "app"),
    });
    let account = api.account(&with_login(&relay.url(), TOKEN), hearing).await;
    relay.on(At::Auth, None, || Act::Reply(format!("535 5.7.8 {TOKEN} has been revoked")));
    let message = api.message(json!({})).await;
    api.wait(&account, "state", "paused").await;
    web.called("account.paused", 1).await;
    for path in [&account, &message, "/webhooks/1", "/webhooks/1/calls", "/audit"] {
        assert_lacks(&api.get(path).await.to_string(), TOKEN);
    }
    let (log, stored) = (server.terminate().await, installation.stored_text().await);
    for (place, kept) in [("log", log), ("database", stored)] {
        assert!(kept.contains("has been revoked"), "the {place} should have the reply");
        for secret in [TOKEN, text(&hook["secret"]), &installation.key] {
            assert!(!kept.contains(secret), "the {place} has {secret}");
        }
    }
}
