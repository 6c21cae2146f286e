//! What the public sees, and what the publisher learns: sign-up, rehearsal, the report and the archive.

use reqwest::Method;

use crate::support::*;

const ANA: &str = "ana@example.org";

async fn page(world: &World, url: &str) -> Answer {
    Answer::to(world.http.get(url)).await
}

async fn submit(world: &World, url: &str, form: &str, client: &str) -> Answer {
    Answer::to(
        world
            .http
            .post(url)
            .header("x-forwarded-for", client)
            .header("accept-language", "fr, de;q=0.8")
            .body(form.to_string()),
    )
    .await
}

async fn home(world: &World, newsletter: &str) -> String {
    text(&world.get(&format!("{newsletter}/form")).await["url"]).into()
}

#[tokio::test]
async fn a_visitor_confirms_gets_a_welcome_series_and_stops_it_by_leaving() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    for (name, delay) in [("first", "0s"), ("second", "2d")] {
        world
            .post(
                "/templates",
                json!({"name": name, "subject": format!("{name} for {{{{ first_name }}}}"), "html": "Hi"}),
            )
            .await;
        world.post("/rules", json!({"event_type": "subscriber.confirmed", "template": name, "delay": delay})).await;
    }
    submit(&world, &home(&world, &newsletter).await, "email=ana%40example.org&name=Ana+BuyPills", "192.0.2.1")
        .await
        .ok();
    let mail = world.relay.mail(ANA, "Bitte bestätigen Sie").await;
    assert_lacks(&mail.raw(), "Pills");

    let link = &mail.attributes("href")[0];
    assert_has(text(&page(&world, link).await.ok()), "Ja, abonnieren");
    assert_eq!(world.get("/subscribers/1").await["status"], "pending");
    for _ in 0..2 {
        assert_has(text(&submit(&world, link, "", "192.0.2.2").await.ok()), "Sie sind angemeldet");
    }
    let welcome = world.relay.mail(ANA, "first for Ana").await;
    submit(&world, &welcome.unsubscribe_url(), "", "").await.ok();
    assert_eq!(submit(&world, link, "", "").await.status, 404, "an old link cannot bring her back");

    world.skip(seconds(2 * 24 * 3600));
    until("the second to be skipped", async || world.all("/messages?status=skipped").await.len() == 1).await;
    assert_eq!(world.relay.copies_to(ANA).len(), 2);
    let history = world.get("/subscribers/1/data").await["consents"].take();
    let steps: Vec<_> = history
        .as_array()
        .unwrap()
        .iter()
        .map(|step| format!("{} {}", text(&step["status"]), text(&step["via"])))
        .collect();
    assert_eq!(
        (steps, &history[1]["ip"]),
        (["pending form", "active link", "unsubscribed link"].map(String::from).to_vec(), &json!("192.0.2.2"))
    );
}

#[tokio::test]
async fn the_form_reveals_nobody_and_is_capped_for_each_address_and_client() {
    let world = World::new().await;
    let url = home(&world, &world.newsletter(1).await).await;
    let sign_up =
        async |who: &str, client: &str| submit(&world, &url, &format!("email={who}@example.org&name=X"), client).await;

    assert_eq!(
        text(&sign_up("r1", "192.0.2.1").await.ok()).replace("r1@", "r2@"),
        text(&sign_up("r2", "192.0.2.1").await.ok())
    );
    assert_eq!(world.get("/subscribers/1").await["name"], Value::Null);
    for _ in 0..6 {
        world.skip(seconds(61));
        sign_up("r2", "192.0.2.1").await.ok();
    }
    submit(&world, &url, "email=r3@example.org&website=spam", "192.0.2.1").await.ok();
    assert_eq!(world.all("/messages").await.len(), 3);

    for number in 0..20 {
        sign_up(&format!("n{number}"), "192.0.2.9").await.ok();
    }
    assert_eq!(sign_up("last", "192.0.2.9").await.status, 429);
    let wrong = submit(&world, &url, "email=%22%3E%3Cb%3E", "192.0.2.3").await;
    assert_eq!(wrong.status, 422);
    assert_has(text(&wrong.body), "value=\"&#34;&#62;&#60;b&#62;\"");
}

