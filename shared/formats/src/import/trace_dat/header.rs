//! Everything in a trace.dat but its events. Version 6 has it in sequence; version 7 in sections that options point to.

use std::collections::BTreeSet;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cut;
use super::guest::HostClock;
use super::symbols::Symbols;
use crate::import::linux::TickRate;
use crate::import::tracepoint::{ByteOrder, Catalog, HeaderReader, c_string, fields_of, hex};
use crate::source::{ReadAt, Reader, Section};

const OPTION_DONE: u64 = 0;
const OPTION_DATE: u64 = 1;
const OPTION_CPU_STATISTICS: u64 = 2;
const OPTION_BUFFER: u64 = 3;
const OPTION_CLOCK: u64 = 4;
const OPTION_UNAME: u64 = 5;
const OPTION_OFFSET: u64 = 7;
const OPTION_CPU_COUNT: u64 = 8;
const OPTION_TIME_SHIFT: u64 = 12;
const OPTION_TSC_TO_NS: u64 = 14;
const OPTION_PAGE_HEADER: u64 = 16;
const OPTION_FTRACE_EVENTS: u64 = 17;
const OPTION_EVENTS: u64 = 18;
const OPTION_KALLSYMS: u64 = 19;
const OPTION_PRINTK: u64 = 20;
const OPTION_TASK_NAMES: u64 = 21;
const OPTION_LATENCY_TEXT: u64 = 22;
const SECTION_IS_COMPRESSED: u64 = 1;
const MAX_CLOCK_LIST_BYTES: u64 = 1024;
const MAX_EXPANDED_BYTES: u64 = 256 << 20;
pub(super) const MAX_BUFFERS: usize = 1 << 14;
pub(super) const PAGE_BYTES: std::ops::RangeInclusive<u64> = 64..=1 << 24;
const LATENCY_TEXT: &str =
    "it holds a latency tracer's text; open the output of `trace-cmd report` instead";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    None,
    Zstd,
    Zlib,
}

/// The pages of one CPU in one tracing instance.
#[derive(Clone)]
pub(super) struct Buffer {
    /// `None` if the file is cut and no longer says.
    pub cpu: Option<u32>,
    /// The name of the instance's clock. It is empty where that of the file holds.
    pub clock: String,
    /// Whether the file is known to end before these pages do.
    pub is_cut: bool,
    pub offset: u64,
    pub size: u64,
    pub page_bytes: u64,
    pub codec: Codec,
}

#[derive(Clone)]
pub(super) struct File {
    pub bytes: Arc<dyn ReadAt>,
    pub order: ByteOrder,
    codec: Codec,
}

pub(super) struct Header {
    pub file: File,
    /// The width of the kernel's `long`.
    pub long_bytes: usize,
    pub catalog: Catalog,
    pub symbols: Symbols,
    /// The format strings of `trace_printk`, by address.
    pub formats: FxHashMap<u64, String>,
    pub task_names: FxHashMap<i64, String>,
    pub buffers: Vec<Buffer>,
    pub clock: String,
    /// The system, host, release and machine, separated by spaces.
    pub uname: String,
    pub offset_ns: i64,
    /// Whether the offset leads to the time of day.
    pub has_date: bool,
    /// The rate of the clock `x86-tsc`, which `trace-cmd record --tsc2nsec` stores.
    pub tick_rate: Option<TickRate>,
    /// `None` if the file's corrections are damaged. Only a guest's trace has any.
    pub host_clock: Option<HostClock>,
    /// Whether the table of buffers, which ends a version 7 file, is missing.
    pub is_cut: bool,
    /// Whether the cut may have taken all the events of some CPUs.
    pub lacks_cpus: bool,
    pub census: cut::Census,
}

impl File {
    pub fn at(&self, offset: u64) -> HeaderReader<BufReader<Reader>> {
        let rest = Arc::new(Section::new(self.bytes.clone(), offset, u64::MAX));
        HeaderReader {
            bytes: BufReader::with_capacity(1 << 16, Reader::new(rest)),
            order: self.order,
        }
    }

    pub fn number_at(&self, offset: u64, width: usize) -> io::Result<u64> {
        HeaderReader {
            bytes: &*self.bytes.read_vec(offset, width as u64)?,
            order: self.order,
        }
        .number(width)
    }

