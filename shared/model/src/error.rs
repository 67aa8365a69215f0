//! The errors that stop a request, and the place in a file that an error or a warning is about.

use std::fmt;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. Trouble that leaves the rest of a trace usable is a
/// [`Warning`](crate::Warning) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system or the network could not supply the bytes of a file.
    #[error("{file}: could not read: {cause}")]
    Read { file: String, cause: std::io::Error },

    /// The contents of a file cannot be used. The message says why, and what to do if anything helps.
    #[error("{place}: {message}")]
    Invalid { place: Place, message: String },

    /// The output, or a temporary file, could not be written.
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

/// Where in a file something was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    /// The file as a whole, or a place that is not known.
    Whole,
    /// A line number. The first line is 1.
    Line(u64),
    /// An offset in bytes from the start. In a compressed file, it counts decompressed bytes.
    Byte(u64),
}

/// A file and a position in it.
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
