//! The share of each time bin that each thread spent in system calls.

use super::{Analysis, Query, Setting, SettingKind};
use crate::model::{Flags, TrackKind};
use crate::sorting::Sorting;
use crate::table::{Cell, Column, Table, Unit};
use crate::time::{Span, format_duration, parse_duration};
use crate::{Error, Result};

pub const ANALYSIS: Analysis = Analysis {
    name: "systime",
    title: "System time",
    about: "The share of each time bin that each thread spent in system calls",
    options: &[Setting {
        name: "bin",
        help: "The width of a bin: seconds, or a duration such as 10ms",
        kind: SettingKind::Text { placeholder: "0.1" },
    }],
    applies: |catalog| {
        catalog
            .tracks_of_kind(TrackKind::Syscalls)
            .any(|(_, track)| catalog.is_timed(track))
    },
    answer: |query| Box::pin(answer(query)),
};

const DEFAULT_BIN_NS: i64 = 100_000_000;
const MAX_CELLS: u64 = 20_000_000;

/// A `TIME` column, which counts from the start, then a column for each thread.
async fn answer(query: Query) -> Result<Table> {
    let catalog = query.catalog();
    let bin_ns = query
        .setting("bin")
        .filter(|bin| !bin.is_empty())
        .map_or(Ok(DEFAULT_BIN_NS), parse_duration)?;
    if bin_ns <= 0 {
        return Err(Error::Usage("a bin must be wider than 0".to_owned()));
    }
    let mut tracks: Vec<_> = query
        .tracks(TrackKind::Syscalls)
        .filter(|(_, track)| catalog.is_timed(track))
        .collect();
    if !(ANALYSIS.applies)(catalog) {
        let lacking = if catalog.has(TrackKind::Syscalls) {
            "no times"
        } else {
            "no system calls"
        };
        let remedy = "`strace -f -ttt -T` and `agent record --syscalls` give what systime needs";
        return Err(Error::Unanswerable(format!(
            "this trace has {lacking}; {remedy}"
        )));
    }
    tracks.order_by_key(|(_, track)| (catalog.tid_of(track.owner), track.owner));
    let mut table = Table::new(&[("TIME", Unit::Duration)]);
    let Some(span) = catalog
        .span
        .and_then(|whole| whole.intersection(query.span))
    else {
        return Ok(table);
    };
    let bins = span
        .duration_ns()
        .unsigned_abs()
        .div_ceil(bin_ns.unsigned_abs())
        .max(1);
    if bins.saturating_mul(tracks.len() as u64 + 1) > MAX_CELLS {
        let threads = tracks.len();
        let bin = format_duration(bin_ns);
        return Err(Error::Unanswerable(format!(
            "{bins} bins of {bin} for {threads} threads pass the limit of {MAX_CELLS} cells; use a wider bin or a shorter time"
        )));
    }
    for from_ns in (0..bins as i64).map(|bin| bin * bin_ns) {
        let start_ns = span.start_ns + from_ns;
        table.push(vec![from_ns.into()]).span =
            Some(Span::new(start_ns, start_ns.saturating_add(bin_ns)));
    }

    let mut with_duration = 0u64;
    let mut without_duration = 0u64;
    for (id, track) in tracks {
        let mut busy_ns = vec![0i64; bins as usize];
        let mut is_known = true;
        let scan = query.scan(id, |row, _| {
            is_known &= !row.has(Flags::NO_DURATION);
            with_duration += u64::from(!row.has(Flags::NO_DURATION | Flags::UNFINISHED));
            without_duration += u64::from(row.has(Flags::NO_DURATION));
            let Some(inside) = span.intersection(row.span()) else {
                return;
            };
            let mut from_ns = inside.start_ns - span.start_ns;
            let to_ns = inside.end_ns - span.start_ns;
            while from_ns < to_ns {
                let part_ns = (bin_ns - from_ns % bin_ns).min(to_ns - from_ns);
                let bin = &mut busy_ns[(from_ns / bin_ns) as usize];
                *bin = bin.saturating_add(part_ns);
                from_ns = from_ns + part_ns;
            }
        });
        scan.await?;
        let task = track.owner.task().and_then(|task| catalog.task(task));
        let tid = task
            .and_then(|task| task.tid)
            .map_or("?".to_owned(), |tid| tid.to_string());
        let mut name = format!(
            "[{tid}] {}",
            task.and_then(|task| task.name.as_deref())
                .unwrap_or_default()
        );
        name.truncate(name.trim_end().len());
        // Ids are reused, and the columns of one id stand together.
        let same = table
            .columns
            .iter()
            .rev()
            .take_while(|column| column.name.starts_with(&format!("[{tid}]")));
        let repeats = same.filter(|column| column.name.starts_with(&name)).count();
        table.columns.push(Column::new(
            &if repeats == 0 {
                name
            } else {
                format!("{name} #{}", repeats + 1)
            },
            Unit::Share,
        ));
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
        table
            .notes
            .push("A thread whose calls have no durations has an empty column.".to_owned());
    }
    Ok(table)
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
