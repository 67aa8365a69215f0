//! A run of rows, stored as columns, with its arguments in a block of their own.

use super::columns::{ColumnReader, ColumnWriter};
use crate::model::{Args, Flags, Row};

/// Keeps a look at one row's arguments cheap when they are large.
const CHUNK_ARGS_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Chunk {
    pub rows: Vec<Row>,
    pub args: PackedArgs,
}

impl Chunk {
    #[inline]
    pub fn push(&mut self, row: Row, args: Args<'_>) {
        if !args.is_empty() {
            // The rows before this one that had no arguments get empty ones.
            self.args
                .ends
                .resize(self.rows.len(), self.args.bytes.len() as u32);
            self.args.bytes.extend_from_slice(args.0);
            self.args.ends.push(self.args.bytes.len() as u32);
        }
        self.rows.push(row);
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.len() >= crate::sizes::chunk_rows() || self.args.bytes.len() >= CHUNK_ARGS_BYTES
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.args.ends.clear();
        self.args.bytes.clear();
    }

    pub fn shrink(&mut self) {
        self.rows.shrink_to_fit();
        self.args.ends.shrink_to_fit();
        self.args.bytes.shrink_to_fit();
    }

    pub fn encode_rows(&self, out: &mut Vec<u8>) {
        let rows = self.rows.iter();
        let mut columns = ColumnWriter::new(out, rows.len());
        // A start is stored as the gap since the previous end.
        columns.put(rows.clone().scan(0i64, |last_end, row| {
            let gap_ns = row.start_ns.wrapping_sub(*last_end);
            *last_end = row.start_ns.wrapping_add(row.dur_ns);
            Some(gap_ns)
        }));
        columns.put(rows.clone().map(|row| row.dur_ns));
        columns.put_smooth(rows.clone().map(|row| row.value));
        columns.put(rows.clone().map(|row| row.name.into()));
        columns.put(rows.clone().map(|row| row.extra.into()));
        columns.put(rows.map(|row| row.flags.0.into()));
    }
}

pub fn decode_rows(bytes: &[u8], rows: &mut Vec<Row>) -> Option<()> {
    let mut columns = ColumnReader::new(bytes)?;
    rows.resize(columns.entries(), Row::default());
    columns.fill(rows, |row, gap| row.start_ns = gap)?;
    let mut last_end = 0i64;
    columns.fill(rows, |row, dur_ns| {
        row.start_ns = last_end.wrapping_add(row.start_ns);
        row.dur_ns = dur_ns.max(0);
        last_end = row.start_ns.wrapping_add(dur_ns);
    })?;
    columns.fill(rows, |row, value| row.value = value)?;
    columns.fill(rows, |row, name| row.name = name as u32)?;
    columns.fill(rows, |row, extra| row.extra = extra as u32)?;
    columns.fill(rows, |row, flags| row.flags = Flags(flags as u16))
}

/// The arguments of a run of rows. Rows past the last that has any are left out.
#[derive(Default)]
pub struct PackedArgs {
    /// Where each row's arguments end in `bytes`.
    ends: Vec<u32>,
    bytes: Vec<u8>,
}

impl PackedArgs {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> Args<'_> {
        let Some(&end) = self.ends.get(index) else {
            return Args::NONE;
        };
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous]);
        Args(
            self.bytes
                .get(start as usize..end as usize)
                .unwrap_or_default(),
        )
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let lengths = self.ends.iter().scan(0, |start, &end| {
            let length = end - *start;
            *start = end;
            Some(i64::from(length))
        });
        ColumnWriter::new(out, self.ends.len()).put(lengths);
        out.extend_from_slice(&self.bytes);
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut columns = ColumnReader::new(bytes)?;
        let ends = columns.column()?.iter().scan(0u32, |end, &length| {
            *end = end.wrapping_add(length as u32);
            Some(*end)
        });
        Some(Self {
            ends: ends.collect(),
            bytes: columns.rest().to_vec(),
        })
    }
}
