//! Warnings count what was skipped or estimated while the rest of a trace loads.
//!
//! A warning's message says what happened. Its [`WarningKind`] says how much that matters, and what
//! the user can do about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Position;

/// Whether results can be trusted in spite of a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Healthy files from ordinary tools give such warnings. `--strict` accepts them.
    Minor,
    /// Data was lost or damaged, or results may be wrong. `--strict` fails.
    Serious,
}

/// The cause of a warning.
// A `.twl` file stores a variant's name and a journal stores its position, so change neither. Add
// new variants just before `Other`, which serde needs to be the last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// A part of the file is cut off or malformed.
    Damaged,
    /// The tracer dropped or overwrote events.
    Lost,
    /// The tracer could not record all that was asked of it.
    NotRecorded,
    /// Events that belong in the results are in a form that Tracewell does not read.
    Unsupported,
    /// The trace goes beyond one of Tracewell's limits.
    Limit,
    /// Times may be on the wrong clock, in the wrong unit or out of order.
    Clock,
    /// The trace does not say enough, so something was inferred or rounded.
    Estimated,
    /// The files or options that were given are probably not what the user meant.
    Request,
    /// Only one end of a slice or a flow is in the trace, as when it began before tracing did.
    Unpaired,
    /// The input has stray text or files, or bends its format, but its events were read.
    Irregular,
    /// The file also holds data that Tracewell has no view of, and that no result depends on.
    NotShown,
    /// Functions or system calls are shown by number. Their times and counts are right.
    Unnamed,
    /// The cause is unknown, as in a file from another release.
    #[default]
    #[serde(other)]
    Other,
}

impl WarningKind {
    pub fn severity(self) -> Severity {
        match self {
            Self::Unpaired | Self::Irregular | Self::NotShown | Self::Unnamed => Severity::Minor,
            Self::Damaged
            | Self::Lost
            | Self::NotRecorded
            | Self::Unsupported
            | Self::Limit
            | Self::Clock
            | Self::Estimated
            | Self::Request
            | Self::Other => Severity::Serious,
        }
    }

    /// What the user can do, in whole sentences. Where one tool has a setting that helps, the
    /// warning's own message names it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Damaged => {
                "Results leave out what could not be read. Check that the tracer finished and \
                 that the file was copied whole, or record again."
            }
            Self::Lost => {
                "Totals may be too low. Record again with larger buffers, or with fewer events or \
                 samples."
            }
            Self::NotRecorded => {
                "Results lack this part. Record again with what it needs; `agent doctor` shows \
                 what a machine allows."
            }
            Self::Unsupported => {
                "Results leave this out. Convert the file with the tool that wrote it, or record \
                 without that feature."
            }
            Self::Limit => "Results leave out what is beyond the limit. Record a smaller trace.",
            Self::Clock => {
                "Check the times before you rely on them. Record with one monotonic clock, or \
                 shift a file by hand."
            }
            Self::Estimated => "Treat these values as estimates, or record again with more detail.",
            Self::Request => "Check which files and which range of time you asked for.",
            Self::Unpaired => {
                "This is usual, since tracers start late and leave some events out. To see both \
                 ends, start tracing earlier or trace more."
            }
            Self::Irregular => {
                "This is harmless unless you expected events there. To avoid it, write the trace \
                 to a file and a folder of its own."
            }
            Self::NotShown => {
                "The rest of the trace is not affected. To see this part, use the flag that the \
                 warning names, or else the tracer's own tools."
            }
            Self::Unnamed => {
                "Times and counts are not affected. For names, keep the programs' files readable \
                 while recording, or name the architecture with --arch."
            }
            Self::Other => "Results may be affected. Open the original trace, or record again.",
        }
    }
}

/// One trouble in one file: how often it happened, and the first few places.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    /// Empty if the warning is about no single file.
    pub file: String,
    pub message: String,
    pub count: u64,
    pub positions: Vec<Position>,
    /// Files from the first release store no kind, and get [`WarningKind::Other`].
    #[serde(default)]
    pub kind: WarningKind,
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.file.is_empty() {
            write!(out, "{}: ", self.file)?;
        }
        out.write_str(&self.message)?;

        let mut details = Vec::new();
        if self.count > 1 {
            details.push(format!("{} times", self.count));
        }
        for position in &self.positions {
            match position {
                Position::Whole => {}
                Position::Line(line) => details.push(format!("line {line}")),
                Position::Byte(offset) => details.push(format!("byte {offset}")),
            }
        }
        if !self.positions.is_empty() && self.count > self.positions.len() as u64 {
            details.push("…".to_owned());
        }
        if !details.is_empty() {
            write!(out, " ({})", details.join(", "))?;
        }
        Ok(())
    }
}

