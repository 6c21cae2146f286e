//! A PostgreSQL of the run's own, and a cable to it that can be cut.

use std::net::SocketAddr;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::watch;

use crate::product::{free_address, output};

pub struct Postgres {
    programs: PathBuf,
    folder: PathBuf,
    address: SocketAddr,
    pub cable: Cable,
}

impl Postgres {
    pub async fn start(place: &Path) -> anyhow::Result<Self> {
        // Debian keeps these off the PATH.
        let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let programs =
            versions.map(|version| version.path().join("bin")).filter(|bin| bin.join("initdb").exists()).max();
        let (folder, address) = (place.join("postgres"), free_address()?);
        std::fs::create_dir(&folder)?;
        std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o777))?;
        let postgres =
            Self { programs: programs.unwrap_or_default(), folder, address, cable: Cable::to(address).await? };
        let options = ["--username", "bench", "--auth", "trust", "--encoding", "UTF8", "--no-locale"];
        output(Command::from(postgres.command("initdb")).args(options))
            .await
            .context("cannot run PostgreSQL's initdb")?;
        postgres.run().await?;
        Ok(postgres)
    }

    pub fn url(&self) -> String {
        format!("postgres://bench@{}/postgres", self.address)
    }

    /// PostgreSQL refuses to run as root.
    fn command(&self, program: &str) -> std::process::Command {
        let is_root = self.folder.metadata().is_ok_and(|folder| folder.uid() == 0);
        let mut command = std::process::Command::new(if is_root { "runuser" } else { "env" });
        command.args(["-u", "nobody", "--"].iter().filter(|_| is_root)).arg(self.programs.join(program));
        command.current_dir(&self.folder).args(["--pgdata", "data"]);
        command
    }

    /// Starts it unless it is running. A small log keeps its recoveries short, and has it need the disk often.
    pub async fn run(&self) -> anyhow::Result<()> {
        let port = self.address.port();
        let options =
            format!("-h 127.0.0.1 -p {port} -k '' -c max_wal_size=64MB -c min_wal_size=32MB -c log_min_messages=panic");
        for _ in 0..100 {
            let start = ["start", "--log", "/dev/null", "--options", &options];
            let _ = output(Command::from(self.command("pg_ctl")).args(start)).await;
            if output(Command::new("psql").args([&self.url(), "-c", "SELECT"])).await.is_ok() {
                return Ok(());
            }
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        anyhow::bail!("PostgreSQL does not start")
    }

    /// As a crash does.
    pub async fn halt(&self) -> anyhow::Result<()> {
        output(Command::from(self.command("pg_ctl")).args(["stop", "--mode", "immediate"])).await.map(drop)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.command("pg_ctl").args(["stop", "--mode", "immediate"]).output();
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Whole,
    /// Connections end where they are, which loses the answers to commits that have happened.
    Cut,
    /// Nothing passes, and nothing says so.
    Silent,
}

pub struct Cable {
    pub address: SocketAddr,
    state: Arc<watch::Sender<State>>,
}

impl Cable {
    async fn to(server: SocketAddr) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let cable = Self { address: listener.local_addr()?, state: Arc::new(watch::Sender::new(State::Whole)) };
        let state = cable.state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server, state.subscribe()));
            }
        });
        Ok(cable)
    }

    pub fn set(&self, state: State) {
        self.state.send_replace(state);
    }
}

async fn carry(mut client: TcpStream, server: SocketAddr, mut state: watch::Receiver<State>) -> anyhow::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *state.borrow_and_update();
        anyhow::ensure!(now != State::Cut, "the cable is cut");
        tokio::select! {
            biased;
            changed = state.changed() => changed?,
            copied = &mut copying, if now == State::Whole => return Ok(copied.map(drop)?),
        }
    }
}
