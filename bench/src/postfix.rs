//! A private Postfix that relays everything to the sink, tuned to be a fair yardstick.
//!
//! It has folders of its own and listens on loopback, so it touches no installed Postfix. Starting
//! it takes root.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};

pub struct Postfix {
    pub address: SocketAddr,
    folder: tempfile::TempDir,
}

const SERVICES: &str = "\
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
smtp unix - - n - - smtp
relay unix - - n - - smtp
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
";

impl Postfix {
    pub fn start(sink: SocketAddr) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir()?;
        let (root, address) = (folder.path().display(), crate::product::free_address()?);
        let main = format!(
            "compatibility_level = 3.6
queue_directory = {root}/queue
data_directory = {root}/data
maillog_file = {root}/log
maillog_file_prefixes = {root}
myhostname = bench.example
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.0/8
relayhost = [127.0.0.1]:{}
smtp_dns_support_level = disabled
smtpd_peername_lookup = no
in_flow_delay = 0
smtp_connection_cache_destinations = static:all
initial_destination_concurrency = 25
default_destination_concurrency_limit = 25
",
            sink.port(),
        );
        std::fs::create_dir(folder.path().join("queue"))?;
        std::fs::create_dir(folder.path().join("etc"))?;
        for (name, text) in
            [("etc/main.cf", main), ("etc/master.cf", format!("{address} inet n - n - - smtpd\n{SERVICES}"))]
        {
            std::fs::write(folder.path().join(name), text)?;
            // Postfix waits for as long as a settings file looks as if it were still being written.
            std::fs::File::open(folder.path().join(name))?.set_modified(SystemTime::now() - Duration::from_secs(60))?;
        }
        let postfix = Self { address, folder };
        postfix
            .control("start")
            .context("cannot start Postfix, which must be installed, as root; --no-postfix leaves it out")?;
        Ok(postfix)
    }

    fn control(&self, action: &str) -> anyhow::Result<()> {
        let mut command = Command::new("postfix");
        let status =
            command.arg("-c").arg(self.folder.path().join("etc")).arg(action).stderr(Stdio::null()).status()?;
        ensure!(status.success(), "{}", std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default());
        Ok(())
    }
}

impl Drop for Postfix {
    fn drop(&mut self) {
        let _ = self.control("stop");
    }
}
