//! Saving an issue as it is typed, and sending what was reviewed.

use super::browser::{Browser, Seen};
use crate::support::*;

fn typed<'a>(source: &'a str, revision: &'a str) -> [(&'a str, &'a str); 5] {
    [
        ("subject", "News"),
        ("preheader:verbatim", ""),
        ("is_html:bool", "false"),
        ("source:verbatim", source),
        ("revision:number", revision),
    ]
}

async fn save(browser: &Browser, source: &str, revision: &str) -> Seen {
    browser.call("/issues/1/draft", &typed(source, revision)).await
}

/// With a draft at revision 1.
async fn desk() -> (World, Browser) {
    let world = World::new().await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(3).await);
    assert_eq!(browser.submit(&newsletter, &format!("{newsletter}/issues"), &[]).await.path, "/issues/1");
    (world, browser)
}

#[tokio::test]
async fn a_draft_that_does_not_render_is_kept_and_cannot_be_sent() {
    let (world, browser) = desk().await;
    assert_eq!(save(&browser, "Good", "1").await.json(), json!({"revision": 2, "fault": null}));
    assert_has(text(&save(&browser, "Half a {{ tag", "2").await.json()["fault"]), "line 1");
    browser.get("/issues/1").await.says(200, "Half a {{ tag");
    assert_eq!(world.get("/issues/1/source").await["markdown"], "Good");
    let send =
        async |revision| browser.submit("/issues/1/send", "/issues/1/send", &[("revision:number", revision)]).await;
    send("3").await.says(409, "a fault to mend first");

    save(&browser, "Whole", "3").await;
    send("3").await.says(409, "has changed this issue meanwhile");
    browser.wait_for("/issues/1/send", "To 3 readers").await;
    assert_eq!(send("4").await.path, "/issues/1");
    assert_has(&world.relay.mail("r1@example.org", "News").await.text(), "Whole");
    assert_eq!(save(&browser, "Too late", "4").await.status, 409);
    browser.submit("/issues/1", "/issues/1/delete", &[]).await.says(409, "only a draft can be deleted");
    assert!(world.all("/audit").await.iter().all(|line| line["action"] != "issue.edit"), "one sitting is one line");
}

#[tokio::test]
async fn a_scheduled_issue_that_was_left_half_edited_is_held() {
    let (world, browser) = desk().await;
    let hour = std::time::Duration::from_secs(3600);
    world.post("/issues/1/send", json!({"at": world.clock.now() + hour})).await;
    assert_has(text(&save(&browser, "Half a {{ tag", "1").await.json()["fault"]), "line 1");
    world.clock.advance(hour);
    assert_has(text(&world.wait("/issues/1", "status", "draft").await["reason"]), "a fault to mend first");
    world.press("/issues/1", "send").await.refused(409, "a fault to mend first");
}

#[tokio::test]
async fn of_two_editors_one_wins_and_the_other_keeps_a_copy() {
    let (world, browser) = desk().await;
    let other = browser.member(&world, "ana@example.com", "editor").await;
    let (mine, hers) = tokio::join!(save(&browser, "Mine", "1"), save(&other, "Hers", "1"));
    let (won, lost, loser) = if mine.status == 200 { ("Mine", hers, &other) } else { ("Hers", mine, &browser) };
    assert_eq!(lost.status, 409);
    assert_eq!(loser.submit("/issues/1", "/issues/1/copy", &typed("Kept", "1")).await.path, "/issues/2");
    assert_eq!(world.get("/issues/1/source").await["markdown"], won);
    assert_eq!(world.get("/issues/2/source").await["markdown"], "Kept");

    world.patch("/issues/1", json!({"markdown": "By the API"})).await;
    assert_has(text(&save(&browser, "Mine", "2").await.json()["detail"]), "key pr_");
    browser.submit("/issues/2", "/issues/2/delete", &[]).await.says(200, "deleted");
}

#[tokio::test]
async fn an_issue_is_scheduled_in_a_zone_for_a_segment() {
    let (world, browser) = desk().await;
    world.patch("/subscribers/2", json!({"tags": ["away"]})).await;
    world.post("/newsletters/1/segments", json!({"name": "Away", "filter": {"any_tags": ["away"]}})).await;
    let audience = [("segments.include:ids", ""), ("segments.exclude:ids", ""), ("segments.exclude:ids", "1")];
    browser.submit("/issues/1/send", "/issues/1/audience", &audience).await;
    assert_has(&browser.wait_for("/issues/1/send", "To 2 readers").await.text(), "by segment 1");

    let tomorrow = format!("{}T09:00", (world.clock.now() + seconds(48 * 3600)).date());
    let when = [("revision:number", "1"), ("at", &tomorrow), ("time_zone", "Asia/Tokyo")];
    browser.submit("/issues/1/send", "/issues/1/schedule", &when).await.says(200, "00:00 UTC");
    world.skip(time(&world.get("/issues/1").await["scheduled_at"]).since(world.clock.now()));
    assert_counts(&world.closed("/issues/1", "sent").await, &[("sent", 2)]);
    browser.get("/search?q=r2@example.org").await.says(200, "Was outside the issue's segments");
}
