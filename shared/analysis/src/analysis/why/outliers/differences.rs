//! Finds what accounts for an outlier's extra time, by comparing it with a few usual slices.

use std::collections::BTreeMap;

use super::context::lanes_below;
use super::peers::Comparison;
use crate::Result;
use crate::analysis::Query;
use crate::analysis::why::flows::arguments::Identities;
use crate::analysis::why::flows::facts::{Activity, Difference, InnerDifference, Label};
use crate::analysis::why::flows::tree::{Slice, Tree};
use crate::analysis::why::hot::Stacks;
use crate::event::Fields;
use crate::model::{Cursor, Row, RowId, State, StringId, TrackKind};
use crate::sorting::Sorting;

/// Something accounts for the extra time if it has this share of it.
const ACCOUNTING_SHARE: f64 = 0.3;
/// Of the names that have this share of the largest extra time, the innermost is reported.
const INNERMOST_SHARE: f64 = 0.8;

/// The time that one slice spent on one thing.
#[derive(Clone, Copy, Default)]
struct Spent {
    time_ns: i64,
    count: i64,
    /// The duration and the id of the longest row.
    longest: Option<(i64, RowId)>,
}

impl Spent {
    fn add(&mut self, time_ns: i64, count: i64, longest: (i64, RowId)) {
        self.time_ns = self.time_ns.saturating_add(time_ns);
        self.count += count;
        self.longest = self.longest.max(Some(longest));
    }
}

/// What the outlier spent on something, and the median of what the usual slices did.
struct Excess<Key> {
    key: Key,
    own: Spent,
    usual: Spent,
}

impl<Key: Ord + Copy> Excess<Key> {
    /// The things that account for the outlier's extra time, the largest last.
    fn all(own: &BTreeMap<Key, Spent>, usual: &[BTreeMap<Key, Spent>], extra_ns: i64) -> Vec<Self> {
        let mut excesses = Vec::new();
        for (&key, &own) in own {
            let spent_by =
                |other: &BTreeMap<Key, Spent>| other.get(&key).copied().unwrap_or_default();
            let mut others: Vec<_> = usual.iter().map(spent_by).collect();
            others.order_by_key(|spent| spent.time_ns);
            let usual = others.get(others.len() / 2).copied().unwrap_or_default();
            excesses.push(Self { key, own, usual });
        }
        excesses.retain(|excess| excess.extra_ns() as f64 >= ACCOUNTING_SHARE * extra_ns as f64);
        excesses.order_by_key(Self::extra_ns);
        excesses
    }

    fn extra_ns(&self) -> i64 {
        self.own.time_ns - self.usual.time_ns
    }

    fn about<What>(&self, what: What) -> Difference<What> {
        Difference {
            what,
            time_ns: self.own.time_ns,
            usual_ns: self.usual.time_ns,
        }
    }
}

/// `None` if the outlier has no slices inside it.
pub async fn in_slices(query: &Query, comparison: &Comparison) -> Result<Option<InnerDifference>> {
    let tree = tree_inside(query, comparison.outlier).await?;
    if tree.nodes.is_empty() {
        return Ok(None);
    }
    let mut usual = Vec::new();
    let mut usual_inside_ns = 0;
    for &slice in &comparison.usual {
        let tree = tree_inside(query, slice).await?;
        usual_inside_ns += tree.total_ns() / comparison.usual.len() as i64;
        usual.push(by_name(&tree));
    }

    let mut excesses = Excess::all(&by_name(&tree), &usual, comparison.extra_ns());
    if excesses.is_empty() {
        if tree.total_ns() - usual_inside_ns < comparison.extra_ns() / 2 {
            return Ok(Some(InnerDifference::SelfTime));
        }
        // The extra time is spread over many names, of which the largest is still the best lead.
        excesses = Excess::all(&by_name(&tree), &usual, 1);
    }
    let largest_ns = excesses.last().map_or(0, Excess::extra_ns);
    excesses.retain(|excess| excess.extra_ns() as f64 >= INNERMOST_SHARE * largest_ns as f64);
    let depth = |excess: &Excess<StringId>| excess.own.longest.map(|(_, id)| id.lane.index);
    let Some(excess) = excesses.into_iter().max_by_key(depth) else {
        return Ok(None);
    };
    let argument = match excess.own.longest {
        Some((_, id)) if excess.own.count == 1 => Identities::of_one(&query.trace, id)?,
        _ => None,
    };
    let name = query.trace.text(excess.key)?.to_string();
    Ok(Some(InnerDifference::Child {
        difference: excess.about(Label { name, argument }),
        count: excess.own.count,
        usual_count: excess.usual.count,
    }))
}

