//! A client of the API, with the steps that most tests start from.

use reqwest::{Method, RequestBuilder};

use super::{SENDER, Value, assert_has, eventually, json, merged, readers, receipt, text};

#[derive(Clone)]
pub struct Api {
    pub base: String,
    pub key: String,
    pub http: reqwest::Client,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let bytes = response.bytes().await.unwrap();
        Self { status, body: serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()) }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.body
    }

    /// Checks that this is a problem with that status, whose detail has those words.
    #[track_caller]
    pub fn refused(self, status: u16, words: &str) -> Value {
        assert_eq!((self.status, &self.body["status"]), (status, &json!(status)), "{self:?}");
        assert_has(text(&self.body["detail"]), words);
        self.body
    }

    #[track_caller]
    pub fn invalid(self, field: &str, words: &str) {
        assert_eq!(self.refused(422, words)["field"], field);
    }
}

impl Api {
    pub fn new(base: String, key: String) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .user_agent("Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0")
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none());
        Self { base, key, http: http.build().unwrap() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v1{path}", self.base)).bearer_auth(&self.key)
    }

    pub async fn try_get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, path)).await
    }

    pub async fn try_post(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn try_patch(&self, path: &str, body: Value) -> Answer {
        Answer::to(self.request(Method::PATCH, path).json(&body)).await
    }

    pub async fn try_delete(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::DELETE, path)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.try_get(path).await.ok()
    }

    pub async fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).await.ok()
    }

    pub async fn patch(&self, path: &str, body: Value) -> Value {
        self.try_patch(path, body).await.ok()
    }

    /// Every entry of a list, over all its pages.
    pub async fn all(&self, path: &str) -> Vec<Value> {
        let first = format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' });
        let (mut entries, mut page) = (Vec::new(), self.get(&first).await);
        loop {
            entries.append(page["data"].as_array_mut().unwrap());
            let Some(cursor) = page["next"].as_str() else { return entries };
            page = self.get(&format!("{first}&cursor={cursor}")).await;
        }
    }

    /// Asks for `path` until its `field` has `value`.
    pub async fn wait(&self, path: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let what = format!("{field} of {path} to be {value}");
        eventually(&what, async || {
            Some(self.get(path).await).filter(|found| found.pointer(&format!("/{field}")) == Some(&value))
        })
        .await
    }

    /// Makes something in `collection`, and returns its path under `home`.
    async fn make(&self, collection: &str, home: &str, body: Value) -> String {
        format!("{home}/{}", self.post(collection, body).await["id"])
    }

    /// An account with no limit on its rate, unless `fields` has one.
    pub async fn account(&self, url: &str, fields: Value) -> String {
        self.make("/accounts", "/accounts", merged(json!({"name": "Relay", "url": url, "rate": "unlimited"}), fields))
            .await
    }

    /// Posts a [`receipt`] with these changes, and returns its path.
    pub async fn message(&self, changes: Value) -> String {
        let answer = self.try_post("/messages", receipt(changes)).await;
        assert_eq!(answer.status, 202, "{answer:?}");
        format!("/messages/{}", text(&answer.body["external_id"]))
    }

    /// Another organisation, and a client with a key of that scope for it.
    pub async fn organisation(&self, name: &str, scope: &str) -> Self {
        let owner = format!("owner@{name}.example");
        let organisation = self.make("/organisations", "/organisations", json!({"name": name, "owner": owner})).await;
        self.with_key(self.post(&format!("{organisation}/keys"), json!({"scope": scope})).await)
    }

    pub fn with_key(&self, key: Value) -> Self {
        Self { key: text(&key["key"]).into(), ..self.clone() }
    }

    /// A newsletter with that many of [`readers`].
    pub async fn newsletter(&self, count: usize) -> String {
        let newsletter = self
            .make(
                "/newsletters",
                "/newsletters",
                json!({"name": "The Weekly", "from": format!("The Weekly <{SENDER}>")}),
            )
            .await;
        if count > 0 {
            assert_eq!(
                self.import(&newsletter, format!("email\n{}\n", readers(count).join("\n"))).await["created"],
                count
            );
        }
        newsletter
    }

    /// Imports a file, and returns how that ended.
    pub async fn import(&self, newsletter: &str, file: impl Into<Vec<u8>>) -> Value {
        self.import_with(newsletter, "", file).await
    }

    pub async fn import_with(&self, newsletter: &str, query: &str, file: impl Into<Vec<u8>>) -> Value {
        let started =
            Answer::to(self.request(Method::POST, &format!("{newsletter}/imports?{query}")).body(file.into()))
                .await
                .ok();
        let path = format!("/imports/{}", started["id"]);
        eventually("the import to end", async || {
            Some(self.get(&path).await).filter(|import| import["status"] != "running")
        })
        .await
    }

    pub async fn draft(&self, newsletter: &str, content: Value) -> String {
        self.make(&format!("{newsletter}/issues"), "/issues", content).await
    }

    pub async fn plain_draft(&self, newsletter: &str) -> String {
        self.draft(newsletter, json!({"subject": "News", "markdown": "Hello. [More](https://example.com/more)"})).await
    }

    pub async fn press(&self, issue: &str, button: &str) -> Answer {
        Answer::to(self.request(Method::POST, &format!("{issue}/{button}"))).await
    }

    /// Writes a plain issue and presses Send.
    pub async fn send(&self, newsletter: &str) -> String {
        let issue = self.plain_draft(newsletter).await;
        self.press(&issue, "send").await.ok();
        issue
    }

    /// Waits for the issue's run to close, and checks its status.
    pub async fn closed(&self, issue: &str, status: &str) -> Value {
        let found = eventually("the issue to close", async || {
            Some(self.get(issue).await).filter(|found| !found["closed_at"].is_null())
        })
        .await;
        assert_eq!(found["status"], status, "{found}");
        found
    }

    pub async fn recipient(&self, issue: &str, email: &str) -> Value {
        self.get(&format!("{issue}/recipients?email={email}")).await["data"][0].take()
    }
}
