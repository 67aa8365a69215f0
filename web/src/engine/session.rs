//! Answers questions about the open trace.

use std::cell::RefCell;
use std::task::Poll;

use js_sys::{Array, Uint8Array, WebAssembly};
use tracewell::analysis::{self, Job, Query, stacks};
use tracewell::model::Trace;
use tracewell::source::Input;
use tracewell::table::{Table, write_csv};
use tracewell::time::Span;
use tracewell::{Error, Result, export, import};
use tracewell_view::grid::Grid;
use tracewell_view::timeline::{HeatMap, Plot, Scene, Timeline, trace_of_result};
use wasm_bindgen::JsCast;

use super::sources::fetching;
use super::sql::{self, Sql};
use super::{files, options};
use crate::protocol::{HEAT_ANALYSIS, Picture, Question, Range, Request, Subject, to_bytes};

/// So that going back to a tab shows it at once.
const GRIDS_KEPT: usize = 6;

pub struct Session {
    pub timeline: Timeline,
    pub kept: super::inquiries::Kept,
    grids: RefCell<Vec<(Question, Grid)>>,
    plotted: RefCell<Option<(Picture, Option<Range>)>>,
    plot: RefCell<Option<Box<dyn Plot>>>,
    sql: Sql,
}

impl Session {
    pub fn new(trace: Trace) -> Self {
        Self {
            timeline: Timeline::new(trace),
            kept: Default::default(),
            grids: RefCell::default(),
            plotted: RefCell::default(),
            plot: RefCell::default(),
            sql: Sql::default(),
        }
    }

    pub async fn answer(&self, request: Request, blobs: Array) -> Result<Array> {
        if blobs.get(0).is_instance_of::<WebAssembly::Module>() {
            sql::load(&blobs.shift())?;
        }
        let timeline = &self.timeline;
        let answer = match request {
            Request::Scene(camera) => {
                let (scene, failure) = fetching(|| timeline.scene(&camera)).await;
                let gap = failure.map(|failure| failure.to_string());
                to_bytes(&scene.map(|scene| Scene {
                    gap: gap.or(scene.gap),
                    ..scene
                })?)
            }
            Request::Overview(camera) => {
                let (strips, failure) = fetching(|| timeline.overview(&camera)).await;
                to_bytes(&failure.map_or(strips, Err)?)
            }
            Request::Inquire(inquiry) => self.inquire(inquiry).await?,
            Request::Probe(camera, share, y_px) | Request::Pick(camera, share, y_px) => {
                to_bytes(&timeline.probe(&camera, share, y_px)?)
            }
            Request::Locate(target, arrangement) => {
                to_bytes(&timeline.locate(target, &arrangement)?)
            }
            Request::Move(arrangement, band, to) => {
                to_bytes(&timeline.moved(&arrangement, band, to))
            }
            Request::Details(id, colouring) => {
                to_bytes(&timeline.details(&self.query(None), id, colouring).await?)
            }
            Request::Compare(id, range) => {
                to_bytes(&timeline.compare(&self.query(range.as_ref()), id).await?)
            }
            Request::Search(search) => {
                to_bytes(&timeline.search(&self.query(None), &search).await?)
            }
            Request::NextHit {
                from,
                ts_ns,
                is_forward,
            } => to_bytes(&timeline.next_hit(from, ts_ns, is_forward)),
            Request::Page {
                question,
                view,
                clock,
                first,
                count,
            } => to_bytes(
                &self
                    .with_grid(question, |grid| grid.page(&view, clock, first, count))
                    .await?,
            ),
            Request::Csv(question, view) => {
                let mut csv = Vec::new();
                write_csv(
                    &self
                        .with_grid(question, |grid| grid.to_table(&view))
                        .await?,
                    true,
                    &mut csv,
                )
                .map_err(Error::Write)?;
                to_bytes(&String::from_utf8_lossy(&csv))
            }
            Request::Chart(picture, range, lens) => {
                self.plot((picture, range)).await?;
                to_bytes(
                    &self
                        .plot
                        .borrow()
                        .as_ref()
                        .map(|plot| plot.chart(&lens))
                        .unwrap_or_default(),
                )
            }
            Request::Spot(lens, share, y_px) | Request::Choose(lens, share, y_px) => to_bytes(
                &self
                    .plot
                    .borrow()
                    .as_ref()
                    .and_then(|plot| plot.spot(&lens, share, y_px)),
            ),
            Request::ResultTrack(sql) => return self.result_track(&sql),
            Request::AddTrack(sql) => {
                let twl = Input::from_bytes("result.twl", Uint8Array::new(&blobs.get(0)).to_vec());
                timeline.add_result(sql, import::load(vec![twl], &options())?);
                to_bytes(&())
            }
            Request::Report(report) => return files::report(timeline.trace(), report, &blobs),
            Request::Export(name, span) => {
                return files::export(timeline.trace(), &name, span.unwrap_or(Span::ALL));
            }
            Request::Open(..) | Request::Shift(_) | Request::Stop => {
                unreachable!("the engine makes sessions")
            }
        };
        Ok(Array::of1(&answer))
    }