async fn tree_inside(query: &Query, slice: Slice) -> Result<Tree> {
    let lanes = lanes_below(&query.trace, slice.id.lane);
    Tree::read(query, &lanes, &[slice.span], i64::MAX).await
}

/// The time in each name, with the slices inside it.
fn by_name(tree: &Tree) -> BTreeMap<StringId, Spent> {
    let mut sums = BTreeMap::<_, Spent>::new();
    let totals_ns = tree.with_descendants(tree.self_times_ns());
    for (node, total_ns) in tree.nodes.iter().zip(totals_ns) {
        if node.is_outermost {
            let longest = (node.longest.span.duration_ns(), node.longest.id);
            sums.entry(tree.names[node.name])
                .or_default()
                .add(total_ns, node.count, longest);
        }
    }
    sums
}

/// The call, the state or the function that accounts for the extra time, if the trace has any of those for the thread.
pub async fn in_kernel(
    query: &Query,
    comparison: &Comparison,
) -> Result<Option<Difference<Activity>>> {
    let state_of = |row: &Row| row.as_state().state() as usize;
    let in_state = largest_excess(query, comparison, TrackKind::States, state_of).await?;
    let state = in_state.as_ref().and_then(|excess| {
        let mut states = State::ALL.into_iter();
        states.find(|&state| state as usize == excess.key)
    });

    // A thread that is kept off the CPU in a call is not slow because of that call.
    if state != Some(State::Runnable)
        && let Some(excess) =
            largest_excess(query, comparison, TrackKind::Syscalls, Row::name_id).await?
        && excess.extra_ns() >= in_state.as_ref().map_or(0, Excess::extra_ns) / 2
        && let Some((_, longest)) = excess.own.longest
    {
        let packed = query.trace.args(longest)?;
        let args = packed.args();
        return Ok(Some(excess.about(Activity::Call {
            name: query.trace.text(excess.key)?.to_string(),
            object: args.text("file").or(args.text("path")).map(Into::into),
        })));
    }

    let mut function = None;
    if matches!(state, None | Some(State::Running)) {
        let mut stacks = Stacks::default();
        let add = |row: Row, _: &Cursor| stacks.add(row.as_sample());
        scan_during(query, comparison.outlier, TrackKind::Samples, add).await?;
        function = stacks
            .explain(&query.trace)?
            .into_iter()
            .next()
            .map(|hot| hot.name);
    }
    Ok(match in_state.zip(state) {
        Some((excess, state)) => Some(excess.about(Activity::State { state, function })),
        None => function.map(|function| Difference {
            what: Activity::Sampled { function },
            time_ns: comparison.outlier.span.duration_ns(),
            usual_ns: comparison.median_ns,
        }),
    })
}

/// Sums the rows of one kind by `key_of`, during the outlier and during each usual slice.
async fn largest_excess<Key: Ord + Copy>(
    query: &Query,
    comparison: &Comparison,
    kind: TrackKind,
    key_of: impl Fn(&Row) -> Key,
) -> Result<Option<Excess<Key>>> {
    let mut all = Vec::new();
    for &slice in std::iter::once(&comparison.outlier).chain(&comparison.usual) {
        let mut sums = BTreeMap::<Key, Spent>::new();
        let add = |row: Row, rows: &Cursor| {
            let spent = sums.entry(key_of(&row)).or_default();
            spent.add(row.dur_ns, 1, (row.dur_ns, rows.id()));
        };
        scan_during(query, slice, kind, add).await?;
        all.push(sums);
    }
    Ok(Excess::all(&all[0], &all[1..], comparison.extra_ns()).pop())
}

/// Visits the rows of one kind that a slice's thread has during it. An async slice has no thread whose doings are its own.
async fn scan_during(
    query: &Query,
    slice: Slice,
    kind: TrackKind,
    visit: impl FnMut(Row, &Cursor),
) -> Result<()> {
    let catalog = query.catalog();
    let Some(own) = catalog.track(slice.id.lane.track) else {
        return Ok(());
    };
    let mut tracks = catalog.tracks_of_kind(kind);
    let found = tracks.find(|(_, track)| {
        let is_main = kind != TrackKind::Samples || track.is_main_event;
        track.owner == own.owner && is_main && catalog.is_timed(track)
    });
    match found {
        Some((id, _)) if own.kind == TrackKind::Slices => {
            query.clone().within(slice.span).scan(id, visit).await
        }
        _ => Ok(()),
    }
}
