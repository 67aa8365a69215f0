//! Our exports of a SEAPI recording against those of SEAPI's own converter.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{convert, csv_rows};
use crate::agent;
use crate::support::{Run, Sandbox, corpus};

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_csv_files_have_the_numbers_of_seapis() {
    let folder = corpus("upstream/sea");
    let sandbox = Sandbox::new();
    let as_numbers = |rows: Value| {
        let cell = |cell: &Value| {
            cell.as_str()
                .unwrap()
                .parse::<f64>()
                .map_or(cell.clone(), |number| json!(number))
        };
        let cells = |row: &Value| {
            row.as_object()
                .unwrap()
                .values()
                .map(cell)
                .collect::<Vec<_>>()
        };
        rows.as_array()
            .unwrap()
            .iter()
            .map(cells)
            .collect::<Vec<_>>()
    };

    for name in ["stat.csv", "memory.csv"] {
        let ours = csv_rows(&convert(&sandbox, &[folder.join("recording")], name));
        assert_eq!(
            as_numbers(ours),
            as_numbers(csv_rows(&folder.join("expected").join(name))),
            "{name}"
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn seapis_btf_gives_the_totals_of_its_statistics() {
    let expected = corpus("upstream/sea/expected");
    let slices = agent!["slices", expected.join("trace.btf"), "--strict"].json();

    for task in csv_rows(&expected.join("stat.csv")).as_array().unwrap() {
        let ours = crate::support::row(&slices, json!({"name": task["name"]}));
        assert_eq!(
            [ours["count"].to_string(), ours["total_ns"].to_string()],
            ["count", "total"].map(|key| task[key].as_str().unwrap())
        );
    }
}

/// How many markers the exports of `input` have, as Chrome JSON, as BTF and for Qt Creator.
fn markers(input: PathBuf) -> [usize; 3] {
    let sandbox = Sandbox::new();
    let inputs = [input];
    [
        ("trace.json", r#""ph":"i""#),
        ("trace.btf", ",STI,"),
        ("trace.qtd", "marker:"),
    ]
    .map(|(name, marker)| {
        let text = std::fs::read_to_string(convert(&sandbox, &inputs, name)).unwrap();
        text.matches(marker).count()
    })
}

#[test]
fn allocations_are_not_written_as_markers() {
    let sandbox = Sandbox::new();
    sandbox.write("run/pid-7/1.str", "malloc:size<64>(count)");
    // A time, the type of a counter, the flags for a name and a value, the name's handle, and the value.
    let live_blocks = |ts_ns: u64, count: f64| {
        let name = 1u64.to_le_bytes();
        [
            &ts_ns.to_le_bytes()[..],
            &[6, 0x24],
            &name,
            &count.to_le_bytes(),
        ]
        .concat()
    };
    let records = [live_blocks(1000, 3.0), live_blocks(2000, 1.0)].concat();
    sandbox.write("run/pid-7/Memory/7.sea", records);
    let input = sandbox.path("run");

    assert_eq!(agent!["memory", input].json()[0]["live_bytes"], 64);
    assert_eq!(markers(input), [0; 3]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_recording_keeps_only_the_marker_that_its_program_set() {
    assert_eq!(markers(corpus("upstream/sea/recording")), [1; 3]);
}
