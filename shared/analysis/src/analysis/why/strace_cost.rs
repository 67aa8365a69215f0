//! Takes strace's own time out of the path of a log of calls.
//!
//! strace adds some 30 µs to a call that may take 0.5 µs, and what it adds drifts by several microseconds within one
//! run. Subtracting an average would leave mostly that drift. So a call or a gap counts only if it is clearly longer than
//! strace alone would make it, and any other call is given a fixed, typical cost.
//!
//! For example, with a cost of 30 µs a call, of which 10 lie in the call and 20 in the gap after it:
//!
//! ```text
//! call    gap      the program's own time
//! 12 µs   26 µs    1 µs: neither can be told from strace's
//! 50 µs   26 µs    40 µs
//! 12 µs   100 µs   1 + 80 µs
//! ```

use super::finding::LEAST_COST_NS;
use super::segment::Segment;
use crate::model::{Catalog, TrackKind};
use crate::time::Span;

/// What a call is taken to cost if strace cannot time it. A `read`, `write` or `stat` that stays in memory is near this.
pub(super) const QUICK_CALL_NS: i64 = 1_000;
/// strace is now and then slow to get to a call. Such delays add up to about one part in this many of its time.
const PARTS_PER_DELAY: i64 = 20;

/// Whether the trace is a log of strace, or an export of one, that has an estimate of strace's cost. The only other
/// traces with a cost per call are recordings, and they have states.
pub(super) fn is_timed_by_strace(catalog: &Catalog) -> bool {
    let mut tasks = catalog.tasks.iter();
    !catalog.records(TrackKind::States) && tasks.any(|task| task.call_cost_ns.is_some())
}

/// Whether gaps between calls are so short, and their sum so small beside strace's own time, that they may be its delays.
pub(super) fn may_be_delays(total_ns: i64, longest_ns: i64, strace_ns: i64) -> bool {
    longest_ns < LEAST_COST_NS && total_ns < strace_ns / PARTS_PER_DELAY
}

/// The part of a run that the program would have spent without strace.
#[inline]
pub(super) fn own_ns(catalog: &Catalog, run: &Segment) -> i64 {
    let whole_ns = run.span.duration_ns();
    let Some(cost_ns) = catalog.recording_cost_per_call_ns(run.task) else {
        return whole_ns;
    };
    let added_to_call_ns = cost_ns / 3;
    let added_to_gap_ns = cost_ns - added_to_call_ns;

    let in_call = run
        .call()
        .and_then(|call| call.row.span().intersection(run.span));
    let call_ns = in_call.map_or(0, Span::duration_ns);
    let own_call_ns = if call_ns > added_to_call_ns + added_to_call_ns / 2 {
        call_ns - added_to_call_ns
    } else {
        call_ns.min(QUICK_CALL_NS)
    };
    // Gaps vary more than calls do, since strace decodes and prints in them.
    let gap_ns = whole_ns - call_ns;
    let own_gap_ns = if gap_ns > 2 * added_to_gap_ns + added_to_gap_ns / 2 {
        gap_ns - added_to_gap_ns
    } else {
        0
    };
    own_call_ns + own_gap_ns
}
