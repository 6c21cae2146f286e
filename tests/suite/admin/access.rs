//! Every route, for everyone who should not get through it.

use std::collections::BTreeMap;

use regex::Regex;

use super::browser::{Browser, Seen};
use crate::support::*;

/// In each of the first organisation's names and words. It would be markup if it were not escaped.
const MARK: &str = "<b>zebra</b>";
const PUBLIC: [&str; 6] = ["/sign-in", "/code", "/forgot", "/link/{secret}", "/assets/{version}/{name}", "/frame"];
/// Posts that change nothing.
const LOOKING: [&str; 3] = ["/issues/{id}/preview", "/templates/preview", "/newsletters/{id}/segments/count"];
const NOT_FOR_VIEWERS: [&str; 7] = [
    "/messages/new",
    "/newsletters/{id}/segments/new",
    "/keys",
    "/webhooks",
    "/webhooks/{id}",
    "/accounts/new",
    "/accounts/{id}/connection",
];

struct Route {
    pattern: String,
    is_post: bool,
}

impl Route {
    fn is_for_operators(&self) -> bool {
        self.pattern.starts_with("/organisations") || self.pattern.starts_with("/health")
    }

    fn is_personal(&self) -> bool {
        self.pattern == "/me" || self.pattern.starts_with("/me/")
    }
}

