//! The share of each time bin that each thread spent in system calls.

use super::settings::Text;
use super::{Analysis, Presentation, Query};
use crate::model::{Catalog, Flags, Track, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Table, Unit};
use crate::time::{Span, format_duration, parse_duration};
use crate::{Error, Result};

const BIN: Text = Text::new(
    "bin",
    "0.1",
    "The width of a bin: seconds, or a duration such as 10ms",
);

pub const ANALYSIS: Analysis = Analysis {
    name: "systime",
    title: "System time",
    about: "The share of each time bin that each thread spent in system calls",
    examples: &["strace.log --bin 10ms"],
    options: &[BIN.setting],
    applies: has_timed_calls,
    answer: |query| Box::pin(answer(query)),
    presentation: Presentation::HeatMap,
    ..Analysis::DEFAULTS
};

const DEFAULT_BIN_NS: i64 = 100_000_000;
const MAX_CELLS: u64 = 20_000_000;

/// Sets the width of a bin.
pub fn with_bin(query: Query, bin_ns: i64) -> Query {
    query.with(BIN.setting.name, &format!("{bin_ns}ns"))
}

fn has_timed_calls(catalog: &Catalog) -> bool {
    catalog
        .tracks_of_kind(TrackKind::Syscalls)
        .any(|(_, track)| catalog.is_timed(track))
}

/// The table has a `TIME` column, which counts from the start, and then a column for each thread that was in a call.
async fn answer(query: Query) -> Result<Table> {
    let catalog = query.catalog();
    let bin_ns = match BIN.value(&query.settings) {
        Some(text) => parse_duration(text)?,
        None => DEFAULT_BIN_NS,
    };
    if bin_ns <= 0 {
        return Err(Error::Usage("a bin must be wider than 0".to_owned()));
    }
    require_timed_calls(catalog)?;
    let mut tracks: Vec<_> = query
        .tracks(TrackKind::Syscalls)
        .filter(|(_, track)| catalog.is_timed(track))
        .collect();
    tracks.order_by_key(|(_, track)| (catalog.tid_of(track.owner), track.owner));

    let mut table = Table::new(&[("TIME", Unit::Duration)]);
    let Some(span) = query.time_in_trace() else {
        return Ok(table);
    };
    let bins = count_bins(span, bin_ns, tracks.len())?;
    for bin in 0..bins {
        let from_ns = bin as i64 * bin_ns;
        let start_ns = span.start_ns + from_ns;
        let link = table.push(vec![from_ns.into()]);
        link.span = Some(Span::new(start_ns, start_ns.saturating_add(bin_ns)));
    }

    let mut with_duration = 0u64;
    let mut without_duration = 0u64;
    for (id, track) in tracks {
        let mut busy_ns = vec![0i64; bins];
        let mut is_known = true;
        let mut has_calls = false;
        let scan = query.scan(id, |row, _| {
            has_calls = true;
            is_known &= !row.has(Flags::NO_DURATION);
            with_duration += u64::from(!row.has(Flags::NO_DURATION | Flags::UNFINISHED));
            without_duration += u64::from(row.has(Flags::NO_DURATION));
            if let Some(inside) = span.intersection(row.span()) {
                let from_ns = inside.start_ns - span.start_ns;
                let to_ns = inside.end_ns - span.start_ns;
                share_among_bins(&mut busy_ns, bin_ns, from_ns, to_ns);
            }
        });
        scan.await?;
        if !has_calls {
            continue;
        }
        let name = column_name(catalog, track, &table.columns);
        table.columns.push(Column::new(&name, Unit::Share));
        for (row, busy_ns) in table.rows.iter_mut().zip(busy_ns) {
            row.cells.push(if is_known {
                Cell::Float(busy_ns as f64 / bin_ns as f64)
            } else {
                Cell::Empty
            });
        }
    }
    if without_duration > 0 {
        if with_duration == 0 {
            return Err(Error::Unanswerable(
                "this trace does not say how long calls took; strace -T adds that".into(),
            ));
        }
        let note = "A thread whose calls have no durations has an empty column.";
        table.notes.push(note.to_owned());
    }
    Ok(table)
}

