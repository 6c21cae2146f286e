//! A server in this process, with a clock that the test can move, and a relay beside it.

use std::ops::Deref;
use std::time::Duration;

use postrider::clock::Clock;
use postrider::server::Server;
use postrider::settings::Settings;
use postrider::tenancy::organisations;

use super::database::Database;
use super::{Api, Copy, Dns, Installation, OWNER, Relay, Setup, Value, json, until};

/// Derefs to the operator's client.
pub struct World {
    api: Api,
    pub relay: Relay,
    pub dns: Dns,
    pub clock: Clock,
    /// The path of the account that leads to the relay, if there is one.
    pub account: String,
    server: Option<Server>,
    pub settings: Settings,
    pub database: Database,
}

impl World {
    /// The server goes on running without it.
    pub async fn close_database(&self) {
        self.server.as_ref().unwrap().app.store.close().await;
    }

    /// With an account that has no limit on its rate.
    pub async fn new() -> Self {
        Self::with("", json!({})).await
    }

    /// With one connection, so that mail leaves in a known order.
    pub async fn serial() -> Self {
        Self::with("", json!({"max_connections": 1})).await
    }

    pub async fn with(settings: &str, account: Value) -> Self {
        let mut world = Self::without_account(settings, Relay::start(Setup::default()).await).await;
        world.account = world.account(&world.relay.url(), account).await;
        world
    }

    pub async fn without_account(settings: &str, relay: Relay) -> Self {
        let mut world = Self::on(Database::new().await, Clock::default(), settings, relay).await;
        let (app, name) = (&world.server.as_ref().unwrap().app, "Test".to_string().try_into().unwrap());
        let founded = organisations::found(app, name, OWNER.parse().unwrap()).await.unwrap();
        world.api.key = founded.api_key;
        world
    }

    /// With whatever the database holds, and no key.
    pub async fn on(database: Database, clock: Clock, settings: &str, relay: Relay) -> Self {
        let _ = tracing_subscriber::fmt().with_test_writer().try_init();
        let dns = Dns::start().await;
        let settings =
            Settings::from_toml(&format!("dns_server = '{}'\n{}{settings}", dns.address, database.settings())).unwrap();
        let server = Server::start(settings, clock.clone()).await.unwrap();
        let settings = server.app.settings.clone();
        let api = Api::new(format!("http://{}", settings.listen), String::new());
        Self { api, relay, dns, clock, account: String::new(), server: Some(server), settings, database }
    }

    pub async fn stop(&mut self) {
        self.server.take().unwrap().stop().await;
    }

    pub async fn start(&mut self) {
        self.server = Some(Server::start(self.settings.clone(), self.clock.clone()).await.unwrap());
        self.api = Api::new(self.base.clone(), self.key.clone());
    }

    /// The same server after a backup, and a restore of that into an empty database.
    pub async fn restored(mut self) -> Self {
        self.stop().await;
        let (first, second) = (Installation::on(self.database, ""), Installation::empty("").await);
        let file = first.path("backup.db").display().to_string();
        for (installation, command) in [(&first, "backup"), (&second, "restore")] {
            let output = installation.run(&[command, &file]).await;
            assert!(output.success, "{}", output.stderr);
        }
        let mut world = Self::on(second.database, self.clock, "", self.relay).await;
        (world.api.key, world.account) = (self.api.key, self.account);
        world
    }

    /// Another organisation, which may send from the usual domain through a shared account.
    pub async fn tenant(&self, name: &str) -> Api {
        let tenant = self.organisation(name, "full").await;
        let domains = format!("/organisations/{}/domains", tenant.get("/organisation").await["id"]);
        self.post(&domains, json!({"name": "example.com", "granted": true})).await;
        tenant
    }

    /// Moves the clock on by more than an hour, and waits for the pruning that is then due.
    pub async fn prune_after(&self, time: Duration) {
        self.skip(time);
        until("the pruning", async || !self.database.until_job("prune", &self.clock).await.is_zero()).await;
    }

    /// What the server would print on starting.
    pub async fn first_step(&self) -> Option<String> {
        postrider::first_step(&self.server.as_ref().unwrap().app).await.unwrap()
    }

    pub fn skip(&self, time: Duration) {
        self.clock.advance(time);
    }

    /// Runs `waiting` while the clock races ahead, a second at a time.
    pub async fn hurrying<T>(&self, waiting: impl Future<Output = T>) -> T {
        let race = async {
            loop {
                tokio::time::sleep(Duration::from_millis(10)).await;
                self.skip(Duration::from_secs(1));
            }
        };
        tokio::select! {
            result = waiting => result,
            never = race => never,
        }
    }

    /// Sends `content` to these readers, given as CSV, and returns their copies in that order.
    pub async fn copies(&self, csv: &str, content: Value) -> Vec<Copy> {
        let newsletter = self.newsletter(0).await;
        self.import(&newsletter, csv).await;
        let issue = self.draft(&newsletter, content).await;
        self.press(&issue, "send").await.ok();
        self.closed(&issue, "sent").await;
        let subscribers = self.all(&format!("{newsletter}/subscribers")).await;
        subscribers.iter().map(|reader| self.relay.copies_to(super::text(&reader["email"])).pop().unwrap()).collect()
    }

    /// The copy that one reader gets of this HTML.
    pub async fn copy(&self, html: &str) -> Copy {
        self.copies("email\nr1@example.org", json!({"subject": "News", "html": html})).await.remove(0)
    }

    /// Where a tracked link redirects to.
    pub async fn follow(&self, link: &str) -> String {
        assert!(link.starts_with(&self.base), "{link} is not tracked");
        let response = self.http.get(link).send().await.unwrap();
        assert_eq!(response.status(), 302);
        response.headers()["location"].to_str().unwrap().into()
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
