//! A trace, or any range of it, gives the same tables after a trip through Chrome JSON, Perfetto or BTF.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;
use tracewell::analysis::{self, Info, Query, SettingKind};
use tracewell::compose;
use tracewell::export;
use tracewell::export::relational::{self, Datum};
use tracewell::import::{self, Options};
use tracewell::model::{Trace, TrackId};
use tracewell::source::{Input, ScratchSpace};
use tracewell::table::Table;
use tracewell::time::Span;

use super::fixtures;
use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, fixture, row};

const FORMATS: [&str; 3] = ["chrome", "perfetto", "btf"];
const NESTING: [&str; 3] = ["id", "parent_id", "depth"];

fn open(bytes: Vec<u8>) -> Trace {
    import::load(vec![Input::from_bytes("input", bytes)], &Options::default()).unwrap()
}

pub fn load(inputs: &[PathBuf]) -> Trace {
    let sandbox = Sandbox::new();
    let twl = super::convert(&sandbox, inputs, "trace.twl");
    open(std::fs::read(twl).unwrap())
}

/// The trace itself, and `count` random ranges of it.
pub fn with_ranges(trace: Trace, count: usize) -> Vec<Trace> {
    let clip = |range| compose::clip(&trace, range, &Options::default()).unwrap();
    let mut traces = Vec::from_iter(random_ranges(&trace, count).into_iter().map(clip));
    traces.push(trace);
    traces
}

/// The ranges are seeded. Half of their edges fall exactly on the edge of a row.
pub fn random_ranges(trace: &Trace, count: usize) -> Vec<Span> {
    let Some(whole) = trace.catalog().span else {
        return Vec::new();
    };
    let mut row_edges = vec![whole.start_ns];
    for (id, track) in (0..).map(TrackId).zip(&trace.catalog().tracks) {
        for lane in track.lane_ids(id) {
            let mut rows = trace.rows(lane, whole);
            while let Some(row) = rows.next_row().unwrap() {
                row_edges.extend([row.start_ns, row.end_ns()]);
            }
        }
    }
    let mut random = fastrand::Rng::with_seed(7);
    let mut random_time = || match random.bool() {
        true => row_edges[random.usize(..row_edges.len())],
        false => random.i64(whole.start_ns..=whole.end_ns),
    };
    let mut ranges = Vec::new();
    for _ in 0..count {
        let mut edges = [random_time(), random_time()];
        edges.sort_unstable();
        ranges.push(Span::new(edges[0], edges[1]));
    }
    ranges
}

/// What each analysis answers with each of its choices, by its command line.
pub fn answers(query: &Query) -> BTreeMap<String, tracewell::Result<Table>> {
    let mut answers = BTreeMap::new();
    for analysis in analysis::ALL {
        answers.insert(analysis.name.to_owned(), analysis.run(query.clone()));
        for setting in analysis.options {
            let SettingKind::Choice(choices) = setting.kind else {
                continue;
            };
            for choice in &choices[1..] {
                let name = format!("{} --{} {choice}", analysis.name, setting.name);
                answers.insert(name, analysis.run(query.clone().with(setting.name, choice)));
            }
        }
    }
    answers
}

fn lines_of(answer: &tracewell::Result<Table>) -> Vec<String> {
    match answer {
        Ok(table) => {
            let rows = table.rows.iter().map(|row| format!("{:?}", row.cells));
            rows.chain(table.notes.clone()).collect()
        }
        Err(refusal) => vec![refusal.to_string()],
    }
}