#[tokio::test]
async fn a_reader_changes_her_details_and_takes_back_a_slip() {
    let world = World::new().await;
    let url = world.copy("<p>Hi</p>").await.unsubscribe_url();
    let preferences = format!("{url}/preferences");
    assert_eq!(submit(&world, &preferences, "name=Ana&locale=cs", "").await.status, 303);
    assert_has(text(&submit(&world, &url, "", "").await.ok()), "Odběr je odhlášen");
    submit(&world, &preferences, "resubscribe=1", "").await;
    let reader = world.get("/subscribers/1").await;
    assert_eq!([&reader["name"], &reader["locale"], &reader["status"]], ["Ana", "cs", "active"]);
}

#[tokio::test]
async fn an_issue_is_rehearsed_as_any_reader_without_her_codes() {
    let world = World::new().await;
    let newsletter = world.newsletter(0).await;
    world.import(&newsletter, "email,name\nr1@example.org,Ana Lind").await;
    let upload = async |bytes: &'static [u8]| Answer::to(world.request(Method::POST, "/images").body(bytes)).await;
    upload(b"<svg onload=x>").await.invalid("body", "PNG");
    let image = upload(b"GIF89a-").await.ok()["url"].take();
    assert_eq!(page(&world, text(&image)).await.ok(), "GIF89a-");

    let markdown = format!("![]({}) [More](https://example.com/)", text(&image));
    let issue = world.draft(&newsletter, json!({"subject": "For {{ first_name | default('you') }}", "preheader": "<Soon> {{ name }}", "markdown": markdown})).await;
    assert_eq!(world.get(&format!("{issue}/preview")).await["subject"], "For you");
    world.post(&format!("{issue}/test"), json!({"to": "me@example.com", "subscriber_id": 1})).await;
    let copy = world.relay.mail("me@example.com", "[Test] For Ana").await;
    assert_has(&copy.html(), "mso-hide:all\">&lt;Soon&gt; Ana Lind</div>");
    assert_eq!(copy.attributes("href"), ["https://example.com/".into(), home(&world, &newsletter).await]);
    assert_eq!(world.get(&issue).await["status"], "draft");
}

#[tokio::test]
async fn the_report_counts_people_apart_from_machines_and_is_mailed_a_day_later() {
    let world = World::new().await;
    let html = ["a", "b", "c"].map(|page| format!("<a href=\"https://example.com/{page}\">x</a>")).concat();
    let csv = "email\nhead@example.org\nthrice@gmail.com\nburst@example.org\napple@icloud.com\nopener@example.org";
    let [head, thrice, burst, apple, opener] = &world.copies(csv, json!({"subject": "News", "html": html})).await[..]
    else {
        panic!()
    };
    let pixel = |copy: &Copy| copy.attributes("src").pop().unwrap();

    world.http.head(&head.attributes("href")[0]).send().await.unwrap();
    for _ in 0..3 {
        world.follow(&thrice.attributes("href")[1]).await;
    }
    let links = burst.attributes("href");
    futures_util::future::join_all(links[..3].iter().map(|link| world.follow(link))).await;
    world.http.get(pixel(apple)).header("user-agent", "Mozilla/5.0").send().await.unwrap();
    world.http.get(pixel(opener)).send().await.unwrap();
    for _ in 0..2 {
        world.http.post(opener.unsubscribe_url()).send().await.unwrap();
    }

    let report = world.get("/issues/1/report").await;
    assert_eq!(
        ["opens", "clicks", "unsubscribes", "machine_opens", "machine_clicks"].map(|figure| &report[figure]),
        [2, 1, 1, 1, 1]
    );
    assert_eq!(
        report["links"][0],
        json!({"number": 2, "url": "https://example.com/b", "clicks": 1, "total_clicks": 3, "machine_clicks": 1})
    );
    assert_eq!(report["providers"][1], json!({"provider": "Gmail", "sent": 1, "failed": 0, "opens": 1, "clicks": 1}));
    assert_eq!(world.recipient("/issues/1", "thrice@gmail.com").await["clicked"], json!([2]));

    // The reader behind the scanner comes later.
    world.skip(seconds(3600));
    world.follow(&links[0]).await;
    world.skip(seconds(23 * 3600));
    let mail = world.relay.mail(OWNER, "Report: News").await.text();
    for line in ["Opened: 3 (60%)", "Clicked: 2 (40%)", "Unsubscribed: 1", "https://example.com/b 1"] {
        assert_has(&mail, line);
    }
}

