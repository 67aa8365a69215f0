//! Finds the slices that took far longer than comparable ones, and says what they did differently.

mod context;
mod differences;
mod peers;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use self::peers::{Comparison, Namesakes};
use super::finding::{Facts, Finding, Kind, LEAST_COST_NS, LEAST_SHARE};
use super::flows::facts::{Activity, InnerDifference, Label, Outlier, SliceFacts};
use super::flows::names::suggests_waiting;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::slices::{self, SliceTotals};
use crate::model::TrackKind;
use crate::sorting::Sorting;
use crate::time::Span;

const LEAST_INSTANCES: usize = 8;
const TIMES_THE_USUAL: i64 = 5;
const MAX_OUTLIERS: usize = 5;
/// Of the outliers that have one cause, only this many are reported.
const MAX_ALIKE: usize = 2;
/// Of the names that may have an outlier, only this many are examined: those with the longest slices.
const MAX_NAMES: usize = 32;
/// An outlier replaces the finding for its name if it has this share of that finding's cost.
const REPLACING_SHARE: f64 = 0.9;

/// Adds the outliers to the findings of the path. `span` is the interval that is being explained.
pub async fn add_to(findings: &mut Vec<Finding>, query: &Query, span: Span) -> Result<()> {
    let outliers = find(query, span).await?;
    findings.retain(|finding| {
        !outliers
            .iter()
            .any(|outlier| says_the_same(outlier, finding))
    });
    findings.extend(outliers);
    Ok(())
}

fn says_the_same(outlier: &Finding, finding: &Finding) -> bool {
    let (Facts::Slices(SliceFacts::Outlier(slow)), Facts::Slices(SliceFacts::InSlices(time))) =
        (&outlier.facts, &finding.facts)
    else {
        return false;
    };
    outlier.task == finding.task
        && slow.label.name == time.label.name
        && finding.evidence.covers(outlier.evidence)
        && outlier.cost_ns as f64 >= REPLACING_SHARE * finding.cost_ns as f64
}

async fn find(query: &Query, span: Span) -> Result<Vec<Finding>> {
    let least_ns = LEAST_COST_NS.max((LEAST_SHARE * span.duration_ns() as f64) as i64);
    let mut names = slices::by_name(query).await?;
    names.retain(|slices| may_have_outlier(query, slices, least_ns));
    names.order_by_key(|slices| Reverse(slices.durations.max_ns));
    names.truncate(MAX_NAMES);

    let mut outliers = Vec::new();
    for namesakes in Namesakes::collect(query, names, least_ns).await? {
        let name = &namesakes.totals.name;
        for comparison in namesakes.outliers(query, least_ns).await? {
            let in_slices = differences::in_slices(query, &comparison).await?;
            // One of many async slices that are open at once may merely be left open, unless a child shows otherwise.
            let has_slow_child = match &in_slices {
                Some(InnerDifference::Child { difference, .. }) => difference.what.name != *name,
                _ => false,
            };
            if has_slow_child || !do_overlap(&namesakes.totals) {
                outliers.push(describe(query, name, comparison, in_slices).await?);
            }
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
    Ok(most_telling(kept))
}

/// The most costly outlier of each cause comes before any repeat, so that one cause cannot crowd out the others.
fn most_telling(mut outliers: Vec<Finding>) -> Vec<Finding> {
    outliers.order_by_key(|outlier| Reverse(outlier.cost_ns));
    let mut counts = BTreeMap::<_, usize>::new();
    let mut ranked = Vec::new();
    for outlier in outliers {
        let cause = (outlier.function.clone(), outlier.object.clone());
        let count = counts.entry(cause).or_default();
        *count += 1;
        if *count <= MAX_ALIKE {
            ranked.push((*count, outlier));
        }
    }
    ranked.order_by_key(|(count, outlier)| (*count, Reverse(outlier.cost_ns)));
    let first = ranked.into_iter().take(MAX_OUTLIERS);
    first.map(|(_, outlier)| outlier).collect()
}

fn do_overlap(slices: &SliceTotals) -> bool {
    slices.covered_ns < slices.durations.total_ns
}

/// A quick test on a name's totals, which spares reading the slices of most names.
fn may_have_outlier(query: &Query, slices: &SliceTotals, least_ns: i64) -> bool {
    let durations = slices.durations;
    let longest_ns = durations.max_ns.unwrap_or(0);
    let track = durations
        .longest_row
        .and_then(|id| query.catalog().track(id.lane.track));
    // Async slices that overlap are merely concurrent. On a thread, they are calls within each other.
    let is_on_thread = track.is_some_and(|track| track.kind == TrackKind::Slices);
    let is_recursive = is_on_thread && do_overlap(slices);
    slices.count >= LEAST_INSTANCES as u64
        && longest_ns >= least_ns
        && longest_ns / TIMES_THE_USUAL >= durations.min_ns.unwrap_or(0)
        && !slices.is_summary
        && !is_recursive
        && !suggests_waiting(&slices.name)
}

async fn describe(
    query: &Query,
    name: &str,
    comparison: Comparison,
    in_slices: Option<InnerDifference>,
) -> Result<Finding> {
    let slice = comparison.outlier;
    let track = query.catalog().track(slice.id.lane.track);
    let outlier = Outlier {
        label: Label {
            name: name.to_owned(),
            argument: comparison.argument.clone(),
        },
        dur_ns: slice.span.duration_ns(),
        count: comparison.count,
        median_ns: comparison.median_ns,
        is_first: comparison.is_first,
        in_slices,
        in_kernel: differences::in_kernel(query, &comparison).await?,
    };

    // The function and the object are the nearest to the cause that are known.
    let mut function = name.to_owned();
    let mut object = comparison.argument.clone();
    if let Some(InnerDifference::Child { difference, .. }) = &outlier.in_slices {
        function.clone_from(&difference.what.name);
        object = difference.what.argument.clone().or(object);
    }
    match outlier
        .in_kernel
        .as_ref()
        .map(|difference| &difference.what)
    {
        Some(Activity::Call {
            object: of_call, ..
        }) => object = of_call.clone().or(object),
        Some(
            Activity::State {
                function: Some(hottest),
                ..
            }
            | Activity::Sampled { function: hottest },
        ) => function.clone_from(hottest),
        _ => {}
    }
    Ok(Finding {
        kind: Kind::Outlier,
        cost_ns: comparison.extra_ns(),
        task: track.and_then(|track| track.owner.task()),
        evidence: slice.span,
        function: Some(function),
        object,
        facts: Facts::Slices(SliceFacts::Outlier(Box::new(outlier))),
    })
}