/// The lines of every table, by its name: each analysis with each of its choices, the SQL tables, and `info`.
fn tables(trace: &Trace) -> BTreeMap<String, Vec<String>> {
    let mut tables = BTreeMap::new();
    for (name, answer) in answers(&Query::new(trace)) {
        tables.insert(name, lines_of(&answer));
    }

    // The sources are now the export. Frames are numbered anew, and `stacks` has compared them by name.
    let comparable = relational::TABLES
        .iter()
        .filter(|table| !["sources", "frames"].contains(&table.name));
    let end = trace.catalog().span.map(|span| Datum::Integer(span.end_ns));
    for table in comparable {
        let mut lines = Vec::new();
        let mut add = |row: &[Datum<'_>]| {
            let cells = table.columns.iter().map(|&(name, _)| name).zip(row);
            // A slice that begins at the very end of a range has no length there, and so lies inside nothing.
            let is_at_end = cells
                .clone()
                .any(|(name, cell)| name == "ts_ns" && Some(*cell) == end);
            let kept = cells
                .filter(|(name, _)| *name != "frame_id" && !(is_at_end && NESTING.contains(name)));
            lines.push(format!("{:?}", Vec::from_iter(kept.map(|(_, cell)| cell))));
            Ok(())
        };
        (table.rows)(trace, &mut add).unwrap();
        lines.sort();
        tables.insert(format!("SQL {}", table.name), lines);
    }

    let mut info = json!(Info::of(trace.catalog()));
    let members = info.as_object_mut().unwrap();
    // These name the file. `warning_details` has the rest of each warning.
    members.retain(|key, _| key != "formats" && key != "warnings");
    let lines = members.iter().map(|(key, value)| format!("{key}: {value}"));
    tables.insert("info".to_owned(), lines.collect());
    tables
}

fn assert_comes_back(inputs: &[PathBuf], ranges: usize) {
    for trace in with_ranges(load(inputs), ranges) {
        let catalog = trace.catalog();
        let lacks_times = catalog.tracks.iter().any(|track| !catalog.is_timed(track));
        let before = tables(&trace);
        for format in FORMATS {
            let what = format!("{inputs:?} in {:?} through {format}", catalog.span);
            let mut bytes = Vec::new();
            let write = export::find(format).unwrap().write;
            let omissions = write(&trace, &mut bytes, &ScratchSpace::default()).unwrap();
            let admits_loss = omissions.join("\n").contains("this format leaves out");
            assert_eq!(admits_loss, lacks_times, "{what}: {omissions:?}");
            if lacks_times {
                continue;
            }
            let after = tables(&open(bytes));
            for (name, lines) in &before {
                let difference = lines.iter().zip(&after[name]).find(|(old, new)| old != new);
                assert_eq!(difference, None, "{name} of {what}");
                assert_eq!(lines.len(), after[name].len(), "{name} of {what}");
            }
        }
    }
}

#[test]
fn the_fixture_of_each_format_comes_back_whole_and_in_ranges() {
    // The samples of these two have half a million rows, and every input here goes through a `.twl` anyway.
    let inputs = crate::formats::INPUTS.iter();
    for (_, make) in inputs.filter(|(format, _)| !["twl", "report"].contains(format)) {
        let sandbox = Sandbox::new();
        assert_comes_back(&[make(&sandbox)], 3);
    }
}

#[test]
fn merged_inputs_come_back() {
    assert_comes_back(&fixtures(), 40);
}

#[test]
fn overlapping_slices_and_repeated_arguments_come_back() {
    let json = r#"[
        {"ph": "B", "name": "load", "pid": 1, "ts": 0, "args": {"step": "begin"}},
        {"ph": "X", "name": "read", "pid": 1, "ts": 2, "dur": 3, "cname": "good"},
        {"ph": "X", "name": "overhang", "pid": 1, "ts": 60, "dur": 90},
        {"ph": "E", "name": "load", "pid": 1, "ts": 100, "args": {"step": "end"}},
        {"ph": "b", "name": "request", "id": 1, "pid": 1, "ts": 10},
        {"ph": "b", "name": "request", "id": 2, "pid": 1, "ts": 20},
        {"ph": "e", "name": "request", "id": 2, "pid": 1, "ts": 70},
        {"ph": "e", "name": "request", "id": 1, "pid": 1, "ts": 80},
        {"ph": "B", "name": "unfinished", "pid": 1, "ts": 120}
    ]"#;
    let sandbox = Sandbox::new();
    assert_comes_back(&[sandbox.write("app.json", json)], 20);
}

