//! Events as JSON and CSV.

use serde::Serialize;
use tracewell::event::{Event, Fields, Value};
use tracewell::table::spreadsheet_safe;

use super::{Printer, put_integer};

const USUAL_COLUMNS: [&str; 7] = ["ts_ns", "name", "cpu", "pid", "tid", "fields", "context"];

pub struct Columns {
    /// The columns that `--fields` names. If there are none, the usual columns are written.
    pub picked: Vec<String>,
    pub with_kind: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell<'a> {
    Value(Value<'a>),
    Fields(&'a dyn Fields),
}

impl Columns {
    fn names(&self) -> Vec<&str> {
        let mut names: Vec<&str> = if self.picked.is_empty() {
            USUAL_COLUMNS.into()
        } else {
            self.picked.iter().map(String::as_str).collect()
        };
        if self.with_kind {
            names.push("kind");
        }
        names
    }

    #[inline]
    fn each_cell<'a>(&self, event: &Event<'a>, mut visit: impl FnMut(Cell<'a>)) {
        let number = |number: Option<i64>| Cell::Value(number.map_or(Value::Null, Value::Int));
        if self.picked.is_empty() {
            visit(number(event.ts_ns));
            visit(Cell::Value(event.name.into()));
            for id in [event.cpu.map(i64::from), event.pid, event.tid] {
                visit(number(id));
            }
            for fields in [event.fields, event.context] {
                visit(Cell::Fields(fields));
            }
        }
        for name in &self.picked {
            // A column called `name` or `tid` is the same with and without `--fields`; `fields.name` is the other.
            let column = if USUAL_COLUMNS.contains(&name.as_str()) {
                event.column(name)
            } else {
                None
            };
            let value = column.or_else(|| event.field(name));
            visit(Cell::Value(value.unwrap_or(Value::Null)));
        }
        if self.with_kind {
            visit(Cell::Value(event.kind.name().into()));
        }
    }
}

pub fn put_json(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) {
    serde_json::to_writer(out, value).expect("values have text keys, and a buffer takes any write");
}

pub struct Json {
    columns: Columns,
    /// For each column, what stands before its value.
    keys: Vec<String>,
    is_empty: bool,
}

impl Json {
    pub fn new(columns: Columns) -> Self {
        let mut keys = Vec::new();
        for name in columns.names() {
            let opening = if keys.is_empty() { "\n{" } else { "," };
            keys.push(format!("{opening}{}:", serde_json::Value::from(name)));
        }
        Self {
            columns,
            keys,
            is_empty: true,
        }
    }
}

impl Printer for Json {
    fn start(&mut self, out: &mut Vec<u8>) {
        out.push(b'[');
    }

    fn event(&mut self, event: &Event, _: Option<i64>, out: &mut Vec<u8>) {
        if !std::mem::take(&mut self.is_empty) {
            out.push(b',');
        }
        let mut keys = self.keys.iter();
        self.columns.each_cell(event, |cell| {
            out.extend_from_slice(keys.next().map_or("", String::as_str).as_bytes());
            put_json(&cell, out);
        });
        out.push(b'}');
    }

    fn end(&mut self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.is_empty { b"]\n" } else { b"\n]\n" });
    }
}

pub struct Csv {
    columns: Columns,
    has_header: bool,
    json: Vec<u8>,
}

impl Csv {
    pub fn new(columns: Columns, has_header: bool) -> Self {
        Self {
            columns,
            has_header,
            json: Vec::new(),
        }
    }
}

impl Printer for Csv {
    fn start(&mut self, out: &mut Vec<u8>) {
        if self.has_header {
            for name in self.columns.names() {
                put_quoted(spreadsheet_safe(name).as_bytes(), out);
                out.push(b',');
            }
            end_record(out);
        }
    }

    fn event(&mut self, event: &Event, _: Option<i64>, out: &mut Vec<u8>) {
        self.columns.each_cell(event, |cell| {
            match cell {
                Cell::Value(Value::Null) => {}
                Cell::Value(Value::Int(integer)) => put_integer(integer, out),
                Cell::Value(Value::UInt(integer)) => put_integer(integer, out),
                Cell::Value(Value::Text(text)) => {
                    put_quoted(spreadsheet_safe(&text).as_bytes(), out);
                }
                Cell::Value(other) => put_quoted(other.to_string().as_bytes(), out),
                Cell::Fields(fields) => {
                    self.json.clear();
                    put_json(fields, &mut self.json);
                    put_quoted(&self.json, out);
                }
            }
            out.push(b',');
        });
        end_record(out);
    }
}

/// Replaces the comma after the last cell by a line break.
fn end_record(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

fn put_quoted(text: &[u8], out: &mut Vec<u8>) {
    if !text
        .iter()
        .any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r'))
    {
        out.extend_from_slice(text);
        return;
    }
    out.push(b'"');
    for part in text.split(|&byte| byte == b'"') {
        out.extend_from_slice(part);
        out.extend_from_slice(b"\"\"");
    }
    // The loop has put two quotes after the last part too, where only the closing one belongs.
    out.pop();
}
