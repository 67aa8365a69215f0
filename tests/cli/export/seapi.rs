//! Our exports of a SEAPI recording against those of SEAPI's own converter.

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
