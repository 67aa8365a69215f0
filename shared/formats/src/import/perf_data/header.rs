//! What a perf.data says about its events. A file has it before and after the records; a pipe, as records.

use std::io;

use rustc_hash::FxHashMap;

use super::layout::{Attribute, Offsets};
use crate::import::tracepoint::{ByteOrder, Catalog, HeaderReader, c_string};
use crate::source::ReadAt;

/// How a recording starts, in little-endian and in big-endian byte order.
pub(super) const MAGICS: [&[u8]; 2] = [b"PERFILE2", b"2ELIFREP"];
pub(super) const RECORD_HEADER_BYTES: usize = 8;
pub(super) const FEATURE_TRACING_DATA: u64 = 1;
const FEATURE_BUILD_IDS: u64 = 2;
const FEATURE_HOST: u64 = 3;
const FEATURE_RELEASE: u64 = 4;
const FEATURE_MACHINE: u64 = 6;
const FEATURE_CPU_COUNTS: u64 = 7;
const FEATURE_EVENT_NAMES: u64 = 12;
const FEATURE_FOLDER: u64 = 24;
const FEATURE_CLOCK_DATA: u64 = 29;
const FEATURES_READ: [u64; 9] = [
    FEATURE_TRACING_DATA,
    FEATURE_BUILD_IDS,
    FEATURE_HOST,
    FEATURE_RELEASE,
    FEATURE_MACHINE,
    FEATURE_CPU_COUNTS,
    FEATURE_EVENT_NAMES,
    FEATURE_FOLDER,
    FEATURE_CLOCK_DATA,
];
const PIPE_HEADER_BYTES: u64 = 16;
/// Where a file's header has its fields, counted in 64-bit words. A section is two words: an offset and a size.
const ATTRIBUTE_SIZE_WORD: usize = 2;
const ATTRIBUTES_SECTION_WORD: usize = 3;
const RECORDS_SECTION_WORD: usize = 5;
const FEATURE_BITS_WORD: usize = 9;
const FEATURE_WORDS: usize = 4;
const FILE_HEADER_BYTES: u64 = 104;
const SECTION_BYTES: u64 = 16;
pub(super) const MAX_BUILD_ID_BYTES: usize = 20;
const MISC_BUILD_ID_SIZE: u64 = 1 << 15;
const MAX_IDS: usize = 1 << 22;

pub(super) struct Header {
    pub order: ByteOrder,
    pub attributes: Vec<Attribute>,
    pub catalog: Catalog,
    /// The build id of each program and library, by its path.
    pub build_ids: FxHashMap<String, Vec<u8>>,
    pub host: String,
    pub release: String,
    pub machine: String,
    online_cpus: Option<u64>,
    /// A POSIX clock id, and one moment on that clock and as the time of day.
    pub clock: Option<(u64, i64, i64)>,
    pub is_folder: bool,
    /// Whether the part after the records is missing.
    pub is_cut: bool,
    pub records: std::ops::Range<u64>,
    /// Where the recording ends, if it says so.
    pub end: Option<u64>,
    attribute_of_id: FxHashMap<u64, usize>,
}

impl Header {
    pub fn read(file: &dyn ReadAt) -> io::Result<Self> {
        let start = file.read_vec(0, PIPE_HEADER_BYTES)?;
        let order = if start.starts_with(b"PERFILE2") {
            ByteOrder::Little
        } else {
            ByteOrder::Big
        };
        let mut header = Self {
            order,
            attributes: Vec::new(),
            catalog: Catalog::default(),
            build_ids: FxHashMap::default(),
            host: String::new(),
            release: String::new(),
            machine: String::new(),
            online_cpus: None,
            clock: None,
            is_folder: false,
            is_cut: false,
            records: PIPE_HEADER_BYTES..file.size(),
            end: None,
            attribute_of_id: FxHashMap::default(),
        };
        if order.at(&start, 8, 8) != Some(PIPE_HEADER_BYTES) {
            header.read_sections(file)?;
        }
        Ok(header)
    }

