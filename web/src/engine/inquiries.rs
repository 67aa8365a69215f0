//! Answers why the trace was slow, and what changed since another.

use std::cell::RefCell;

use js_sys::Uint8Array;
use tracewell::analysis::diff::{Diff, Run};
use tracewell::analysis::stacks::{CallTree, TreeChanges, TreeRequest, call_tree};
use tracewell::analysis::why::{self, Route};
use tracewell::analysis::{Job, Query};
use tracewell::table::{Table, Unit};
use tracewell::{Error, Result};
use tracewell_view::timeline::Target;

use super::session::{Session, finish};
use crate::inquiry::{Finding, Findings, Focus, Inquiry, Walk};
use crate::protocol::to_bytes;

const TOP_FINDINGS: usize = 3;

#[derive(Default)]
pub struct Kept {
    route: RefCell<Option<Route>>,
    run_before: RefCell<Run>,
    stacks_before: RefCell<Option<(TreeRequest, CallTree)>>,
}

impl Session {
    pub async fn inquire(&self, inquiry: Inquiry) -> Result<Uint8Array> {
        let timeline = &self.timeline;
        let route = &self.kept.route;
        Ok(match inquiry {
            Inquiry::Findings(focus) => to_bytes(&self.findings(&focus).await?),
            Inquiry::Walk(focus) => to_bytes(&self.walk(&focus).await?),
            Inquiry::PathScene(camera) => to_bytes(
                &route
                    .borrow()
                    .as_ref()
                    .map(|route| timeline.path_scene(route, &camera))
                    .unwrap_or_default(),
            ),
            Inquiry::PathSpot(ts_ns) | Inquiry::PathPick(ts_ns) => to_bytes(
                &route
                    .borrow()
                    .as_ref()
                    .map_or(Ok(None), |route| timeline.path_spot(route, ts_ns))?,
            ),
            Inquiry::Parallelism(camera) => to_bytes(&timeline.parallelism(&camera).await?),
            Inquiry::Measure(range) => to_bytes(&Run::measure(self.query(range.as_ref())).await?),
            Inquiry::Stacks(request, range) => {
                to_bytes(&finish(call_tree(self.query(range.as_ref()), request)).await?)
            }
            Inquiry::RunBefore(run) => {
                self.kept.run_before.replace(run);
                to_bytes(&())
            }
            Inquiry::StacksBefore(request, tree) => {
                self.kept.stacks_before.replace(Some((request, tree)));
                to_bytes(&())
            }
        })
    }

    pub async fn changes(&self, query: Query, unit: Unit) -> Result<Table> {
        let after = Run::measure(query).await?;
        Ok(Diff::new(
            std::slice::from_ref(&self.kept.run_before.borrow()),
            &[after],
        )
        .table_in(unit))
    }

    pub async fn stack_changes(&self, query: Query) -> Result<TreeChanges> {
        let before = self.kept.stacks_before.borrow().clone();
        let (request, before) =
            before.ok_or_else(|| Error::Usage("no other run is open".to_owned()))?;
        Ok(TreeChanges::new(
            &[before],
            &[finish(call_tree(query, request)).await?],
        ))
    }

    fn query_of(&self, focus: &Focus) -> Result<Query> {
        let Some(target) = focus.target else {
            return Ok(self.query(focus.range.as_ref()));
        };
        let no_thread = || {
            Error::Unanswerable("The selection belongs to no thread, so it has no path.".to_owned())
        };
        let (task, span) = self.timeline.subject_of(target)?.ok_or_else(no_thread)?;
        let mut query = self.query(None).within(span);
        query.tasks = Some([task].into());
        Ok(query)
    }

    async fn findings(&self, focus: &Focus) -> Result<Option<Findings>> {
        let query = self.query_of(focus)?;
        if !focus.insists && !why::are_findings_quick(&query) {
            return Ok(None);
        }
        let verdict = finish(Job::new(query, why::verdict)).await?;
        let finding = |conclusion: &why::Conclusion| {
            let link = conclusion.evidence;
            Finding {
                share: conclusion.share_for_people(),
                summary: conclusion.summary_for_people(),
                evidence: link.span.map(|span| Target::Moment(link.task, span)),
            }
        };
        Ok(Some(Findings {
            top: verdict
                .conclusions
                .iter()
                .take(TOP_FINDINGS)
                .map(finding)
                .collect(),
            notes: verdict.notes,
        }))
    }

    async fn walk(&self, focus: &Focus) -> Result<Walk> {
        self.kept.route.take();
        let query = self.query_of(focus)?;
        if !focus.insists && !why::is_path_quick(&query) {
            return Ok(Walk::TooLong);
        }
        let route = Route::find(&query).await?;
        let outcome = if route.is_some() {
            Walk::Done
        } else {
            Walk::NoEnd
        };
        self.kept.route.replace(route);
        Ok(outcome)
    }
}
