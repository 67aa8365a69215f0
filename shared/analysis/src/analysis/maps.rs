//! The maps that a bpftrace script printed.

use super::settings::Text;
use super::{Analysis, Query};
use crate::Result;
use crate::model::given::{MAP_COLUMNS, MAP_TABLE};
use crate::table::Table;

const MAP: Text = Text::new("map", "NAME", "Only this map");

pub const ANALYSIS: Analysis = Analysis {
    name: "maps",
    title: "Maps",
    about: "The maps and histograms of a bpftrace script",
    examples: &["bpftrace.txt"],
    options: &[MAP.setting],
    applies: |catalog| catalog.table_names().any(|name| name == MAP_TABLE),
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
};

async fn answer(query: Query) -> Result<Table> {
    let mut table = Table::new(&MAP_COLUMNS);
    for given in query.trace.tables(MAP_TABLE)? {
        table.append(given);
    }
    if let Some(map) = MAP.value(&query.settings) {
        let wanted = Some(map.trim_start_matches('@'));
        table.rows.retain(|row| row.cells[0].as_str() == wanted);
    }
    Ok(table)
}
