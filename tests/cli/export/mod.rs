//! Exports, each read back by a program that is not ours.

mod edited;
mod peers;
mod ranges;
mod round_trip;
mod seapi;
mod sql;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, entries, fixture, row};

/// The name of a slice of 700 µs in the fixture.
const AWKWARD: &str = "=\"a\",\n<b>]]>";
/// Of the fixture's seven slices.
const SLICES_NS: i64 =
    1_000_000 + 300_001 + 5_000_000 + 4_000_000 + 2_000_000 + 700_000 + 3_000_000;
/// Of its two system calls.
const SYSCALLS_NS: i64 = 50_000 + 1_200_000;

/// A small program's own trace, and the kernel's of the same 7 ms.
fn fixtures() -> [PathBuf; 2] {
    ["export/app.json", "export/kernel.txt"].map(fixture)
}

fn convert(sandbox: &Sandbox, inputs: &[PathBuf], name: &str) -> PathBuf {
    agent!["convert", "-o", sandbox.path(name)]
        .args(inputs)
        .text();
    sandbox.path(name)
}

/// The value of an expression of the file's `path`, by Python's standard library.
fn python(expression: &str, path: &Path) -> Value {
    let script = format!(
        "import csv, json, sys, xml.etree.ElementTree as xml\npath = sys.argv[1]\nprint(json.dumps({expression}))"
    );
    serde_json::from_str(
        &Command::new("python3")
            .args(["-c", &script])
            .arg(path)
            .text(),
    )
    .unwrap()
}

fn csv_rows(path: &Path) -> Value {
    python("list(csv.DictReader(open(path, newline='')))", path)
}

#[test]
fn an_xml_parser_finds_every_range_name_and_note_of_a_qtd() {
    let sandbox = Sandbox::new();
    let qtd = convert(&sandbox, &fixtures(), "trace.qtd");

    let total = python(
        "sum(int(each.get('duration')) for each in xml.parse(path).iter('range'))",
        &qtd,
    );
    assert_eq!(total, SLICES_NS + SYSCALLS_NS);
    let texts = python(
        "[each.text for each in xml.parse(path).iter() if each.tag in ('displayname', 'note')]",
        &qtd,
    );
    for text in [AWKWARD, "file = a<b>.png", "value = 0.5"] {
        assert!(
            texts.as_array().unwrap().contains(&json!(text)),
            "{text} in {texts}"
        );
    }
}

#[test]
fn a_csv_reader_finds_btf_in_time_order_with_every_runnable() {
    let sandbox = Sandbox::new();
    let btf = convert(&sandbox, &fixtures(), "trace.btf");
    let lines = python(
        "[row for row in csv.reader(open(path, newline='')) if row[0][0] != '#']",
        &btf,
    );
    let lines = lines.as_array().unwrap();
    let time = |line: &Value| line[0].as_str().unwrap().parse::<i64>().unwrap();
    let times_of = |event| {
        lines
            .iter()
            .filter(move |line| line[3] == "R" && line[6] == event)
            .map(time)
    };

    assert!(lines.iter().map(time).is_sorted());
    assert_eq!(
        times_of("terminate").sum::<i64>() - times_of("start").sum::<i64>(),
        SLICES_NS + SYSCALLS_NS
    );
    assert_eq!(lines.iter().filter(|line| line[4] == AWKWARD).count(), 2);
}

#[test]
fn statistics_keep_a_formula_as_text() {
    let sandbox = Sandbox::new();
    let rows = csv_rows(&convert(&sandbox, &fixtures(), "stat.csv"));

    let frame = json!({"domain": "app", "name": "frame", "min": "1000000", "max": "5000000", "avg": "3000000", "total": "6000000", "count": "2"});
    assert_eq!(*row(&rows, json!({"name": "frame"})), frame);
    assert_eq!(
        row(&rows, json!({"name": format!("'{AWKWARD}")}))["total"],
        "700000"
    );
}

#[test]
fn the_range_the_offset_and_the_least_duration_apply_and_omissions_are_told() {
    let sandbox = Sandbox::new();
    let out = sandbox.path("part.btf.gz");
    let flags = [
        "--clock-offset",
        "1s",
        "--begin",
        "2.002",
        "--end",
        "2.005",
        "--min-duration",
        "1.6ms",
    ];
    let notes = agent!["convert", fixtures()[0], "-o", out]
        .args(flags)
        .failure(0);

    let slices = agent!["slices", out].json();
    let totals: Vec<_> = slices
        .as_array()
        .unwrap()
        .iter()
        .map(|row| json!([row["name"], row["total_ns"]]))
        .collect();
    assert_eq!(
        json!(totals),
        json!([
            ["frame", 3_000_000],
            ["draw", 2_900_000],
            ["load", 2_000_000]
        ])
    );
    assert!(
        notes.contains("--min-duration: 2") && notes.contains("flows (1), samples (2)"),
        "{notes}"
    );
}

#[test]
fn a_failed_export_leaves_the_old_file_and_no_other() {
    let sandbox = Sandbox::new();
    let out = sandbox.write("out/kernel.folded", "old");

    assert!(
        agent!["convert", fixtures()[1], "-o", out]
            .failure(1)
            .contains("has no stacks")
    );
    assert_eq!(
        (std::fs::read(&out).unwrap(), entries(&sandbox.path("out"))),
        (b"old".to_vec(), vec![out])
    );
}