/// Warnings grouped by file and message, in the order of their first occurrence.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    const POSITIONS_KEPT: usize = 5;
    /// Some messages quote the input, so without a limit the list could grow as large as the file.
    const MESSAGES_KEPT: usize = 200;
    /// The message under which all warnings beyond that limit are counted.
    const OVERFLOW: &'static str = "further warnings of other kinds";

    /// Adds a warning of the kind [`WarningKind::Other`], which is serious.
    pub fn add(&mut self, file: &str, position: Position, message: &str) {
        self.add_as(WarningKind::Other, file, position, message);
    }

    /// Adds a warning, or counts it if the same file already has the same message.
    pub fn add_as(&mut self, kind: WarningKind, file: &str, position: Position, message: &str) {
        self.add_many(kind, file, position, message, 1);
    }

    /// Adds `count` occurrences at once. A count of 0 adds nothing.
    #[doc(hidden)]
    pub fn add_many(
        &mut self,
        kind: WarningKind,
        file: &str,
        position: Position,
        message: &str,
        count: u64,
    ) {
        if count == 0 {
            return;
        }
        if self.0.len() < Self::MESSAGES_KEPT || self.find(file, message).is_some() {
            self.count(kind, file, position, message, count);
        } else {
            self.count(kind, "", Position::Whole, Self::OVERFLOW, count);
        }
    }

    fn find(&self, file: &str, message: &str) -> Option<usize> {
        self.iter()
            .position(|known| known.message == message && known.file == file)
    }

    fn count(
        &mut self,
        kind: WarningKind,
        file: &str,
        position: Position,
        message: &str,
        count: u64,
    ) {
        let index = self.find(file, message).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Warning {
                file: file.into(),
                message: message.into(),
                count: 0,
                positions: Vec::new(),
                kind,
            });
        }
        let warning = &mut self.0[index];
        // A serious occurrence must not hide among minor ones that came first.
        if kind.severity() > warning.kind.severity() {
            warning.kind = kind;
        }
        warning.count = warning.count.saturating_add(count);
        if position != Position::Whole && warning.positions.len() < Self::POSITIONS_KEPT {
            warning.positions.push(position);
        }
    }

    pub fn extend(&mut self, other: Warnings) {
        for warning in other.0 {
            let Warning {
                kind,
                file,
                message,
                ..
            } = &warning;
            for &position in &warning.positions {
                self.add_as(*kind, file, position, message);
            }
            let unplaced = warning.count.saturating_sub(warning.positions.len() as u64);
            self.add_many(*kind, file, Position::Whole, message, unplaced);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Warning> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first warning on which `--strict` fails, if there is one.
    pub fn first_serious(&self) -> Option<&Warning> {
        self.iter()
            .find(|warning| warning.kind.severity() == Severity::Serious)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_warning_is_counted_and_keeps_its_first_places() {
        let mut warnings = Warnings::default();
        for line in 1..=7 {
            warnings.add("a.txt", Position::Line(line), "unreadable line");
        }

        let texts: Vec<_> = warnings.iter().map(Warning::to_string).collect();
        assert_eq!(
            texts,
            ["a.txt: unreadable line (7 times, line 1, line 2, line 3, line 4, line 5, …)"]
        );
    }

    #[test]
    fn a_serious_warning_beyond_the_limit_is_still_serious() {
        let mut warnings = Warnings::default();
        for file in 0..Warnings::MESSAGES_KEPT + 10 {
            warnings.add_as(
                WarningKind::Irregular,
                &file.to_string(),
                Position::Whole,
                "stray",
            );
        }
        assert_eq!(warnings.first_serious(), None);

        warnings.add_as(WarningKind::Damaged, "last", Position::Whole, "cut");
        let mut merged = Warnings::default();
        merged.extend(warnings);
        assert_eq!(merged.first_serious().unwrap().kind, WarningKind::Damaged);
    }

    #[test]
    fn a_stored_warning_with_no_kind_or_an_unknown_one_is_serious() {
        let stored = r#"[
            {"file": "a", "message": "old", "count": 2, "positions": [{"line": 3}]},
            {"file": "a", "message": "new", "count": 1, "positions": [], "kind": "from_the_future"}
        ]"#;
        let warnings: Warnings = serde_json::from_str(stored).unwrap();

        assert!(
            warnings
                .iter()
                .all(|warning| warning.kind == WarningKind::Other)
        );
        assert_eq!(
            warnings.first_serious().unwrap().to_string(),
            "a: old (2 times, line 3, …)"
        );
    }
}
