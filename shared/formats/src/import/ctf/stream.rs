//! One data stream as messages in time order: its events, its losses, and the start and end of the
//! stream and of each packet.

use std::collections::VecDeque;
use std::rc::Rc;

use super::cursor::{Cursor, Packet, Stop, StreamFile, ZEROS_FOLLOW};
use super::decode::Layout;
use super::fields::Record;
use super::metadata::class::Role;
use crate::event::{Event, Kind, Value};
use crate::time::Span;
use crate::{Error, Position, Result, WarningKind, Warnings};

/// A message that is not an event.
struct Notice {
    kind: Kind,
    ts_ns: Option<i64>,
    cpu: Option<u32>,
    fields: Vec<(&'static str, Value<'static>)>,
}

#[derive(PartialEq)]
enum State {
    BetweenPackets,
    InPacket,
    Ended,
}

pub struct Stream {
    record: Record,
    later_files: std::vec::IntoIter<StreamFile>,
    /// Messages outside this span of time are left out.
    pub window: Span,
    pub with_bounds: bool,
    /// The byte offsets of events before which the clock ran on unseen, each with the number of cycles.
    pub hidden_wraps: VecDeque<(u64, u64)>,
    state: State,
    /// Messages that are delivered before the event that the cursor holds.
    notices: VecDeque<Notice>,
    holds_event: bool,
    /// The time of the latest event.
    ts_ns: Option<i64>,
    previous_packet: Option<Packet>,
    /// If the clock advances by more than this from one event to the next, that is nearly a whole wrap
    /// of the timestamp, and more likely a small step back.
    suspect_cycles: u64,
    is_started: bool,
}

impl Stream {
    pub fn new(first: StreamFile, later_files: Vec<StreamFile>, read_bytes: usize) -> Self {
        Self {
            record: Record::new(Cursor::new(first, read_bytes)),
            later_files: later_files.into_iter(),
            window: Span::ALL,
            with_bounds: false,
            hidden_wraps: VecDeque::new(),
            state: State::BetweenPackets,
            notices: VecDeque::new(),
            holds_event: false,
            ts_ns: None,
            previous_packet: None,
            suspect_cycles: u64::MAX,
            is_started: false,
        }
    }

    #[inline]
    pub fn cursor(&self) -> &Cursor {
        self.record.cursor()
    }

    /// The layouts of the current file and of those still to come.
    pub fn layouts(&self) -> impl Iterator<Item = &Rc<Layout>> {
        std::iter::once(&self.cursor().file)
            .chain(self.later_files.as_slice())
            .map(|file| &file.layout)
    }

