//! The real binary, for what only a process can show: signals, the command line, the environment.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::database::Database;
use super::{Api, OWNER, Value, text};

pub struct Installation {
    pub(super) database: Database,
    pub key: String,
}

pub struct Running {
    child: Child,
    log: JoinHandle<String>,
    pub api: Api,
}

pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Installation {
    /// A folder with a `postrider.toml` that has these settings, and nothing else yet.
    pub async fn empty(settings: &str) -> Self {
        Self::on(Database::new().await, settings)
    }

    /// An empty one that has SQLite, whichever database the other tests use.
    pub fn on_sqlite() -> Self {
        Self::on(Database::sqlite(), "")
    }

    pub(super) fn on(database: Database, settings: &str) -> Self {
        let installation = Self { database, key: String::new() };
        installation.write("postrider.toml", installation.database.settings() + settings);
        installation
    }

    pub async fn new(settings: &str) -> Self {
        let mut installation = Self::empty(settings).await;
        installation.init().await;
        installation
    }

    pub async fn init(&mut self) {
        let output = self.run(&["init", "--email", OWNER, "--json"]).await;
        assert!(output.success, "{}", output.stderr);
        self.key = text(&serde_json::from_str::<Value>(&output.stdout).unwrap()["api_key"]).into();
    }

    pub fn database_url(&self) -> Option<String> {
        self.database.url().map(String::from)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.database.folder.path().join(name)
    }

    /// Everything in the database, as far as it is text.
    pub async fn stored_text(&self) -> String {
        self.database.dump().await
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_postrider"));
        command
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .env("POSTRIDER_API_KEY", &self.key)
            .kill_on_drop(true);
        command
    }

    pub async fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments)).await
    }

    pub async fn serve(&self) -> Running {
        let mut child = self.command(&["serve"]).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
        let base = loop {
            let line = log.next_line().await.unwrap().expect("the server should start");
            println!("{line}");
            if let Some((_, base)) = line.split_once("listening on ") {
                break base.to_string();
            }
        };
        let log = tokio::spawn(async move {
            let mut lines = Vec::new();
            while let Ok(Some(line)) = log.next_line().await {
                println!("{line}");
                lines.push(line);
            }
            lines.join("\n")
        });
        Running { child, log, api: Api::new(base, self.key.clone()) }
    }
}

impl Output {
    pub async fn of(command: &mut Command) -> Self {
        let output = command.output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { success: output.status.success(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        assert!(!self.success, "{}", self.stdout);
        super::assert_has(&self.stderr, words);
    }
}

impl Running {
    pub async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    pub async fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id().unwrap());
        assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
    }

    /// Returns what it has logged since it started to listen.
    pub async fn terminate(mut self) -> String {
        self.signal("TERM").await;
        assert!(self.child.wait().await.unwrap().success());
        self.log.await.unwrap()
    }
}
