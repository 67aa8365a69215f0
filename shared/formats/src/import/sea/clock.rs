//! Converts the collector's times to ftrace's.
//!
//! The collector writes its own time into ftrace five times as it starts, and five times as it
//! ends. Those markers give the offset between the two clocks, and the ratio of their rates.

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

/// The time that the collector wrote in a marker, and the time at which ftrace recorded it.
#[derive(Clone, Copy)]
pub(super) struct Marker {
    own_ns: i64,
    ftrace_ns: i64,
}

pub(super) fn marker(line: &str) -> Option<Marker> {
    let (_, written) = line.split_once(MARKER)?;
    Some(Marker {
        own_ns: written.trim().parse().ok().filter(|&own_ns| own_ns >= 0)?,
        ftrace_ns: ftrace::time_of(line)?,
    })
}

impl Clock {
    /// A burst of markers is too short to tell a rate: a microsecond of jitter would be a large
    /// error.
    const MIN_SPAN_NS: i64 = 10_000_000;

    pub fn of(input: &Input) -> Result<Option<Self>> {
        let mut lines = input.lines();
        let mut markers = Vec::new();
        while let Some(line) = lines.next_line()? {
            if let Some(marker) = marker(line.text) {
                markers.push(marker);
            }
        }
        let (Some(&first), Some(&last)) = (markers.first(), markers.last()) else {
            return Ok(None);
        };

        // The collector reads its clock, and then the kernel stamps the marker. So between two
        // markers there is a stretch that is late in the collector's interval and early in
        // ftrace's. The pair that is closest together was disturbed least.
        let closest = markers
            .windows(2)
            .min_by_key(|pair| pair[1].ftrace_ns.abs_diff(pair[0].ftrace_ns));
        let between = |from: i64, to: i64, quarters: i64| from + (to - from) / 4 * quarters;
        let anchor = match closest {
            Some([earlier, later]) => Marker {
                own_ns: between(earlier.own_ns, later.own_ns, 3),
                ftrace_ns: between(earlier.ftrace_ns, later.ftrace_ns, 1),
            },
            _ => first,
        };
        let mut clock = Self {
            own_ns: anchor.own_ns,
            ftrace_ns: anchor.ftrace_ns,
            ..Self::default()
        };

        let own_span_ns = last.own_ns - first.own_ns;
        let ftrace_span_ns = last.ftrace_ns - first.ftrace_ns;
        if own_span_ns.min(ftrace_span_ns) >= Self::MIN_SPAN_NS {
            clock.own_span_ns = own_span_ns;
            clock.ftrace_span_ns = ftrace_span_ns;
        }
        Ok(Some(clock))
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
