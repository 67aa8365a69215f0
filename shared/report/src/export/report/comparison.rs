//! What changed between two runs, for the top of a report.

use super::flame::flame_svg;
use super::html::{self, escape};
use crate::Result;
use crate::analysis::diff::{Diff, Run};
use crate::analysis::stacks::{Measure, TreeChanges, TreeRequest, call_tree};
use crate::analysis::{Job, Query};
use crate::model::Trace;

const TOP_CHANGES: usize = 20;

pub(super) fn html(before: &Trace, after: &Trace) -> Result<String> {
    let measure_run = |trace| Job::new(Query::new(trace), Run::measure).finish();
    let diff = Diff::new(&[measure_run(before)?], &[measure_run(after)?]);
    let mut table = diff.table_for_people(None);
    table.rows.truncate(TOP_CHANGES);
    let headline = escape(&diff.headline().unwrap_or_default());
    let mut html = format!(
        "<h2>What changed</h2>\n<p>{headline}</p>\n{}",
        html::table(&table, |_| None)
    );

    let measures = [before, after].map(|trace| Measure::all_in(trace.catalog()));
    if let Some(measure) = Measure::shared(&measures, None) {
        let tree = |trace, own: &[Measure]| {
            let own = measure.find_in(own, |each| each).unwrap_or(&measure);
            call_tree(Query::new(trace), TreeRequest::new(own.clone())).finish()
        };
        let changes = TreeChanges::new(
            &[tree(before, &measures[0])?],
            &[tree(after, &measures[1])?],
        );
        let picture = flame_svg(&changes);
        html += &format!("<h2>Stacks, by {}</h2>\n{picture}", escape(measure.name()));
    }
    Ok(html)
}