#[test]
fn traces_with_gaps_and_allocations_come_back() {
    assert_comes_back(&[fixture("export/gaps.txt")], 20);
    for name in ["kernel/task.data.zst", "ctf/lttng-ust"] {
        assert_comes_back(&[fixture(name)], 2);
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn real_files_come_back() {
    let seapi = ["recording", "nop-0.ftrace"].map(|name| corpus("upstream/sea").join(name));
    assert_comes_back(&seapi, 3);
    for name in [
        "faults/chrome-child-outlasts-parent.json",
        "faults/trace-dat-pid-filter.dat",
        "faults/zephyr-mutex-handover",
        "faults/cpuprofile-same-names.cpuprofile",
    ] {
        assert_comes_back(&[corpus(name)], 2);
    }
}

#[test]
fn the_time_of_slices_that_were_too_short_does_not_become_self_time() {
    let sandbox = Sandbox::new();
    for name in ["long.json", "long.pftrace", "long.btf"] {
        let out = sandbox.path(name);
        agent![
            "convert",
            fixtures()[0],
            "-o",
            out,
            "--min-duration",
            "500us"
        ]
        .text();

        let slices = agent!["slices", out].json();
        let self_ns = (1_000_000 - 300_001) + (5_000_000 - 4_000_000);
        assert_eq!(
            row(&slices, json!({"name": "frame"}))["self_ns"],
            self_ns,
            "{name}"
        );
    }
}

/// `TRACEWELL_INPUTS` names the files or folders, as `PATH` does.
#[test]
#[ignore = "needs traces of your own"]
fn any_traces_come_back() {
    let inputs = std::env::var_os("TRACEWELL_INPUTS").unwrap_or_default();
    for input in std::env::split_paths(&inputs).filter(|input| input.exists()) {
        assert_comes_back(&[input], 2);
    }
}

/// The comments in the fixture work out these numbers.
#[test]
fn waits_gaps_and_unfinished_calls_keep_their_values_in_a_range() {
    const MS: i64 = 1_000_000;
    let sandbox = Sandbox::new();
    for name in ["part.json", "part.pftrace", "part.btf"] {
        let out = sandbox.path(name);
        agent!["convert", fixture("export/gaps.txt"), "-o", out]
            .args(["--begin", "1.020", "--arch", "x86_64"])
            .text();

        let tasks = agent!["tasks", out].json();
        let writer = json!({"blocked_ns": 117 * MS, "running_ns": 10 * MS, "switches": 1});
        assert_has(row(&tasks, json!({"tid": 10})), &writer, name);
        let worker =
            json!({"running_ns": 15 * MS, "runnable_ns": 0, "unsplit_ns": (70 + 60 + 15) * MS});
        assert_has(row(&tasks, json!({"tid": 11})), &worker, name);
        let info = json!({"syscalls": 1, "slices": 0});
        assert_has(&agent!["info", out].json(), &info, name);
    }
}

/// The file was written once from `app.json` and `kernel.txt`, and never changes. It shows that an annex stays readable.
#[test]
fn an_earlier_export_still_gives_the_values_of_its_sources() {
    let table = |command| agent![command, fixture("export/with-annex.json"), "--strict"].json();

    let info = json!({"slices": 7, "syscalls": 2, "flows": 1, "counter_samples": 3});
    assert_has(&table("info"), &info, "info");
    let loader = json!({"blocked_ns": 900_000, "syscall_ns": super::SYSCALLS_NS});
    assert_has(row(&table("tasks"), json!({"tid": 11})), &loader, "loader");
    assert_eq!(
        row(&table("stacks"), json!({"name": "main"}))["total_samples"],
        2
    );
}
