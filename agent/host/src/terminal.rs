//! Text for people: messages on standard error, and aligned tables. Control characters never pass.

use std::io::{self, IsTerminal, Write};

use tracewell::table::{Cell, Column, Role, Table, Unit, printable};
use tracewell::{Warning, Warnings};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "  ";
const WIDEST_TEXT: usize = 100;
const NARROWEST_TEXT: usize = 16;
/// The codes of ANSI escape sequences.
const BOLD: &str = "1";
const BOLD_RED: &str = "1;31";
const BOLD_YELLOW: &str = "1;33";

pub fn error(message: &str) {
    say("error", BOLD_RED, message);
}

pub fn warn(message: &str) {
    say("warning", BOLD_YELLOW, message);
}

/// Prints warnings about a trace, each in the words that `describe` gives. The first warning of
/// each kind is followed by the remedy.
pub fn warn_with_remedies(warnings: &Warnings, describe: impl Fn(&Warning) -> String) {
    let mut explained = Vec::new();
    for warning in warnings.iter() {
        warn(&describe(warning));
        if !explained.contains(&warning.kind) {
            explained.push(warning.kind);
            say("   help", "1;36", warning.kind.remedy());
        }
    }
}

pub fn note(message: &str) {
    say("note", BOLD, message);
}

pub fn takes_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The width of standard output, if that is a terminal.
pub fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

fn say(level: &str, colour: &str, message: &str) {
    let mut stderr = io::stderr().lock();
    let level = if takes_colour(&stderr) {
        format!("\x1b[{colour}m{level}\x1b[0m")
    } else {
        level.to_owned()
    };
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(stderr, "{level}: {}", printable(message));
}

/// Standard output, a line at a time, with its control characters escaped.
#[derive(Default)]
pub struct Escaping(Vec<u8>);

impl Escaping {
    fn print(&mut self, length: usize) -> io::Result<()> {
        let text = String::from_utf8_lossy(self.0.drain(..length).as_slice()).into_owned();
        let lines: Vec<_> = text.split('\n').map(printable).collect();
        io::stdout().write_all(lines.join("\n").as_bytes())
    }
}

impl Write for Escaping {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        if let Some(last_newline) = self.0.iter().rposition(|&byte| byte == b'\n') {
            self.print(last_newline + 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.print(self.0.len())?;
        io::stdout().flush()
    }
}

#[derive(Clone, Copy)]
pub struct Style {
    pub has_header: bool,
    /// Shows every column and cuts no text.
    pub is_wide: bool,
    /// The width that text is cut to fit, if there is one.
    pub width: Option<usize>,
}

struct Shown {
    texts: Vec<String>,
    width: usize,
    is_text: bool,
    /// If so, a text that does not fit goes on in the next lines.
    wraps: bool,
}

impl Shown {
    fn new(table: &Table, index: usize, column: &Column, style: Style) -> Self {
        let suffix = if column.unit == Unit::Bytes {
            "_bytes"
        } else {
            "_ns"
        };
        let header =
            printable(column.name.strip_suffix(suffix).unwrap_or(&column.name)).into_owned();
        let cells = table.rows.iter().map(|row| {
            row.cells
                .get(index)
                .unwrap_or(&Cell::Empty)
                .for_people(column.unit)
        });
        let mut texts = Vec::new();
        if style.has_header {
            texts.push(header);
        }
        texts.extend(cells);
        let width = texts.iter().map(|text| text.width()).max().unwrap_or(0);
        let wraps = column.role == Role::Sentence;
        Self {
            texts,
            wraps,
            width: if style.is_wide || wraps {
                width
            } else {
                width.min(WIDEST_TEXT)
            },
            is_text: column.unit == Unit::Text,
        }
    }

    fn lines(&self, row: usize) -> Vec<String> {
        let text = &self.texts[row];
        if !self.wraps {
            return vec![cut(text, self.width)];
        }
        // A path or a function's name stays in one piece, so that it can be copied.
        let options = textwrap::Options::new(self.width)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let lines = textwrap::wrap(text, options);
        lines.into_iter().map(String::from).collect()
    }
}

/// Unless the style is wide, columns of details and those with no value at all are left out.
fn shown_columns(table: &Table, style: Style) -> Vec<Shown> {
    let has_value = |index: usize| {
        table.rows.is_empty()
            || table
                .rows
                .iter()
                .any(|row| row.cells.get(index).is_some_and(|cell| !cell.is_empty()))
    };
    let listed = table
        .columns
        .iter()
        .enumerate()
        .filter(|(index, column)| style.is_wide || (!column.is_detail && has_value(*index)));
    listed
        .map(|(index, column)| Shown::new(table, index, column, style))
        .collect()
}

/// Escapes what Markdown would take for markup.
pub fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if "\\`*_[]<>|~&#@$".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

pub fn write_markdown(table: &Table, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let columns = shown_columns(table, style);
    for row in 0..table.rows.len() + usize::from(style.has_header) {
        let cells: Vec<_> = columns
            .iter()
            .map(|column| markdown(&cut(&column.texts[row], column.width)))
            .collect();
        writeln!(out, "| {} |", cells.join(" | "))?;
        if row == 0 && style.has_header {
            let rules: String = columns
                .iter()
                .map(|column| if column.is_text { "---|" } else { "--:|" })
                .collect();
            writeln!(out, "|{rules}")?;
        }
    }
    Ok(())
}

pub fn write_table(table: &Table, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let mut columns = shown_columns(table, style);
    if !style.is_wide
        && let Some(width) = style.width
    {
        narrow(&mut columns, width);
    }
    for row in 0..table.rows.len() + usize::from(style.has_header) {
        let cells: Vec<_> = columns.iter().map(|column| column.lines(row)).collect();
        for index in 0..cells.iter().map(Vec::len).max().unwrap_or(1) {
            let mut line = String::new();
            for (column, lines) in columns.iter().zip(&cells) {
                let text = lines.get(index).map_or("", String::as_str);
                let padding = " ".repeat(column.width.saturating_sub(text.width()));
                line.extend(if column.is_text {
                    [text, &padding, GAP]
                } else {
                    [&padding, text, GAP]
                });
            }
            writeln!(out, "{}", line.trim_end())?;
        }
    }
    Ok(())
}

/// Narrows the widest text column, one character at a time, until the table fits or all are at their minimum.
fn narrow(columns: &mut [Shown], width: usize) {
    let needed: usize = columns.iter().map(|column| column.width + GAP.len()).sum();
    for _ in width + GAP.len()..needed {
        let texts = columns
            .iter_mut()
            .filter(|column| column.is_text && column.width > NARROWEST_TEXT);
        let Some(widest) = texts.max_by_key(|column| column.width) else {
            return;
        };
        widest.width -= 1;
    }
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    // The ellipsis takes one column.
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
