//! The description of a kernel's events that starts a trace.dat, and that perf.data embeds as its "tracing data".

use std::io::{self, BufRead, Read};

use rustc_hash::FxHashMap;

use super::{ByteOrder, Tracepoint};

pub(crate) const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Reads the integers and sized blocks of a header. No length from the file is trusted for an allocation.
pub(crate) struct HeaderReader<R> {
    pub bytes: R,
    pub order: ByteOrder,
}

impl<R: BufRead> HeaderReader<R> {
    /// Reads an unsigned integer of 1, 2, 4 or 8 bytes.
    pub fn number(&mut self, width: usize) -> io::Result<u64> {
        let bytes = &mut [0; 8][..width];
        self.bytes.read_exact(bytes)?;
        self.order
            .unsigned(bytes)
            .ok_or(io::ErrorKind::InvalidInput.into())
    }

    pub fn block(&mut self, length: u64) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        (&mut self.bytes).take(length).read_to_end(&mut block)?;
        if block.len() as u64 == length {
            Ok(block)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// Reads a length of `width` bytes, and then that much text.
    pub fn sized_text(&mut self, width: usize) -> io::Result<String> {
        let length = self.number(width)?;
        Ok(super::c_string(&self.block(length)?).into_owned())
    }

    pub fn c_string(&mut self) -> io::Result<String> {
        let mut bytes = Vec::new();
        self.bytes.read_until(0, &mut bytes)?;
        if bytes.last() == Some(&0) {
            Ok(super::c_string(&bytes).into())
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }

    /// Reads the start of a header and adopts its byte order. Returns the version and the page size.
    pub fn preamble(&mut self) -> io::Result<(String, u64)> {
        if self.block(MAGIC.len() as u64)? != MAGIC {
            return Err(io::Error::other(
                "the description of the tracepoints has no signature",
            ));
        }
        let version = self.c_string()?;
        self.order = if self.number(1)? == 0 {
            ByteOrder::Little
        } else {
            ByteOrder::Big
        };
        let _user_long_bytes = self.number(1)?;
        Ok((version, self.number(4)?))
    }

    /// Gives the text of `header_page`, and passes over `header_event`.
    pub fn page_header(&mut self) -> io::Result<String> {
        self.c_string()?;
        let page = self.sized_text(8)?;
        self.c_string()?;
        self.sized_text(8)?;
        Ok(page)
    }
}

/// A kernel's tracepoints by id, each with its system, such as `sched`.
#[derive(Default)]
pub(crate) struct Catalog(FxHashMap<u32, (String, Tracepoint)>);

impl Catalog {
    pub fn read_system(
        &mut self,
        system: &str,
        header: &mut HeaderReader<impl BufRead>,
    ) -> io::Result<()> {
        for _ in 0..header.number(4)? {
            if let Some(tracepoint) = Tracepoint::parse(&header.sized_text(8)?, header.order) {
                self.0
                    .insert(tracepoint.id, (system.to_owned(), tracepoint));
            }
        }
        Ok(())
    }

    pub fn read_systems(&mut self, header: &mut HeaderReader<impl BufRead>) -> io::Result<()> {
        for _ in 0..header.number(4)? {
            let system = header.c_string()?;
            self.read_system(&system, header)?;
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&(String, Tracepoint)> {
        self.0.get(&id.try_into().ok()?)
    }
}
