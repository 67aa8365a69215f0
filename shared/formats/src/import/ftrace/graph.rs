//! The lines of the function_graph tracer: `TIME | CPU) TASK-PID | FLAGS | DURATION | CALL`, where most are optional.

use super::line::{self, Columns};
use crate::import::tracepoint::Printed;
use crate::time::{MICROS, SECONDS, parse_decimal};

/// Reads the columns up to the task. The result's `rest` starts at the flags or the duration.
pub(super) fn parse(line: &str) -> Option<Columns<'_>> {
    let (before, rest) = line.split_once(')')?;
    let (times, cpu) = before
        .rsplit_once('|')
        .map_or((None, before), |(times, cpu)| (Some(times), cpu));
    let time = |times: &str| match times.split('|').next()?.trim() {
        relative if relative.ends_with("us") => {
            parse_decimal(relative.strip_suffix(" us")?.as_bytes(), MICROS)
        }
        absolute => parse_decimal(absolute.as_bytes(), SECONDS),
    };
    let ts_ns = match times {
        Some(times) => Some(time(times)?),
        None => None,
    };
    let columns = Columns {
        cpu: Some(cpu.trim().parse().ok()?),
        ts_ns,
        rest,
        ..Columns::default()
    };
    let (first, after) = rest.split_once('|')?;
    match line::task(first) {
        Some((task_name, tid)) => Some(Columns {
            task_name,
            tid: Some(tid),
            rest: after,
            ..columns
        }),
        None => Some(columns),
    }
}

/// Reads a line such as ` 1)  sh-109  =>  cat-113`: the CPU, the task that left it, and the one that came.
pub(super) fn task_change(line: &str) -> Option<(u32, [(&str, i64); 2])> {
    let (cpu, tasks) = line.split_once(')')?;
    let (old, new) = tasks.split_once("=>")?;
    Some((
        cpu.trim().parse().ok()?,
        [line::task(old)?, line::task(new)?],
    ))
}

pub(super) enum Call<'a> {
    /// An entry or an exit, with the name of its event. Its fields have been filled in.
    Event(&'static str),
    /// Another event, printed among the calls.
    Comment(&'a str),
    /// The arrows around an interrupt.
    Decoration,
}

/// Reads `DURATION | CALL` into the fields of the tracer's own records.
pub(super) fn call<'a>(text: &'a str, fields: &mut Printed) -> Option<Call<'a>> {
    let (before, comment) = text.split_at(text.find("/*").unwrap_or(text.len()));
    let (columns, indented) = before.rsplit_once('|')?;
    let duration = columns
        .rsplit('|')
        .next()?
        .trim()
        .trim_start_matches(['+', '!', '#', '*', '@', '$', ' ']);
    let call = indented.trim();
    let comment = comment
        .trim_start_matches("/*")
        .trim_end_matches("*/")
        .trim();
    if call.is_empty() {
        return if duration.contains("==") {
            Some(Call::Decoration)
        } else {
            (!comment.is_empty()).then_some(Call::Comment(comment))
        };
    }
    fields.clear();
    let is_exit = call == "}";
    let function = if is_exit {
        returning_function(comment)
    } else {
        Some(call.split_once('(')?.0)
    };
    if let Some(function) = function.filter(|function| !function.is_empty()) {
        fields.push_text("func", function);
    }
    // The outermost call is indented by two spaces, and each level adds two more.
    fields.push_int(
        "depth",
        (indented.len() - indented.trim_start().len()).saturating_sub(2) as i64 / 2,
    );
    if !call.ends_with('{') {
        fields.push_int(
            "duration_ns",
            parse_decimal(duration.strip_suffix("us")?.trim_end().as_bytes(), MICROS)?,
        );
    }
    Some(Call::Event(if is_exit {
        "funcgraph_exit"
    } else {
        "funcgraph_entry"
    }))
}

/// The comment of a return is `NAME [MODULE] = VALUE`, where each part may be absent.
fn returning_function(comment: &str) -> Option<&str> {
    let name = comment
        .split(' ')
        .next()
        .filter(|word| !word.contains('='))?;
    if comment[name.len()..].starts_with(" [")
        && let Some(module_end) = comment.find(']')
    {
        return Some(&comment[..=module_end]);
    }
    Some(name)
}
