//! Exports that sum a trace up: Intel SEAPI's two CSV files, and folded stacks.

use std::collections::BTreeMap;
use std::io::Write;

use rustc_hash::FxHashMap;

use super::edges::{each_edge, each_row, timed};
use super::labels::{Texts, is_from_seapi, is_seapi_frame};
use super::{Exporter, Omissions, omissions};
use crate::analysis::stacks::{FunctionNames, Measure, Paths};
use crate::analysis::{Job, Query, memory};
use crate::build::heap::{BLOCK_BYTES, BLOCKS, HEAP_TRACK};
use crate::event::Fields;
use crate::model::{Flags, Number, Owner, RowId, StringId, Trace, Track, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Table, Unit, write_csv};
use crate::{Error, Result, cells};

pub const STAT: Exporter = Exporter::new(
    "stat",
    "Statistics of slices, as CSV",
    &[".stat.csv", ".csv"],
    |trace, out, _| write_stat(trace, out),
);

pub const MEM: Exporter = Exporter::new(
    "mem",
    "Live bytes by call site, as CSV",
    &[".mem.csv", "memory.csv"],
    |trace, out, _| write_mem(trace, out),
);

pub const FOLDED: Exporter = Exporter::new(
    "folded",
    "Folded stacks",
    &[".folded", ".collapsed"],
    |trace, out, _| write_folded(trace, out),
);

/// The durations of the slices that have one name.
struct Durations {
    min_ns: i64,
    max_ns: i64,
    total_ns: i64,
    count: i64,
}

fn write_stat(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    let catalog = trace.catalog();
    let kinds = [
        TrackKind::Slices,
        TrackKind::AsyncSlices,
        TrackKind::Syscalls,
    ];
    let is_carried = |track: &Track| {
        kinds.contains(&track.kind) && catalog.is_timed(track) && !is_seapi_frame(catalog, track)
    };
    let mut texts = Texts::new(trace);
    let mut groups = FxHashMap::default();
    let mut endless = 0u64;
    for (id, track) in timed(catalog, &kinds).filter(|(_, track)| is_carried(track)) {
        let is_numbered = is_from_seapi(catalog, track);
        each_row(trace, [(id, track)], |edge| {
            if edge.row.has(Flags::UNFINISHED | Flags::NO_DURATION) {
                endless += 1;
                return Ok(());
            }
            let (name, domain) = texts.label(track, &edge.row)?;
            let dur_ns = edge.row.dur_ns;
            // SEAPI counts `name:123` as `name`.
            let stem = name
                .rsplit_once(':')
                .filter(|(_, number)| is_numbered && number.parse::<u64>().is_ok());
            let name = stem.map_or_else(|| name.clone(), |(stem, _)| stem.into());
            let group = groups.entry((domain, name)).or_insert(Durations {
                min_ns: dur_ns,
                max_ns: dur_ns,
                total_ns: 0,
                count: 0,
            });
            group.min_ns = group.min_ns.min(dur_ns);
            group.max_ns = group.max_ns.max(dur_ns);
            group.total_ns = group.total_ns.saturating_add(dur_ns);
            group.count += 1;
            Ok(())
        })?;
    }
    let columns = ["domain", "name", "min", "max", "avg", "total", "count"];
    let mut table = Table::new(&columns.map(|name| (name, Unit::Number)));
    for ((domain, name), group) in BTreeMap::from_iter(groups) {
        let mean_ns = group.total_ns as f64 / group.count as f64;
        table.push(cells![
            domain,
            name,
            group.min_ns,
            group.max_ns,
            mean_ns,
            group.total_ns,
            group.count
        ]);
    }
    write_csv(&table, true, out).map_err(Error::Write)?;
    let mut omissions = omissions::unless(catalog, is_carried);
    if endless > 0 {
        omissions.push(format!(
            "slices and calls with no known end are not counted ({endless})"
        ));
    }
    Ok(omissions)
}

fn write_mem(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    if !(memory::ANALYSIS.applies)(trace.catalog()) {
        return Err(Error::Unanswerable(
            "this trace has no allocations to write".to_owned(),
        ));
    }
    let nested = bytes_of_nested_slices(trace)?;
    let mut by_name = BTreeMap::<String, (i64, i64)>::new();
    for live in Job::new(Query::new(trace), memory::live_bytes_by_site).finish()? {
        let (own, _) = by_name.entry(live.site).or_default();
        *own = own.saturating_add(live.bytes);
    }
    for (&name, &bytes) in &nested {
        by_name.entry(trace.text(name)?.to_string()).or_default().1 = bytes;
    }
    let mut table = Table::new(&[
        ("name", Unit::Text),
        ("self", Unit::Bytes),
        ("children", Unit::Bytes),
    ]);
    for (name, (own, children)) in by_name {
        table.push(cells![name, own, (!nested.is_empty()).then_some(children)]);
    }
    write_csv(&table, true, out).map_err(Error::Write)?;
    Ok(vec![
        "this format holds only the bytes that are live at the end; `agent memory` has counts and peaks".to_owned(),
    ])
}

