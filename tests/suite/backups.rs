//! Backups, restores and the move to PostgreSQL, with the real binary.

use std::collections::HashSet;

use crate::admin::Browser;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_from_the_middle_of_a_send_mails_nobody_again_until_a_person_chooses() {
    let (first, relay) = (Installation::new("").await, Relay::start(Setup::default()).await);
    let server = first.serve().await;
    server.api.account(&relay.url(), json!({"max_connections": 2})).await;
    let newsletter = server.api.newsletter(40).await;
    let scheduled = server.api.plain_draft(&newsletter).await;
    server.api.post(&format!("{scheduled}/send"), json!({"at": "2999-01-01T00:00:00Z"})).await;
    let mut dots = 0;
    relay.script(move |at, _| {
        dots += usize::from(at == At::Dot);
        if at == At::Dot && dots > 10 { Act::Hold } else { Act::Usual }
    });
    let issue = server.api.send(&newsletter).await;
    relay.holding(2).await;
    let offer = |to: &str| json!({"to": to, "kind": "marketing"});
    let (offer, unwanted) =
        (server.api.message(offer("offer@example.org")).await, server.api.message(offer("other@example.org")).await);
    let file = first.path("backup.db").display().to_string();
    assert_has(&first.run(&["backup", &file]).await.stdout, "It holds the secret key");
    first.run(&["backup", &file]).await.fails_with("exists already");
    first.run(&["restore", &file]).await.fails_with(if is_on_postgres() { "is in use" } else { "holds a database" });
    relay.behave();
    server.api.closed(&issue, "sent").await;
    relay.has(42).await;
    let (old_base, last_copy) = (server.api.base.clone(), relay.copies_to("r40@example.org").remove(0));
    let later = server.api.post(&format!("{newsletter}/subscribers"), json!({"email": "later@example.org"})).await;
    server.terminate().await;

    let mut second = Installation::empty("").await;
    second.write("half.db", &std::fs::read(&file).unwrap()[..20_000]);
    second.run(&["restore", "half.db"]).await.fails_with("not a whole backup");
    let restored = second.run(&["restore", &file]).await;
    assert!(restored.success, "{}", restored.stderr);
    second.key = first.key.clone();
    let api = &second.serve().await;
    let api = &api.api;
    let receipt = api.message(json!({"to": "new@example.org"})).await;
    assert_has(text(&api.get(&receipt).await["note"]), "restored from a backup");
    api.press(&unwanted, "cancel").await.ok();
    assert_eq!(api.post("/sending/resume", json!({})).await, json!({"paused": null, "held_messages": 1}));
    api.wait(&receipt, "status", "sent").await;
    assert_eq!(relay.recipients().len(), 43, "only the new receipt has gone");
    for (path, status) in [(&issue, "paused"), (&scheduled, "draft")] {
        assert_has(text(&api.wait(path, "status", status).await["reason"]), "may have gone since");
    }
    assert_counts(&api.get(&issue).await, &[("sent", 10), ("unconfirmed", 2), ("waiting", 28)]);
    api.http.get(last_copy.attributes("src")[0].replace(&old_base, &api.base)).send().await.unwrap();
    until("her open to show that it went", async || api.get(&issue).await["counts"]["sent"] == 11).await;
    api.try_patch(&offer, json!({})).await.refused(409, "a restore holds it back");
    second
        .run(&["send", "--issue", issue.rsplit('/').next().unwrap(), "--url", &api.base])
        .await
        .fails_with("may have gone since");
    // A link in a mail that went after the backup must not come to fit someone else.
    let new = api.post(&format!("{newsletter}/subscribers"), json!({"email": "new@example.org"})).await;
    assert!(new["id"].as_i64() > later["id"].as_i64());

    api.post("/sending/resume", json!({"held_messages": "send"})).await;
    api.wait(&offer, "status", "sent").await;
    api.press(&issue, "resume").await.ok();
    api.closed(&issue, "sent").await;
    assert_eq!(relay.recipients().len(), 43 + 1 + 27);

    let mut third = Installation::empty("").await;
    assert!(third.run(&["restore", &file]).await.success);
    third.key = first.key.clone();
    let again = third.serve().await;
    let api = &again.api;
    let newer = api.post(&format!("{newsletter}/subscribers"), json!({"email": "new@example.org"})).await;
    assert!(newer["id"].as_i64() > new["id"].as_i64(), "a second restore must not repeat the first's ids");
    api.press(&offer, "retry").await.ok();
    api.post("/sending/resume", json!({"held_messages": "cancel"})).await;
    api.wait(&offer, "status", "sent").await;
    assert_eq!(api.get(&unwanted).await["status"], "cancelled");
}

