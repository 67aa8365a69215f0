//! A named input, seen through whatever compression wraps it.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::ahead::Ahead;
use super::compression::{Bounded, Compression};
use super::lines::without_colours;
use super::{Lines, ReadAt, Reader, ScratchSpace};
use crate::{Error, Position, Result};

const HEAD_BYTES: u64 = 1 << 16;
const MAX_COMPRESSION_LAYERS: usize = 4;

#[derive(Clone)]
pub struct Input {
    name: String,
    bytes: Arc<dyn ReadAt>,
    /// The layers of compression around the content, outermost first.
    layers: Vec<Compression>,
    container: Option<String>,
    expands_ahead: bool,
}

impl Input {
    /// `name` is a path with `/` between its parts; formats that span several files go by it.
    pub fn new(name: impl Into<String>, bytes: Arc<dyn ReadAt>) -> Self {
        Self {
            name: name.into(),
            bytes,
            layers: Vec::new(),
            container: None,
            expands_ahead: false,
        }
    }

    pub fn from_bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(name, Arc::new(bytes.into()))
    }

    /// Says that the user named a folder or an archive, not this file, so it is skipped if it is no trace.
    pub fn found_in(mut self, container: &str) -> Self {
        self.container = Some(container.to_owned());
        self
    }

    #[doc(hidden)]
    pub fn container(&self) -> Option<&str> {
        self.container.as_deref()
    }

    /// Gives the input another name, by which messages will refer to it.
    pub fn renamed(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    #[doc(hidden)]
    pub fn file_name(&self) -> &str {
        self.name
            .rsplit_once('/')
            .map_or(&self.name, |(_, file)| file)
    }

    /// The name up to its last `/`. It is empty for a bare file name.
    #[doc(hidden)]
    pub fn folder(&self) -> &str {
        self.name.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub(super) fn through(mut self, layer: Compression) -> Self {
        self.layers.push(layer);
        self
    }

    /// Finds the compression layers, so that every later read sees the content.
    #[doc(hidden)]
    pub fn unwrapped(mut self) -> Result<Self> {
        while let Some(layer) = Compression::of(&self.first_bytes(8)?) {
            if self.layers.len() == MAX_COMPRESSION_LAYERS {
                return Err(self.invalid(
                    Position::Whole,
                    "compressed more than 4 times over; expand it first",
                ));
            }
            self.layers.push(layer);
        }
        Ok(self)
    }

    /// Lets a large compressed input be expanded on another thread.
    #[doc(hidden)]
    pub fn expand_ahead(&mut self) {
        self.expands_ahead = !self.layers.is_empty() && self.bytes.size() > HEAD_BYTES;
    }

    /// The content from its start, unbuffered.
    #[doc(hidden)]
    pub fn reader(&self) -> Box<dyn Read> {
        if self.expands_ahead {
            let input = self.clone();
            if let Ok(ahead) = Ahead::start(move || input.direct_reader()) {
                return Box::new(ahead);
            }
        }
        self.direct_reader()
    }

    fn direct_reader(&self) -> Box<dyn Read> {
        let stored: Box<dyn Read> = Box::new(Reader::new(self.bytes.clone()));
        self.layers.iter().fold(stored, |reader, layer| {
            Box::new(Bounded::new(layer.expand(reader), self.bytes.size()))
        })
    }

    /// The content as UTF-8, though not checked to be valid.
    #[doc(hidden)]
    pub fn text(&self) -> impl Read + use<> {
        decoded(self.reader())
    }

    /// The whole text, for files that are small by nature.
    #[doc(hidden)]
    pub fn whole_text(&self) -> Result<String> {
        let mut bytes = Vec::new();
        self.text()
            .read_to_end(&mut bytes)
            .map_err(|cause| self.read_error(cause))?;
        Ok(without_colours(&String::from_utf8_lossy(&bytes)).into_owned())
    }

    #[doc(hidden)]
    pub fn lines(&self) -> Lines {
        Lines::new(&self.name, Box::new(self.text()))
    }

    /// The whole content, for files that are small by nature.
    #[doc(hidden)]
    pub fn read_all(&self, max_bytes: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()
            .take(max_bytes + 1)
            .read_to_end(&mut bytes)
            .map_err(|cause| self.read_error(cause))?;
        if bytes.len() as u64 > max_bytes {
            return Err(self.invalid(
                Position::Whole,
                format!("larger than the limit of {max_bytes} bytes"),
            ));
        }
        Ok(bytes)
    }

    /// The content with random access. A compressed input is expanded into scratch space first.
    #[doc(hidden)]
    pub fn seekable(&self, space: &ScratchSpace) -> Result<Arc<dyn ReadAt>> {
        if self.layers.is_empty() {
            return Ok(self.bytes.clone());
        }
        let scratch = space.create();
        let mut reader = self.reader();
        let mut buffer = vec![0; 1 << 18];
        loop {
            let length = reader
                .read(&mut buffer)
                .map_err(|cause| self.read_error(cause))?;
            if length == 0 {
                return Ok(scratch);
            }
            scratch.append(&buffer[..length]).map_err(Error::Write)?;
        }
    }

    /// Up to `limit` bytes. Damage after the first byte is left for the importer to meet and report.
    #[doc(hidden)]
    pub fn first_bytes(&self, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        match self.direct_reader().take(limit).read_to_end(&mut bytes) {
            Err(cause) if bytes.is_empty() => Err(self.read_error(cause)),
            _ => Ok(bytes),
        }
    }

    #[doc(hidden)]
    pub fn head(&self) -> Result<Head> {
        let bytes = self.first_bytes(HEAD_BYTES)?;
        Ok(Head {
            text: Self::from_bytes(&self.name, bytes.as_slice()).whole_text()?,
            bytes,
        })
    }

    #[doc(hidden)]
    pub fn invalid(&self, position: Position, message: impl Into<String>) -> Error {
        Error::invalid(&self.name, position, message)
    }

    #[doc(hidden)]
    pub fn read_error(&self, cause: io::Error) -> Error {
        Error::read(&self.name, cause)
    }
}

fn decoded<R: Read>(bytes: R) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes)
}

/// The first 64 KiB of an input, from which its format is found.
#[doc(hidden)]
pub struct Head {
    pub bytes: Vec<u8>,
    pub text: String,
}

impl Head {
    /// True for JSON with the colour codes of `jq -C` or `grep --color`. Such codes are removed from lines of text, but
    /// JSON is parsed as it is.
    #[doc(hidden)]
    pub fn is_coloured_json(&self) -> bool {
        (self.bytes.starts_with(b"\x1b[")
            || memchr::memmem::find(&self.bytes, b"\x1b[m\x1b[K").is_some())
            && self.text.starts_with(['{', '['])
            && self.text.contains("\":")
    }

    /// True if the input may go on after the head.
    pub fn is_partial(&self) -> bool {
        self.bytes.len() as u64 >= HEAD_BYTES
    }

    /// The lines that are not blank. The last may be cut.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.lines().filter(|line| !line.trim().is_empty())
    }
}
