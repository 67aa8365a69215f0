//! Turns what was reported into a trace, one track at a time.

use super::layout::Layout;
use super::logs::Unsorted;
use super::{Builder, MAX_TRACKS};
use crate::model::{TaskId, Trace, Track};
use crate::store::{BlockReader, BlockWriter, Tally};
use crate::{Error, Position, Result, parallel};

impl Builder {
    /// Pass `true` for a trace that will be drawn: it then gets summaries, which tables do not need.
    pub fn finish(mut self, summarises: bool) -> Result<Trace> {
        if self.track_logs.len() > MAX_TRACKS {
            let message = format!("it has more than the limit of {MAX_TRACKS} tracks; record fewer tasks or counters");
            return Err(Error::invalid(&self.source.name, Position::Whole, message));
        }
        let span = (self.seen.start_ns <= self.seen.end_ns).then_some(self.seen);
        if let Some(span) = span {
            self.end_schedules(span.end_ns);
            (0..self.catalog.tasks.len() as u32).for_each(|task| self.abandon_syscall(TaskId(task), span.end_ns));
        }
        self.pair_flows()?;
        self.name_processes();
        for log in self.track_logs.clone() {
            if self.logs.has_halves(log) {
                self.pair_slices(log)?;
            }
        }
        self.pair_async_slices()?;
        // Laying out needs memory of its own, and no longer needs these.
        self.tasks = Default::default();
        self.track_ids = Default::default();

        let Self {
            mut catalog, mut source, interner, tables, is_timed, logs, track_logs, space, extra_threads, ..
        } = self;
        let scratch = space.create();
        let new_writer = || BlockWriter::to_scratch(scratch.clone(), summarises);
        let extra_threads = extra_threads.min(catalog.tracks.len() / 2);
        let tracks = catalog.tracks.iter_mut().zip(logs.into_unsorted(&track_logs)?);
        parallel::for_each(tracks, extra_threads, new_writer, |writer, (track, log)| lay_out(track, log, writer))?;

        let mut writer = new_writer();
        catalog.tracks.retain(|track| !track.lanes.is_empty() || track.count > 0);
        interner.write(&mut writer, &mut catalog)?;
        for (name, table) in tables {
            catalog.tables.push((name, writer.put_json(&table)?));
        }
        if !is_timed {
            catalog.tasks.iter_mut().for_each(|task| (task.start_ns, task.end_ns) = (None, None));
        }
        source.span = span.filter(|_| is_timed);
        catalog.span = source.span;
        catalog.sources.push(source);
        Ok(Trace::new(catalog, BlockReader::of_scratch(scratch)))
    }
}

/// A browser optimises a function only between calls, so the loop over rows must not end up in one that runs once.
#[inline(never)]
fn lay_out(track: &mut Track, log: Unsorted, writer: &mut BlockWriter<'_>) -> Result<()> {
    let (mut rows, mut layout, mut tally) = (log.sort()?, Layout::new(track.kind), Tally::default());
    while let Some((row, args)) = rows.next_row()? {
        layout.place(row, args, writer)?;
    }
    track.lanes = layout.finish(writer, &mut tally)?;
    (track.count, track.busy_ns) = (track.count + tally.count, tally.busy_ns);
    Ok(())
}