    #[inline(always)]
    pub fn message(&self) -> Event<'_> {
        let Some(notice) = self.notices.front() else {
            return self.record.event(self.ts_ns);
        };
        let mut event = Event::new(notice.ts_ns, notice.kind.name());
        event.kind = notice.kind;
        event.cpu = notice.cpu;
        event.fields = &notice.fields;
        event
    }

    #[inline(always)]
    pub fn kind(&self) -> Kind {
        self.notices
            .front()
            .map_or(Kind::Event, |notice| notice.kind)
    }

    /// Moves to the next message, and returns the time by which it sorts. `None` at the end.
    #[inline(always)]
    pub fn advance(&mut self, warnings: &mut Warnings) -> Result<Option<i64>> {
        if self.notices.is_empty() && self.state == State::InPacket && self.next_event(warnings)? {
            return Ok(Some(self.ts_ns.unwrap_or(i64::MIN)));
        }
        self.advance_slowly(warnings)
    }

    #[cold]
    fn advance_slowly(&mut self, warnings: &mut Warnings) -> Result<Option<i64>> {
        // If `advance` has just found the end of the packet, no notice has been delivered yet.
        // Otherwise the first notice was the previous message, and is dropped.
        if self.state == State::InPacket && !self.holds_event {
            self.close_packet();
        } else {
            self.notices.pop_front();
        }
        while self.notices.is_empty() && !self.holds_event {
            if self.state == State::Ended {
                return Ok(None);
            }
            self.open_packet(warnings)?;
        }
        Ok(Some(
            self.notices
                .front()
                .map_or(self.ts_ns, |notice| notice.ts_ns)
                .unwrap_or(i64::MIN),
        ))
    }

    /// Moves to the next event inside the window. Returns `false` if the packet has none left.
    #[inline(always)]
    fn next_event(&mut self, warnings: &mut Warnings) -> Result<bool> {
        self.holds_event = false;
        loop {
            let cursor = self.record.cursor_mut();
            if let Some(&(offset, cycles)) = self.hidden_wraps.front()
                && offset <= cursor.offset()
            {
                cursor.advance_clock(cycles);
                self.hidden_wraps.pop_front();
            }
            let cycles_before = cursor.get(Role::Clock);
            match cursor.next_event() {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(stop) => {
                    self.report(stop, "the rest of the packet is skipped", warnings)?;
                    return Ok(false);
                }
            }
            let cycles = cursor.get(Role::Clock);
            let ts_ns = cursor.class.time_ns(cycles);
            match ts_ns {
                None if self.cursor().class.clock.is_some() => {
                    let stop = Stop::Damage(
                        "an event's time is more than 292 years from the origin".into(),
                    );
                    self.report(stop, "the rest of the packet is skipped", warnings)?;
                    return Ok(false);
                }
                Some(ts_ns) if !self.window.contains(ts_ns) => continue,
                _ => {}
            }
            if ts_ns < self.ts_ns || cycles.wrapping_sub(cycles_before) > self.suspect_cycles {
                self.warn_of_order(ts_ns < self.ts_ns, warnings);
            }
            self.ts_ns = ts_ns;
            self.holds_event = true;
            return Ok(true);
        }
    }

    #[cold]
    fn warn_of_order(&self, is_back: bool, warnings: &mut Warnings) {
        let message = if is_back {
            "time goes back within the stream, so events near here are out of order"
        } else {
            "a short timestamp falls slightly, which reads as a whole wrap of silence; if an interrupt put two events \
             out of order instead, every later time is one wrap too late"
        };
        warnings.add_as(
            WarningKind::Clock,
            &self.cursor().file.name,
            Position::Byte(self.cursor().offset()),
            message,
        );
    }

    #[cold]
    fn report(&mut self, stop: Stop, consequence: &str, warnings: &mut Warnings) -> Result<()> {
        let cursor = self.record.cursor_mut();
        let (kind, cause) = match stop {
            Stop::Io(cause) => return Err(Error::read(&cursor.file.name, cause)),
            Stop::Damage(cause) => (WarningKind::Damaged, cause),
            Stop::Unfilled => (WarningKind::Irregular, ZEROS_FOLLOW.to_owned()),
        };
        warnings.add_as(
            kind,
            &cursor.file.name,
            Position::Byte(cursor.offset()),
            &format!("{cause}; {consequence}"),
        );
        cursor.skip_packet();
        Ok(())
    }

    fn open_packet(&mut self, warnings: &mut Warnings) -> Result<()> {
        if !self.is_started {
            self.is_started = true;
            self.notify_bound(Kind::StreamBeginning, None);
        }
        let is_open = match self.record.cursor_mut().next_packet() {
            Ok(is_open) => is_open,
            Err(stop) => {
                self.report(stop, "the rest of the file is skipped", warnings)?;
                false
            }
        };
        if !is_open {
            match self.later_files.next() {
                Some(file) => self.record.cursor_mut().continue_in(file),
                None => self.end(),
            }
            return Ok(());
        }
        let packet = self.cursor().packet;
        let class = &self.cursor().class;
        let is_wrapping = packet.begin_ns.is_none() && (32..64).contains(&class.timestamp_bits);
        self.suspect_cycles = if is_wrapping {
            // This is 4095/4096 of one wrap.
            4095 << (class.timestamp_bits - 12)
        } else {
            u64::MAX
        };
        let begin_ns = packet.begin_ns;
        let end_ns = packet.end_ns;
        self.notify_losses(warnings);
        self.state = State::InPacket;
        // Some tracers write events outside their packet's bounds, so the bounds stretch to the events.
        if self.next_event(warnings)? {
            let first_ns = self.ts_ns;
            self.notify_bound(Kind::PacketBeginning, begin_ns);
            for notice in self.notices.iter_mut() {
                notice.ts_ns = notice.ts_ns.min(first_ns);
            }
        } else if begin_ns.is_some_and(|begin_ns| begin_ns > self.window.end_ns) {
            self.end();
        } else if end_ns.is_some_and(|end_ns| end_ns < self.window.start_ns) {
            self.state = State::BetweenPackets;
        } else {
            self.notify_bound(Kind::PacketBeginning, begin_ns);
            self.close_packet();
        }
        Ok(())
    }

    fn close_packet(&mut self) {
        let Packet {
            begin_ns, end_ns, ..
        } = self.cursor().packet;
        let end_ns = end_ns
            .max(begin_ns)
            .map(|end_ns| end_ns.max(self.ts_ns.unwrap_or(end_ns)));
        self.notify_bound(Kind::PacketEnd, end_ns);
        self.state = State::BetweenPackets;
    }

    fn end(&mut self) {
        self.notify_bound(Kind::StreamEnd, None);
        self.state = State::Ended;
    }

    fn notify_bound(&mut self, kind: Kind, ts_ns: Option<i64>) {
        if self.with_bounds {
            self.notify(kind, ts_ns, Vec::new());
        }
    }

    fn notify(
        &mut self,
        kind: Kind,
        ts_ns: Option<i64>,
        mut fields: Vec<(&'static str, Value<'static>)>,
    ) {
        let cursor = self.cursor();
        let has_cpu =
            self.previous_packet.is_some() && cursor.class.packet_roles[Role::Cpu as usize] > 0;
        let cpu = if has_cpu {
            cursor.get(Role::Cpu).try_into().ok()
        } else {
            None
        };
        fields.push(("stream", cursor.file.name.clone().into()));
        let ts_ns = ts_ns.map(|ts_ns| ts_ns.max(self.window.start_ns).min(self.window.end_ns));
        self.notices.push_back(Notice {
            kind,
            ts_ns,
            cpu,
            fields,
        });
    }

    /// Compares the new packet with the previous one, and queues a notice if events or whole packets
    /// were lost between them. The packet's counters are running totals, and may wrap.
    fn notify_losses(&mut self, warnings: &mut Warnings) {
        let packet = self.cursor().packet;
        let roles = self.cursor().class.packet_roles;
        let previous = self.previous_packet.replace(packet);
        let rise = |role: Role, counter: fn(Packet) -> Option<u64>| {
            let rise = counter(packet)?.wrapping_sub(counter(previous?)?);
            Some(rise & u64::MAX >> (64 - roles[role as usize].max(1)))
        };
        let events = rise(Role::DiscardedEvents, |packet| packet.discarded_events);
        let packets = rise(Role::SequenceNumber, |packet| packet.sequence_number);
        let since_ns = previous.map_or(packet.begin_ns, |previous| {
            previous.end_ns.or(packet.begin_ns)
        });
        if events.is_some_and(|count| count > i64::MAX as u64)
            || packets.is_some_and(|count| count > i64::MAX as u64)
        {
            let position = Position::Byte(self.cursor().packet_offset);
            warnings.add_as(
                WarningKind::Damaged,
                &self.cursor().file.name,
                position,
                "a packet's counters go back; losses are unknown here",
            );
            return;
        }
        // In a first packet, the total may also count losses from before the part that was kept.
        if events
            .or(packet.discarded_events)
            .is_some_and(|count| count > 0)
        {
            self.notify_loss(Kind::DiscardedEvents, events, since_ns, packet.end_ns);
        }
        if let Some(rise @ 2..) = packets {
            self.notify_loss(
                Kind::DiscardedPackets,
                Some(rise - 1),
                since_ns,
                packet.begin_ns,
            );
        }
    }

    fn notify_loss(
        &mut self,
        kind: Kind,
        count: Option<u64>,
        begin_ns: Option<i64>,
        end_ns: Option<i64>,
    ) {
        let begin_ns = begin_ns.map(|begin_ns| begin_ns.max(self.ts_ns.unwrap_or(begin_ns)));
        let span =
            begin_ns.map(|begin_ns| Span::new(begin_ns, end_ns.unwrap_or(begin_ns).max(begin_ns)));
        let inside = span.and_then(|span| span.intersection(self.window));
        if inside.is_some() || span.is_none() {
            let duration = inside.map_or(Value::Null, |span| span.duration_ns().into());
            self.notify(
                kind,
                begin_ns,
                vec![
                    ("count", count.map_or(Value::Null, Value::UInt)),
                    ("duration_ns", duration),
                ],
            );
        }
    }
}
