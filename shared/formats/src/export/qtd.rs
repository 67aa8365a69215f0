//! The trace file of Qt Creator's QML profiler: a list of kinds of event, their ranges, and notes.

use std::fmt;
use std::io::Write;

use rustc_hash::FxHashMap;

use super::edges::{EVENT_KINDS, Edge, each_row, shown};
use super::labels::{Texts, is_seapi_frame};
use super::{Exporter, Omissions, omissions};
use crate::model::{Catalog, Number, StringId, Trace, TrackKind};
use crate::time::Span;
use crate::{Error, Result};

pub const EXPORTER: Exporter = Exporter {
    name: "qtd",
    about: "Qt Creator trace",
    extensions: &[".qtd"],
    write: |trace, out, _| write(trace, out),
};

/// What the rows of one entry in the list of events have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    /// The group of Qt Creator's timeline in which they are shown.
    group: &'static str,
    /// It goes before the name, in the details.
    prefix: &'static str,
    /// The id of their name, or of a counter's track.
    name: u32,
    category: Option<StringId>,
}

impl Kind {
    fn of(catalog: &Catalog, edge: &Edge<'_>) -> Self {
        let (group, prefix) = match edge.track.kind {
            TrackKind::Counter => ("Painting", "counter:"),
            TrackKind::Instants => ("Painting", "marker:"),
            _ if is_seapi_frame(catalog, edge.track) => ("Creating", "frame:"),
            _ => ("Javascript", ""),
        };
        let (name, category) = match edge.track.kind {
            TrackKind::Counter => (edge.id.lane.track.0, None),
            TrackKind::Syscalls => (edge.row.name_id().0, None),
            _ => (edge.row.name_id().0, Some(edge.row.as_slice().category())),
        };
        Self {
            group,
            prefix,
            name,
            category,
        }
    }
}

fn write(trace: &Trace, out: &mut dyn Write) -> Result<Omissions> {
    let catalog = trace.catalog();
    let mut texts = Texts::new(trace);
    let mut print = |text: fmt::Arguments<'_>| writeln!(out, "{text}").map_err(Error::Write);
    let each_row = |visit: &mut dyn FnMut(&Edge<'_>) -> Result<()>| {
        each_row(trace, shown(catalog, &EVENT_KINDS), visit)
    };

    let span = catalog.span.unwrap_or(Span::new(0, 0));
    let Span { start_ns, end_ns } = span;
    print(format_args!(r#"<?xml version="1.0" encoding="UTF-8"?>"#))?;
    print(format_args!(
        r#"<trace version="1.02" traceStart="{start_ns}" traceEnd="{end_ns}">"#
    ))?;
    print(format_args!(
        r#"<eventData totalTime="{}">"#,
        span.duration_ns()
    ))?;
    // The file has three lists, so the rows are read three times. The first list has each kind of event once.
    let mut indexes = FxHashMap::default();
    each_row(&mut |edge| {
        let kind = Kind::of(catalog, edge);
        let Kind { group, prefix, .. } = kind;
        let index = indexes.len();
        if *indexes.entry(kind).or_insert(index) != index {
            return Ok(());
        }
        let (name, category) = texts.label(edge.track, &edge.row)?;
        let name = Escaped(if edge.track.kind == TrackKind::Counter {
            &edge.track.name
        } else {
            &name
        });
        let bar = if category.is_empty() { "" } else { " | " };
        let category = Escaped(&category);
        print(format_args!(
            "<event index=\"{index}\"><filename></filename><line>0</line><type>{group}</type>\
             <details>{prefix}{name}{bar}{category}</details><displayname>{name}</displayname></event>"
        ))
    })?;
    let range = |edge: &Edge<'_>| {
        let start_ns = edge.ts_ns;
        let dur_ns = edge.row.dur_ns;
        let index = indexes.get(&Kind::of(catalog, edge)).copied().unwrap_or(0);
        fmt::from_fn(move |out| {
            write!(
                out,
                r#"startTime="{start_ns}" duration="{dur_ns}" eventIndex="{index}""#
            )
        })
    };
    print(format_args!("</eventData><profilerDataModel>"))?;
    each_row(&mut |edge| print(format_args!("<range {}/>", range(edge))))?;
    print(format_args!("</profilerDataModel><noteData>"))?;
    each_row(&mut |edge| {
        let mut note = match (edge.track.kind, edge.row.as_counter().number()) {
            (TrackKind::Counter, Number::Int(value)) => format!("value = {value}\n"),
            (TrackKind::Counter, Number::Float(value)) => format!("value = {value}\n"),
            _ => String::new(),
        };
        texts.each_arg(edge.track, &edge.row, edge.args, &mut |key, value| {
            note += &format!("{key} = {value}\n");
        })?;
        let Some(note) = note.strip_suffix('\n') else {
            return Ok(());
        };
        print(format_args!(
            "<note {}>{}</note>",
            range(edge),
            Escaped(note)
        ))
    })?;
    print(format_args!(
        r#"</noteData><v8profile totalTime="0"/></trace>"#
    ))?;

    let mut omissions = omissions::unless_shown(catalog, &EVENT_KINDS);
    omissions.push(
        "a Qt Creator trace has no threads, and a slice that never ends lasts to the end of it"
            .to_owned(),
    );
    Ok(omissions)
}

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '<' => out.write_str("&lt;"),
            '>' => out.write_str("&gt;"),
            '&' => out.write_str("&amp;"),
            '\r' => out.write_str("&#13;"),
            // XML has no way at all to write these.
            '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}' => {
                character.escape_default().fmt(out)
            }
            _ => fmt::Write::write_char(out, character),
        })
    }
}
