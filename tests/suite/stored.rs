//! What each release stored must open whole in every later one.
//!
//! `tests/stored/VERSION` holds a small database of each kind, and what that release answered on it. A later
//! one may add to those answers, and nothing else. To add a release, run this on each database:
//!
//! ```sh
//! cargo test --test suite stored::store_this_release -- --ignored
//! ```

use std::path::{Path, PathBuf};

use postrider::clock::Clock;

use crate::support::*;

const SETTINGS: &str = "secret_key = 'this key guards nothing but test data'\n";
/// These tell of the running process, the present or what is built in, and not of what is stored.
const LIVE: [&str; 6] = ["/card.png", "/preview", "/pools", "/hosts", "/stats", "/preflight"];

fn releases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored")
}

/// The database and the answers.
fn files(release: &Path) -> (PathBuf, PathBuf) {
    let database = release.join(if is_on_postgres() { "postgres.sql" } else { "sqlite.db" });
    (database.clone(), database.with_extension("json"))
}

async fn read(api: &Api, path: &str) -> Value {
    let answer = api.request(reqwest::Method::GET, path).send().await.unwrap();
    let (status, body) = (answer.status().as_u16(), answer.text().await.unwrap());
    json!({"status": status, "body": serde_json::from_str(&body).unwrap_or(json!(body))})
}

#[track_caller]
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(name, then)| assert_holds(&now[name], then, &format!("{place}.{name}")));
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[tokio::test]
async fn the_database_of_each_release_opens_whole_and_its_waiting_mail_goes() {
    let releases: Vec<_> = releases().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for (saved, answers) in releases.iter().map(|release| files(release)) {
        let then: Value = serde_json::from_slice(&std::fs::read(answers).unwrap()).unwrap();
        let (database, relay) = (Database::new().await, Relay::start(Setup::default()).await);
        database.load(std::fs::read(saved).unwrap()).await;
        let clock = Clock::behind(Clock::default().now().since(time(&then["at"])));
        let (base, settings) = (text(&then["base"]), format!("{SETTINGS}public_url = {}", then["base"]));
        let world = World::on(database, clock, &settings, relay).await;
        let api = world.with_key(then.clone());
        for (path, answer) in then["answers"].as_object().unwrap() {
            assert_holds(&read(&api, path).await, answer, path);
        }

        let link = |name: &str| text(&then[name]).replace(base, &world.base);
        assert_eq!(world.follow(&link("click")).await, "https://example.com/story");
        assert_eq!(world.http.post(link("unsubscribe")).send().await.unwrap().status(), 200);
        api.patch("/accounts/1", json!({"url": world.relay.url()})).await;
        api.post("/sending/resume", json!({})).await;
        let invoice = world.relay.mail("buyer@example.org", "Receipt").await;
        let invoice = invoice.parsed();
        let file = invoice.attachments().next().unwrap();
        assert_eq!((file.attachment_name(), &*file.decoded()), (Some("a.bin"), &[0, 1, 2][..]));
        assert_counts(&api.closed(text(&then["waiting_issue"]), "sent").await, &[("sent", 1), ("skipped", 1)]);
        assert_has(&world.relay.mail("r2@example.org", "Second").await.html(), "Hello, Bo");
    }
}

#[tokio::test]
#[ignore = "writes to tests/stored"]
async fn store_this_release() {
    let mut world = World::with(SETTINGS, json!({})).await;
    let possessions = Possessions::of(&world).await;
    world.relay.on(At::Rcpt, Some("r3@example.org"), || "550 5.1.1 no such user".into());
    let newsletter = world.newsletter(0).await;
    world.import(&newsletter, "email,name,town\nr1@example.org,Åsa,Lund\nr2@example.org,Bo,\nr3@example.org,,").await;
    let markdown = "Hello, {{ first_name }}. [Read on](https://example.com/story)";
    let sent = world.draft(&newsletter, json!({"subject": "First", "markdown": markdown})).await;
    world.press(&sent, "send").await.ok();
    world.closed(&sent, "sent").await;
    world.relay.mail(OWNER, "").await;
    let copy = world.relay.mail("r1@example.org", "First").await;
    let click = copy.attributes("href").remove(0);
    world.follow(&click).await;
    let delivered = world.message(json!({"template": SECRET, "subject": null, "text_body": null})).await;
    world.wait(&delivered, "status", "sent").await;

    world.post("/sending/pause", json!({})).await;
    let file = json!([{"filename": "a.bin", "content": "AAEC"}]);
    let waiting = world.message(json!({"to": "buyer@example.org", "attachments": file})).await;
    let waiting_issue = world.draft(&newsletter, json!({"subject": "Second", "markdown": markdown})).await;
    world.press(&waiting_issue, "send").await.ok();
    until("the freeze", async || world.get(&waiting_issue).await["counts"]["waiting"] == 2).await;
    // A restart writes out what is only in memory.
    world.stop().await;
    world.start().await;

    let document = Answer::to(world.http.get(format!("{}/api/openapi.json", world.base))).await.ok();
    let routes = document["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods["get"].is_object());
    let routes = routes.map(|(route, _)| possessions.path(route.strip_prefix("/api/v1").unwrap()).0);
    let more = ["", "/report", "/recipients"].map(|part| format!("{sent}{part}"));
    let mut answers = serde_json::Map::new();
    for path in routes.chain(more).chain([delivered, waiting, format!("{newsletter}/subscribers")]) {
        if path != "/templates" && !LIVE.iter().any(|live| path.contains(live)) {
            answers.insert(path.clone(), read(&world, &path).await);
        }
    }
    let at = world.clock.now();
    world.stop().await;
    let then = json!({
        "at": at, "base": world.base, "key": world.key, "click": click, "unsubscribe": copy.unsubscribe_url(),
        "waiting_issue": waiting_issue, "answers": answers,
    });
    let release = releases().join(env!("CARGO_PKG_VERSION"));
    std::fs::create_dir_all(&release).unwrap();
    let (saved, answers) = files(&release);
    std::fs::write(saved, world.database.save()).unwrap();
    std::fs::write(answers, format!("{then:#}\n")).unwrap();
}
