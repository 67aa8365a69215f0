//! Answers questions about the open trace.

use std::cell::RefCell;
use std::io::{BufWriter, Write};
use std::task::Poll;

use js_sys::Array;
use tracewell::analysis::{self, Job, Query, stacks};
use tracewell::grid::Grid;
use tracewell::model::Trace;
use tracewell::table::{Table, write_csv};
use tracewell::time::Span;
use tracewell::timeline::{HeatMap, Plot, Timeline};
use tracewell::{Error, Result, compose, export};

use super::{BlobWriter, options};
use crate::protocol::{HEAT_ANALYSIS, Picture, Question, Range, Request, Subject, describe, to_bytes};

/// So that going back to a tab shows it at once.
const GRIDS_KEPT: usize = 6;

pub struct Session {
    pub timeline: Timeline,
    grids: RefCell<Vec<(Question, Grid)>>,
    plotted: RefCell<Option<(Picture, Option<Range>)>>,
    plot: RefCell<Option<Box<dyn Plot>>>,
}

impl Session {
    pub fn new(trace: Trace) -> Self {
        Self {
            timeline: Timeline::new(trace),
            grids: RefCell::default(),
            plotted: RefCell::default(),
            plot: RefCell::default(),
        }
    }

    pub async fn answer(&self, request: Request) -> Result<Array> {
        let timeline = &self.timeline;
        let answer = match request {
            Request::Scene(camera) => to_bytes(&timeline.scene(&camera)?),
            Request::Overview(camera) => to_bytes(&timeline.overview(&camera)?),
            Request::Probe(camera, share, y_px) | Request::Pick(camera, share, y_px) => {
                to_bytes(&timeline.probe(&camera, share, y_px)?)
            }
            Request::Locate(target, arrangement) => to_bytes(&timeline.locate(target, &arrangement)?),
            Request::Details(id, colouring) => to_bytes(&timeline.details(&self.query(None), id, colouring).await?),
            Request::Compare(id, range) => to_bytes(&timeline.compare(&self.query(range.as_ref()), id).await?),
            Request::Search(search) => to_bytes(&timeline.search(&self.query(None), &search).await?),
            Request::NextHit { from, ts_ns, is_forward } => to_bytes(&timeline.next_hit(from, ts_ns, is_forward)),
            Request::Page { question, view, clock, first, count } => {
                to_bytes(&self.with_grid(question, |grid| grid.page(&view, clock, first, count)).await?)
            }
            Request::Csv(question, view) => {
                let mut csv = Vec::new();
                write_csv(&self.with_grid(question, |grid| grid.to_table(&view)).await?, true, &mut csv)
                    .map_err(Error::Write)?;
                to_bytes(&String::from_utf8_lossy(&csv))
            }
            Request::Chart(picture, range, lens) => {
                self.plot((picture, range)).await?;
                to_bytes(&self.plot.borrow().as_ref().map(|plot| plot.chart(&lens)).unwrap_or_default())
            }
            Request::Spot(lens, share, y_px) | Request::Choose(lens, share, y_px) => {
                to_bytes(&self.plot.borrow().as_ref().and_then(|plot| plot.spot(&lens, share, y_px)))
            }
            Request::Export(name, span) => return self.export(&name, span.unwrap_or(Span::ALL)),
            Request::Open(..) | Request::Shift(_) => unreachable!("the engine makes sessions"),
        };
        Ok(Array::of1(&answer))
    }

    fn query(&self, range: Option<&Range>) -> Query {
        let mut query = Query::new(self.timeline.trace());
        if let Some(range) = range {
            query.span = range.span;
            query.tasks = self.timeline.tasks_of(&range.bands).map(|tasks| tasks.into_iter().collect());
        }
        query
    }

    async fn with_grid<T>(&self, question: Question, read: impl FnOnce(&mut Grid) -> T) -> Result<T> {
        let known = self.grids.borrow_mut().extract_if(.., |(known, _)| *known == question).next();
        let mut grid = match known {
            Some((_, grid)) => grid,
            None => self.work_out(&question).await?,
        };
        let result = read(&mut grid);
        let mut grids = self.grids.borrow_mut();
        grids.insert(0, (question, grid));
        grids.truncate(GRIDS_KEPT);
        Ok(result)
    }

    async fn work_out(&self, question: &Question) -> Result<Grid> {
        let query = self.query(question.range.as_ref());
        let table = match &question.subject {
            Subject::Events(filter) => self.timeline.events(&query, filter).await?,
            Subject::Analysis { name, settings } => analyse(name, query, settings).await?,
        };
        Ok(Grid::new(table, self.timeline.trace().catalog()))
    }

    async fn plot(&self, wanted: (Picture, Option<Range>)) -> Result<()> {
        if self.plotted.borrow().as_ref() == Some(&wanted) {
            return Ok(());
        }
        let _ = (self.plotted.take(), self.plot.take());
        let (query, catalog) = (self.query(wanted.1.as_ref()), self.timeline.trace().catalog());
        let plot: Box<dyn Plot> = match &wanted.0 {
            Picture::Flame(request) => Box::new(finish(stacks::call_tree(query, request.clone())).await?),
            Picture::Heat(settings) => {
                let span = catalog.span.and_then(|whole| whole.intersection(query.span)).unwrap_or(Span::new(0, 0));
                // Of two values for a setting, the last counts.
                let query = query.with("bin", &format!("{}ns", HeatMap::bin_for(span)));
                Box::new(HeatMap::new(analyse(HEAT_ANALYSIS, query, settings).await?, catalog))
            }
        };
        let _ = (self.plotted.replace(Some(wanted)), self.plot.replace(Some(plot)));
        Ok(())
    }

    fn export(&self, name: &str, span: Span) -> Result<Array> {
        let (exporter, options, parts) = (export::find(name).ok_or_else(|| unknown(name))?, options(), Array::new());
        let trace = compose::clip(self.timeline.trace(), span, &options)?;
        let mut out = BufWriter::with_capacity(1 << 20, BlobWriter(parts.clone()));
        let omissions = (exporter.write)(&trace, &mut out, &options.scratch)?;
        out.flush().map_err(Error::Write)?;
        let blob = web_sys::Blob::new_with_u8_array_sequence(&parts);
        let blob = blob.map_err(|error| Error::Write(std::io::Error::other(describe(&error))))?;
        Ok(Array::of2(&to_bytes(&omissions), &blob))
    }
}

async fn analyse(name: &str, mut query: Query, settings: &[(String, String)]) -> Result<Table> {
    query.settings.extend_from_slice(settings);
    finish(analysis::find(name).ok_or_else(|| unknown(name))?.start(query)).await
}

async fn finish<T>(mut job: Job<T>) -> Result<T> {
    std::future::poll_fn(|_| job.step().map_or(Poll::Pending, Poll::Ready)).await
}

fn unknown(name: &str) -> Error {
    Error::Usage(format!("this viewer does not know {name:?}"))
}
