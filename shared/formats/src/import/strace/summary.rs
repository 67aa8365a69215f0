//! The table that `-c` and `-C` print. `-U` picks its columns, so they are found by the rule under
//! their headings.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::cells;
use crate::table::{Table, Unit};
use crate::time::{SECONDS, parse_decimal};

#[derive(Default)]
pub(super) struct Summary {
    heading: String,
    columns: Vec<Range<usize>>,
    /// The calls, errors and time of each name. strace prints a table for each word size, so a name
    /// can come twice, and is then added up.
    rows: BTreeMap<String, [Option<i64>; 3]>,
}

pub(super) fn is_heading(line: &str) -> bool {
    const WORDS: [&str; 9] = [
        "%",
        "time",
        "seconds",
        "usecs/call",
        "calls",
        "errors",
        "syscall",
        "shortest",
        "longest",
    ];
    let words = line.split_ascii_whitespace();
    line.contains("syscall")
        && words.clone().count() > 1
        && words.clone().all(|word| WORDS.contains(&word))
}

impl Summary {
    #[inline]
    pub fn is_open(&self) -> bool {
        !self.heading.is_empty()
    }

    /// Whether the line belongs to the table.
    pub fn read(&mut self, line: &str) -> bool {
        if is_heading(line) {
            line.clone_into(&mut self.heading);
            self.columns.clear();
            return true;
        }
        if !self.is_open() {
            return line.starts_with("System call usage summary");
        }
        if line.starts_with("--") {
            let starts = line.match_indices(" -").map(|(at, _)| at + 1);
            let edges: Vec<usize> = [0].into_iter().chain(starts).chain([usize::MAX]).collect();
            self.columns = edges.windows(2).map(|pair| pair[0]..pair[1]).collect();
            return true;
        }
        let is_row = self.row(line).is_some();
        if !is_row || line.trim_ascii_end().ends_with(" total") {
            self.heading.clear();
        }
        is_row
    }

    fn row(&mut self, line: &str) -> Option<()> {
        fn part<'a>(text: &'a str, columns: &Range<usize>) -> Option<&'a str> {
            Some(
                text.get(columns.start..columns.end.min(text.len()))?
                    .trim_ascii(),
            )
        }
        let cell = |title| {
            let columns = self
                .columns
                .iter()
                .find(|columns| part(&self.heading, columns) == Some(title))?;
            part(line, columns)
        };
        let name = cell("syscall").filter(|name| !name.is_empty() && !name.contains([' ', '(']))?;
        // A missing column is unknown, while strace leaves a cell blank for 0.
        let read = |title, scale| match cell(title) {
            None => Some(None),
            Some("") => Some(Some(0)),
            Some(text) => parse_decimal(text.as_bytes(), scale).map(Some),
        };
        let values = [
            read("calls", 0)?,
            read("errors", 0)?,
            read("seconds", SECONDS)?,
        ];
        if name != "total" {
            let sums = self.rows.entry(name.to_owned()).or_default();
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum = value.map(|value| value.saturating_add(sum.unwrap_or(0)));
            }
        }
        Some(())
    }

    pub fn into_table(self) -> Option<Table> {
        let mut table = Table::new(&[
            ("name", Unit::Text),
            ("calls", Unit::Count),
            ("errors", Unit::Count),
            ("summary_ns", Unit::Duration),
        ]);
        for (name, [calls, errors, summary_ns]) in self.rows {
            table.push(cells![name, calls, errors, summary_ns]);
        }
        (!table.rows.is_empty()).then_some(table)
    }
}
