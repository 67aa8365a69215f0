//! Chunks and summaries are tiny in tests, so a few thousand rows make an index several levels deep.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::analysis;
use crate::build::Outcome;
use crate::event::Fields;
use crate::import::{self, Options};
use crate::model::{Args, ArgsWriter, LaneId, Owner, Row, RowId, Trace, TrackId, TrackKind};
use crate::source::{Input, ScratchSpace};
use crate::table::Unit;
use tracewell_model::time::Span;
use tracewell_testing::{build, import_bytes, table};

const LANE: LaneId = LaneId {
    track: TrackId(0),
    index: 0,
};

fn saved(trace: &Trace) -> Vec<u8> {
    let mut bytes = Vec::new();
    crate::export::write_twl(trace, &mut bytes, &ScratchSpace::default()).unwrap();
    bytes
}

fn rows_of(trace: &Trace, lane: LaneId, span: Span) -> Vec<Row> {
    let mut rows = trace.rows(lane, span);
    std::iter::from_fn(|| rows.next_row().unwrap()).collect()
}

/// From a nanosecond to a millisecond, so that bursts and lulls mix.
fn length() -> impl Strategy<Value = i64> {
    (1..1i64 << 20, 0..20u32).prop_map(|(ns, halvings): (i64, u32)| (ns >> halvings).max(1))
}

/// Starts and durations of slices that do not overlap, on both sides of time zero.
fn lane(max_rows: usize) -> impl Strategy<Value = Vec<(i64, i64)>> {
    prop::collection::vec((length(), length()), 1..max_rows).prop_map(|lengths| {
        let place = |end_ns: &mut i64, (gap_ns, dur_ns): (i64, i64)| {
            *end_ns += gap_ns - 1 + dur_ns;
            Some((*end_ns - dur_ns, dur_ns))
        };
        lengths.into_iter().scan(-1_000_000, place).collect()
    })
}

fn slices(spans: &[(i64, i64)]) -> Trace {
    build(|trace| {
        let track = trace.track(Owner::Global, TrackKind::Slices, "");
        for (index, &(start_ns, dur_ns)) in spans.iter().enumerate().rev() {
            let name = trace.string(&format!("slice {}", index % 1500));
            trace.slice(
                track,
                start_ns,
                dur_ns,
                name.into(),
                ArgsWriter::default().int("index", index as i64).args(),
            );
        }
    })
}

fn window_in(spans: &[(i64, i64)], share: f64, length_ns: i64) -> Span {
    let start_ns = spans[(share * spans.len() as f64) as usize].0 + length_ns % 7 - 3;
    Span::new(start_ns, start_ns + 64 * length_ns)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_summary_drawing_equals_a_drawing_of_every_row(spans in lane(3000), share in 0.0..1.0f64, length_ns in length()) {
        let (trace, window) = (import_bytes(saved(&slices(&spans))), window_in(&spans, share, length_ns));
        for shift in [0, 6, 12, 17, 21, 24, 28] {
            let mut columns = BTreeMap::<(i64, bool), Vec<(i64, i64)>>::new();
            for &(start_ns, dur_ns) in &spans {
                let column = (start_ns >> shift, dur_ns >> shift > 0);
                columns.entry(column).or_default().push((start_ns, dur_ns));
            }
            let expected = columns.values().map(|rows| {
                let (durations, last) = (rows.iter().map(|row| row.1), rows[rows.len() - 1]);
                (rows[0].0, last.0 + last.1, rows.len() as u64, durations.clone().sum(), durations.max().unwrap())
            });
            let expected: Vec<_> = expected.filter(|mark| mark.1 >= window.start_ns && mark.0 <= window.end_ns).collect();

            let marks = trace.marks(LANE, window, shift).unwrap();
            prop_assert!(marks.iter().all(|mark| spans[mark.ordinal as usize].1 == mark.longest_ns));
            let drawn = marks.iter().map(|mark| (mark.start_ns, mark.end_ns, mark.rows, mark.covered_ns, mark.longest_ns));
            prop_assert_eq!(drawn.collect::<Vec<_>>(), expected);
        }
    }

    #[test]
    fn a_saved_lane_reads_back_by_range_by_time_and_by_id(spans in lane(3000), share in 0.0..1.0f64, length_ns in length()) {
        let (original, window) = (slices(&spans), window_in(&spans, share, length_ns));
        let trace = import_bytes(saved(&original));

        let inside = spans.iter().copied().filter(|row| row.0 <= window.end_ns && row.0 + row.1 > window.start_ns);
        let read = rows_of(&trace, LANE, window).into_iter().map(|row| (row.start_ns, row.dur_ns));
        prop_assert_eq!(read.collect::<Vec<_>>(), inside.collect::<Vec<_>>());
        let index = spans.iter().rposition(|row| row.0 <= window.end_ns).unwrap();
        let (id, row) = trace.row_at_or_before(LANE, window.end_ns).unwrap().unwrap();
        prop_assert_eq!(id, RowId { lane: LANE, ordinal: index as u64 });
        prop_assert_eq!(&*trace.text(row.name_id()).unwrap(), format!("slice {}", index % 1500));
        prop_assert_eq!(trace.args(id).unwrap().args().int("index"), Some(index as i64));
        prop_assert_eq!(table(&trace, "slices"), table(&original, "slices"));
    }

    #[test]
    fn slices_that_overlap_in_any_way_are_all_kept_on_lanes_without_overlap(
        mut spans in prop::collection::vec((0..300i64, 0..80i64), 1..200),
    ) {
        let trace = slices(&spans);

        let mut kept = Vec::new();
        for lane in trace.catalog().tracks[0].lane_ids(TrackId(0)) {
            let rows = rows_of(&trace, lane, Span::ALL);
            prop_assert!(rows.windows(2).all(|pair| pair[0].end_ns() <= pair[1].start_ns));
            prop_assert!(rows.iter().all(|row| (0..=row.dur_ns).contains(&row.as_slice().self_ns())));
            kept.extend(rows.iter().map(|row| (row.start_ns, row.dur_ns)));
        }
        kept.sort_unstable();
        spans.sort_unstable();
        prop_assert_eq!(kept, spans);
    }
}

