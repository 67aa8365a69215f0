//! The rows of logs that have only a few, packed into one buffer.
//!
//! A program may start a million threads that each make five system calls. Buffers of their own would cost those tracks
//! several times what their rows do. Here a row takes about twenty bytes, and says how far back its log's previous row
//! lies, so a log is no more than the place of its last row.

use crate::model::{Args, Flags, Row};
use crate::store::Chunk;
use crate::store::varint::{self, Decoder};

const MAX_ROWS: u32 = if cfg!(test) { 4 } else { 32 };
const MAX_ARGS_BYTES: usize = 512;
/// This buffer does not spill, so once it is full every log gets a buffer that does.
const MAX_BYTES: usize = if cfg!(test) { 1 << 12 } else { 128 << 20 };

#[derive(Default, Clone, Copy)]
pub(super) struct ShortLog {
    rows: u32,
    last_offset: u32,
}

#[derive(Default)]
pub(super) struct ShortLogs {
    bytes: Vec<u8>,
    /// Times are stored as their distance from the first one.
    origin_ns: Option<i64>,
}

impl ShortLogs {
    pub fn has_room(&self, log: ShortLog, args: Args<'_>) -> bool {
        log.rows < MAX_ROWS && args.0.len() <= MAX_ARGS_BYTES && self.bytes.len() < MAX_BYTES
    }

    pub fn push(&mut self, log: &mut ShortLog, row: Row, args: Args<'_>) {
        let origin_ns = *self.origin_ns.get_or_insert(row.start_ns);
        let out = &mut self.bytes;
        let offset = out.len() as u32;
        varint::put(out, (offset - log.last_offset).into());
        varint::put_signed(out, row.start_ns.wrapping_sub(origin_ns));
        varint::put_signed(out, row.dur_ns);
        varint::put_signed(out, row.value);
        varint::put(out, row.name.into());
        varint::put(out, row.extra.into());
        varint::put(out, row.flags.0.into());
        varint::put_sized(out, args.0);
        *log = ShortLog { rows: log.rows + 1, last_offset: offset };
    }

    /// The log's rows, in the order in which they were pushed.
    pub fn unpack(&self, log: ShortLog) -> Chunk {
        let mut newest_first = Vec::with_capacity(log.rows as usize);
        let mut offset = log.last_offset;
        for _ in 0..log.rows {
            let (distance_back, row, args) = self.read(offset).expect("`push` wrote a whole row there");
            newest_first.push((row, args));
            offset -= distance_back;
        }
        let mut chunk = Chunk::default();
        chunk.rows.reserve_exact(newest_first.len());
        for (row, args) in newest_first.into_iter().rev() {
            chunk.push(row, args);
        }
        chunk
    }

    fn read(&self, offset: u32) -> Option<(u32, Row, Args<'_>)> {
        let mut decoder = Decoder::new(self.bytes.get(offset as usize..)?);
        let distance_back = decoder.unsigned()? as u32;
        let row = Row {
            start_ns: decoder.signed()?.wrapping_add(self.origin_ns?),
            dur_ns: decoder.signed()?,
            value: decoder.signed()?,
            name: decoder.unsigned()? as u32,
            extra: decoder.unsigned()? as u32,
            flags: Flags(decoder.unsigned()? as u16),
        };
        Some((distance_back, row, Args(decoder.sized()?)))
    }
}