    fn read_sections(&mut self, file: &dyn ReadAt) -> io::Result<()> {
        let order = self.order;
        let word = |bytes: &[u8], index: usize| order.at(bytes, index * 8, 8).unwrap_or(0);
        let section =
            |bytes: &[u8], index| file.read_vec(word(bytes, index), word(bytes, index + 1));
        let fixed = file.read_vec(0, FILE_HEADER_BYTES)?;
        // Each entry is an attribute, followed by the section that holds its event ids.
        let entry_bytes = word(&fixed, ATTRIBUTE_SIZE_WORD).clamp(SECTION_BYTES, 1 << 16) as usize;
        for entry in section(&fixed, ATTRIBUTES_SECTION_WORD)?.chunks_exact(entry_bytes) {
            let (attribute, ids) = entry.split_at(entry.len() - SECTION_BYTES as usize);
            self.add_attribute(attribute, &section(ids, 0)?)?;
        }
        // perf writes the size, and all that follows the records, only when it ends in good order.
        let start = word(&fixed, RECORDS_SECTION_WORD);
        let size = word(&fixed, RECORDS_SECTION_WORD + 1);
        self.records = start..if size == 0 {
            file.size()
        } else {
            start.saturating_add(size)
        };
        self.is_cut = size == 0;
        if size > 0 {
            let features = (0..FEATURE_WORDS).map(|index| word(&fixed, FEATURE_BITS_WORD + index));
            let table_bytes = SECTION_BYTES * u64::from(features.map(u64::count_ones).sum::<u32>());
            // A file that is cut in this table has nothing after it.
            let table = file
                .read_vec(self.records.end, table_bytes)
                .unwrap_or_default();
            let ends = table
                .chunks_exact(SECTION_BYTES as usize)
                .map(|section| word(section, 0).saturating_add(word(section, 1)));
            self.end = Some(ends.fold(self.records.end.saturating_add(table_bytes), u64::max));
        }
        // After the records comes one section for each feature whose bit is set.
        let features =
            (0..64).filter(|bit| size > 0 && word(&fixed, FEATURE_BITS_WORD) >> bit & 1 == 1);
        for (index, feature) in (0..)
            .zip(features)
            .filter(|(_, feature)| FEATURES_READ.contains(feature))
        {
            let bytes = file
                .read_vec(
                    self.records.end.saturating_add(SECTION_BYTES * index),
                    SECTION_BYTES,
                )
                .and_then(|at| section(&at, 0));
            self.is_cut |= bytes
                .and_then(|bytes| self.add_feature(feature, &bytes))
                .is_err();
        }
        Ok(())
    }

    pub fn add_attribute(&mut self, attribute: &[u8], ids: &[u8]) -> io::Result<()> {
        let has_room = self.attribute_of_id.len() < MAX_IDS;
        let attribute = if has_room {
            Attribute::parse(attribute, self.order)
        } else {
            None
        };
        self.attribute_of_id
            .extend(self.order.words(ids).map(|id| (id, self.attributes.len())));
        let mut attribute = attribute.ok_or(io::ErrorKind::InvalidData)?;
        attribute.copies = self.order.words(ids).count();
        self.attributes.push(attribute);
        self.name_tracepoints();
        Ok(())
    }

