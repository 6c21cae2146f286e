//! Forms: what they do when they are taken, and what they keep when they are not.

use super::browser::{Browser, Seen};
use crate::support::*;

/// The tag of the one control that is marked as wrong.
fn marked(seen: &Seen) -> String {
    let tags: Vec<_> = seen.html.split('<').filter(|tag| tag.contains("aria-invalid")).collect();
    assert_eq!(tags.len(), 1, "{tags:?} in {}", seen.text());
    tags[0].into()
}

#[tokio::test]
async fn a_refused_form_keeps_what_was_typed_and_marks_the_field() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let compose = async |to: &str, at: &str| {
        let text = "First line\r\n</textarea> second";
        let fields = [
            ("from", SENDER),
            ("to:list", to),
            ("subject", "\"Hi\""),
            ("text_body", text),
            ("layout:bool", "false"),
            ("layout:bool", "true"),
        ];
        browser
            .submit(
                "/messages/new",
                "/messages",
                &[&fields[..], &[("_zone", "Europe/Berlin"), ("send_earliest_at:time", at)]].concat(),
            )
            .await
    };
    let seen = compose("r1@example.org, nobody", "").await.says(422, "\"nobody\" is not an e-mail address");
    assert_has(&marked(&seen), "value=\"r1@example.org, nobody\"");
    assert_has(&seen.text(), "First line </textarea> second");
    assert_has(&seen.html, "value=\"&#34;Hi&#34;\"");
    assert_has(
        &marked(&compose("r1@example.org", "2999-03-31T02:30").await.says(422, "clocks go forward")),
        "send_earliest_at",
    );
    assert_has(&marked(&compose("", "").await), "name=\"to:list\"");
    assert!(world.all("/messages").await.is_empty());

    let seen = compose("\"Lind, Ana\" <r1@example.org>, r2@example.org", "2999-01-01T09:00")
        .await
        .says(200, "Made by owner@example.com");
    let message = world.get(&seen.path).await;
    assert_eq!((&message["source"], &message["from_member_id"]), (&json!("admin"), &json!(1)));
    assert_eq!(
        (message["to"].as_array().unwrap().len(), text(&message["send_earliest_at"])),
        (2, "2999-01-01T08:00:00.000Z")
    );
    browser.submit(&seen.path, &format!("{}/cancel", seen.path), &[]).await.says(200, "Cancelled");
    assert_has(&marked(&browser.get("/messages?to=nobody").await), "value=\"nobody\"");
}

#[tokio::test]
async fn odd_forms_are_refused_and_never_break_the_server() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let deep = "a.".repeat(5000);
    for name in [
        "a[999999999]",
        "name.x",
        "name[0]",
        "a[",
        "]",
        ":json",
        &deep,
        "from:number",
        "from:time",
        "from:day",
        "é.ö:ids",
    ] {
        let seen = browser.submit("/newsletters", "/newsletters", &[("name", "N"), (name, "é\0{")]).await;
        assert!([400, 422].contains(&seen.status), "{name}: {}", seen.text());
    }
    assert_eq!(browser.submit("/\r\nx: y", "/keys/1/revoke", &[]).await.path, "");
    for path in ["/messages?cursor=x&status=é", "/search?q=%00", "/search", "?span=%ff", "/audit?cursor=-5"] {
        assert_eq!(browser.get(path).await.status, 200, "{path}");
    }
    browser.get("/issues/x").await.says(404, "no such page");
}

#[tokio::test]
async fn a_dry_run_is_mapped_and_then_imported_without_a_second_upload() {
    let world = World::new().await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(0).await);
    let file =
        "Work,Home,Wer\na@example.org,b@example.org,Ana\nbroken,c@example.org,Bo\nd@example.org,e@example.org,Di\n";
    browser.send(browser.request(reqwest::Method::POST, &format!("{newsletter}/imports")).body(file)).await;
    assert_has(&browser.wait_for("/imports/1", "all hold addresses").await.text(), "Ana · Bo · Di");

    let run = async |dry| {
        let fields = [
            ("_column0", "email"),
            ("_column1", "ignore"),
            ("_column2", "name"),
            ("tag", "fair"),
            ("dry_run:bool", dry),
        ];
        browser.submit("/imports/1", "/imports/1", &fields).await
    };
    run("true").await;
    assert_has(&browser.wait_for("/imports/1", "what would happen New 2").await.text(), "Rejected 1");
    assert!(world.all(&format!("{newsletter}/subscribers")).await.is_empty());
    run("false").await;
    browser.wait_for("/imports/1", "The import is done New 2").await;
    let first = &world.get("/subscribers/1").await;
    assert_eq!((&first["name"], &first["tags"], &first["fields"]), (&json!("Ana"), &json!(["fair"]), &json!({})));
    assert_has(&browser.get("/imports/1/rejected.csv").await.html, "broken");
    run("false").await.says(409, "upload the file anew");
}

