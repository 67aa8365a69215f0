//! `agent events`.

mod machine;
mod readable;

use std::process::ExitCode;

use anyhow::Result;
use clap::ColorChoice;
use tracewell::event::{Condition, Event, Kind, NamePattern};

use self::machine::{Columns, Csv, Json};
use self::readable::Readable;
use crate::inputs::InputArgs;
use crate::output::{Format, OutputArgs};
use crate::terminal;

const EXAMPLES: &str = "Examples:
  agent events trace/ --name 'sched_*' --where next_tid=42
  agent events trace/ --name 'syscall_exit_*' --where 'ret<0'
  agent events trace/ --format csv --fields ts_ns,name,fd";

/// Lines are collected until there is this much to write.
const BUFFER_BYTES: usize = 1 << 16;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Keep the events with this name; * is any text, and the provider may be left out
    #[arg(long, value_name = "GLOB", value_delimiter = ',')]
    name: Vec<String>,

    /// Keep the events for which this holds, such as fd=3, 'ret<0' or 'comm=kworker*'
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,

    /// Show only these fields, or columns such as ts_ns, name, cpu, pid and tid
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,

    /// Also list where CTF streams and packets begin and end, and what was lost
    #[arg(long)]
    all_messages: bool,

    /// Show times as seconds on the trace's clock, even where the date is known
    #[arg(long)]
    seconds: bool,

    /// When to use colours
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,

    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    output: OutputArgs,
}

/// Formats events. It appends to a buffer, which is much quicker than a `write` for each small part of a line.
trait Printer {
    fn start(&mut self, _out: &mut Vec<u8>) {}
    fn event(&mut self, event: &Event, wall_offset_ns: Option<i64>, out: &mut Vec<u8>);
    fn end(&mut self, _out: &mut Vec<u8>) {}
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let output = args.output.made_from(&args.input.sources())?;
    let inputs = args.input.inputs()?;
    let patterns: Vec<NamePattern> = args.name.iter().map(|name| name.as_str().into()).collect();
    let mut printer = printer(args);
    // The fields that the user named, and that no event has had so far.
    let mut unseen: Vec<&str> = args
        .conditions
        .iter()
        .map(Condition::field)
        .chain(args.fields.iter().map(String::as_str))
        .collect();
    let mut has_matched_a_name = false;
    output.write(|out| {
        let mut text = Vec::new();
        printer.start(&mut text);
        let warnings = args.input.reading.each_event(
            &inputs,
            args.all_messages,
            |event, wall_offset_ns| {
                if event.kind == Kind::Event {
                    if !patterns.is_empty()
                        && !patterns.iter().any(|pattern| pattern.matches(event.name))
                    {
                        return Ok(());
                    }
                    has_matched_a_name = true;
                    unseen.retain(|field| event.field(field).is_none());
                    if !args
                        .conditions
                        .iter()
                        .all(|condition| condition.passes(event))
                    {
                        return Ok(());
                    }
                }
                printer.event(event, wall_offset_ns, &mut text);
                if text.len() >= BUFFER_BYTES {
                    out.write_all(&text)?;
                    text.clear();
                }
                Ok(())
            },
        )?;
        printer.end(&mut text);
        out.write_all(&text)?;
        out.flush()?;
        args.input.reading.report(&warnings)
    })?;
    if has_matched_a_name {
        for field in unseen.iter() {
            terminal::note(&format!("none of these events has a field {field:?}"));
        }
    } else if !patterns.is_empty() {
        terminal::note(&format!("no event is named {}", args.name.join(" or ")));
    }
    Ok(ExitCode::SUCCESS)
}

fn printer(args: &Args) -> Box<dyn Printer> {
    let columns = Columns {
        picked: args.fields.clone(),
        with_kind: args.all_messages,
    };
    match args.output.format() {
        Format::Json => Box::new(Json::new(columns)),
        Format::Csv => Box::new(Csv::new(columns, !args.output.no_header)),
        Format::Table | Format::Markdown => {
            let is_on_screen =
                args.output.output.is_none() && terminal::takes_colour(&std::io::stdout());
            let has_colour = args.color == ColorChoice::Always
                || (args.color == ColorChoice::Auto && is_on_screen);
            Box::new(Readable::new(columns.picked, has_colour, !args.seconds))
        }
    }
}

#[inline]
fn put_integer(integer: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(integer).as_bytes());
}
