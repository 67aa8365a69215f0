//! `agent info`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use tracewell::analysis::Info;
use tracewell::model::Catalog;
use tracewell::table::{Cell, Column, Table, Unit, format_count, printable};
use tracewell::time::{format_duration, format_seconds};

use crate::inputs::InputArgs;
use crate::output::{Format, OutputArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let output = args.output.made_from(&args.input.sources())?;
    let trace = args.input.load_clipped()?;
    let info = Info::of(trace.catalog());
    match output.format() {
        Format::Json => {
            output.write(|out| Ok(writeln!(out, "{}", serde_json::to_string_pretty(&info)?)?))
        }
        Format::Csv | Format::Markdown => output.write_table(&as_row(&info)?),
        Format::Table => output.write(|out| write_for_people(trace.catalog(), &info, out)),
    }?;
    Ok(ExitCode::SUCCESS)
}

/// A table of one row, with a column for each member of the JSON. A list of texts is joined into one cell.
fn as_row(info: &Info) -> Result<Table> {
    let mut members: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(info)?)?;
    // A list of objects does not fit in a cell, and the column `warnings` has their text.
    members.retain(|name, _| name != "warning_details");
    let mut table = Table::default();
    let mut cells = Vec::new();
    for (name, value) in &members {
        table.columns.push(Column::new(name, Unit::Number));
        cells.push(match value.as_array() {
            Some(list) => {
                let texts: Vec<&str> = list.iter().filter_map(|text| text.as_str()).collect();
                Cell::from(texts.join("; "))
            }
            None => value.as_i64().into(),
        });
    }
    table.push(cells);
    Ok(table)
}

fn write_for_people(catalog: &Catalog, info: &Info, out: &mut dyn Write) -> Result<()> {
    let mut line =
        |label: &str, text: &str| writeln!(out, "{:<18}{}", printable(label), printable(text));
    for source in &catalog.sources {
        line("source", &format!("{} ({})", source.name, source.format))?;
        if let Some(host) = &source.host {
            line("  host", host)?;
        }
        for (key, value) in &source.facts {
            line(&format!("  {key} "), value)?;
        }
    }
    let time = match catalog.span {
        Some(span) => {
            let duration = format_duration(span.duration_ns());
            let start = format_seconds(span.start_ns);
            let end = format_seconds(span.end_ns);
            format!("{duration}, from {start} to {end} s")
        }
        None => "none: this trace has no times".to_owned(),
    };
    line("time", &time)?;
    line("events", &format_count(info.events as i64))?;
    let counts = [
        ("processes", info.processes),
        ("threads", info.threads),
        ("slices", info.slices),
        ("unfinished slices", info.unfinished_slices),
        ("system calls", info.syscalls.unwrap_or(0)),
        ("switches", info.switches.unwrap_or(0)),
        ("counter samples", info.counter_samples),
        ("instants", info.instants),
        ("flows", info.flows),
        ("samples", info.samples),
        ("lost packets", info.lost_packets),
    ];
    for (label, count) in counts.into_iter().filter(|&(_, count)| count > 0) {
        line(label, &format_count(count as i64))?;
    }
    match info.lost {
        Some(lost) => line("lost events", &format_count(lost as i64))?,
        None => line("lost events", "some; the tracer does not say how many")?,
    }
    for note in &info.notes {
        line("note", note)?;
    }
    Ok(())
}