    /// Decompresses a chunk, which is its stored size, its expanded size and the stored bytes.
    pub fn expand(codec: Codec, from: &mut HeaderReader<impl BufRead>) -> io::Result<Vec<u8>> {
        let stored_bytes = from.number(4)?;
        let expanded_bytes = from.number(4)?;
        let stored = from.block(stored_bytes)?;
        let decoder: Box<dyn Read> = match codec {
            Codec::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stored.as_slice())),
            _ => Box::new(
                ruzstd::decoding::StreamingDecoder::new(stored.as_slice())
                    .map_err(io::Error::other)?,
            ),
        };
        let mut expanded = Vec::new();
        decoder
            .take(expanded_bytes.min(MAX_EXPANDED_BYTES))
            .read_to_end(&mut expanded)?;
        Ok(expanded)
    }

    /// Reads a section's header. Returns a reader at its content, its codec and its size.
    pub fn section_header(
        &self,
        offset: u64,
    ) -> io::Result<(HeaderReader<BufReader<Reader>>, Codec, u64)> {
        let mut from = self.at(offset);
        let _id = from.number(2)?;
        let flags = from.number(2)?;
        let _description = from.number(4)?;
        let size = from.number(8)?;
        let codec = if flags & SECTION_IS_COMPRESSED == 0 {
            Codec::None
        } else {
            self.codec
        };
        Ok((from, codec, size))
    }

    fn section(&self, offset: u64) -> io::Result<HeaderReader<io::Cursor<Vec<u8>>>> {
        let (mut from, codec, size) = self.section_header(offset)?;
        let bytes = if codec == Codec::None {
            from.block(size)?
        } else {
            Self::expand(codec, &mut from)?
        };
        Ok(HeaderReader {
            bytes: io::Cursor::new(bytes),
            order: self.order,
        })
    }
}

impl Header {
    pub fn read(bytes: Arc<dyn ReadAt>) -> io::Result<Self> {
        let file = File {
            bytes,
            order: ByteOrder::Little,
            codec: Codec::None,
        };
        let mut from = file.at(0);
        let (version, page_bytes) = from.preamble()?;
        let mut header = Self {
            file: File {
                order: from.order,
                ..file
            },
            long_bytes: 8,
            catalog: Catalog::default(),
            symbols: Symbols::new(String::new),
            formats: FxHashMap::default(),
            task_names: FxHashMap::default(),
            buffers: Vec::new(),
            clock: String::new(),
            uname: String::new(),
            offset_ns: 0,
            has_date: false,
            tick_rate: None,
            host_clock: Some(HostClock::default()),
            is_cut: false,
            lacks_cpus: false,
            census: cut::Census::default(),
        };
        match version.as_str() {
            "6" => header.read_version_6(&mut from, page_bytes)?,
            "7" => header.read_version_7(&mut from, page_bytes)?,
            _ => {
                return Err(io::Error::other(format!(
                    "version {version:?} is not 6 or 7; use `trace-cmd report`"
                )));
            }
        }
        Ok(header)
    }

    fn read_version_6(
        &mut self,
        from: &mut HeaderReader<impl BufRead>,
        page_bytes: u64,
    ) -> io::Result<()> {
        self.read_part(OPTION_PAGE_HEADER, from)?;
        self.read_part(OPTION_FTRACE_EVENTS, from)?;
        self.read_part(OPTION_EVENTS, from)?;
        let kallsyms = from.sized_text(4)?;
        self.symbols = Symbols::new(move || kallsyms);
        self.read_part(OPTION_PRINTK, from)?;
        self.read_part(OPTION_TASK_NAMES, from)?;
        let cpus = from.number(4)? as u32;
        let mut label = from.c_string()?;
        if label.starts_with("options") {
            while let id @ 1.. = from.number(2)? {
                let size = from.number(4)?;
                let option = from.block(size)?;
                if id == OPTION_BUFFER {
                    let mut instance =
                        self.file
                            .at(self.file.order.at(&option, 0, 8).unwrap_or(u64::MAX));
                    instance.c_string()?;
                    self.read_cpu_table(&mut instance, cpus, page_bytes)?;
                }
                self.read_setting(id, &option);
            }
            label = from.c_string()?;
        }
        if label != "flyrecord" {
            return Err(io::Error::other(if label.starts_with("latency") {
                LATENCY_TEXT
            } else {
                "it has no events"
            }));
        }
        let of_instances = self.buffers.len();
        let clock = self.read_cpu_table(from, cpus, page_bytes)?;
        if self.clock.is_empty() {
            self.clock = clock;
        }
        for buffer in &mut self.buffers[of_instances..] {
            buffer.clock.clear();
        }
        Ok(())
    }

