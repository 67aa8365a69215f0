//! The collector writes its own time into ftrace five times as it starts, and five times as it ends.

use crate::Result;
use crate::import::ftrace;
use crate::source::Input;

const MARKER: &str = "tracing_mark_write: IntelSEAPI_Time_Sync: ";

/// From the collector's times to ftrace's.
#[derive(Debug, Clone, Copy)]
pub(super) struct Clock {
    /// One moment on both clocks.
    own_ns: i64,
    ftrace_ns: i64,
    /// One stretch on both clocks.
    own_span_ns: i64,
    ftrace_span_ns: i64,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            own_ns: 0,
            ftrace_ns: 0,
            own_span_ns: 1,
            ftrace_span_ns: 1,
        }
    }
}

/// The collector's time and ftrace's.
pub(super) fn marker(line: &str) -> Option<(i64, i64)> {
    Some((
        line.split_once(MARKER)?
            .1
            .trim()
            .parse()
            .ok()
            .filter(|&own_ns| own_ns >= 0)?,
        ftrace::time_of(line)?,
    ))
}

impl Clock {
    /// A burst of markers is too short to tell a rate: a microsecond of jitter would be a large error.
    const MIN_SPAN_NS: i64 = 10_000_000;

    pub fn of(input: &Input) -> Result<Option<Self>> {
        let mut lines = input.lines();
        let mut markers = Vec::new();
        while let Some(line) = lines.next_line()? {
            markers.extend(marker(line.text));
        }
        let (Some(&first), Some(&last)) = (markers.first(), markers.last()) else {
            return Ok(None);
        };
        // The collector reads its clock before the kernel stamps the marker, so the two overlap between neighbours.
        // The closest pair was disturbed least.
        let closest = markers
            .windows(2)
            .min_by_key(|pair| pair[1].1.abs_diff(pair[0].1));
        let between = |from: i64, to: i64, quarters: i64| from + (to - from) / 4 * quarters;
        let (own_ns, ftrace_ns) = closest.map_or(first, |pair| {
            (
                between(pair[0].0, pair[1].0, 3),
                between(pair[0].1, pair[1].1, 1),
            )
        });
        let spans = Some((last.0 - first.0, last.1 - first.1))
            .filter(|spans| spans.0.min(spans.1) >= Self::MIN_SPAN_NS);
        let (own_span_ns, ftrace_span_ns) = spans.unwrap_or((1, 1));
        Ok(Some(Self {
            own_ns,
            ftrace_ns,
            own_span_ns,
            ftrace_span_ns,
        }))
    }

    pub fn convert(self, own_ns: i64) -> i64 {
        let elapsed_ns = (i128::from(own_ns) - i128::from(self.own_ns))
            * i128::from(self.ftrace_span_ns)
            / i128::from(self.own_span_ns);
        (i128::from(self.ftrace_ns) + elapsed_ns)
            .try_into()
            .unwrap_or(i64::MAX)
    }
}
