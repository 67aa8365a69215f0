//! Makes waits unknown where the trace may lack runs.
//!
//! While a CPU's events are lost, any task that is not running elsewhere may run there unseen. A loss is reported only
//! when it is over, so the waits are corrected after the last event:
//!
//! ```text
//! gap on any CPU               |-------|
//! as the events say    | sleeping               | runnable | running
//! corrected            | sleeping | unsplit     | runnable | running
//! ```
//!
//! The rest of the wait is unknown too, since the task may have come out of the gap in another state.

use super::Builder;
use super::logs::LogId;
use crate::Result;
use crate::model::{Actor, Args, Flags, Row, State, StateRow, TrackKind};
use crate::sorting::Sorting;
use crate::time::Span;

impl Builder {
    /// Says that tasks may have run during `gap` although the trace has no switch of theirs.
    #[doc(hidden)]
    pub fn may_lack_runs(&mut self, gap: Span) {
        match self.gaps.last_mut() {
            Some(last) if last.start_ns <= gap.end_ns && gap.start_ns <= last.end_ns => {
                *last = last.union(gap);
            }
            _ => self.gaps.push(gap),
        }
    }

    pub(super) fn cut_waits_at_gaps(&mut self) -> Result<()> {
        if self.gaps.is_empty() {
            return Ok(());
        }
        // Reported again in order, the gaps that overlap become one.
        let mut gaps = std::mem::take(&mut self.gaps);
        gaps.order_by_key(|gap| gap.start_ns);
        for gap in gaps {
            self.may_lack_runs(gap);
        }
        for track in 0..self.track_logs.len() {
            if self.catalog.tracks[track].kind == TrackKind::States {
                self.cut_waits(self.track_logs[track])?;
            }
        }
        Ok(())
    }

    fn cut_waits(&mut self, log: LogId) -> Result<()> {
        let mut rows = self.logs.take_sorted(log)?;
        while let Some((row, args)) = rows.next_row()? {
            let Some(cut_ns) = self.first_doubt(&row) else {
                self.logs.push(log, row, args);
                continue;
            };
            if cut_ns > row.start_ns {
                let known = Row {
                    dur_ns: cut_ns - row.start_ns,
                    flags: row.flags | Flags::UNFINISHED,
                    ..row
                };
                self.logs.push(log, known, args);
            }
            let unknown = StateRow::pack(
                cut_ns,
                row.span().end_ns - cut_ns,
                State::Unsplit,
                Actor::Unknown,
                None,
                Flags::UNFINISHED.when(row.has(Flags::UNFINISHED)),
            );
            self.logs.push(log, unknown, Args::NONE);
        }
        Ok(())
    }

    /// The time from which a row's state is not known, if it is a wait that meets a gap.
    fn first_doubt(&self, row: &Row) -> Option<i64> {
        let is_wait = !matches!(row.as_state().state(), State::Running | State::Unsplit);
        // A state that was sampled does not depend on switches.
        if !is_wait || row.has(Flags::ESTIMATED) || row.dur_ns == 0 {
            return None;
        }
        let next = self.gaps.partition_point(|gap| gap.end_ns <= row.start_ns);
        let gap = self.gaps.get(next)?;
        (gap.start_ns < row.span().end_ns).then_some(gap.start_ns.max(row.start_ns))
    }
}
