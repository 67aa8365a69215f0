//! Weight by function.

use super::{Measure, Paths};
use crate::analysis::{Analysis, Query, Setting, SettingKind};
use crate::model::TrackKind;
use crate::sorting::Sorting;
use crate::table::{Cell, Table, Unit};
use crate::{Error, Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "stacks",
    title: "Stacks",
    about: "Samples by function",
    options: &[Setting {
        name: "of",
        help: "What to weigh: a sampled event, off-cpu or slices [default: the first event]",
        kind: SettingKind::Text {
            placeholder: "EVENT",
        },
    }],
    applies: |catalog| catalog.has(TrackKind::Samples) || catalog.has(TrackKind::OffCpuSamples),
    answer: |query| Box::pin(answer(query)),
};

async fn answer(query: Query) -> Result<Table> {
    let measures = Measure::all_in(query.catalog());
    let measure = match query.setting("of").filter(|name| !name.is_empty()) {
        None => measures.first(),
        Some(name) => Some(
            measures
                .iter()
                .find(|measure| measure.name() == name)
                .ok_or_else(|| {
                    let known = if measures.is_empty() {
                        "none".to_owned()
                    } else {
                        names(measures.iter())
                    };
                    Error::Unanswerable(format!(
                        "this trace has no stacks of {name:?}; it has {known}"
                    ))
                })?,
        ),
    };
    let unit = measure.map_or(Unit::Count, |measure| measure.unit_in(query.catalog()));
    let (own, total) = match unit {
        Unit::Duration => ("self_ns", "total_ns"),
        Unit::Bytes => ("self_bytes", "total_bytes"),
        _ => ("self_samples", "total_samples"),
    };
    let mut columns = vec![
        ("name", Unit::Text),
        ("module", Unit::Text),
        (own, unit),
        (total, unit),
    ];
    columns.extend([("self_share", Unit::Share), ("total_share", Unit::Share)]);
    // Scripts find these columns whatever is weighed.
    columns.extend(
        [
            ("self_samples", Unit::Count),
            ("total_samples", Unit::Count),
        ]
        .into_iter()
        .filter(|_| own != "self_samples"),
    );
    let mut table = Table::new(&columns);
    let Some(measure) = measure else {
        return Ok(table);
    };

    let paths = Paths::gather(&query, measure, false).await?;
    let totals = paths.totals();
    let share = |weight: i64| weight as f64 / totals[Paths::ROOT] as f64;
    let mut rows: Vec<_> = paths
        .functions
        .iter()
        .zip(weights_by_function(&paths, &totals))
        .collect();
    rows.order();
    for (function, (own, total)) in rows.into_iter().filter(|&(_, (_, total))| total > 0) {
        let module = Some(function.module.as_str()).filter(|module| !module.is_empty());
        let mut cells = cells![
            function.name.as_str(),
            module,
            own,
            total,
            share(own),
            share(total)
        ];
        cells.resize(columns.len(), Cell::Empty);
        table.push(cells);
    }
    table.rank_by(&[own, total]);
    table.notes = paths.notes;
    let others = names(
        measures
            .iter()
            .filter(|&other| other != measure && *other != Measure::Slices),
    );
    if query.setting("of").is_none() && !others.is_empty() {
        table.notes.push(format!(
            "these are the stacks of {}; --of also takes {others}",
            measure.name()
        ));
    }
    Ok(table)
}

fn names<'a>(measures: impl Iterator<Item = &'a Measure>) -> String {
    measures.map(Measure::name).collect::<Vec<_>>().join(", ")
}

/// Self and total weight. A recursive function's total counts only its outermost call.
fn weights_by_function(paths: &Paths, totals: &[i64]) -> Vec<(i64, i64)> {
    let mut weights = vec![(0i64, 0i64); paths.functions.len()];
    let mut callers = Vec::<usize>::new();
    let mut open_calls = vec![0u32; paths.functions.len()];
    for (index, depth) in paths.preorder(totals) {
        for returned in callers.drain(depth as usize..) {
            open_calls[returned] -= 1;
        }
        let node = paths.nodes[index];
        let (own, total) = &mut weights[node.function];
        *own = own.saturating_add(node.self_weight);
        if open_calls[node.function] == 0 {
            *total = total.saturating_add(totals[index]);
        }
        open_calls[node.function] += 1;
        callers.push(node.function);
    }
    weights
}
