//! Turns what was reported into a trace, one track at a time.

use super::layout::Layout;
use super::logs::Unsorted;
use super::{Builder, MAX_TRACKS, sampled};
use crate::model::{TaskId, Trace, Track};
use crate::store::{BlockReader, BlockWriter, Tally};
use crate::{Error, Position, Result, parallel};

impl Builder {
    /// Pass `true` for a trace that will be drawn: it then gets summaries, which tables do not need.
    pub fn finish(mut self, summarises: bool) -> Result<Trace> {
        if self.track_logs.len() > MAX_TRACKS {
            let message = format!(
                "it has more than the limit of {MAX_TRACKS} tracks; record fewer tasks or counters"
            );
            return Err(Error::invalid(&self.source.name, Position::Whole, message));
        }
        let span = (self.seen.start_ns <= self.seen.end_ns).then_some(self.seen);
        if let Some(span) = span {
            self.end_schedules();
            for task in 0..self.catalog.tasks.len() as u32 {
                self.abandon_syscall(TaskId(task), span.end_ns);
            }
        }
        self.cut_waits_at_gaps()?;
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
            mut catalog,
            mut source,
            interner,
            tables,
            is_timed,
            logs,
            track_logs,
            space,
            extra_threads,
            stored_piles,
            ..
        } = self;
        let scratch = space.create();
        let new_writer = || BlockWriter::to_scratch(scratch.clone(), summarises);
        let extra_threads = extra_threads.min(catalog.tracks.len() / 2);
        let tracks = catalog
            .tracks
            .iter_mut()
            .zip(logs.into_unsorted(&track_logs)?);
        parallel::for_each(tracks, extra_threads, new_writer, |writer, (track, log)| {
            lay_out(track, log, writer)
        })?;
        stored_piles.join(&mut catalog.tracks);

        let mut writer = new_writer();
        catalog
            .tracks
            .retain(|track| !track.lanes.is_empty() || track.count > 0);
        sampled::describe_events(&mut catalog.tracks);
        interner.write(&mut writer, &mut catalog)?;
        for (name, table) in tables {
            catalog.tables.push((name, writer.put_json(&table)?));
        }
        if !is_timed {
            // These times are only ordinals.
            for task in catalog.tasks.iter_mut() {
                task.start_ns = None;
                task.end_ns = None;
            }
        }
        source.span = if is_timed { span } else { None };
        catalog.span = source.span;
        catalog.sources.insert(0, source);
        Ok(Trace::new(catalog, BlockReader::of_scratch(scratch)))
    }
}

/// Writes one track's rows to lanes.
///
/// A browser switches to optimised WebAssembly only when a function is called again. Inlined into `finish`, which runs
/// once, this loop would stay unoptimised.
#[inline(never)]
fn lay_out(track: &mut Track, log: Unsorted, writer: &mut BlockWriter<'_>) -> Result<()> {
    let mut rows = log.sort()?;
    let mut layout = Layout::new(track.kind);
    let mut tally = Tally::default();
    while let Some((row, args)) = rows.next_row()? {
        layout.place(row, args, writer)?;
    }
    track.lanes = layout.finish(writer, &mut tally)?;
    track.count += tally.count;
    track.busy_ns = tally.busy_ns;
    Ok(())
}
