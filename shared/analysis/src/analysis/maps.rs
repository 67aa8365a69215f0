//! The maps that a bpftrace script printed.

use super::{Analysis, Query, Setting, SettingKind};
use crate::Result;
use crate::model::given::{MAP_COLUMNS, MAP_TABLE};
use crate::table::Table;

pub const ANALYSIS: Analysis = Analysis {
    name: "maps",
    title: "Maps",
    about: "The maps and histograms of a bpftrace script",
    options: &[Setting {
        name: "map",
        help: "Only this map",
        kind: SettingKind::Text {
            placeholder: "NAME",
        },
    }],
    applies: |catalog| catalog.table_names().any(|name| name == MAP_TABLE),
    answer: |query| Box::pin(answer(query)),
};

async fn answer(query: Query) -> Result<Table> {
    let mut table = Table::new(&MAP_COLUMNS);
    for given in query.trace.tables(MAP_TABLE)? {
        table.append(given);
    }
    if let Some(map) = query.setting("map").filter(|map| !map.is_empty()) {
        table
            .rows
            .retain(|row| row.cells[0].as_str() == Some(map.trim_start_matches('@')));
    }
    Ok(table)
}
