//! Finds the silences that are too long for Zephyr's 32-bit timestamps.
//!
//! The timestamps count nanoseconds, so they wrap every 4.29 s, and a silence of 5 s reads as one of 0.71 s. But a
//! sleep states its length, and so does a wait that timed out. If such a wait seems to be too short by whole wraps,
//! those wraps are put into the longest silence during the wait.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;

use super::cursor::StreamFile;
use super::stream::Stream;
use crate::event::{Event, Kind};
use crate::{Position, Result, WarningKind, Warnings};

const WRAP_NS: i64 = 1 << 32;
/// A wait may seem to end this much before its timeout, since the kernel counts in ticks.
const EARLY_NS: i64 = 20_000_000;
/// A wait that ends this soon after its timeout confirms the times. The thread may have had to wait for the CPU.
const LATE_NS: i64 = 200_000_000;
/// Shorter silences are not worth a note: a hidden wrap leaves so little behind in only 2% of cases.
const DOUBTFUL_NS: i64 = 100_000_000;
/// Timeouts are in microseconds. Those from here on stand for "forever", or for a deadline.
const ENDLESS_US: i64 = 1 << 31;
/// The result of a wait that timed out, which is `-EAGAIN`.
const TIMED_OUT: i32 = -11;

/// What the waits of a stream say about its times.
#[derive(Default)]
pub struct Silences {
    /// The byte offset of each event that follows hidden wraps, with the nanoseconds that they add.
    pub hidden: VecDeque<(u64, u64)>,
    /// How many long silences no timeout accounts for.
    pub unconfirmed: usize,
}

/// Reads the whole stream, if it is one of Zephyr's with 32-bit timestamps.
pub fn survey(file: &StreamFile, read_bytes: usize, warnings: &mut Warnings) -> Result<Silences> {
    let [class] = &file.layout.streams[..] else {
        return Ok(Silences::default());
    };
    let counts_ns = class
        .clock
        .as_ref()
        .is_some_and(|clock| clock.hertz == 1_000_000_000);
    let mut names = class.events.iter().map(|event| event.name.as_str());
    if class.timestamp_bits != 32 || !counts_ns || !names.any(|name| name == "thread_switched_in") {
        return Ok(Silences::default());
    }

    let mut stream = Stream::new(file.clone(), Vec::new(), read_bytes);
    // The reading that follows gives the same warnings.
    let mut ignored = Warnings::default();
    let mut survey = Survey::default();
    let mut offset = stream.cursor().offset();
    while stream.advance(&mut ignored)?.is_some() {
        let event = stream.message();
        if event.kind == Kind::Event {
            survey.add(offset, &event);
            offset = stream.cursor().offset();
        }
    }

    let mut warn = |kind, offset, message| {
        warnings.add_as(kind, &file.name, Position::Byte(offset), message);
    };
    if let Some(offset) = survey.contradiction {
        let message = "a wait ended before its timeout, so a silence of over 4.29 s may be missing from the 32-bit \
                       timestamps, and all later times too early";
        warn(WarningKind::Clock, offset, message);
        // The timeouts may not mean what they are taken to, so none is relied on.
        survey.hidden_ns.clear();
    }
    for &offset in survey.hidden_ns.keys() {
        let message = "a silence of over 4.29 s, which 32-bit timestamps cannot show, was inferred from a timeout";
        warn(WarningKind::Estimated, offset, message);
    }
    let hidden = survey.hidden_ns.into_iter();
    Ok(Silences {
        hidden: hidden.map(|(offset, ns)| (offset, ns as u64)).collect(),
        unconfirmed: survey.unconfirmed.len(),
    })
}

/// An event, and so the silence before it, is known by its byte offset.
#[derive(Default)]
struct Survey {
    last_ns: Option<i64>,
    thread: Option<i64>,
    /// The offset and the time of the call that each thread has last entered with a timeout.
    waits: FxHashMap<Option<i64>, (u64, i64)>,
    /// The silences that are longer than all later ones, each with its length. So the first of them after any event
    /// is the longest silence since that event.
    longest: Vec<(u64, i64)>,
    unconfirmed: Vec<u64>,
    hidden_ns: BTreeMap<u64, i64>,
    /// The first wait whose timeout fits no number of wraps.
    contradiction: Option<u64>,
}

impl Survey {
    fn add(&mut self, offset: u64, event: &Event) {
        let Some(ts_ns) = event.ts_ns else { return };
        let silence_ns = ts_ns.saturating_sub(self.last_ns.replace(ts_ns).unwrap_or(ts_ns));
        while self.longest.pop_if(|(_, ns)| *ns <= silence_ns).is_some() {}
        self.longest.push((offset, silence_ns));
        if silence_ns >= DOUBTFUL_NS {
            self.unconfirmed.push(offset);
        }

        if event.name == "thread_switched_in" {
            self.thread = event.fields.int("thread_id");
        }
        let Some(timeout_us) = event.fields.int("timeout") else {
            return;
        };
        if event.name.ends_with("_enter") {
            self.waits.insert(self.thread, (offset, ts_ns));
        } else if event.name.ends_with("_exit")
            && let Some((begin_offset, begin_ns)) = self.waits.remove(&self.thread)
            && (1..ENDLESS_US).contains(&timeout_us)
            && has_lasted_to_timeout(event)
        {
            let missing_ns = (timeout_us * 1000).saturating_sub(ts_ns.saturating_sub(begin_ns));
            self.account_for(begin_offset, offset, missing_ns);
        }
    }

    /// A wait from one offset to the other seems to be `missing_ns` shorter than its timeout.
    fn account_for(&mut self, begin_offset: u64, end_offset: u64, missing_ns: i64) {
        let found_ns: i64 = self
            .hidden_ns
            .range(begin_offset + 1..)
            .map(|(_, ns)| ns)
            .sum();
        let missing_ns = missing_ns.saturating_sub(found_ns);
        let wraps = (missing_ns.saturating_sub(EARLY_NS).max(0) as u64).div_ceil(WRAP_NS as u64);
        let hidden_ns = wraps as i64 * WRAP_NS;
        if hidden_ns.saturating_sub(missing_ns) > LATE_NS {
            if wraps > 0 {
                self.contradiction.get_or_insert(end_offset);
            }
            return;
        }
        let before_wait = self
            .unconfirmed
            .partition_point(|&offset| offset <= begin_offset);
        self.unconfirmed.truncate(before_wait);
        let first_in_wait = self
            .longest
            .partition_point(|&(offset, _)| offset <= begin_offset);
        if wraps > 0
            && let Some(&(offset, _)) = self.longest.get(first_in_wait)
        {
            *self.hidden_ns.entry(offset).or_default() += hidden_ns;
        }
    }
}

/// A sleep returns the time that was left of it, and other waits an error if they timed out.
fn has_lasted_to_timeout(exit: &Event) -> bool {
    let expected = if exit.name.ends_with("_sleep_exit") {
        0
    } else {
        TIMED_OUT
    };
    exit.fields.int("ret").map(|result| result as i32) == Some(expected)
}
