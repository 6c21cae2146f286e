//! The shipped binary in a folder of its own, with default settings, driven through its API.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::content;

pub struct Setup {
    pub binary: PathBuf,
    pub postgres: Option<String>,
}

/// A database and a secret key, on which any number of nodes can be started.
pub struct Installation {
    binary: PathBuf,
    variables: Vec<(String, String)>,
    key: String,
    postgres: Option<(String, String)>,
    folder: tempfile::TempDir,
}

pub struct Node {
    child: Child,
    pub address: SocketAddr,
    pub api: Api,
}

#[derive(Clone)]
pub struct Api {
    pub base: String,
    pub key: String,
    pub http: reqwest::Client,
}

pub fn free_address() -> anyhow::Result<SocketAddr> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?)
}

/// Runs a program to its end, which must be a success, and returns what it printed.
pub async fn output(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().await?;
    ensure!(output.status.success(), "{:?} failed: {}", command.as_std(), String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn psql(server: &str, statement: &str) -> anyhow::Result<()> {
    let status =
        std::process::Command::new("psql").args(["-q", server, "-c", statement]).status().context("cannot run psql")?;
    ensure!(status.success(), "psql failed");
    Ok(())
}

impl Installation {
    pub async fn new(setup: &Setup, settings: &[(&str, &str)]) -> anyhow::Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut variables =
            vec![("DATA_DIR".to_string(), folder.path().display().to_string()), ("LOG".into(), "error".into())];
        variables.extend(settings.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        let postgres =
            setup.postgres.clone().map(|server| (server, format!("postrider_bench_{:x}", fastrand::u64(..))));
        if let Some((server, name)) = &postgres {
            psql(server, &format!("CREATE DATABASE {name}"))?;
            let mut url = reqwest::Url::parse(server)?;
            url.set_path(name);
            variables.push(("DATABASE_URL".into(), url.into()));
        }
        let mut installation = Self { binary: setup.binary.clone(), variables, key: String::new(), postgres, folder };
        let founded = output(installation.command().args(["init", "--email", "owner@example.com", "--json"])).await?;
        installation.key = serde_json::from_str::<Value>(&founded)?["api_key"].as_str().context("no key")?.into();
        Ok(installation)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.binary);
        command
            .envs(self.variables.iter().map(|(name, value)| (format!("POSTRIDER_{name}"), value)))
            .kill_on_drop(true);
        command
    }

    pub fn reach_database_through(&mut self, address: SocketAddr) -> anyhow::Result<()> {
        let (_, name) = self.postgres.as_ref().context("SQLite is not reached over a network")?;
        self.variables.push(("DATABASE_URL".into(), format!("postgres://bench@{address}/{name}")));
        Ok(())
    }

    /// Runs statements on its database, past the server.
    pub fn sql(&self, statements: &str) -> anyhow::Result<()> {
        if let Some((_, url)) = self.variables.iter().find(|(name, _)| name == "DATABASE_URL") {
            return psql(url, statements).and_then(|()| psql(url, "VACUUM ANALYZE"));
        }
        let mut sqlite = std::process::Command::new("sqlite3");
        sqlite
            .arg("-bail")
            .arg(self.folder.path().join("postrider.db"))
            .args(["PRAGMA cache_size = -500000", statements]);
        ensure!(sqlite.status().context("cannot run sqlite3")?.success(), "sqlite3 failed");
        Ok(())
    }

    pub async fn serve(&self) -> anyhow::Result<Node> {
        self.serve_at(free_address()?).await
    }

    pub async fn serve_at(&self, address: SocketAddr) -> anyhow::Result<Node> {
        let mut child = self.command().arg("serve").env("POSTRIDER_LISTEN", address.to_string()).spawn()?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        let api = Api { base: format!("http://{address}"), key: self.key.clone(), http };
        while !api
            .http
            .get(format!("{}/healthz", api.base))
            .send()
            .await
            .is_ok_and(|answer| answer.status().is_success())
        {
            ensure!(child.try_wait()?.is_none(), "the server did not start");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        Ok(Node { child, address, api })
    }
}

impl Drop for Installation {
    fn drop(&mut self) {
        if let Some((server, name)) = &self.postgres {
            let _ = psql(server, &format!("DROP DATABASE {name} WITH (FORCE)"));
        }
    }
}

impl Node {
    pub fn id(&self) -> anyhow::Result<u32> {
        self.child.id().context("the server has ended")
    }

    pub async fn signal(&self, name: &str) -> anyhow::Result<()> {
        let kill = format!("kill -{name} {}", self.id()?);
        ensure!(Command::new("sh").args(["-c", &kill]).status().await?.success(), "cannot signal the server");
        Ok(())
    }

    pub async fn stop(mut self, signal: &str) -> anyhow::Result<()> {
        self.signal(signal).await?;
        Ok(self.child.wait().await.map(drop)?)
    }

    /// Adds to a call that had no answer whether the server has ended, and how.
    pub async fn explain(&mut self, error: reqwest::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(match tokio::time::timeout(Duration::from_secs(1), self.child.wait()).await {
            Ok(Ok(status)) => format!("the server has ended with {status}"),
            _ => "the server runs, but gave no answer".into(),
        })
    }

    fn proc_file(&self, name: &str) -> anyhow::Result<String> {
        Ok(std::fs::read_to_string(format!("/proc/{}/{name}", self.id()?))?)
    }

    /// User and system time so far. Linux counts them in hundredths of a second.
    pub fn cpu(&self) -> anyhow::Result<Duration> {
        let stat = self.proc_file("stat")?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
        Ok(Duration::from_millis(10 * fields.map(str::parse::<u64>).sum::<Result<u64, _>>()?))
    }

    pub fn peak_megabytes(&self) -> anyhow::Result<f64> {
        self.megabytes("VmHWM")
    }

    /// One of the sizes in Linux's status of the process.
    pub fn megabytes(&self, name: &str) -> anyhow::Result<f64> {
        let status = self.proc_file("status")?;
        let kilobytes =
            status.split(name).nth(1).and_then(|rest| rest.split_whitespace().nth(1)).context("no such size")?;
        Ok(kilobytes.parse::<f64>()? / 1024.0)
    }
}

impl Api {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/api/v1{path}", self.base)).bearer_auth(&self.key)
    }

    pub async fn call(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let response = request.send().await?;
        let (status, body) = (response.status(), response.json::<Value>().await?);
        ensure!(status.is_success(), "the server answered {body}");
        Ok(body)
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        self.call(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        self.call(self.request(Method::POST, path).json(&body)).await
    }

    /// Every entry of a list whose path has a query already.
    pub async fn all(&self, path: &str) -> anyhow::Result<Vec<Value>> {
        let (mut entries, mut page) = (Vec::new(), self.get(&format!("{path}&limit=1000")).await?);
        loop {
            entries.append(page["data"].as_array_mut().context("not a list")?);
            let Some(cursor) = page["next"].as_str() else { return Ok(entries) };
            page = self.get(&format!("{path}&limit=1000&cursor={cursor}")).await?;
        }
    }

    pub async fn wait(&self, path: &str, is_done: impl Fn(&Value) -> bool) -> anyhow::Result<Value> {
        let began = Instant::now();
        loop {
            let state = self.get(path).await?;
            if is_done(&state) {
                return Ok(state);
            }
            ensure!(began.elapsed() < Duration::from_secs(600), "waited in vain on {path}: {state}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn account(&self, url: String, rate: Value) -> anyhow::Result<Value> {
        self.post("/accounts", json!({"name": "Sink", "url": url, "rate": rate})).await
    }

    /// A newsletter with these readers, as its path.
    pub async fn newsletter(&self, csv: String) -> anyhow::Result<String> {
        let made = self.post("/newsletters", json!({"name": "Bench", "from": "news@example.com"})).await?;
        let newsletter = format!("/newsletters/{}", made["id"]);
        let import = self.call(self.request(Method::POST, &format!("{newsletter}/imports")).body(csv)).await?;
        let import = self.wait(&format!("/imports/{}", import["id"]), |import| import["status"] != "running").await?;
        ensure!(import["status"] == "done", "the import failed: {import}");
        Ok(newsletter)
    }

    /// A draft whose copies have about `bytes` on the wire, text part included, as its path.
    pub async fn draft(&self, newsletter: &str, bytes: usize) -> anyhow::Result<String> {
        let content = json!({"subject": "News from {{ town }}", "html": content::html(bytes * 9 / 20)});
        Ok(format!("/issues/{}", self.post(&format!("{newsletter}/issues"), content).await?["id"]))
    }
}