    /// Reads the buffers of one instance of a version 6 file, and returns the name of their clock.
    ///
    /// Up to trace-cmd 2.9.2, a file has that name only here, after the table. It is empty if there is none.
    fn read_cpu_table(
        &mut self,
        from: &mut HeaderReader<impl BufRead>,
        cpus: u32,
        page_bytes: u64,
    ) -> io::Result<String> {
        let first = self.buffers.len();
        for cpu in 0..cpus {
            self.read_buffer(from, cpu, page_bytes, Codec::None)?;
        }
        let list = match from.number(8) {
            Ok(size @ ..=MAX_CLOCK_LIST_BYTES) => from.block(size).unwrap_or_default(),
            _ => Vec::new(),
        };
        let clock = chosen_clock(&c_string(&list))
            .unwrap_or_default()
            .to_owned();
        self.set_clock_from(first, &clock);
        Ok(clock)
    }

    fn set_clock_from(&mut self, first_buffer: usize, clock: &str) {
        for buffer in &mut self.buffers[first_buffer..] {
            clock.clone_into(&mut buffer.clock);
        }
    }

    fn read_version_7(
        &mut self,
        from: &mut HeaderReader<impl BufRead>,
        page_bytes: u64,
    ) -> io::Result<()> {
        self.file.codec = match from.c_string()?.as_str() {
            "none" => Codec::None,
            "zstd" => Codec::Zstd,
            "zlib" => Codec::Zlib,
            other => {
                return Err(io::Error::other(format!(
                    "{other:?} is unknown; use `trace-cmd convert --compression none`"
                )));
            }
        };
        let _codec_version = from.c_string()?;
        // Each section of options points to the next. A damaged file may make them a loop.
        let mut next = from.number(8)?;
        let mut visited = BTreeSet::new();
        while next != 0 && visited.insert(next) {
            next = match self.file.section(next) {
                Ok(mut options) => self.read_options(&mut options)?,
                Err(cause) => {
                    // The events follow the last section of options that is whole.
                    let last_whole = visited.range(..next).next_back().ok_or(cause)?;
                    self.is_cut = true;
                    if self.buffers.is_empty() {
                        self.buffers = cut::find_buffers(&self.file, *last_whole, page_bytes);
                        cut::number_buffers(self);
                    }
                    break;
                }
            };
        }
        Ok(())
    }

    /// Reads one section of options, and returns the offset of the next, or 0 after the last.
    fn read_options(&mut self, options: &mut HeaderReader<impl BufRead>) -> io::Result<u64> {
        loop {
            let id = options.number(2)?;
            let size = options.number(4)?;
            let option = options.block(size)?;
            let mut from = HeaderReader {
                bytes: option.as_slice(),
                order: self.file.order,
            };
            match id {
                OPTION_DONE => return from.number(8),
                OPTION_BUFFER => {
                    let (_, codec, _) = self.file.section_header(from.number(8)?)?;
                    let instance = from.c_string()?;
                    let clock = from.c_string()?;
                    let first = self.buffers.len();
                    let page_bytes = from.number(4)?;
                    for _ in 0..from.number(4)? {
                        let cpu = from.number(4)? as u32;
                        self.read_buffer(&mut from, cpu, page_bytes, codec)?;
                    }
                    self.set_clock_from(first, &clock);
                    if instance.is_empty() || first == 0 {
                        self.clock = clock;
                    }
                }
                OPTION_KALLSYMS => {
                    let file = self.file.clone();
                    let offset = from.number(8)?;
                    // Without the table, addresses stay addresses.
                    let text = move || {
                        file.section(offset)
                            .and_then(|mut from| from.sized_text(4))
                            .unwrap_or_default()
                    };
                    self.symbols = Symbols::new(text);
                }
                OPTION_PAGE_HEADER..=OPTION_TASK_NAMES => {
                    self.read_part(id, &mut self.file.section(from.number(8)?)?)?;
                }
                OPTION_LATENCY_TEXT => return Err(io::Error::other(LATENCY_TEXT)),
                _ => self.read_setting(id, &option),
            }
        }
    }