/// Read from the source, so that a new route is walked without anyone having to think of it.
fn routes() -> Vec<Route> {
    let files =
        std::fs::read_dir("src/http/admin").unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let source: String = files.collect();
    let route = Regex::new(r#"\.route\("([^"]+)", (get\(\w+\))?\.?(post\(\w+\))?\)"#).unwrap();
    assert_eq!(
        route.find_iter(&source).count(),
        source.matches(".route(").count(),
        "a route is written in another way"
    );
    let each = route.captures_iter(&source).flat_map(|found| {
        let methods = [(2, false), (3, true)].into_iter().filter(|(group, _)| found.get(*group).is_some());
        methods.map(|(_, is_post)| Route { pattern: found[1].into(), is_post }).collect::<Vec<_>>()
    });
    each.filter(|route| !PUBLIC.contains(&route.pattern.as_str())).collect()
}

/// An organisation that has one of everything, each with the id 1.
struct Furnished {
    world: World,
    operator: Browser,
    message: String,
}

impl Furnished {
    async fn new() -> Self {
        let world = World::with("", json!({"name": MARK})).await;
        let operator = Browser::operator(&world).await;
        world.patch("/organisation", json!({"name": MARK, "postal_address": MARK})).await;
        world.post("/newsletters", json!({"name": MARK, "from": SENDER, "description": MARK})).await;
        let file =
            format!("email,name,tags,{MARK}\nr1@example.org,{MARK},{MARK},{MARK}\nr2@example.org,,,\n{MARK},,,\n");
        world.import("/newsletters/1", file).await;
        world.post("/newsletters/1/segments", json!({"name": MARK, "filter": {"any_tags": [MARK]}})).await;
        world.relay.on(At::Rcpt, Some("r1@example.org"), || format!("550 5.7.1 {MARK}").as_str().into());
        for _ in 0..2 {
            world.draft("/newsletters/1", json!({"subject": MARK, "markdown": "Hello"})).await;
        }
        world.press("/issues/1", "send").await.ok();
        world.closed("/issues/1", "sent").await;
        let message = world.message(json!({"subject": MARK, "tag": MARK, "metadata": {MARK: MARK}})).await;
        world.wait(&message, "status", "sending-error").await;
        world.post("/templates", json!({"name": MARK, "subject": MARK, "html": format!("</textarea>{MARK}")})).await;
        world.post("/rules", json!({"event_type": MARK, "template": MARK})).await;
        world.post("/keys", json!({"scope": "send", "name": MARK})).await;
        world.post("/suppressions", json!({"email": "r1@example.org", "evidence": MARK})).await;
        world.post("/organisations/1/domains", json!({"name": "zebra.example"})).await;
        world.post("/webhooks", json!({"url": format!("{}/zebra", world.base), "enabled": false})).await;
        Self { world, operator, message }
    }

    /// Goes to each of a route's paths, and posts a form that it could take.
    async fn walk(&self, browser: &Browser, route: &Route) -> Vec<Seen> {
        let message = self.message.trim_start_matches("/messages/");
        let ids = match route.pattern.split('/').nth(1) {
            Some("messages") => vec![message],
            Some("issues") if route.pattern.contains("{id}") => vec!["1", "2"],
            _ => vec!["1"],
        };
        let query = match route.pattern.as_str() {
            "/search" => "?q=r1@example.org",
            _ => "",
        };
        let mut seen = Vec::new();
        for path in ids.iter().map(|id| route.pattern.replace("{id}", id) + query) {
            let path = path.trim_end_matches('/');
            seen.push(if route.is_post {
                browser.send(browser.posting(path, &form(route))).await
            } else {
                browser.get(path).await
            });
        }
        seen
    }

    async fn trail(&self) -> Vec<Value> {
        self.world.all("/audit").await
    }
}

/// Valid, so that a refusal is about the right to act and not about the form.
fn form(route: &Route) -> Vec<(&'static str, &'static str)> {
    let draft = vec![
        ("subject", "S"),
        ("preheader:verbatim", ""),
        ("is_html:bool", "false"),
        ("source", "x"),
        ("revision:number", "1"),
    ];
    let forms = BTreeMap::from([
        ("/issues/{id}/draft", draft.clone()),
        ("/issues/{id}/preview", draft),
        ("/issues/{id}/test", vec![("to", "a@example.org")]),
        ("/issues/{id}/send", vec![("revision:number", "1")]),
        ("/issues/{id}/schedule", vec![("revision:number", "1"), ("at", "2999-01-01T09:00"), ("time_zone", "UTC")]),
        ("/issues/{id}/retry", vec![("readers", "failed")]),
        ("/accounts/{id}/connection", vec![("provider", "url"), ("url", "smtp://127.0.0.1:1")]),
        ("/members/{id}", vec![("role", "viewer")]),
        ("/newsletters/{id}/readers", vec![("email", "a@example.org")]),
        ("/newsletters/{id}/segments", vec![("name", "S"), ("filter.any_tags:list", "")]),
        ("/newsletters/{id}/segments/count", vec![("filter.any_tags:list", "")]),
        ("/segments/{id}", vec![("name", "S"), ("filter.any_tags:list", "")]),
        ("/rules/{id}", vec![("event_type", "e"), ("template", "order_status")]),
    ]);
    forms.get(route.pattern.as_str()).cloned().unwrap_or_default()
}

#[tokio::test]
async fn every_page_opens_for_its_operator_and_keeps_what_users_wrote_as_text() {
    let here = Furnished::new().await;
    let mut marked = 0;
    for route in routes().iter().filter(|route| !route.is_post) {
        for seen in here.walk(&here.operator, route).await {
            assert_eq!(seen.status, 200, "{}: {}", route.pattern, seen.text());
            if seen.html.contains("<!DOCTYPE html>\n<html lang=\"en\">\n<head>") {
                assert_lacks(&seen.html, MARK);
                marked += seen.text().matches(MARK).count();
            }
        }
    }
    assert!(marked > 60, "the mark was shown only {marked} times");
    assert_lacks(&here.operator.get("/templates/edit?name=%3Cb%3Ezebra%3C/b%3E").await.says(200, MARK).html, MARK);
}

#[tokio::test]
async fn every_route_sends_a_stranger_to_sign_in() {
    let here = Furnished::new().await;
    let (stranger, before) = (Browser::new(&here.world.base), here.trail().await);
    assert!(routes().len() > 80);
    for route in routes() {
        for seen in here.walk(&stranger, &route).await {
            assert_eq!(seen.path, "/sign-in", "{}", route.pattern);
            assert_lacks(&seen.html, "zebra");
        }
    }
    assert_eq!(here.trail().await, before);
}

#[tokio::test]
async fn a_viewer_sees_the_pages_and_changes_nothing() {
    let here = Furnished::new().await;
    let viewer = here.operator.member(&here.world, "viewer@example.com", "viewer").await;
    let before = here.trail().await;
    let action = Regex::new(r#"(?s)<form [^>]*action="/admin([^"]*)" method="post".*?</form>"#).unwrap();
    for route in routes().iter().filter(|route| !route.is_personal()) {
        let pattern = route.pattern.as_str();
        let may = if route.is_post {
            LOOKING.contains(&pattern)
        } else {
            !NOT_FOR_VIEWERS.contains(&pattern) && !route.is_for_operators()
        };
        for seen in here.walk(&viewer, route).await {
            assert_eq!(seen.status, if may { 200 } else { 403 }, "{pattern}: {}", seen.text());
            for form in action.captures_iter(&seen.html).filter(|form| !form[1].starts_with("/me/")) {
                assert!(
                    !form[0].contains("<button") || form[0].contains("id=\"conflict\""),
                    "{pattern} offers {}",
                    &form[1]
                );
            }
        }
    }
    assert_eq!(here.trail().await, before);
}

#[tokio::test]
async fn the_owner_of_another_organisation_finds_nothing_of_this_one() {
    let here = Furnished::new().await;
    let rival = here.operator.tenant(&here.world, "rival").await;
    let before = here.trail().await;
    for route in routes().iter().filter(|route| route.pattern != "/me/sign-out") {
        for seen in here.walk(&rival, route).await {
            assert_lacks(&seen.html, "zebra");
            match route.pattern.contains("{id}") {
                _ if route.is_for_operators() => assert_eq!(seen.status, 403, "{}", route.pattern),
                true => assert_eq!(seen.status, 404, "{}: {}", route.pattern, seen.text()),
                false => assert!(seen.status < 500 && seen.path != "/sign-in", "{}: {}", route.pattern, seen.text()),
            }
        }
    }
    assert_eq!(here.trail().await, before);
}

#[tokio::test]
async fn no_form_is_taken_from_another_site() {
    let world = World::new().await;
    let browser = Browser::operator(&world).await;
    let posts = routes().into_iter().filter(|route| route.is_post).map(|route| route.pattern.replace("{id}", "1"));
    for path in posts.chain(["/sign-in".into()]) {
        for (name, value) in
            [("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site"), ("origin", "https://elsewhere.example")]
        {
            let request = browser.posting(&path, &[("_page", "/admin/keys"), ("name", "planted")]).header(name, value);
            assert_lacks(&browser.send(request).await.says(403, "another site").html, "planted");
        }
    }
    let policy = async |path| {
        let response = browser.request(reqwest::Method::GET, path).send().await.unwrap();
        response.headers()["content-security-policy"].to_str().unwrap().to_string()
    };
    assert_has(&policy("/keys").await, "frame-ancestors 'none'");
    assert_lacks(&policy("/keys").await, "unsafe");
    assert!(policy("/frame").await.starts_with("sandbox"));
    assert_lacks(&policy("/frame").await, "allow-scripts");
}
