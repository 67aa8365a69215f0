//! Each time that the tracer dropped data.

use tracewell_model::{Warning, WarningKind};

use super::{Analysis, Query};
use crate::model::{Catalog, Reads};
use crate::table::{Table, Total, Unit};
use crate::{Result, cells};

pub const ANALYSIS: Analysis = Analysis {
    name: "losses",
    title: "Losses",
    about: "When and where the tracer lost events",
    examples: &["trace.dat"],
    // The catalog lists the losses, so no rows are needed.
    reads: Reads::Rows(&[]),
    applies: |catalog| !catalog.losses.is_empty() || warnings_of_loss(catalog).next().is_some(),
    answer: |query| Box::pin(answer(query)),
    ..Analysis::DEFAULTS
};

/// Some losses have no place in the trace, such as the events that a ring buffer overwrote before its start.
fn warnings_of_loss(catalog: &Catalog) -> impl Iterator<Item = &Warning> {
    catalog
        .warnings
        .iter()
        .filter(|warning| warning.kind == WarningKind::Lost)
}

async fn answer(query: Query) -> Result<Table> {
    let mut table = Table::new(&[
        ("start_ns", Unit::Time),
        ("end_ns", Unit::Time),
        ("dur_ns", Unit::Duration),
        ("cpu", Unit::Id),
        ("events", Unit::Count),
        ("packets", Unit::Count),
    ])
    // Several CPUs may lose events at the same time.
    .with_total(Total::None, &["dur_ns"]);

    for loss in &query.catalog().losses {
        // A loss whose time is unknown may lie in any range.
        if loss
            .span
            .is_some_and(|span| span.intersection(query.span).is_none())
        {
            continue;
        }
        // Only tracers that write packets count them, so 0 means that it is unknown.
        let packets = (loss.packets > 0).then_some(loss.packets);
        let link = table.push(cells![
            loss.span.map(|span| span.start_ns),
            loss.span.map(|span| span.end_ns),
            loss.span.map(|span| span.duration_ns()),
            loss.cpu,
            loss.events,
            packets,
        ]);
        link.span = loss.span;
    }
    for warning in warnings_of_loss(query.catalog()) {
        table
            .notes
            .push(format!("The tracer also says: {}.", warning.message));
    }
    table.sort_by("start_ns", false);
    Ok(table)
}
