//! The links in a reader's copy: where they lead, and what following them does.

use crate::support::*;

#[tokio::test]
async fn a_target_is_decoded_once_by_the_rules_for_attributes() {
    let world = World::new().await;
    let copy = world.copy(r#"<a href="https://example.com/r?u=7&amp;k&#x3D;a%2Bb&copy=2">go</a> <a href=" https://example.com/ü ö ">x</a>"#).await;
    let links = copy.attributes("href");
    assert_eq!(world.follow(&links[0]).await, "https://example.com/r?u=7&k=a%2Bb&copy=2");
    assert_eq!(world.follow(&links[1]).await, "https://example.com/%C3%BC%20%C3%B6");
}

#[tokio::test]
async fn only_web_links_are_tracked() {
    let world = World::new().await;
    let hrefs = ["mailto:desk@example.com?subject=Hi", "tel:+15555550100", "#part2", "HTTPS://example.com/a"];
    let links = world.copy(&hrefs.map(|href| format!("<a href=\"{href}\">x</a>")).concat()).await.attributes("href");
    assert_eq!(links[..3], hrefs[..3]);
    assert_eq!(world.follow(&links[3]).await, "HTTPS://example.com/a");
}

#[tokio::test]
async fn merge_tags_in_a_target_are_filled_for_the_reader_who_clicks() {
    let world = World::new().await;
    let html = r#"<a href="https://example.com/me?e={{email}}">me</a> <a href="{{unsubscribe_url}}">leave</a> <a href="https://{{name}}.example.com/">own</a>"#;
    let copies = world
        .copies("email,name\na+x@example.com,a/b\nb@example.com,b", json!({"subject": "News", "html": html}))
        .await;

    for (copy, encoded, host) in [(&copies[0], "a%2Bx%40example.com", "a%2Fb"), (&copies[1], "b%40example.com", "b")] {
        let links = copy.attributes("href");
        assert_eq!(world.follow(&links[0]).await, format!("https://example.com/me?e={encoded}"));
        assert_eq!(links[1..], [copy.unsubscribe_url(), format!("https://{host}.example.com/")]);
    }
    assert_ne!(copies[0].unsubscribe_url(), copies[1].unsubscribe_url());
}

#[tokio::test]
async fn a_button_and_its_outlook_twin_are_one_link() {
    let world = World::new().await;
    let button = |href: &str| {
        format!(
            r#"<!--[if mso]><v:roundrect href="{href}" arcSize='10%'>Buy</v:roundrect><![endif]--><a href="{href}">Buy</a>"#
        )
    };
    let copy = world.copy(&format!("<p>Sale</p>{}", button("https://example.com/buy"))).await;

    let link = &copy.attributes("href")[0];
    assert_has(&copy.html(), &button(link));
    assert_eq!(world.follow(link).await, "https://example.com/buy");
}

#[tokio::test]
async fn a_code_cannot_be_forged_or_used_for_another_purpose() {
    let world = World::new().await;
    let copy = world.copy(r#"<a href="https://example.com/">x</a>"#).await;
    let link = &copy.attributes("href")[0];
    let code = link.rsplit('/').nth(1).unwrap();
    let status = async |request: reqwest::RequestBuilder| request.send().await.unwrap().status();

    assert_eq!(status(world.http.get(link.replace("/1-1-", "/1-2-"))).await, 404);
    assert_eq!(status(world.http.get(format!("{}/c/{code}/2", world.base))).await, 404);
    assert_eq!(status(world.http.post(format!("{}/u/{code}", world.base))).await, 404);
    let pixel = world.http.get(copy.attributes("src").pop().unwrap()).send().await.unwrap();
    assert_eq!(pixel.headers()["content-type"], "image/gif");
}

#[tokio::test]
async fn a_scanner_cannot_unsubscribe_and_one_click_does() {
    let world = World::new().await;
    let url = world.copy("<p>Hello</p>").await.unsubscribe_url();
    let status = async || world.get("/newsletters/1/subscribers").await["data"][0]["status"].take();

    assert_eq!(world.http.head(&url).send().await.unwrap().status(), 200);
    assert_has(&world.http.get(&url).send().await.unwrap().text().await.unwrap(), "<form method=\"post\">");
    assert_eq!(status().await, "active");

    let multipart = "--b\r\nContent-Disposition: form-data; name=\"List-Unsubscribe\"\r\n\r\nOne-Click\r\n--b--\r\n";
    for (kind, body) in [
        ("multipart/form-data; boundary=b", multipart),
        ("application/x-www-form-urlencoded", "List-Unsubscribe=One-Click"),
    ] {
        let response = world.http.post(&url).header("content-type", kind).body(body).send().await.unwrap();
        assert_eq!(response.status(), 200);
        assert_eq!(status().await, "unsubscribed");
    }
    assert_counts(&world.closed(&world.send("/newsletters/1").await, "sent").await, &[]);
}
