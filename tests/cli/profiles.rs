//! Perfetto protobuf, profiles and small text formats, against what other tools read from them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, assert_has, check_reports, corpus, entries, fixture, read_json, row};

/// Each input of a corpus folder, with its expected values.
fn cases(folder: &str) -> Vec<(PathBuf, Value)> {
    let mut cases = Vec::new();
    for input in entries(&corpus(folder)) {
        if !input.to_str().unwrap().ends_with(".expected.json") {
            let values = expected(&input);
            cases.push((input, values));
        }
    }
    assert!(!cases.is_empty(), "{folder} has no inputs");
    cases
}

fn expected(input: &Path) -> Value {
    read_json(format!(
        "{}.expected.json",
        input.to_str().unwrap().trim_end_matches(".gz")
    ))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn sum(table: &Value, column: &str) -> i64 {
    items(table).filter_map(|row| row[column].as_i64()).sum()
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn perfetto_and_ninja_files_agree_with_perfetto() {
    for input in ["chrome/chromium-page.pftrace.gz", "chrome/build.ninja_log"].map(corpus) {
        let info = agent!["info", input].json();
        let slices = agent!["slices", input].json();
        let expected = expected(&input);

        let all_slices: i64 = ["slices", "unfinished_slices", "instants"]
            .map(|key| info[key].as_i64().unwrap())
            .iter()
            .sum();
        assert_eq!(all_slices, expected["slices"]);
        assert_eq!(info["unfinished_slices"], expected["unfinished"]);
        for key in ["start_ns", "end_ns", "counter_samples", "flows"] {
            assert_eq!(info[key], expected[key], "{key} of {input:?}");
        }
        for top in items(&expected["top_slices"]) {
            assert_eq!(
                row(&slices, json!({"name": top["name"]}))["total_ns"],
                top["total_ns"],
                "{top}"
            );
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn a_cpuprofile_has_the_samples_of_its_array() {
    let input = corpus("chrome/node.cpuprofile");
    let info = agent!["info", input].json();
    let stacks = agent!["stacks", input].json();
    let expected = expected(&input);

    for key in ["start_ns", "end_ns", "samples"] {
        assert_eq!(info[key], expected[key], "{key}");
    }
    for top in items(&expected["top_functions"]) {
        let name = if top["name"] == "" {
            &json!("(anonymous)")
        } else {
            &top["name"]
        };
        let in_all_modules = items(&stacks)
            .filter(|row| row["name"] == *name)
            .cloned()
            .collect();
        assert_eq!(
            sum(&in_all_modules, "self_samples"),
            top["self_samples"],
            "{top}"
        );
    }
}

#[test]
fn profiles_of_a_go_program_agree_with_go_tool_pprof() {
    let top = std::fs::read_to_string(fixture("pprof/top.tsv")).unwrap();
    let lines: Vec<Vec<&str>> = top.lines().map(|line| line.split('\t').collect()).collect();
    for (file, of, unit) in [
        ("cpu.pb.gz", "samples", "samples"),
        ("cpu.pb.gz", "cpu", "ns"),
        ("heap.pb.gz", "alloc_objects", "samples"),
        ("heap.pb.gz", "alloc_space", "bytes"),
    ] {
        let stacks = agent![
            "stacks",
            fixture("pprof").join(file),
            "--of",
            of,
            "--strict"
        ]
        .json();
        let functions: Vec<_> = lines
            .iter()
            .filter(|line| line[..2] == [file, of])
            .collect();

        assert_eq!(items(&stacks).count(), functions.len(), "{of}");
        for function in functions {
            let actual = row(&stacks, json!({"name": function[4]}));
            let sums = ["self", "total"].map(|sum| actual[format!("{sum}_{unit}")].to_string());
            assert_eq!(sums, function[2..4], "{function:?}");
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn folded_and_bpftrace_stacks_give_their_sums() {
    check_reports("bpftrace");
    for (input, expected) in cases("linux/folded") {
        let stacks = agent!["stacks", input].json();
        assert_has(&agent!["info", input].json(), &expected["info"], &input);
        for top in items(&expected["stacks"]) {
            assert_has(row(&stacks, json!({"name": top["name"]})), top, &input);
        }
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn every_layout_of_dmesg_gives_the_same_calls() {
    for (input, expected) in cases("linux/dmesg") {
        let slices = agent!["slices", input, "--strict"].json();

        assert_has(&agent!["info", input].json(), &expected["info"], &input);
        assert_eq!(
            sum(&slices, "count"),
            expected["returned_lines"],
            "{input:?}"
        );
        assert_eq!(
            sum(&slices, "total_ns"),
            expected["returned_total_ns"],
            "{input:?}"
        );
    }
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn every_layout_of_perf_stat_gives_its_counts() {
    for (input, expected) in cases("linux/perf-stat") {
        let counters = agent!["counters", input, "--strict"].json();

        assert_eq!(
            items(&counters).count(),
            items(&expected["counters"]).count(),
            "{input:?}"
        );
        for counter in items(&expected["counters"]) {
            let actual = row(&counters, json!({"name": counter["name"]}));
            for column in ["samples", "min", "max", "last"] {
                assert_eq!(
                    actual[column].as_f64(),
                    counter[column].as_f64(),
                    "{column} of {counter} in {input:?}"
                );
            }
        }
        assert_eq!(
            agent!["info", input].json()["end_ns"],
            expected["last_interval_ns"]
        );
    }
}
