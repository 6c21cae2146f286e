//! A folder for the data, on a file system of its own whose quota can be drawn tight.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Context;
use tempfile::TempDir;
use tokio::process::Command;

use crate::product::output;

const ROOMY: &str = "size=6g";

pub struct Disk {
    folder: TempDir,
    pub has_quota: bool,
}

impl Disk {
    pub async fn new(has_quota: bool) -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir()?;
        if has_quota {
            let mounted =
                output(Command::new("mount").args(["-t", "tmpfs", "-o", ROOMY, "postrider-bench"]).arg(folder.path()))
                    .await;
            mounted.context("cannot mount a small file system, which takes root; --no-disk leaves it out")?;
        }
        Ok(Self { folder, has_quota })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub async fn fill(&self) -> anyhow::Result<()> {
        // The quota cannot go below what is used, and that grows while it is being set.
        for slack in (0..16).map(|step| 4 << step) {
            let used = output(Command::new("df").args(["-k", "--output=used"]).arg(self.path())).await?;
            let used: u64 = used.split_whitespace().last().unwrap_or_default().parse()?;
            if self.remount(&format!("size={}k", used + slack)).await.is_ok() {
                // This takes whatever is left, and so ends in an error.
                let _ =
                    std::io::copy(&mut std::io::repeat(0), &mut std::fs::File::create(self.path().join("ballast"))?);
                return Ok(());
            }
        }
        anyhow::bail!("cannot draw the quota tight")
    }

    pub async fn free(&self) -> anyhow::Result<()> {
        std::fs::remove_file(self.path().join("ballast"))?;
        self.remount(ROOMY).await
    }

    async fn remount(&self, size: &str) -> anyhow::Result<()> {
        output(Command::new("mount").args(["-o", &format!("remount,{size}")]).arg(self.path())).await.map(drop)
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.has_quota {
            let _ = std::process::Command::new("umount").arg("--lazy").arg(self.path()).status();
        }
    }
}
