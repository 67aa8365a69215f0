//! A thread's time on a CPU and its time waiting for one, as far as its context switches show them.
//!
//! Without wakeups, switches show too little of both: they miss the wait for a CPU after each sleep, and a few
//! microseconds of each run. The kernel's totals miss neither, but a thread takes them along when it exits. So the
//! totals from the last poll are completed with the switches that came after it.
//!
//! ```text
//! polls       |         |         |
//! thread   ===  ====    ====   ======  ==|exit
//!          <- the kernel's totals -><switches>
//! ```

use crate::model::State;

#[derive(Default, Clone, Copy)]
pub(super) struct CpuTimes {
    pub running_ns: i64,
    pub runnable_ns: i64,
}

#[derive(Default)]
pub(super) struct Runs {
    /// The state that the last switch put the thread in, and since when.
    open: Option<(State, i64)>,
    all: CpuTimes,
    last_poll_ns: i64,
    after_last_poll: CpuTimes,
}

impl Runs {
    pub fn enter(&mut self, ts_ns: i64, state: State) {
        if let Some((previous, since_ns)) = self.open.replace((state, ts_ns)) {
            self.all.add(previous, ts_ns - since_ns);
            // A poll reaches the journal ahead of the switches of its time.
            self.after_last_poll
                .add(previous, ts_ns - since_ns.max(self.last_poll_ns));
        }
    }

    /// Switches were lost, so nothing says how long the present state lasted.
    pub fn lose_track(&mut self) {
        self.open = None;
    }

    pub fn note_poll(&mut self, ts_ns: i64) {
        self.last_poll_ns = ts_ns;
        self.after_last_poll = CpuTimes::default();
    }

    /// Both ways to count give too little, if anything, so the larger is nearer the truth.
    pub fn complete(&self, at_last_poll: CpuTimes) -> CpuTimes {
        let running_ns = at_last_poll
            .running_ns
            .saturating_add(self.after_last_poll.running_ns);
        let runnable_ns = at_last_poll
            .runnable_ns
            .saturating_add(self.after_last_poll.runnable_ns);
        CpuTimes {
            running_ns: running_ns.max(self.all.running_ns),
            runnable_ns: runnable_ns.max(self.all.runnable_ns),
        }
    }
}

impl CpuTimes {
    fn add(&mut self, state: State, dur_ns: i64) {
        let total_ns = match state {
            State::Running => &mut self.running_ns,
            State::Runnable => &mut self.runnable_ns,
            _ => return,
        };
        // The bound keeps sums of a damaged journal's times from overflowing.
        *total_ns = total_ns.saturating_add(dur_ns.max(0)).min(1 << 60);
    }
}
