//! Chrome trace JSON from real producers, against Perfetto's engine and exact recounts.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, check_reports, corpus, entries, read_json, row};

/// Rows that Perfetto gets wrong, by dropping overlapping slices or mispairing ends.
const PERFETTO_IS_WRONG: [&str; 4] =
    ["ActionContinuation.execute", "cudaLaunchKernel", "RasterTask", "Picture::Raster"];

fn traces_with_expected_values() -> Vec<(PathBuf, Value)> {
    let files = corpus("chrome").map(|folder| entries(&folder)).unwrap_or_default();
    let expected_of = |path: &Path| {
        let name =
            path.to_str()?.trim_end_matches(".gz").strip_suffix(".json").filter(|name| !name.ends_with(".expected"))?;
        Some(read_json(format!("{name}.expected.json")))
    };
    files.into_iter().filter_map(|path| expected_of(&path).map(|expected| (path, expected))).collect()
}

#[test]
fn real_traces_give_perfettos_values_and_keep_what_it_drops() {
    for (path, expected) in traces_with_expected_values() {
        let (info, slices) = (agent!["info", path].json(), agent!["slices", path].json());
        let ours = |key: &str| info[key].as_i64().unwrap();
        let records = |phases: &str| {
            phases.chars().filter_map(|phase| expected["records_by_phase"][phase.to_string()].as_i64()).sum::<i64>()
        };

        // Each record that begins a slice gives one, also where Perfetto has none.
        assert_eq!(ours("slices") + ours("unfinished_slices"), records("XBbS"), "{path:?}");
        assert_eq!(ours("instants"), records("iIRnTNOD"), "{path:?}");
        assert_has(
            &info,
            &json!({"counter_samples": expected["counter_samples"], "samples": expected["samples"]}),
            &path,
        );
        let dropped_nothing = expected["import_errors"] == json!({}) && records("SFNOD") == 0;
        if dropped_nothing {
            assert_has(
                &info,
                &json!({"unfinished_slices": expected["unfinished"], "start_ns": expected["start_ns"]}),
                &path,
            );
            assert!((0..=1).contains(&(ours("end_ns") - expected["end_ns"].as_i64().unwrap())), "{path:?}");
        }
        // Perfetto misses an arrow whose slice starts at the same time, and invents 22 that have no start.
        let their_flows_are_off_by = [("catapult-flow-simple.json", 1), ("catapult-flow.json.gz", -22)];
        let correction = their_flows_are_off_by.iter().find(|(name, _)| path.ends_with(name)).map_or(0, |&(_, by)| by);
        let their_flows = expected["flows"].as_i64().unwrap() + correction;
        assert!(
            if dropped_nothing { ours("flows") == their_flows } else { ours("flows") >= their_flows },
            "{path:?}: {info}"
        );
        for top in expected["top_slices"].as_array().unwrap() {
            if !PERFETTO_IS_WRONG.contains(&top["name"].as_str().unwrap()) {
                assert_eq!(row(&slices, json!({"name": top["name"]}))["total_ns"], top["total_ns"], "{path:?} {top}");
            }
        }
        if records("BbS") == 0 {
            let total_ns: i64 = slices.as_array().unwrap().iter().map(|row| row["total_ns"].as_i64().unwrap()).sum();
            assert_eq!(total_ns, expected["complete_records"]["total_ns"].as_i64().unwrap_or(0), "{path:?}");
        }
    }
}

#[test]
fn real_traces_give_the_same_tables_after_conversion() {
    let twl = Sandbox::new();
    let twl = twl.path("copy.twl");
    for (path, _) in traces_with_expected_values().iter().filter(|(path, _)| path.metadata().unwrap().len() < 200_000) {
        agent!["convert", path, "-o", twl].text();
        for command in ["info", "tasks", "slices", "counters"] {
            assert_eq!(agent![command, twl].json(), agent![command, path].json(), "{command} {path:?}");
        }
    }
}

#[test]
fn uftrace_dumps_give_what_its_own_report_does() {
    for name in ["locks", "stall-sched"] {
        let Some(path) = corpus(&format!("linux/uftrace/{name}.chrome.json")) else { return };
        let (slices, expected) = (agent!["slices", path].json(), read_json(path.with_extension("json.expected.json")));
        for wanted in expected["slices"].as_array().unwrap() {
            assert_has(row(&slices, json!({"name": wanted["name"]})), wanted, &path);
        }
    }
}

#[test]
fn files_that_other_tools_got_wrong() {
    check_reports("chrome-");
}
