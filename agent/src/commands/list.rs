//! `agent list`.

use std::process::ExitCode;

use anyhow::Result;
use clap::ValueEnum;
use tracewell::cells;
use tracewell::table::{Table, Unit};

use crate::events::{Catalog, Kind};
use crate::output::OutputArgs;

#[derive(clap::Args)]
pub struct Args {
    /// [default: all]
    #[arg(value_name = "KIND")]
    kinds: Vec<Kind>,

    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let catalog = Catalog::of_this_machine();
    let mut table = Table::new(&[
        ("name", Unit::Text),
        ("kind", Unit::Text),
        ("available", Unit::Text),
        ("reason", Unit::Text),
    ]);
    for &kind in Kind::value_variants()
        .iter()
        .filter(|kind| args.kinds.is_empty() || args.kinds.contains(kind))
    {
        let label = kind
            .to_possible_value()
            .map(|value| value.get_name().to_owned());
        let events = match catalog.list(kind) {
            Ok(events) => events,
            Err(reason) => {
                table
                    .notes
                    .push(format!("no tracepoints are listed: {reason}"));
                continue;
            }
        };
        for event in events {
            let probed = event.probe();
            let reason = match &probed {
                Ok(narrowed) => {
                    (narrowed.name != event.name).then(|| "in user mode only".to_owned())
                }
                Err(reason) => Some(reason.to_string()),
            };
            table.push(cells![event.name, label.clone(), probed.is_ok(), reason]);
        }
    }
    table.sort_by("name", false);
    args.output.write_table(&table)?;
    Ok(ExitCode::SUCCESS)
}
