//! Turns a line's timestamp into a time, whether it is a date, a time of day or a gap (`-r`).

use super::line::{Clock, Stamp};

const HOUR_NS: i64 = 3_600_000_000_000;
const DAY_NS: i64 = 24 * HOUR_NS;

/// In a set with no times, each file gets this much room for its lines.
const UNTIMED_FILE_NS: i64 = 1 << 40;

pub(super) struct Timekeeper {
    /// `None` for a log that gives only order.
    pub clock: Option<Clock>,
    /// Whether a thread's calls, by their stamps, may seem to overlap.
    pub is_coarse: bool,
    /// The time of the last line.
    pub now_ns: i64,
    /// The latest time so far, which may be the end of a call.
    pub latest_ns: i64,
    first_ns: i64,
    /// The time at which the current day began, counted from the midnight before the log.
    midnight_ns: i64,
    is_new_file: bool,
}

impl Timekeeper {
    pub fn new(first: Option<Stamp>) -> Self {
        let clock = first.map(|stamp| stamp.clock);
        let is_coarse = first.is_none_or(|stamp| stamp.is_coarse || stamp.clock == Clock::Gaps);
        let first_ns = first.map_or(0, |stamp| stamp.ns);
        Self {
            clock,
            is_coarse,
            now_ns: 0,
            latest_ns: i64::MIN,
            first_ns,
            midnight_ns: 0,
            is_new_file: true,
        }
    }

    /// Files of a set that has no clock keep the order of their ids, so that parents come before
    /// children.
    pub fn start_file(&mut self, index: usize) {
        self.now_ns = (index as i64).saturating_mul(UNTIMED_FILE_NS);
        self.is_new_file = true;
    }

    #[inline]
    pub fn advance(&mut self, stamp: Option<Stamp>) -> i64 {
        self.now_ns = match self.clock.zip(stamp) {
            None => self.now_ns.saturating_add(1),
            Some((Clock::Epoch, stamp)) => stamp.ns,
            Some((Clock::Gaps, stamp)) => self.now_ns.saturating_add(stamp.ns),
            Some((Clock::TimeOfDay, stamp)) => {
                let step_ns = self
                    .midnight_ns
                    .saturating_add(stamp.ns)
                    .saturating_sub(self.now_ns);
                if std::mem::take(&mut self.is_new_file) {
                    // A file whose first time is well before the log's first began after midnight.
                    self.midnight_ns = if stamp.ns < self.first_ns - HOUR_NS {
                        DAY_NS
                    } else {
                        0
                    };
                } else if step_ns < -DAY_NS / 2 {
                    // The time fell from about 23:59 to about 00:00.
                    self.midnight_ns = self.midnight_ns.saturating_add(DAY_NS);
                } else if step_ns > DAY_NS - HOUR_NS {
                    // `-z` and `-Z` print a call when it returns, with the time at which it began,
                    // which can be before the last midnight.
                    self.midnight_ns = self.midnight_ns.saturating_sub(DAY_NS);
                }
                self.midnight_ns.saturating_add(stamp.ns)
            }
        };
        self.latest_ns = self.latest_ns.max(self.now_ns);
        self.now_ns
    }
}