#[tokio::test]
async fn readers_are_found_counted_and_changed_by_the_same_filter() {
    let world = World::new().await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(60).await);
    world.patch("/subscribers/7", json!({"fields": {"score": 12, "town": "Brno"}})).await;
    browser
        .submit("/readers/7", "/readers/7", &[("name", "Ana"), ("fields.score", "12"), ("fields.town", "")])
        .await
        .says(200, "is saved");
    assert_eq!(world.get("/subscribers/7").await["fields"], json!({"score": 12}));

    let readers = format!("{newsletter}/readers");
    assert_has(&browser.wait_for(&readers, "r50@").await.html, "cursor=50");
    assert_lacks(&browser.wait_for(&format!("{readers}?cursor=50"), "r51@").await.text(), "r50@");
    browser
        .submit(&readers, &format!("{readers}/change"), &[("_filter", "q=r1"), ("add_tags:list", "one")])
        .await
        .says(200, "11 readers");
    assert_eq!(browser.get(&format!("{readers}.csv?tag=one")).await.html.lines().count(), 12);

    let (count, new) = (format!("{newsletter}/segments/count"), format!("{newsletter}/segments"));
    assert_eq!(browser.call(&count, &[("filter.no_tags:list", "one, two")]).await.json()["count"], "49");
    let tests = [
        ("name", "Keen"),
        ("filter.fields[0].field", ""),
        ("filter.fields[1].field", "score"),
        ("filter.fields[1].op", "above"),
        ("filter.fields[1].value:number", "9"),
    ];
    assert_eq!(browser.call(&count, &tests).await.json()["count"], "1");
    browser.submit(&format!("{new}/new"), &new, &tests).await;
    browser.wait_for(&new, "Keen 1").await;
}

#[tokio::test]
async fn a_template_is_previewed_as_typed_and_an_old_version_can_come_back() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let draft = |html| {
        [("name", "a/b"), ("locale", "de"), ("kind", "marketing"), ("subject", "Für {{ user.name }}"), ("html", html)]
    };
    let shown = browser.call("/templates/preview", &draft("Hallo")).await.json();
    assert_eq!(shown["subject"], "Für [user.name]");
    assert_has(text(&shown["html"]), "lang=\"de\"");
    assert_has(text(&browser.call("/templates/preview", &draft("{% if")).await.json()["fault"]), "line 1");
    assert_has(&marked(&browser.submit("/templates/edit", "/templates", &draft("{% if")).await), "{% if");
    for html in ["Erste Fassung", "Zweite Fassung"] {
        browser.submit("/templates/edit", "/templates", &draft(html)).await.says(200, html);
    }
    browser.get("/templates/edit?name=a/b&locale=de&version=1").await.says(200, "Erste Fassung");

    for head in world.all("/templates").await.iter().filter(|head| head["version"] == 0) {
        let (name, locale) = (text(&head["name"]), text(&head["locale"]));
        let page = browser.get(&format!("/templates/edit?name={name}&locale={locale}")).await.html;
        let data = htmlize::unescape(page.split_once("name=\"_data\"").unwrap().1.split(['>', '<']).nth(1).unwrap());
        world
            .post("/previews", json!({"template": name, "locale": locale, "data": data.parse::<Value>().unwrap()}))
            .await;
    }
}

#[tokio::test]
async fn a_new_key_is_shown_once_and_works_until_it_is_revoked() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let key = browser.submit("/keys", "/keys", &[("name", "Shop"), ("scope", "send")]).await.revealed();
    assert_lacks(&browser.get("/keys").await.html, &key);
    let shop = world.with_key(json!({"key": key}));
    shop.message(json!({})).await;
    browser.submit("/keys", "/keys/2/revoke", &[]).await.says(200, "Revoked");
    assert_eq!(shop.try_post("/messages", receipt(json!({}))).await.status, 401);
    browser.get("/audit").await.says(200, "Key: revoke No. 2 owner@example.com");
}

#[tokio::test]
async fn an_upload_that_stalls_is_given_up_after_the_client_timeout() {
    let world = World::with("client_timeout = '2s'", json!({})).await;
    let (browser, newsletter) = (Browser::operator(&world).await, world.newsletter(0).await);
    let silence = reqwest::Body::wrap_stream(futures_util::stream::pending::<std::io::Result<Vec<u8>>>());
    let upload = browser.request(reqwest::Method::POST, &format!("{newsletter}/imports")).header("x-script", "1");
    // Without the setting it would be waited for half a minute.
    Answer::to(upload.body(silence).timeout(seconds(20))).await.refused(400, "stopped arriving");
}
