//! One instance of a repeated slice that took far longer than the rest.

use super::{Finding, Kind, LEAST_SHARE};
use crate::Result;
use crate::analysis::{Query, slices};
use crate::sorting::Sorting;
use crate::table::format_count;
use crate::time::{Span, format_duration};

const LEAST_INSTANCES: i64 = 8;
const TIMES_THE_MEDIAN: i64 = 5;
const MAX_OUTLIERS: usize = 3;

pub async fn find(query: &Query, span: Span) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for slice in slices::by_name(query).await? {
        let count = slice.count as i64;
        let total_ns = slice.durations.total_ns.unwrap_or(0);
        let median_ns = slice.durations.p50_ns.unwrap_or(0);
        let max_ns = slice.durations.max_ns.unwrap_or(0);
        // Against the mean of the others too: a name whose instances vary widely has no outlier.
        let usual_ns = median_ns.max((total_ns - max_ns) / (count - 1).max(1));
        let cost_ns = max_ns - median_ns;
        let stands_out = count >= LEAST_INSTANCES
            && max_ns / TIMES_THE_MEDIAN >= usual_ns
            && cost_ns as f64 >= LEAST_SHARE * span.duration_ns() as f64;
        let Some(id) = slice.durations.longest_row.filter(|_| stands_out) else {
            continue;
        };
        let name = slice.name;
        let longest = format_duration(max_ns);
        let median = format_duration(median_ns);
        findings.push(Finding {
            kind: Kind::Outlier,
            summary: format!(
                "One {name} took {longest}, where the median of {} is {median}.",
                format_count(count)
            ),
            cost_ns,
            task: query
                .catalog()
                .track(id.lane.track)
                .and_then(|track| track.owner.task()),
            evidence: query.trace.row(id)?.map_or(span, |row| row.span()),
        });
    }
    // A slow slice makes its parents slow too; the innermost is nearest to the cause.
    findings.order_by_key(|finding| finding.evidence.duration_ns());
    let mut kept = Vec::<Finding>::new();
    for finding in findings {
        let explains = |inner: &Finding| {
            inner.task == finding.task
                && finding.evidence.covers(inner.evidence)
                && inner.cost_ns > finding.cost_ns / 2
        };
        if !kept.iter().any(explains) {
            kept.push(finding);
        }
    }
    Ok(kept.split_off(kept.len().saturating_sub(MAX_OUTLIERS)))
}