    pub fn query(&self, range: Option<&Range>) -> Query {
        let mut query = Query::new(self.timeline.trace());
        if let Some(range) = range {
            query.span = range.span;
            query.tasks = self
                .timeline
                .tasks_of(&range.bands)
                .map(|tasks| tasks.into_iter().collect());
        }
        query
    }

    async fn with_grid<T>(
        &self,
        question: Question,
        read: impl FnOnce(&mut Grid) -> T,
    ) -> Result<T> {
        let known = self
            .grids
            .borrow_mut()
            .extract_if(.., |(known, _)| *known == question)
            .next();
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
            Subject::Changes(unit, _) => self.changes(query, *unit).await?,
            Subject::Events(filter) => {
                // A table of all events is large, so only one is kept.
                let is_whole = |known: &Question| matches!(&known.subject, Subject::Events(known) if known.wants_all());
                self.grids
                    .borrow_mut()
                    .retain(|(known, _)| !is_whole(known));
                self.timeline.events(&query, filter).await?
            }
            Subject::Sql { text, .. } => {
                // Results may be large, and no tab goes back to an earlier one.
                self.grids
                    .borrow_mut()
                    .retain(|(known, _)| !matches!(known.subject, Subject::Sql { .. }));
                self.sql.run(text, self.timeline.trace(), query.span)?
            }
            Subject::Analysis { name, settings } => analyse(name, query, settings).await?,
        };
        Ok(Grid::new(table, self.timeline.trace().catalog()))
    }

    async fn plot(&self, wanted: (Picture, Option<Range>)) -> Result<()> {
        if self.plotted.borrow().as_ref() == Some(&wanted) {
            return Ok(());
        }
        let _ = (self.plotted.take(), self.plot.take());
        let query = self.query(wanted.1.as_ref());
        let catalog = self.timeline.trace().catalog();
        let plot: Box<dyn Plot> = match &wanted.0 {
            Picture::Flame(request) => {
                Box::new(finish(stacks::call_tree(query, request.clone())).await?)
            }
            Picture::FlameChanges(_) => Box::new(self.stack_changes(query).await?),
            Picture::Heat(settings) => {
                let span = catalog
                    .span
                    .and_then(|whole| whole.intersection(query.span))
                    .unwrap_or(Span::new(0, 0));
                // Of two values for a setting, the last counts.
                let query = analysis::systime::with_bin(query, HeatMap::bin_for(span));
                Box::new(HeatMap::new(
                    analyse(HEAT_ANALYSIS, query, settings).await?,
                    catalog,
                ))
            }
        };
        let _ = (
            self.plotted.replace(Some(wanted)),
            self.plot.replace(Some(plot)),
        );
        Ok(())
    }

    fn result_track(&self, sql: &str) -> Result<Array> {
        let trace = self.timeline.trace();
        let space = options().scratch;
        let mut twl = Vec::new();
        let result = self.sql.run(sql, trace, Span::ALL)?;
        let within = trace.catalog().span.unwrap_or(Span::new(0, 0));
        export::write_twl(&trace_of_result(&result, within, &space)?, &mut twl, &space)?;
        Ok(Array::of2(
            &to_bytes(&()),
            &Uint8Array::from(twl.as_slice()),
        ))
    }
}

async fn analyse(name: &str, mut query: Query, settings: &[(String, String)]) -> Result<Table> {
    query.settings.extend_from_slice(settings);
    finish(
        analysis::find(name)
            .ok_or_else(|| unknown(name))?
            .start(query),
    )
    .await
}

pub async fn finish<T>(mut job: Job<T>) -> Result<T> {
    std::future::poll_fn(|_| job.step().map_or(Poll::Pending, Poll::Ready)).await
}

pub fn unknown(name: &str) -> Error {
    Error::Usage(format!("this viewer does not know {name:?}"))
}
