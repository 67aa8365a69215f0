//! `agent events`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use tracewell::event::Event;
use tracewell::import;
use tracewell::table::{printable, spreadsheet_safe};
use tracewell::time::format_seconds;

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
    let reading = &args.input.reading;
    let mut events = import::events(args.input.inputs()?, &reading.options()?)?;
    let format = args.output.format();
    args.output.write(|out| {
        match format {
            Format::Json => write!(out, "[")?,
            Format::Csv if !args.output.no_header => writeln!(out, "ts_ns,name,cpu,pid,tid,fields,context")?,
            _ => {}
        }
        let (mut span, mut is_first) = (None, true);
        while events.advance()? {
            let event = events.event();
            if span.is_none() && event.ts_ns.is_some() {
                span = Some(reading.span(event.ts_ns, None)?);
            }
            if span.zip(event.ts_ns).is_none_or(|(span, ts_ns)| span.contains(ts_ns)) {
                write_event(&event, format, std::mem::take(&mut is_first), out)?;
            }
        }
        if format == Format::Json {
            writeln!(out, "\n]")?;
        }
        reading.report(&events.take_warnings())
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_event(event: &Event<'_>, format: Format, is_first: bool, out: &mut dyn Write) -> Result<()> {
    let Event { ts_ns, name, cpu, pid, tid, .. } = *event;
    let (fields, context) = (event.fields.to_value(), event.context.to_value());
    let text = |number: Option<i64>| number.map(|number| number.to_string()).unwrap_or_default();
    match format {
        Format::Json => {
            let row = serde_json::json!({"ts_ns": ts_ns, "name": name, "cpu": cpu, "pid": pid, "tid": tid, "fields": fields, "context": context});
            write!(out, "{}\n{row}", if is_first { "" } else { "," })?;
        }
        Format::Csv => {
            let texts = [spreadsheet_safe(name).into_owned(), fields.to_string(), context.to_string()];
            let [name, fields, context] = texts.map(|text| format!("\"{}\"", text.replace('"', "\"\"")));
            writeln!(
                out,
                "{},{name},{},{},{},{fields},{context}",
                text(ts_ns),
                text(cpu.map(i64::from)),
                text(pid),
                text(tid)
            )?;
        }
        Format::Table => {
            let time = ts_ns.map(format_seconds).unwrap_or_default();
            writeln!(out, "{time} {} {}", text(tid), printable(&format!("{name} {fields}")))?;
        }
    }
    Ok(())
}