    fn read_part(&mut self, id: u64, from: &mut HeaderReader<impl BufRead>) -> io::Result<()> {
        match id {
            OPTION_PAGE_HEADER => {
                let commit =
                    fields_of(&from.page_header()?, from.order).find(|(name, _)| name == "commit");
                self.long_bytes = if commit.is_some_and(|(_, field)| field.size == 4) {
                    4
                } else {
                    8
                };
            }
            OPTION_FTRACE_EVENTS => self.catalog.read_system("ftrace", from)?,
            OPTION_EVENTS => self.catalog.read_systems(from)?,
            OPTION_PRINTK => self
                .formats
                .extend(from.sized_text(4)?.lines().filter_map(parse_printk_format)),
            _ => self
                .task_names
                .extend(from.sized_text(8)?.lines().filter_map(parse_task_name)),
        }
        Ok(())
    }

    fn read_buffer(
        &mut self,
        from: &mut HeaderReader<impl BufRead>,
        cpu: u32,
        page_bytes: u64,
        codec: Codec,
    ) -> io::Result<()> {
        let offset = from.number(8)?;
        let size = from.number(8)?;
        if !PAGE_BYTES.contains(&page_bytes) || self.buffers.len() == MAX_BUFFERS {
            return Err(io::Error::other("its table of buffers is damaged"));
        }
        if size > 0 {
            self.buffers.push(Buffer {
                cpu: Some(cpu),
                clock: String::new(),
                is_cut: false,
                offset,
                size,
                page_bytes,
                codec,
            });
        }
        Ok(())
    }

    fn read_setting(&mut self, id: u64, option: &[u8]) {
        let text = c_string(option);
        let integer = || {
            if text.starts_with("0x") {
                hex(&text).map(|value| value as i64)
            } else {
                text.parse().ok()
            }
        };
        self.has_date |= id == OPTION_DATE;
        match id {
            OPTION_DATE => {
                let offset_us = integer().unwrap_or(0);
                self.offset_ns = self
                    .offset_ns
                    .saturating_add(offset_us.saturating_mul(1000));
            }
            OPTION_OFFSET => self.offset_ns = self.offset_ns.saturating_add(integer().unwrap_or(0)),
            OPTION_UNAME => self.uname = text.into(),
            OPTION_CLOCK => {
                if let Some(clock) = chosen_clock(&text) {
                    clock.clone_into(&mut self.clock);
                }
            }
            OPTION_CPU_STATISTICS => self.census.read_statistics(&text),
            OPTION_CPU_COUNT => self.census.cpus = self.file.order.at(option, 0, 4),
            OPTION_TIME_SHIFT => self.host_clock = HostClock::parse(option, self.file.order),
            OPTION_TSC_TO_NS => {
                let order = self.file.order;
                let ratio = order.at(option, 0, 4).zip(order.at(option, 4, 4));
                self.tick_rate =
                    ratio.and_then(|(multiplier, shift)| TickRate::from_shift(multiplier, shift));
            }
            _ => {}
        }
    }
}

/// Reads a list of all clocks that has the chosen one in brackets: `local [mono] boot`.
fn chosen_clock(list: &str) -> Option<&str> {
    Some(list.split_once('[')?.1.split_once(']')?.0)
}

/// Reads a line such as `0xffffffff81e0 : "took %d ms\n"`.
fn parse_printk_format(line: &str) -> Option<(u64, String)> {
    let (address, quoted) = line.split_once(" : ")?;
    let format = quoted.strip_prefix('"')?.strip_suffix('"')?;
    let format = format
        .replace("\\n", "\n")
        .replace("\\t", "\t")
        .replace("\\\"", "\"");
    Some((hex(address)?, format))
}

/// Reads a line such as `123 bash`.
fn parse_task_name(line: &str) -> Option<(i64, String)> {
    let (tid, name) = line.split_once(' ')?;
    Some((tid.parse().ok()?, name.to_owned()))
}
