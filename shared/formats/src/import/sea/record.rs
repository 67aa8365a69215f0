//! The records of one `.sea` file: a time, a type, and a field for each bit of a set of flags.

use std::io::{self, BufRead, BufReader, Read};

use crate::import::tracepoint::{ByteOrder, HeaderReader};
use crate::source::Input;

#[doc(hidden)]
pub type Reader = HeaderReader<BufReader<Box<dyn Read>>>;

// The bits of a record's flags. Each says that a field is present, and the fields come in this
// order.
const HAS_ID: u64 = 0x01;
const HAS_PARENT: u64 = 0x02;
const HAS_NAME: u64 = 0x04;
const HAS_VIRTUAL_TID: u64 = 0x08;
const HAS_DATA: u64 = 0x10;
const HAS_VALUE: u64 = 0x20;
const HAS_FUNCTION: u64 = 0x40;
const HAS_VIRTUAL_PID: u64 = 0x80;

pub(super) fn reader(input: &Input) -> Reader {
    HeaderReader {
        bytes: BufReader::new(input.reader()),
        order: ByteOrder::Little,
    }
}

/// In the order of their numbers in the file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
pub(super) enum Kind {
    Begin,
    End,
    OverlappedBegin,
    OverlappedEnd,
    Metadata,
    Marker,
    Counter,
    FrameBegin,
    FrameEnd,
    ObjectNew,
    ObjectSnapshot,
    ObjectDelete,
    Relation,
}

pub(super) struct Record {
    pub ts_ns: i64,
    pub kind: Kind,
    pub id: Option<u64>,
    pub parent: Option<u64>,
    /// The handle of a string.
    pub name: Option<u64>,
    pub virtual_tid: Option<i64>,
    pub data: Option<Vec<u8>>,
    pub value: Option<f64>,
    pub function: Option<u64>,
    pub virtual_pid: Option<i64>,
}

impl Record {
    /// Reads the next record. Returns `None` at the end of the file, or at the zeros with which the
    /// file of a killed process ends.
    pub fn read(from: &mut Reader) -> io::Result<Option<Self>> {
        if from.bytes.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let ts_ns = from.number(8)? as i64;
        let kind = from.number(1)?;
        let flags = from.number(1)?;
        if (ts_ns, kind, flags) == (0, 0, 0) {
            return Ok(None);
        }
        let word =
            |from: &mut Reader, flag: u64| (flags & flag != 0).then(|| from.number(8)).transpose();
        // An id has two words, of which only the first is in use.
        let id = |from: &mut Reader, flag| {
            let first = word(from, flag)?;
            word(from, flag)?;
            io::Result::Ok(first)
        };
        Ok(Some(Self {
            ts_ns,
            kind: postcard::from_bytes(&[kind as u8]).map_err(|_| io::ErrorKind::InvalidData)?,
            id: id(from, HAS_ID)?,
            parent: id(from, HAS_PARENT)?,
            name: word(from, HAS_NAME)?,
            virtual_tid: word(from, HAS_VIRTUAL_TID)?.map(|tid| tid as i64),
            data: word(from, HAS_DATA)?
                .map(|length| from.block(length))
                .transpose()?,
            value: word(from, HAS_VALUE)?.map(f64::from_bits),
            function: word(from, HAS_FUNCTION)?,
            virtual_pid: word(from, HAS_VIRTUAL_PID)?.map(|pid| pid as i64),
        }))
    }
}
