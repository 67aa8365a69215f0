//! `agent info`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use tracewell::analysis::Info;
use tracewell::model::Catalog;
use tracewell::table::{Cell, Table, Unit, format_count, printable};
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

fn as_row(info: &Info) -> Result<Table> {
    let mut members: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(info)?)?;
    // A list of objects does not fit in a cell, and the column `warnings` has their text.
    members.retain(|name, _| name != "warning_details");
    let mut table = Table::new(
        &members
            .keys()
            .map(|name| (name.as_str(), Unit::Number))
            .collect::<Vec<_>>(),
    );
    let cell = |value: &serde_json::Value| match value.as_array() {
        Some(texts) => Cell::from(
            texts
                .iter()
                .filter_map(|text| text.as_str())
                .collect::<Vec<_>>()
                .join("; "),
        ),
        None => value.as_i64().into(),
    };
    table.push(members.values().map(cell).collect());
    Ok(table)
}

fn write_for_people(catalog: &Catalog, info: &Info, out: &mut dyn Write) -> Result<()> {
    let mut line =
        |label: &str, text: &str| writeln!(out, "{:<18}{}", printable(label), printable(text));
    for source in &catalog.sources {
        line("source", &format!("{} ({})", source.name, source.format))?;
        source
            .host
            .iter()
            .try_for_each(|host| line("  host", host))?;
        source
            .facts
            .iter()
            .try_for_each(|(key, value)| line(&format!("  {key} "), value))?;
    }
    let time = catalog
        .span
        .map_or("none: this trace has no times".to_owned(), |span| {
            let [start, end] = [span.start_ns, span.end_ns].map(format_seconds);
            format!(
                "{}, from {start} to {end} s",
                format_duration(span.duration_ns())
            )
        });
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
    line(
        "lost events",
        &info.lost.map_or(
            "some; the tracer does not say how many".to_owned(),
            |lost| format_count(lost as i64),
        ),
    )?;
    Ok(info.notes.iter().try_for_each(|note| line("note", note))?)
}
