//! Weight by function.

use super::{Function, Measure, Paths};
use crate::analysis::settings::Text;
use crate::analysis::{Analysis, Query};
use crate::model::TrackKind;
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Table, Total, Unit};
use crate::{Error, Result, cells};

const OF: Text = Text::new(
    "of",
    "EVENT",
    "What to weigh: a sampled event, off-cpu or slices [default: the first event]",
);

pub const ANALYSIS: Analysis = Analysis {
    name: "stacks",
    title: "Stacks",
    about: "Samples by function",
    examples: &["perf.data"],
    options: &[OF.setting],
    applies: |catalog| catalog.has(TrackKind::Samples) || catalog.has(TrackKind::OffCpuSamples),
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
};

pub struct FunctionWeight {
    pub function: Function,
    /// The weight of the stacks that end in this function.
    pub self_weight: i64,
    /// The weight of the stacks that hold this function anywhere.
    pub total_weight: i64,
}

pub struct FunctionWeights {
    pub unit: Unit,
    /// In the order of their names.
    pub functions: Vec<FunctionWeight>,
    /// The weight of all the stacks.
    pub whole: i64,
    pub notes: Vec<String>,
}

pub async fn by_function(query: &Query, measure: &Measure) -> Result<FunctionWeights> {
    let paths = Paths::gather(query, measure, false).await?;
    let totals = paths.totals();
    let weights = weights_by_function(&paths, &totals);
    let mut rows: Vec<_> = paths.functions.iter().zip(weights).collect();
    rows.order();
    let mut functions = Vec::new();
    for (function, (self_weight, total_weight)) in rows {
        if total_weight > 0 {
            functions.push(FunctionWeight {
                function: function.clone(),
                self_weight,
                total_weight,
            });
        }
    }
    Ok(FunctionWeights {
        unit: measure.unit_in(query.catalog()),
        functions,
        whole: totals[Paths::ROOT],
        notes: paths.notes,
    })
}

async fn answer(query: Query) -> Result<Table> {
    let measures = Measure::all_in(query.catalog());
    let asked = OF.value(&query.settings);
    let measure = match (asked, measures.first()) {
        (Some(name), _) => measure_named(name, &measures)?,
        (None, Some(first)) => first,
        (None, None) => return Ok(empty_table(Unit::Count)),
    };
    let weights = by_function(&query, measure).await?;

    let mut table = empty_table(weights.unit);
    let share = |weight: i64| weight as f64 / weights.whole as f64;
    for row in weights.functions {
        let module = Some(row.function.module).filter(|module| !module.is_empty());
        let mut cells = cells![
            row.function.name,
            module,
            row.self_weight,
            row.total_weight,
            share(row.self_weight),
            share(row.total_weight),
            Some(row.function.file).filter(|file| !file.is_empty()),
            row.function.line.map(i64::from),
            row.self_weight,
            row.total_weight
        ];
        cells.resize(table.columns.len(), Cell::Empty);
        table.push(cells);
    }
    table.rank_by(&weight_column_names(weights.unit));
    table.notes = weights.notes;

    let others = measures
        .iter()
        .filter(|&other| other != measure && *other != Measure::Slices);
    let others = names(others);
    if asked.is_none() && !others.is_empty() {
        table.notes.push(format!(
            "these are the stacks of {}; --of also takes {others}",
            measure.name()
        ));
    }
    Ok(table)
}

fn measure_named<'a>(name: &str, measures: &'a [Measure]) -> Result<&'a Measure> {
    if let Some(measure) = measures.iter().find(|measure| measure.name() == name) {
        return Ok(measure);
    }
    let known = if measures.is_empty() {
        "none".to_owned()
    } else {
        names(measures.iter())
    };
    Err(Error::Unanswerable(format!(
        "this trace has no stacks of {name:?}; it has {known}"
    )))
}

fn weight_column_names(unit: Unit) -> [&'static str; 2] {
    match unit {
        Unit::Duration => ["self_ns", "total_ns"],
        Unit::Bytes => ["self_bytes", "total_bytes"],
        _ => ["self_samples", "total_samples"],
    }
}

fn empty_table(unit: Unit) -> Table {
    let weight_columns = |unit| {
        let [own, total] = weight_column_names(unit);
        // A function's total includes those of the functions that it calls, so totals do not add up.
        [
            Column::new(own, unit),
            Column::new(total, unit).totalled(Total::None),
        ]
    };
    let mut columns = vec![
        Column::new("name", Unit::Text),
        Column::new("module", Unit::Text),
    ];
    columns.extend(weight_columns(unit));
    columns.push(Column::new("self_share", Unit::Share));
    columns.push(Column::new("total_share", Unit::Share));
    columns.push(Column::new("file", Unit::Text));
    columns.push(Column::new("line", Unit::Id));
    columns.push(Column::new("self_weight", Unit::Count));
    columns.push(Column::new("total_weight", Unit::Count).totalled(Total::None));
    if unit != Unit::Count {
        // These stay empty. They are there so that scripts find them whatever is weighed.
        columns.extend(weight_columns(Unit::Count));
    }
    Table::with_columns(columns)
}

fn names<'a>(measures: impl Iterator<Item = &'a Measure>) -> String {
    measures.map(Measure::name).collect::<Vec<_>>().join(", ")
}

/// The self weight and the total weight of each function. A recursive function's total counts only its outermost call.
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
