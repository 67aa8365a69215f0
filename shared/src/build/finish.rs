//! Turns what was reported into a trace, one track at a time.

use super::Builder;
use super::layout::Layout;
use crate::Result;
use crate::model::{TaskId, Trace};
use crate::store::{ScratchBlocks, Tally};

impl Builder {
    /// Pass `true` for a trace that will be drawn: it then gets summaries, which tables do not need.
    pub fn finish(mut self, summarises: bool) -> Result<Trace> {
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

        let ScratchBlocks { mut writer, reader } = ScratchBlocks::new(&self.space, summarises);
        for (index, log) in self.track_logs.clone().into_iter().enumerate() {
            let track = &mut self.catalog.tracks[index];
            let (mut rows, mut layout, mut tally) =
                (self.logs.take_sorted(log)?, Layout::new(track.kind), Tally::default());
            while let Some((row, args)) = rows.next_row()? {
                layout.place(row, args, &mut writer)?;
            }
            track.lanes = layout.finish(&mut writer, &mut tally)?;
            (track.count, track.busy_ns) = (track.count + tally.count, tally.busy_ns);
        }

        let Self { mut catalog, mut source, interner, tables, is_timed, .. } = self;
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
        Ok(Trace::new(catalog, reader))
    }
}
