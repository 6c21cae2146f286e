//! An empty data folder and database for one test.

use std::path::PathBuf;
use std::time::Duration;

use postrider::clock::Clock;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};

pub struct Database {
    pub folder: tempfile::TempDir,
    /// The PostgreSQL server's URL, and the name of this test's database on it.
    postgres: Option<(String, String)>,
}

async fn run(server: &str, statement: String) {
    let mut connection = PgConnection::connect(server).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
}

pub fn is_on_postgres() -> bool {
    std::env::var_os("TEST_POSTGRES_URL").is_some()
}

impl Database {
    pub fn sqlite() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), postgres: None }
    }

    pub async fn new() -> Self {
        let postgres = std::env::var("TEST_POSTGRES_URL")
            .ok()
            .map(|server| (server, format!("postrider_test_{:x}", fastrand::u64(..))));
        if let Some((server, name)) = &postgres {
            run(server, format!("CREATE DATABASE {name}")).await;
        }
        Self { folder: tempfile::tempdir().unwrap(), postgres }
    }

    /// The settings that lead to it, as TOML.
    pub fn settings(&self) -> String {
        let mut settings = format!("listen = '127.0.0.1:0'\ndata_dir = '{}'\n", self.folder.path().display());
        if let Some(url) = self.url() {
            settings += &format!("database_url = '{url}'\n");
        }
        settings
    }

    pub fn url(&self) -> Option<url::Url> {
        let (server, name) = self.postgres.as_ref()?;
        let mut url = url::Url::parse(server).unwrap();
        url.set_path(name);
        Some(url)
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("postrider.db")
    }

    /// SQLite's own file, or what `pg_dump` makes. No server may be running.
    pub fn save(&self) -> Vec<u8> {
        let Some(url) = self.url() else { return std::fs::read(self.file()).unwrap() };
        let dump = std::process::Command::new("pg_dump").args(["--inserts", "--no-owner", url.as_str()]).output();
        let dump = String::from_utf8(dump.unwrap().stdout).unwrap();
        // Those are commands to psql.
        dump.split_inclusive('\n').filter(|line| !line.contains("restrict ")).collect::<String>().into()
    }

    pub async fn load(&self, saved: Vec<u8>) {
        match self.url() {
            Some(url) => run(url.as_str(), String::from_utf8(saved).unwrap()).await,
            None => std::fs::write(self.file(), saved).unwrap(),
        }
    }

    pub async fn count_rows(&self, table: &str) -> i64 {
        self.number(&format!("SELECT COUNT(*) FROM {table}")).await
    }

    /// How long it is until the job of this kind, or zero if it is due.
    pub async fn until_job(&self, kind: &str, clock: &Clock) -> Duration {
        let due_at = self.number(&format!("SELECT due_at FROM jobs WHERE kind = '{kind}'")).await;
        Duration::from_micros((due_at - clock.now().micros()).try_into().unwrap_or(0))
    }

    /// Keeps the server from changing any delivery until `meanwhile` is done.
    pub async fn stall(&self, meanwhile: impl Future<Output = ()>) {
        let Some(url) = self.url() else {
            let mut connection = SqliteConnectOptions::new().filename(self.file()).connect().await.unwrap();
            sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await.unwrap();
            meanwhile.await;
            return connection.close().await.unwrap();
        };
        let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
        sqlx::raw_sql("BEGIN; LOCK TABLE deliveries IN EXCLUSIVE MODE").execute(&mut connection).await.unwrap();
        meanwhile.await;
        connection.close().await.unwrap();
    }

    pub async fn number(&self, query: &str) -> i64 {
        let query = AssertSqlSafe(query.to_string());
        let Some(url) = self.url() else {
            let file = SqliteConnectOptions::new().filename(self.file());
            return sqlx::query_scalar(query).fetch_one(&mut file.connect().await.unwrap()).await.unwrap();
        };
        sqlx::query_scalar(query).fetch_one(&mut PgConnection::connect(url.as_str()).await.unwrap()).await.unwrap()
    }

    pub async fn dump(&self) -> String {
        let Some(url) = self.url() else {
            return String::from_utf8_lossy(&std::fs::read(self.file()).unwrap()).into();
        };
        let mut connection = PgConnection::connect(url.as_str()).await.unwrap();
        sqlx::query_scalar("SELECT schema_to_xml('public', true, false, '')::text")
            .fetch_one(&mut connection)
            .await
            .unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((server, name)) = self.postgres.take() {
            let dropped = async move { run(&server, format!("DROP DATABASE {name} WITH (FORCE)")).await };
            let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            std::thread::spawn(move || runtime().block_on(dropped)).join().unwrap();
        }
    }
}
