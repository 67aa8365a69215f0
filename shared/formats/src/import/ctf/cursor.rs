//! Reads the packets and events of one stream file, through a buffer that need not hold a whole packet.

use std::rc::Rc;
use std::sync::Arc;

use super::decode::{
    EventLayout, Fault, Layout, PADDING_BYTES, Scan, StreamLayout, View, Window, advanced,
};
use super::metadata::class::Role;
use crate::source::ReadAt;

pub const PACKET_MAGIC: u32 = 0xc1fc_1fc1;
const MAX_EVENT_BYTES: usize = 256 << 20;
/// Enough for any usual packet header, so that listing packets does not read their events.
pub const HEADER_READ_BYTES: usize = 512;

#[derive(Clone)]
pub struct StreamFile {
    pub name: String,
    pub bytes: Arc<dyn ReadAt>,
    pub layout: Rc<Layout>,
    /// The byte offset of the first packet to read.
    pub start_offset: u64,
}

pub const ZEROS_FOLLOW: &str = "zeros follow the last event, as in a buffer that was not filled";

pub enum Stop {
    /// What is wrong at the cursor's [`offset`](Cursor::offset).
    Damage(String),
    /// Only zeros are left, in a stream whose packets do not state their size.
    Unfilled,
    Io(std::io::Error),
}

/// What a packet's header and context say. A field is `None` if the metadata does not declare it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Packet {
    pub instance: Option<u64>,
    pub sequence_number: Option<u64>,
    pub discarded_events: Option<u64>,
    pub begin_ns: Option<i64>,
    /// It is also `None` for a packet that the tracer never closed.
    pub end_ns: Option<i64>,
    content_bits: u64,
    /// False if the packet declares no size, and so reaches to the end of the file.
    is_sized: bool,
}

pub struct Cursor {
    pub file: StreamFile,
    pub class: Rc<StreamLayout>,
    pub packet: Packet,
    pub packet_offset: u64,
    next_packet_offset: u64,
    /// Where the next event starts, in bits from the start of the packet.
    bit: u64,
    /// The class of the current event, as an index into `class.events`.
    pub event: usize,
    /// The latest value of each field that decoding depends on: roles, lengths and selectors.
    registers: Vec<u64>,
    /// Where each step of the current event's plan starts, in bits from the start of the packet.
    step_starts: Vec<u64>,
    /// A copy of the packet's header and context, which are still needed after the buffer has moved on.
    packet_head: Vec<u8>,
    packet_step_starts: Vec<u64>,
    buffer: Vec<u8>,
    buffer_offset: u64,
    read_bytes: usize,
    /// Where the buffer or the packet's content ends, whichever comes first.
    end_bit: u64,
}

impl Cursor {
    pub fn new(file: StreamFile, read_bytes: usize) -> Self {
        Self {
            class: file.layout.streams[0].clone(),
            packet: Packet::default(),
            packet_offset: file.start_offset,
            next_packet_offset: file.start_offset,
            bit: 0,
            event: 0,
            registers: vec![0; file.layout.register_count],
            step_starts: Vec::new(),
            packet_head: Vec::new(),
            packet_step_starts: Vec::new(),
            buffer: vec![0; PADDING_BYTES],
            buffer_offset: 0,
            read_bytes,
            end_bit: 0,
            file,
        }
    }

    /// Moves on to the stream's next file. The clock keeps its value, since timestamps may hold only its low bits.
    pub fn continue_in(&mut self, file: StreamFile) {
        let clock = self.get(Role::Clock);
        *self = Self::new(file, self.read_bytes);
        self.registers[Role::Clock as usize] = clock;
    }

    #[inline]
    pub fn get(&self, role: Role) -> u64 {
        self.registers[role as usize]
    }

    pub fn advance_clock(&mut self, cycles: u64) {
        self.registers[Role::Clock as usize] = self.get(Role::Clock).wrapping_add(cycles);
    }

    pub fn offset(&self) -> u64 {
        self.packet_offset + self.bit / 8
    }

    #[inline]
    pub fn event_layout(&self) -> &EventLayout {
        &self.class.events[self.event]
    }

