//! A client that keeps cookies and follows redirects, as a browser does.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};

use crate::support::*;

pub const PASSWORD: &str = "correct horse battery";

pub struct Browser {
    api: Api,
    cookies: Mutex<BTreeMap<String, String>>,
}

#[derive(Debug)]
pub struct Seen {
    pub status: u16,
    /// Where it ended up, without `/admin`.
    pub path: String,
    pub html: String,
    /// Each `Set-Cookie` on the way.
    pub cookies: Vec<String>,
}

impl Seen {
    /// What a person reads on the page.
    pub fn text(&self) -> String {
        let bare = regex::Regex::new("<[^>]*>").unwrap().replace_all(&self.html, " ").into_owned();
        htmlize::unescape(bare).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(self, status: u16, words: &str) -> Self {
        assert_has(&self.text(), words);
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    /// What the page shows only once.
    pub fn revealed(&self) -> String {
        let start =
            self.html.split_once("class=\"reveal").unwrap_or_else(|| panic!("nothing is revealed: {}", self.text())).1;
        start.split_once("<pre>").unwrap().1.split_once("</pre>").unwrap().0.into()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.html).unwrap()
    }
}

/// The path of a link into the admin, wherever in `text` it is.
pub fn link_in(text: &str) -> String {
    regex::Regex::new("/link/[0-9a-f]{40}")
        .unwrap()
        .find(text)
        .unwrap_or_else(|| panic!("no link in {text}"))
        .as_str()
        .into()
}

impl Browser {
    pub fn new(base: &str) -> Self {
        Self { api: Api::new(base.into(), String::new()), cookies: Mutex::default() }
    }

    pub async fn enter(link: &str) -> Self {
        let browser = Self::new(link.split("/admin").next().unwrap());
        assert_eq!(browser.get(&link_in(link)).await.path, "");
        browser
    }

    /// The world's operator, who follows the link that the server prints.
    pub async fn operator(world: &World) -> Self {
        Self::join(world, &world.first_step().await.unwrap()).await
    }

    pub async fn join(world: &World, link: &str) -> Self {
        let browser = Self::new(&world.base);
        browser.submit(&link_in(link), &link_in(link), &[("password", PASSWORD)]).await.says(200, "Overview");
        browser
    }

    /// Invites someone to this browser's organisation, who joins.
    pub async fn member(&self, world: &World, email: &str, role: &str) -> Self {
        Self::join(world, &self.submit("/members", "/members", &[("email", email), ("role", role)]).await.revealed())
            .await
    }

    /// The owner of a new organisation.
    pub async fn tenant(&self, world: &World, name: &str) -> Self {
        let new = [("name", name), ("owner", &format!("owner@{name}.example"))];
        Self::join(world, &self.submit("/organisations", "/organisations", &new).await.revealed()).await
    }

    pub async fn sign_in(&self, email: &str, password: &str) -> Seen {
        self.submit("/sign-in", "/sign-in", &[("email", email), ("password", password)]).await
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let cookies: Vec<_> = self.cookies.lock().iter().map(|(name, value)| format!("{name}={value}")).collect();
        self.api.http.request(method, format!("{}/admin{path}", self.api.base)).header("cookie", cookies.join("; "))
    }

    pub fn posting(&self, action: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let request = self.request(Method::POST, action).header("content-type", "application/x-www-form-urlencoded");
        request.body(serde_urlencoded::to_string(fields).unwrap())
    }

    pub async fn send(&self, mut request: RequestBuilder) -> Seen {
        let mut cookies = Vec::new();
        loop {
            let response = request.send().await.unwrap();
            for cookie in response.headers().get_all("set-cookie").iter().map(|cookie| cookie.to_str().unwrap()) {
                let (name, value) = cookie.split(';').next().unwrap().split_once('=').unwrap();
                self.cookies.lock().insert(name.into(), value.into());
                cookies.push(cookie.into());
            }
            self.cookies.lock().retain(|_, value| !value.is_empty());
            let Some(next) = response.headers().get("location") else {
                let (status, path) = (response.status().as_u16(), response.url().path().replacen("/admin", "", 1));
                return Seen { status, path, html: response.text().await.unwrap(), cookies };
            };
            request = self.request(Method::GET, next.to_str().unwrap().strip_prefix("/admin").unwrap());
        }
    }

    pub async fn get(&self, path: &str) -> Seen {
        self.send(self.request(Method::GET, path)).await
    }

    /// Sends a form that is on `page`.
    pub async fn submit(&self, page: &str, action: &str, fields: &[(&str, &str)]) -> Seen {
        self.send(self.posting(action, &[&[("_page", format!("/admin{page}").as_str())], fields].concat())).await
    }

    /// Posts as the admin's scripts do.
    pub async fn call(&self, action: &str, fields: &[(&str, &str)]) -> Seen {
        self.send(self.posting(action, fields).header("x-script", "1")).await
    }

    /// Asks for a page until it says this, since on a busy machine its figures may come a moment later.
    pub async fn wait_for(&self, path: &str, words: &str) -> Seen {
        let mut last = String::new();
        let what = format!("{path} to say {words:?}");
        eventually(&what, async || {
            let seen = self.get(path).await;
            if std::mem::replace(&mut last, seen.text()) != seen.text() {
                println!("{last}");
            }
            last.contains(words).then_some(seen)
        })
        .await
    }
}