    pub fn add_feature(&mut self, feature: u64, bytes: &[u8]) -> io::Result<()> {
        let mut from = HeaderReader {
            bytes,
            order: self.order,
        };
        match feature {
            FEATURE_TRACING_DATA => {
                from.preamble()?;
                from.page_header()?;
                self.catalog.read_system("ftrace", &mut from)?;
                self.catalog.read_systems(&mut from)?;
            }
            FEATURE_BUILD_IDS => {
                while let Some(size @ 1..) = self.order.at(from.bytes, 6, 2) {
                    self.add_build_id(&from.block(size)?);
                }
            }
            FEATURE_HOST => self.host = from.sized_text(4)?,
            FEATURE_RELEASE => self.release = from.sized_text(4)?,
            FEATURE_MACHINE => self.machine = from.sized_text(4)?,
            FEATURE_CPU_COUNTS => {
                let _available = from.number(4)?;
                self.online_cpus = Some(from.number(4)?);
            }
            FEATURE_EVENT_NAMES => {
                let events = from.number(4)?;
                let attribute_bytes = from.number(4)?;
                for attribute in self.attributes.iter_mut().take(events as usize) {
                    from.block(attribute_bytes)?;
                    let ids = from.number(4)?;
                    attribute.name = from.sized_text(4)?;
                    from.block(ids * 8)?;
                }
            }
            FEATURE_FOLDER => self.is_folder = true,
            FEATURE_CLOCK_DATA => {
                let _version = from.number(4)?;
                let id = from.number(4)?;
                let time_of_day_ns = from.number(8)?;
                self.clock = Some((id, from.number(8)? as i64, time_of_day_ns as i64));
            }
            _ => {}
        }
        self.name_tracepoints();
        Ok(())
    }

    /// Whether the event that gives the switches was opened on fewer CPUs than were online.
    pub fn lacks_cpus(&self) -> bool {
        let attributes = || self.attributes.iter();
        let of_switches = attributes()
            .find(|attribute| attribute.name == "sched:sched_switch")
            .or_else(|| attributes().find(|attribute| attribute.has_switch_records));
        of_switches.is_some_and(|attribute| {
            let too_few = 1..self.online_cpus.unwrap_or(0);
            attribute.is_inherited && too_few.contains(&(attribute.copies as u64))
        })
    }

    /// Reads a whole build id record. The id is at byte 12, its size at byte 32, and the path at byte 36.
    pub fn add_build_id(&mut self, record: &[u8]) -> Option<()> {
        let has_size = self.order.at(record, 4, 2)? & MISC_BUILD_ID_SIZE != 0;
        let id_bytes = if has_size {
            usize::from(*record.get(32)?).min(MAX_BUILD_ID_BYTES)
        } else {
            MAX_BUILD_ID_BYTES
        };
        let id = record.get(12..12 + id_bytes)?;
        self.build_ids
            .insert(c_string(record.get(36..)?).into(), id.to_owned());
        Some(())
    }

    /// A tracepoint's meaning goes by its own name, not by what was typed on perf's command line.
    fn name_tracepoints(&mut self) {
        for attribute in &mut self.attributes {
            if let Some((system, tracepoint)) =
                attribute.tracepoint.and_then(|id| self.catalog.get(id))
            {
                attribute.name = format!("{system}:{}", tracepoint.name);
            }
        }
    }

    /// Returns the index of a record's attribute, and the offset in `body` of the fields that all records
    /// share (task, time, CPU). They are at the start of a sample, and at the end of any other record.
    #[inline]
    pub fn locate(&self, body: &[u8], is_sample: bool) -> Option<(usize, usize)> {
        let start = |offsets: &Offsets| {
            if is_sample {
                Some(0)
            } else {
                body.len().checked_sub(offsets.bytes)
            }
        };
        let first = self.attributes.first()?.offsets(is_sample);
        let index = match first.id {
            Some(_) if self.attributes.len() == 1 => 0,
            None => 0,
            Some(offset) => {
                let at = if is_sample {
                    offset
                } else {
                    body.len().checked_sub(first.bytes - offset)?
                };
                match self.attribute_of_id.get(&self.order.at(body, at, 8)?) {
                    Some(&index) => index,
                    None if is_sample => return None,
                    // The records that perf makes up for tasks that existed before have no id.
                    None => 0,
                }
            }
        };
        Some((
            index,
            start(self.attributes.get(index)?.offsets(is_sample))?,
        ))
    }
}