    #[inline(always)]
    pub fn event_view(&self) -> View<'_> {
        let window = Window {
            bytes: &self.buffer,
            packet_start: self.packet_start(),
            end_bit: self.end_bit,
        };
        View {
            layout: &self.file.layout,
            window,
            registers: &self.registers,
            step_starts: &self.step_starts,
        }
    }

    pub fn packet_view(&self) -> View<'_> {
        let end_bit = self.packet_head.len().saturating_sub(PADDING_BYTES) as u64 * 8;
        let window = Window {
            bytes: &self.packet_head,
            packet_start: 0,
            end_bit,
        };
        View {
            window,
            step_starts: &self.packet_step_starts,
            ..self.event_view()
        }
    }

    #[inline]
    fn packet_start(&self) -> usize {
        self.packet_offset.wrapping_sub(self.buffer_offset) as usize
    }

    fn buffer_end(&self) -> u64 {
        self.buffer_offset + (self.buffer.len() - PADDING_BYTES) as u64
    }

    fn update_end(&mut self) {
        self.end_bit = (self.buffer_end().saturating_sub(self.packet_offset) * 8)
            .min(self.packet.content_bits);
    }

    /// Refills the buffer so that it starts at the cursor and reaches further than before. Returns
    /// `false` if the file has no more bytes.
    #[cold]
    fn read_more(&mut self) -> Result<bool, Stop> {
        let offset = self.offset();
        let size = self.file.bytes.size();
        if self.buffer_end() >= size {
            return Ok(false);
        }
        let held = self.buffer_end().saturating_sub(offset) as usize;
        if held >= MAX_EVENT_BYTES {
            return Err(Stop::Damage(
                "an event is larger than the limit of 256 MiB".into(),
            ));
        }
        let length = size
            .saturating_sub(offset)
            .min(self.read_bytes.max(held * 2) as u64) as usize;
        self.buffer.resize(length + PADDING_BYTES, 0);
        self.buffer_offset = offset;
        self.file
            .bytes
            .read_at(offset, &mut self.buffer[..length])
            .map_err(Stop::Io)?;
        self.update_end();
        Ok(true)
    }

    pub fn next_packet(&mut self) -> Result<bool, Stop> {
        let size = self.file.bytes.size();
        self.skip_packet();
        if self.next_packet_offset >= size {
            return Ok(false);
        }
        // If the header turns out to be damaged, nothing says where the next packet starts, so the
        // rest of the file is skipped. `open_packet` sets the real offset.
        self.packet_offset = std::mem::replace(&mut self.next_packet_offset, size);
        self.bit = 0;
        self.packet.content_bits = u64::MAX;
        self.update_end();
        let outcome = self.open_packet();
        if outcome.is_err() {
            self.skip_packet();
        }
        outcome.map(|()| true)
    }

    /// Gives up the rest of the packet's events.
    pub fn skip_packet(&mut self) {
        self.packet.content_bits = self.bit;
        self.end_bit = self.end_bit.min(self.bit);
    }

    fn open_packet(&mut self) -> Result<(), Stop> {
        let clock = self.get(Role::Clock);
        let head_bits = loop {
            self.registers[Role::Clock as usize] = clock;
            match self.scan_packet_head()? {
                Ok(bits) => break bits,
                Err(Fault::Short) if self.read_more()? => {}
                Err(Fault::Short) => {
                    return Err(Stop::Damage(
                        "the file ends inside a packet's header".into(),
                    ));
                }
                Err(_) => return Err(Stop::Damage("a packet's header is damaged".into())),
            }
        };
        let bits_of = |role: Role| {
            self.class.packet_roles[role as usize].max(self.file.layout.header_roles[role as usize])
        };
        let field = |role| (bits_of(role) > 0).then(|| self.get(role));
        let declared_bits = field(Role::PacketBits).or(field(Role::ContentBits));
        let packet_bits =
            declared_bits.unwrap_or((self.file.bytes.size() - self.packet_offset) * 8);
        let content_bits = field(Role::ContentBits).unwrap_or(packet_bits);
        if !(head_bits.max(1)..=packet_bits).contains(&content_bits) {
            return Err(Stop::Damage("a packet declares an impossible size".into()));
        }
        // An end time of 0 after a later start time means that the packet was never closed.
        let end = field(Role::PacketEnd).filter(|&end| end != 0 || self.get(Role::Clock) == 0);
        let end =
            end.map(|end| advanced(self.get(Role::Clock), end, bits_of(Role::PacketEnd).into()));
        self.packet = Packet {
            instance: field(Role::StreamInstance),
            sequence_number: field(Role::SequenceNumber),
            discarded_events: field(Role::DiscardedEvents),
            begin_ns: field(Role::Clock).and_then(|cycles| self.class.time_ns(cycles)),
            end_ns: end.and_then(|cycles| self.class.time_ns(cycles)),
            content_bits,
            is_sized: declared_bits.is_some(),
        };
        self.next_packet_offset = self.packet_offset.saturating_add(packet_bits.div_ceil(8));
        let head = self.buffer.get(self.packet_start()..).unwrap_or_default();
        self.packet_head = head
            .iter()
            .take(head_bits.div_ceil(8) as usize + PADDING_BYTES)
            .copied()
            .collect();
        self.bit = head_bits;
        self.update_end();
        Ok(())
    }

    /// Scans the packet's header and context, and returns their size in bits. The inner error may go
    /// away when more of the file is read; the outer one is final.
    fn scan_packet_head(&mut self) -> Result<Result<u64, Fault>, Stop> {
        let layout = &self.file.layout;
        let packet_start = self.packet_start();
        let window = Window {
            bytes: &self.buffer,
            packet_start,
            end_bit: self.end_bit,
        };
        let mut scan = Scan {
            window,
            registers: &mut self.registers,
        };
        let bit = match scan.run(&layout.packet_header, 0, &mut []) {
            Ok(bit) => bit,
            fault => return Ok(fault),
        };
        let field = |role: Role| {
            (layout.header_roles[role as usize] > 0).then(|| scan.registers[role as usize])
        };
        if field(Role::Magic).is_some_and(|magic| magic as u32 != PACKET_MAGIC) {
            return Err(Stop::Damage("no CTF packet starts here".into()));
        }
        if let Some(id) = field(Role::StreamClass) {
            let class = layout.streams.iter().find(|class| class.id == id);
            self.class = class
                .ok_or_else(|| Stop::Damage(format!("stream class {id} is not in the metadata")))?
                .clone();
        }
        self.step_starts.resize(self.class.step_count, 0);
        self.packet_step_starts.resize(self.class.step_count, 0);
        Ok(scan.run(
            &self.class.packet_context,
            bit,
            &mut self.packet_step_starts,
        ))
    }

    /// Moves to the packet's next event. Returns `false` at the end of the packet.
    #[inline(always)]
    pub fn next_event(&mut self) -> Result<bool, Stop> {
        if self.next_usual_event().is_some() {
            Ok(true)
        } else {
            self.next_any_event()
        }
    }

    /// The fast path, for an event that has a quick header and lies wholly in the buffer. For any
    /// other it returns `None`, and leaves the position and the clock as they were.
    #[inline(always)]
    fn next_usual_event(&mut self) -> Option<()> {
        let window = Window {
            bytes: &self.buffer,
            packet_start: self.packet_start(),
            end_bit: self.end_bit,
        };
        let (bit, id, clock) =
            self.class
                .quick_header
                .as_ref()?
                .read(window, self.bit, self.get(Role::Clock))?;
        self.event = self.class.find_event(id)?;
        let mut scan = Scan {
            window,
            registers: &mut self.registers,
        };
        self.bit = scan
            .run(
                &self.class.events[self.event].plan,
                bit,
                &mut self.step_starts,
            )
            .ok()?;
        self.registers[Role::Clock as usize] = clock;
        Some(())
    }

    #[inline(never)]
    fn next_any_event(&mut self) -> Result<bool, Stop> {
        let clock = self.get(Role::Clock);
        while self.bit < self.packet.content_bits {
            match self.scan_event() {
                Ok(end) if end > self.bit => {
                    self.bit = end;
                    return Ok(true);
                }
                Ok(_) => self.recover(Fault::EmptyEvent, clock)?,
                Err(fault) => self.recover(fault, clock)?,
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn scan_event(&mut self) -> Result<u64, Fault> {
        let window = Window {
            bytes: &self.buffer,
            packet_start: self.packet_start(),
            end_bit: self.end_bit,
        };
        let mut scan = Scan {
            window,
            registers: &mut self.registers,
        };
        let bit = scan.run(&self.class.event_header, self.bit, &mut [])?;
        self.event = match &self.class.events[..] {
            [only] if only.roles[Role::EventClass as usize] == 0 => 0,
            _ => self
                .class
                .find_event(scan.registers[Role::EventClass as usize])
                .ok_or(Fault::NoSuchEvent)?,
        };
        scan.run(
            &self.class.events[self.event].plan,
            bit,
            &mut self.step_starts,
        )
    }

    /// Whether the next bytes that have been read, up to `count` of them, are all zero.
    fn zeros_follow(&self, count: usize) -> bool {
        let rest = self.event_view().window.rest(self.bit);
        rest.iter().take(count).all(|&byte| byte == 0)
    }

    /// Handles a fault in an event. `Ok` means that the caller should try again, because more of the
    /// file was read or only padding was left.
    #[cold]
    fn recover(&mut self, fault: Fault, clock: u64) -> Result<(), Stop> {
        self.registers[Role::Clock as usize] = clock;
        let is_all_read = self.end_bit == self.packet.content_bits;
        let message = match fault {
            Fault::Short if !is_all_read && self.read_more()? => return Ok(()),
            // With no size to go by, the last byte may end in padding.
            _ if !self.packet.is_sized && self.packet.content_bits - self.bit < 8 => {
                self.skip_packet();
                return Ok(());
            }
            Fault::Short if is_all_read && self.packet.is_sized => {
                "an event reaches past the end of its packet".into()
            }
            Fault::Short => "the file is cut: it ends inside an event or a packet".into(),
            _ if is_all_read && !self.packet.is_sized && self.zeros_follow(usize::MAX) => {
                return Err(Stop::Unfilled);
            }
            _ if self.zeros_follow(64) => ZEROS_FOLLOW.into(),
            Fault::NoSuchOption => "an event selects an option that its variant lacks".into(),
            Fault::NoSuchEvent => format!(
                "event id {} is not in the metadata, so the stream is damaged or the metadata is of another build",
                self.get(Role::EventClass)
            ),
            Fault::EmptyEvent => "the metadata describes an event of no size".into(),
        };
        Err(Stop::Damage(message))
    }
}
