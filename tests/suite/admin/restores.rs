//! The admin of a server that has been restored from a backup.

use reqwest::Method;

use super::browser::{Browser, PASSWORD, link_in};
use crate::support::*;

#[tokio::test]
async fn a_restore_ends_every_session_and_link() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let invited = browser.submit("/members", "/members", &[("email", "ana@example.com"), ("role", "viewer")]).await;
    let invitation = link_in(&invited.revealed());
    browser.get(&invitation).await.says(200, "ana@example.com");
    let cookies = browser.request(Method::GET, "").build().unwrap().headers().clone();
    assert_eq!(browser.send(browser.request(Method::GET, "/keys").headers(cookies.clone())).await.path, "/keys");

    let world = world.restored().await;
    let browser = Browser::new(&world.base);
    assert_eq!(browser.send(browser.request(Method::GET, "/keys").headers(cookies)).await.path, "/sign-in");
    browser.get(&invitation).await.says(404, "no longer works");
    browser.sign_in(OWNER, PASSWORD).await.says(200, "restored from a backup");
}

#[tokio::test]
async fn an_operator_sends_or_cancels_all_the_held_messages() {
    for (choice, status, copies) in [("send", "sent", 2), ("cancel", "cancelled", 0)] {
        let world = World::with("paused = true", json!({})).await;
        let offer = world.message(json!({"to": readers(2), "kind": "marketing"})).await;
        let receipt = world.message(json!({"to": "buyer@example.org"})).await;
        let world = world.restored().await;
        let operator = Browser::operator(&world).await;
        operator.submit("", "/health/resume", &[]).await;
        world.wait(&receipt, "status", "sent").await;
        let page = operator.get("").await.says(200, "Messages for 2 recipients are held");
        assert_has(
            &page.says(200, &format!("{choice} the held")).html,
            &format!("name=\"held_messages\" value=\"{choice}\""),
        );
        assert_lacks(&operator.submit("", "/health/resume", &[("held_messages", choice)]).await.text(), "are held");
        world.wait(&offer, "status", status).await;
        assert_eq!(world.relay.copies().len(), 1 + copies);
    }
}