#[test]
fn a_counters_marks_keep_its_spike_and_the_value_before_the_window() {
    let trace = build(|trace| {
        let track = trace.track(Owner::Global, TrackKind::Counter, "depth");
        for index in 0..5000 {
            trace.counter(
                track,
                index * 100,
                if index == 777 { 1_000_000 } else { index },
            );
        }
    });

    assert_eq!(
        trace.marks(LANE, Span::new(0, 500_000), 20).unwrap()[0].min_max_last(),
        [0.0, 1e6, 4999.0]
    );
    assert_eq!(
        trace.marks(LANE, Span::new(250_010, 250_020), 0).unwrap()[0].min_max_last(),
        [2500.0; 3]
    );
}

#[test]
fn any_cut_or_changed_byte_of_a_file_is_an_error_that_names_it() {
    let bytes = saved(&slices(&[(0, 10), (2, 3)]));
    let read_all = |bytes: &[u8]| -> crate::Result<_> {
        let trace = import::load(
            vec![Input::from_bytes("run.twl", bytes)],
            &Options::default(),
        )?;
        crate::export::write_twl(&trace, &mut Vec::new(), &ScratchSpace::default())
    };
    for index in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[index] ^= 0x10;
        for damaged in [&bytes[..index], &changed] {
            assert!(
                read_all(damaged)
                    .unwrap_err()
                    .to_string()
                    .starts_with("run.twl"),
                "byte {index}"
            );
        }
    }
}

/// Enough threads for a file to carry answers, with ties in every column that ranks them.
fn many_threads(cmdline: &str) -> Trace {
    build(|trace| {
        let main = trace.task(1);
        trace.task_mut(main).cmdline = Some(cmdline.into());
        let name = trace.string("read");
        for number in 0..600 {
            let task = trace.fork(number, Some(main), 2 + number);
            trace.set_pid(task, 1000 - number % 7);
            if number % 5 > 0 {
                trace.stat(task, "running_ns", Unit::Duration, number % 5);
            }
            for call in 0..2 + number % 2 {
                trace.syscall(
                    task,
                    number + 10 * call,
                    Some(number % 3),
                    name,
                    Outcome::Returned(0),
                    Args::NONE,
                );
            }
        }
    })
}

#[test]
fn the_table_of_tasks_is_the_same_whether_it_is_made_whole_or_row_by_row() {
    let trace = many_threads("server");
    let whole = table(&trace, "tasks");
    let reopened = import_bytes(saved(&trace));

    assert!(
        reopened
            .catalog()
            .answers
            .iter()
            .any(|(name, _)| name.starts_with("tasks/"))
    );
    assert_eq!(table(&reopened, "tasks"), whole);
    let tasks = analysis::Job::new(analysis::Query::new(&trace), analysis::tasks::Tasks::of);
    let tasks = tasks.finish().unwrap();
    assert_eq!(tasks.table(tasks.ranked_ids()), whole);
}

#[test]
fn every_analysis_gives_the_same_table_from_a_file_that_stores_results() {
    let trace = many_threads("server");
    let reopened = import_bytes(saved(&trace));

    assert!(!reopened.catalog().answers.is_empty());
    for analysis in analysis::ALL {
        let run = |trace| {
            analysis
                .run(analysis::Query::new(trace))
                .map_err(|error| error.to_string())
        };
        assert_eq!(run(&reopened), run(&trace), "{}", analysis.name);
    }
}

#[test]
fn threads_share_one_copy_of_their_command_line_before_and_after_saving() {
    // A file repeats it for each thread, which makes the catalog's text longer than any other block may be.
    let cmdline = format!("java -cp {}", "lib.jar:".repeat(2000));
    let trace = many_threads(&cmdline);
    for trace in [import_bytes(saved(&trace)), trace] {
        let lines: Vec<_> = trace
            .catalog()
            .tasks
            .iter()
            .map(|task| task.cmdline.as_ref().unwrap())
            .collect();

        assert_eq!(&**lines[600], cmdline);
        assert!(
            lines
                .iter()
                .all(|line| std::sync::Arc::ptr_eq(line, lines[0]))
        );
    }
}