/// A new server on a backup of this one, and its operator's client.
async fn restored(world: &World) -> (World, Api) {
    let (tool, database) = (Installation::on_sqlite(), Database::new().await);
    for (settings, command) in [(world.database.settings(), "backup"), (database.settings(), "restore")] {
        tool.write("postrider.toml", settings);
        let output = tool.run(&[command, "backup.db"]).await;
        assert!(output.success, "{}", output.stderr);
    }
    let copy = World::on(database, world.clock.clone(), "", Relay::start(Setup::default()).await).await;
    let api = copy.with_key(json!({"key": world.key}));
    (copy, api)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restore_leaves_a_failed_issue_failed_and_mails_no_link_that_it_ended() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    world.relay.on(At::Mail, Some(SENDER), || "553 5.7.1 Sender address rejected: not owned by user".into());
    let issue = world.send(&world.newsletter(2).await).await;
    let before = world.closed(&issue, "failed").await;
    world.post("/sending/pause", json!({})).await;
    browser.submit("/members", "/members", &[("email", "new@example.com"), ("role", "viewer")]).await;
    browser.submit("/forgot", "/forgot", &[("email", OWNER)]).await;
    let receipt = world.message(json!({})).await;

    let (_copy, api) = restored(&world).await;
    let after = api.get(&issue).await;
    assert_eq!((&after["status"], &after["closed_at"]), (&json!("failed"), &before["closed_at"]));
    assert_has(text(&after["reason"]), text(&before["reason"]));
    assert_has(text(&after["reason"]), "may have gone since");
    let cancelled = api.all("/messages?status=cancelled").await;
    let subjects: Vec<_> = cancelled.iter().map(|message| text(&message["subject"])).collect();
    assert_eq!(subjects, ["Reset your Postrider password", "Join Test on Postrider"]);
    assert_eq!(api.get(&receipt).await["status"], "in-queue");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_held_message_is_sent_from_its_page() {
    let world = World::with("paused = true", json!({})).await;
    let offer = async |to| world.message(json!({"to": to, "kind": "marketing"})).await;
    let (wanted, _) = (offer("wanted@example.org").await, offer("other@example.org").await);
    let (copy, api) = restored(&world).await;
    api.post("/sending/resume", json!({})).await;

    let (browser, action) = (Browser::operator(&copy).await, format!("{wanted}/retry"));
    assert_has(&browser.get(&wanted).await.says(200, "Send it").html, &action);
    assert_lacks(&browser.submit(&wanted, &action, &[]).await.text(), "Send it");
    api.wait(&wanted, "status", "sent").await;
    assert_eq!(api.get("/sending").await["held_messages"], 1);
}

#[tokio::test]
async fn a_backup_without_its_key_asks_for_it_and_no_server_starts_on_a_backup() {
    let first = Installation::new("").await;
    assert_has(&first.run(&["backup", "backup.db", "--without-key"]).await.stdout, "does not hold");
    let (file, key) =
        (first.path("backup.db").display().to_string(), std::fs::read_to_string(first.path("secret.key")).unwrap());
    assert_lacks(&String::from_utf8_lossy(&std::fs::read(&file).unwrap()), key.trim());

    let second = Installation::empty("").await;
    second.run(&["restore", &file]).await.fails_with("set POSTRIDER_SECRET_KEY");
    second.run(&["restore", &file, "--secret-key", &"x".repeat(32)]).await.fails_with("another secret key");
    assert!(second.run(&["restore", &file, "--secret-key", &key]).await.success);

    let third = Installation::on_sqlite();
    third.write("postrider.db", std::fs::read(&file).unwrap());
    third.run(&["serve"]).await.fails_with("this database is a backup");
}

#[tokio::test(flavor = "multi_thread")]
async fn copy_to_keeps_every_row_and_old_links_and_retires_its_source() {
    let (mut source, relay) = (Installation::on_sqlite(), Relay::start(Setup::default()).await);
    source.init().await;
    let server = source.serve().await;
    server.api.account(&relay.url(), json!({})).await;
    let issue = server.api.send(&server.api.newsletter(300).await).await;
    server.api.closed(&issue, "sent").await;
    let file = json!([{"filename": "a.bin", "content": "AAEC".repeat(800_000)}]);
    let waiting = server.api.message(json!({"to": "later@example.org", "attachments": file, "ready": false})).await;
    let paths = [
        &format!("{issue}/recipients?limit=1000"),
        &issue,
        &waiting,
        "/newsletters/1/subscribers?limit=1000",
        "/audit",
    ];
    let read = async |api: &Api| futures_util::future::join_all(paths.map(|path| api.get(path))).await;
    let (before, old_base) = (read(&server.api).await, server.api.base.clone());

    let mut target = Installation::empty("").await;
    let Some(url) = target.database_url() else {
        server.terminate().await;
        return source.run(&["copy-to", "mysql://somewhere"]).await.fails_with("postgres://");
    };
    source.run(&["copy-to", &url]).await.fails_with("stop the server first");
    server.terminate().await;
    let copied = source.run(&["copy-to", &url]).await;
    assert!(copied.success, "{}", copied.stderr);
    source.run(&["serve"]).await.fails_with("has been copied to PostgreSQL");
    source.run(&["copy-to", &url]).await.fails_with("is in use");
    let mut twin = Installation::empty("").await;
    assert!(source.run(&["copy-to", &twin.database_url().unwrap()]).await.success);
    twin.write("secret.key", std::fs::read(source.path("secret.key")).unwrap());
    twin.key = source.key.clone();
    assert_has(text(&twin.serve().await.api.get("/sending").await["paused"]), "had been copied before");

    target.write("secret.key", std::fs::read(source.path("secret.key")).unwrap());
    target.key = source.key.clone();
    let server = target.serve().await;
    assert_eq!(read(&server.api).await, before);
    let link = relay.copies_to("r7@example.org")[0].unsubscribe_url().replace(&old_base, &server.api.base);
    Answer::to(server.api.http.post(link)).await.ok();
    server.api.press(&waiting, "release").await.ok();
    assert_counts(&server.api.closed(&server.api.send("/newsletters/1").await, "sent").await, &[("sent", 299)]);
    assert_eq!(HashSet::<_>::from_iter(relay.recipients()).len(), 301);
}

#[tokio::test]
async fn a_server_can_start_paused() {
    let world = World::with("paused = true", json!({})).await;
    let message = world.message(json!({})).await;
    assert_has(text(&world.get(&message).await["note"]), "sends nothing just now");
    world.post("/sending/resume", json!({})).await;
    world.wait(&message, "status", "sent").await;
    world.post("/sending/pause", json!({})).await;
    assert_has(text(&world.get(&world.message(json!({})).await).await["note"]), "an operator has paused it");
}