/// For each name of a slice, the live bytes of the call sites that ran as slices inside it. The map is empty if no call
/// site is a slice.
///
/// For example, the slice `load` holds the slice `parse`, in which 100 bytes are allocated. 30 of them are freed after
/// both have ended. Then `load` has 70 nested bytes, and `parse` has none.
fn bytes_of_nested_slices(trace: &Trace) -> Result<FxHashMap<StringId, i64>> {
    let tracks = timed(trace.catalog(), &[TrackKind::Slices, TrackKind::Instants])
        .filter(|(_, track)| track.kind == TrackKind::Slices || track.name == HEAP_TRACK);
    let mut open = Vec::<OpenSlice>::new();
    let mut bytes = FxHashMap::<StringId, i64>::default();
    // For each call site, the slices that were around it when it last ran. They also pay for what is freed later.
    let mut callers = FxHashMap::<StringId, Vec<StringId>>::default();
    each_edge(trace, tracks, |edge| {
        let name = edge.row.name_id();
        if edge.is_end {
            open.retain(|slice| slice.id != edge.id);
        } else if edge.track.kind == TrackKind::Slices {
            open.push(OpenSlice {
                id: edge.id,
                name,
                owner: edge.track.owner,
            });
        } else if let Some(block_bytes) = edge.args.int(BLOCK_BYTES)
            && let Some(blocks) = edge.args.int(BLOCKS)
        {
            if let Some(names) = names_around(&open, name) {
                callers.insert(name, names);
                bytes.entry(name).or_default();
            }
            for &caller in callers.get(&name).into_iter().flatten() {
                let sum = bytes.entry(caller).or_default();
                *sum = sum.saturating_add(block_bytes.saturating_mul(blocks));
            }
        }
        Ok(())
    })?;
    Ok(bytes)
}

struct OpenSlice {
    id: RowId,
    name: StringId,
    owner: Owner,
}

/// The other names of the slices around the innermost open slice that is named `site`, if there is one.
fn names_around(open: &[OpenSlice], site: StringId) -> Option<Vec<StringId>> {
    let index = open.iter().rposition(|slice| slice.name == site)?;
    let mut names: Vec<_> = open[..index]
        .iter()
        .filter(|slice| slice.owner == open[index].owner && slice.name != site)
        .map(|slice| slice.name)
        .collect();
    names.order();
    names.dedup();
    Some(names)
}

fn write_folded(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    let nothing = || {
        Error::Unanswerable(
            "this trace has no samples and no slices, so it has no stacks".to_owned(),
        )
    };
    let measure = Measure::all_in(trace.catalog())
        .into_iter()
        .next()
        .ok_or_else(nothing)?;
    let mut omissions = omissions::unless(trace.catalog(), |track| match &measure {
        Measure::Samples(event) => track.kind == TrackKind::Samples && track.name == *event,
        Measure::OffCpu => track.kind == TrackKind::OffCpuSamples,
        Measure::Slices => track.kind.holds_slices(),
    });
    if measure.unit_in(trace.catalog()) == Unit::Duration {
        omissions.push(format!("the counts are nanoseconds of {}", measure.name()));
    }
    let paths = Job::new(Query::new(trace), |query| async move {
        Paths::gather(&query, &measure, true).await
    })
    .finish()?;
    if paths.weighing.is_weighted && !paths.weighing.noun.is_empty() {
        omissions.push(format!(
            "the counts are {}, not samples",
            paths.weighing.noun
        ));
    }
    let distinct = FunctionNames::within(&paths.functions);
    let true_names: Vec<_> = paths
        .functions
        .iter()
        .map(|function| distinct.of(function))
        .collect();
    let names: Vec<_> = true_names
        .iter()
        .map(|name| name.replace(';', ":").replace(char::is_control, " "))
        .collect();
    let mut stack = Vec::new();
    for (index, depth) in paths.preorder(&paths.totals()) {
        stack.truncate(depth as usize);
        stack.push(names[paths.nodes[index].function].as_str());
        if let weight @ 1.. = paths.nodes[index].self_weight {
            let weight = match paths.weighing.number(weight) {
                Number::Int(whole) => whole.to_string(),
                Number::Float(fraction) => fraction.to_string(),
            };
            writeln!(out, "{} {weight}", stack.join(";")).map_err(Error::Write)?;
        }
    }
    if names != true_names {
        omissions.push(
            "in names, a semicolon became a colon and a control character a space".to_owned(),
        );
    }
    Ok(omissions.into_iter().chain(paths.notes).collect())
}
