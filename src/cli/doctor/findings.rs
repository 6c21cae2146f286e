//! What the doctor has found, shown worst first, with repeats gathered under the first of their kind.

use std::fmt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Severity {
    Fault,
    Warning,
    Fine,
}

struct Group {
    severity: Severity,
    kind: String,
    first: String,
    /// What the repeats are about.
    others: Vec<String>,
}

#[derive(Default)]
pub struct Findings(Vec<Group>);

impl Findings {
    /// Findings of one `severity` and `kind` are repeats.
    pub fn add(&mut self, severity: Severity, kind: &str, about: &str, text: &str) {
        match self.0.iter_mut().find(|group| group.severity == severity && group.kind == kind) {
            Some(group) => group.others.push(about.into()),
            None => self.0.push(Group {
                severity,
                kind: kind.into(),
                first: format!("{about}: {text}"),
                others: Vec::new(),
            }),
        }
    }

    pub fn fine(&mut self, about: &str, text: &str) {
        self.add(Severity::Fine, text, about, text);
    }

    pub fn warn(&mut self, about: &str, text: &str) {
        self.add(Severity::Warning, text, about, text);
    }

    pub fn fault(&mut self, about: &str, text: &str) {
        self.add(Severity::Fault, text, about, text);
    }

    fn of(&self, severity: Severity) -> impl Iterator<Item = &Group> {
        self.0.iter().filter(move |group| group.severity == severity)
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.of(severity).map(|group| 1 + group.others.len()).sum()
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (severity, label) in [(Severity::Fault, "FAULT"), (Severity::Warning, "warning"), (Severity::Fine, "ok")] {
            for Group { first, others, .. } in self.of(severity) {
                writeln!(f, "{label:8} {first}")?;
                if !others.is_empty() {
                    writeln!(f, "{:8} likewise {}", "", others.join(", "))?;
                }
            }
        }
        Ok(())
    }
}