#[tokio::test]
async fn tracking_can_be_switched_off() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    world.patch(&newsletter, json!({"tracking": false})).await;
    world.closed(&world.send(&newsletter).await, "sent").await;
    let copy = world.relay.copies().remove(0);
    assert_eq!(
        (copy.attributes("href"), copy.attributes("src")),
        (vec!["https://example.com/more".into(), copy.unsubscribe_url()], vec![])
    );
}

#[tokio::test]
async fn the_archive_has_only_public_issues_and_nothing_of_any_reader() {
    let world = World::new().await;
    let newsletter = world.newsletter(1).await;
    let content = json!({"subject": "Tea & <cake> for {{ name | default('you') }}", "markdown": "[Me](https://example.com/?e={{ email }})"});
    let everyone =
        world.post(&format!("{newsletter}/segments"), json!({"name": "All", "filter": {}})).await["id"].take();
    for content in [content.clone(), merged(content.clone(), json!({"segments": {"include": [everyone]}}))] {
        let issue = world.draft(&newsletter, content).await;
        world.press(&issue, "send").await.ok();
        world.closed(&issue, "sent").await;
    }
    world.draft(&newsletter, content).await;
    let url = home(&world, &newsletter).await;
    let status = async |end: &str| page(&world, &format!("{url}/{end}")).await.status;
    assert_eq!(status("1").await, 404);

    world.patch(&newsletter, json!({"archive": true})).await;
    assert_eq!([status("2").await, status("3").await, status("2/card.png").await], [404; 3]);
    let html = page(&world, &format!("{url}/1")).await.ok();
    assert_has(text(&html), &format!("<meta property=\"og:image\" content=\"{url}/1/card.png\">"));
    assert_has(text(&html), "href=\"https://example.com/?e=\"");
    assert!(["/u/", "/c/", "/o/", "r1"].iter().all(|part| !text(&html).contains(part)));
    let feed = page(&world, &format!("{url}/feed.xml")).await.ok();
    assert_eq!(text(&feed).matches("<title>Tea &#38; &#60;cake&#62; for you</title>").count(), 1);

    let card = world.http.get(format!("{url}/1/card.png")).send().await.unwrap().bytes().await.unwrap();
    assert_eq!(
        (&card[1..4], &card[16..24]),
        (&b"PNG"[..], &[1200_u32.to_be_bytes(), 630_u32.to_be_bytes()].concat()[..])
    );
}

#[tokio::test]
async fn pasted_forms_links_and_feeds_outlive_a_change_of_slug() {
    let world = World::new().await;
    let (newsletter, other) = (world.newsletter(1).await, world.newsletter(0).await);
    world.patch(&newsletter, json!({"slug": "first", "archive": true})).await;
    world.closed(&world.send(&newsletter).await, "sent").await;
    let visit = async |path: &str| Answer::to(world.http.get(format!("{}/n/{path}", world.base))).await.ok();
    let feed_ids = async || -> Vec<String> {
        let feed = visit("first/feed.xml").await;
        text(&feed).split("<id>").skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
    };
    let before = feed_ids().await;
    for slug in ["second", "third"] {
        world.patch(&newsletter, json!({"slug": slug})).await;
    }

    assert_has(text(&visit("first/1").await), "/n/third/1");
    assert_has(text(&visit("second").await), "The Weekly");
    assert_eq!((before.len(), feed_ids().await), (2, before));
    Answer::to(world.http.post(format!("{}/n/first", world.base)).body("email=new%40example.org")).await.ok();
    assert_eq!(world.all(&format!("{newsletter}/subscribers?status=pending")).await[0]["email"], "new@example.org");
    world.try_patch(&other, json!({"slug": "first"})).await.invalid("slug", "is taken");
    assert_eq!(world.patch(&newsletter, json!({"slug": "first"})).await["slug"], "first");
}