fn require_timed_calls(catalog: &Catalog) -> Result<()> {
    let are_all_cut_off = catalog.records(TrackKind::Syscalls) && !catalog.has(TrackKind::Syscalls);
    if has_timed_calls(catalog) || are_all_cut_off {
        return Ok(());
    }
    let lacking = if catalog.has(TrackKind::Syscalls) {
        "no times"
    } else {
        "no system calls"
    };
    let remedy = "`strace -f -ttt -T` and `agent record --syscalls` give what systime needs";
    Err(Error::Unanswerable(format!(
        "this trace has {lacking}; {remedy}"
    )))
}

/// Fails if the table would be too large.
fn count_bins(span: Span, bin_ns: i64, threads: usize) -> Result<usize> {
    let duration_ns = span.duration_ns().unsigned_abs();
    let bins = duration_ns.div_ceil(bin_ns.unsigned_abs()).max(1);
    if bins.saturating_mul(threads as u64 + 1) > MAX_CELLS {
        let bin = format_duration(bin_ns);
        return Err(Error::Unanswerable(format!(
            "{bins} bins of {bin} for {threads} threads pass the limit of {MAX_CELLS} cells; use a wider bin or a shorter time"
        )));
    }
    Ok(bins as usize)
}

/// Adds to each bin the part of a call that lies in it. The times count from the start of the first bin.
#[inline]
fn share_among_bins(busy_ns: &mut [i64], bin_ns: i64, mut from_ns: i64, to_ns: i64) {
    while from_ns < to_ns {
        let part_ns = (bin_ns - from_ns % bin_ns).min(to_ns - from_ns);
        let bin = &mut busy_ns[(from_ns / bin_ns) as usize];
        *bin = bin.saturating_add(part_ns);
        from_ns += part_ns;
    }
}

/// Gives `[TID] NAME`. The kernel reuses thread ids, so a second thread with that id and name gets `[TID] NAME #2`.
fn column_name(catalog: &Catalog, track: &Track, earlier: &[Column]) -> String {
    let task = track.owner.task().and_then(|task| catalog.task(task));
    let id = match task.and_then(|task| task.tid) {
        Some(tid) => format!("[{tid}]"),
        None => "[?]".to_owned(),
    };
    let thread_name = task.and_then(|task| task.name.as_deref());
    let name = format!("{id} {}", thread_name.unwrap_or_default());
    let name = name.trim_end();
    // The columns are in the order of their ids, so any others with this id are the last ones.
    let repeats = earlier
        .iter()
        .rev()
        .take_while(|column| column.name.starts_with(&id))
        .filter(|column| column.name.starts_with(name))
        .count();
    if repeats == 0 {
        name.to_owned()
    } else {
        format!("{name} #{}", repeats + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{answer, import_bytes};

    #[test]
    fn a_call_is_shared_among_its_bins_and_one_that_never_returns_lasts_to_the_end() {
        let trace = import_bytes(
            "7 1.000000 execve(\"/bin/a\", [\"a\"], 0x1) = 0 <0.250000>\n\
             7 1.500000 fork() = 8 <0.000000>\n\
             8 1.750000 pause( <unfinished ...>\n\
             7 1.875000 sync() = 0 <1.375000>\n",
        );

        let table = answer(Query::new(&trace).with("bin", "1s"), "systime");
        let column = |name| {
            (0..table.rows.len())
                .filter_map(|row| table.cell(row, name).as_f64())
                .collect::<Vec<_>>()
        };
        assert_eq!(column("TIME"), [0.0, 1e9, 2e9]);
        assert_eq!(column("[7] a"), [0.25 + 0.125, 1.0, 0.25]);
        assert_eq!(column("[8] a"), [0.25, 1.0, 0.25]);
    }

    #[test]
    fn it_says_what_a_log_lacks() {
        for (log, flag) in [
            ("sync() = 0 <0.100000>\n", "no times"),
            ("1.000000 sync() = 0\n", "-T adds"),
        ] {
            let error = ANALYSIS.run(Query::new(&import_bytes(log))).unwrap_err();
            assert!(error.to_string().contains(flag), "{error}");
        }
    }
}
