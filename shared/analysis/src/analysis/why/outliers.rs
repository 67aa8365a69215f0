//! Finds the one instance of a repeated slice that took far longer than the rest.

use super::finding::{Facts, Finding, Kind, LEAST_SHARE};
use super::flows::facts::SliceFacts;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::slices::{self, SliceTotals};
use crate::sorting::Sorting;
use crate::time::Span;

const LEAST_INSTANCES: i64 = 8;
const TIMES_THE_USUAL: i64 = 5;
const MAX_OUTLIERS: usize = 3;

/// `span` is the interval that is being explained.
pub async fn find(query: &Query, span: Span) -> Result<Vec<Finding>> {
    let mut outliers = Vec::new();
    for slices in slices::by_name(query).await? {
        if !slices.is_summary
            && let Some(outlier) = outlier_among(query, slices, span)?
        {
            outliers.push(outlier);
        }
    }

    // A slow slice makes its parents slow too. The innermost is nearest to the cause, so its parents are dropped.
    outliers.order_by_key(|outlier| outlier.evidence.duration_ns());
    let mut kept = Vec::<Finding>::new();
    for outlier in outliers {
        let explains_it = |inner: &Finding| {
            inner.task == outlier.task
                && outlier.evidence.covers(inner.evidence)
                && inner.cost_ns > outlier.cost_ns / 2
        };
        if !kept.iter().any(explains_it) {
            kept.push(outlier);
        }
    }
    Ok(kept.split_off(kept.len().saturating_sub(MAX_OUTLIERS)))
}

fn outlier_among(query: &Query, slices: SliceTotals, span: Span) -> Result<Option<Finding>> {
    let durations = slices.durations;
    let Some(id) = durations.longest_row else {
        return Ok(None);
    };
    let count = slices.count as i64;
    let median_ns = durations.p50_ns.unwrap_or(0);
    let longest_ns = durations.max_ns.unwrap_or(0);
    let others_ns = durations.total_ns.unwrap_or(0) - longest_ns;

    // The mean of the others counts too, so that a name whose instances vary widely has no outlier.
    let usual_ns = median_ns.max(others_ns / (count - 1).max(1));
    let cost_ns = longest_ns - median_ns;
    let stands_out = count >= LEAST_INSTANCES
        && longest_ns / TIMES_THE_USUAL >= usual_ns
        && cost_ns as f64 >= LEAST_SHARE * span.duration_ns() as f64;
    if !stands_out {
        return Ok(None);
    }
    let track = query.catalog().track(id.lane.track);
    let row = query.trace.row(id)?;
    let inside = row.and_then(|row| row.span().intersection(query.span));
    Ok(Some(Finding {
        kind: Kind::Outlier,
        cost_ns,
        task: track.and_then(|track| track.owner.task()),
        evidence: inside.unwrap_or(span),
        function: None,
        object: None,
        facts: Facts::Slices(SliceFacts::Outlier {
            name: slices.name,
            count,
            median_ns,
            longest_ns,
        }),
    }))
}
