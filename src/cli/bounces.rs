//! `postrider inspect-bounce`: what the server would make of a returned mail.

use std::io::{Read, Write};
use std::path::PathBuf;

use serde_json::json;

use crate::mail::bounce;

/// More than the reader looks at.
const MAX_BYTES: u64 = 2 << 20;

#[derive(clap::Args)]
pub struct InspectBounce {
    /// Whole mails, such as .eml files
    #[arg(required = true)]
    files: Vec<PathBuf>,
}

impl InspectBounce {
    /// A file that cannot be read does not keep the others from their lines.
    pub fn run(self) -> anyhow::Result<()> {
        let mut unread = 0;
        for path in &self.files {
            let mut mail = Vec::new();
            if let Err(error) = std::fs::File::open(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut mail)) {
                eprintln!("cannot read {}: {error}", path.display());
                unread += 1;
                continue;
            }
            let report = bounce::read(&mail);
            let findings =
                report.findings.iter().map(|found| json!({"recipient": found.recipient, "reply": found.text}));
            let line =
                json!({"file": path.to_string_lossy(), "kind": report.kind, "findings": Vec::from_iter(findings)});
            writeln!(std::io::stdout(), "{line}")?;
        }
        anyhow::ensure!(unread == 0, "{unread} of {} files could not be read", self.files.len());
        Ok(())
    }
}
