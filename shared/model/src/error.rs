//! Errors stop a load; warnings count what was skipped or estimated while the rest loads.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{file}: could not read: {cause}")]
    Read { file: String, cause: std::io::Error },

    /// The message gives the cause and, where there is one, the next step.
    #[error("{place}: {message}")]
    Invalid { place: Place, message: String },

    #[error("could not write: {0}")]
    Write(std::io::Error),

    /// The request is wrong whatever the trace holds.
    #[error("{0}")]
    Usage(String),

    /// The trace cannot answer the request; the message says what it lacks.
    #[error("{0}")]
    Unanswerable(String),
}

impl Error {
    #[doc(hidden)]
    pub fn read(file: &str, cause: std::io::Error) -> Self {
        Self::Read {
            file: file.to_owned(),
            cause,
        }
    }

    #[doc(hidden)]
    pub fn invalid(file: &str, position: Position, message: impl Into<String>) -> Self {
        Self::Invalid {
            place: Place {
                file: file.to_owned(),
                position,
            },
            message: message.into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    Whole,
    /// Counted from 1.
    Line(u64),
    /// Counted from 0, after decompression.
    Byte(u64),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub position: Position,
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Position::Whole => write!(out, "{}", self.file),
            Position::Line(line) => write!(out, "{}, line {line}", self.file),
            Position::Byte(offset) => write!(out, "{}, byte {offset}", self.file),
        }
    }
}

/// One kind of trouble in one file: how often it happened, and the first few places.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Warning {
    pub file: String,
    pub message: String,
    pub count: u64,
    pub positions: Vec<Position>,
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
        details.extend(self.positions.iter().filter_map(|position| match position {
            Position::Whole => None,
            Position::Line(line) => Some(format!("line {line}")),
            Position::Byte(offset) => Some(format!("byte {offset}")),
        }));
        if !self.positions.is_empty() && self.count > self.positions.len() as u64 {
            details.push("…".to_owned());
        }
        if details.is_empty() {
            Ok(())
        } else {
            write!(out, " ({})", details.join(", "))
        }
    }
}

/// Warnings grouped by file and message, in the order of their first occurrence.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Warnings(Vec<Warning>);

impl Warnings {
    const POSITIONS_KEPT: usize = 5;
    /// Messages that quote the input could otherwise grow with it.
    const KINDS_KEPT: usize = 200;

    pub fn add(&mut self, file: &str, position: Position, message: &str) {
        self.add_many(file, position, message, 1);
    }

    #[doc(hidden)]
    pub fn add_many(&mut self, file: &str, position: Position, message: &str, count: u64) {
        if count == 0 {
            return;
        }
        let find = |file, message| {
            self.0
                .iter()
                .position(|known| known.message == message && known.file == file)
        };
        let (file, position, message) =
            if self.0.len() < Self::KINDS_KEPT || find(file, message).is_some() {
                (file, position, message)
            } else {
                ("", Position::Whole, "further warnings of other kinds")
            };
        let index = find(file, message).unwrap_or(self.0.len());
        if index == self.0.len() {
            self.0.push(Warning {
                file: file.into(),
                message: message.into(),
                count: 0,
                positions: Vec::new(),
            });
        }
        let warning = &mut self.0[index];
        warning.count = warning.count.saturating_add(count);
        if position != Position::Whole && warning.positions.len() < Self::POSITIONS_KEPT {
            warning.positions.push(position);
        }
    }

    pub fn extend(&mut self, other: Warnings) {
        for Warning {
            file,
            message,
            count,
            positions,
        } in other.0
        {
            for &position in &positions {
                self.add(&file, position, &message);
            }
            self.add_many(
                &file,
                Position::Whole,
                &message,
                count.saturating_sub(positions.len() as u64),
            );
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Warning> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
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
}
