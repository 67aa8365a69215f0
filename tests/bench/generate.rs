//! Writes a `.twl` of nested slices on 1,000 threads, without a text file in between.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Context, Result};
use tracewell::build::Builder;
use tracewell::model::{Args, StringId, TrackId, TrackKind};

const THREADS: i64 = 1000;
const DEPTH: u32 = 4;

struct Generator {
    trace: Builder,
    names: Vec<StringId>,
    random: u64,
    slices_left: i64,
}

impl Generator {
    fn below(&mut self, limit: u64) -> i64 {
        self.random = self
            .random
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        ((self.random >> 33) % limit) as i64
    }

    /// Mostly near `scale_ns`, and now and then a hundred times that.
    fn long_tailed(&mut self, scale_ns: u64) -> i64 {
        1 + self.below(scale_ns * 100) / (1 + self.below(100))
    }

    /// Returns its end.
    fn slice(&mut self, track: TrackId, start_ns: i64, depth: u32) -> i64 {
        self.slices_left -= 1;
        let mut now_ns = start_ns + self.long_tailed(2_000);
        for _ in 0..self.below(4) {
            if depth + 1 < DEPTH && self.slices_left > 0 {
                now_ns = self.slice(track, now_ns, depth + 1) + self.below(1_000);
            }
        }
        let name = self.below(self.names.len() as u64) as usize;
        self.trace.slice(
            track,
            start_ns,
            now_ns - start_ns,
            self.names[name].into(),
            Args::NONE,
        );
        now_ns
    }
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (events, path) = arguments
        .next()
        .zip(arguments.next())
        .context("usage: generate EVENTS OUT.twl")?;
    let events = events.parse::<i64>()?;
    let space = tracewell_host::files::scratch_space();
    let mut trace = Builder::new("generated", "twl", &space);
    let names = (0..200)
        .map(|number| trace.string(&format!("step {number}")))
        .collect();
    trace.count_events(events as u64);
    let mut generator = Generator {
        trace,
        names,
        random: 1,
        slices_left: 0,
    };
    for thread in 0..THREADS {
        let task = generator.trace.task(1000 + thread);
        generator.trace.set_pid(task, 1000 + thread / 20 * 20);
        generator.trace.name_task(task, &format!("worker {thread}"));
        let track = generator.trace.task_track(task, TrackKind::Slices);
        let mut now_ns = 0;
        generator.slices_left = events / THREADS;
        while generator.slices_left > 0 {
            now_ns = generator.slice(track, now_ns, 0) + generator.long_tailed(20_000);
        }
    }
    let mut out = BufWriter::new(File::create(path)?);
    tracewell::export::write_twl(&generator.trace.finish(false)?, &mut out, &space)?;
    Ok(out.flush()?)
}
