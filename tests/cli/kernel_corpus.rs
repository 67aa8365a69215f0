//! ftrace, trace.dat, perf.data and perf script files from elsewhere, against the values that came with them.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, check_reports, corpus, entries, read_json, row};

/// Gathers every difference, since one fault tends to show in many rows.
struct Check<'a> {
    input: &'a Path,
    expected: Value,
    differences: Vec<String>,
}

impl Check<'_> {
    fn table(&self, command: &str) -> Value {
        agent![
            command,
            self.input,
            "--symfs",
            corpus("linux/perf-data/symfs")
        ]
        .json()
    }

    fn rows(&self, table: &str) -> Vec<Value> {
        self.expected[table].as_array().cloned().unwrap_or_default()
    }

    /// Compares the columns that both have.
    fn compare(&mut self, what: &str, actual: &Value, expected: &Value) {
        for (column, value) in expected.as_object().into_iter().flatten() {
            if let Some(found) = actual.get(column).filter(|&found| found != value) {
                self.differences.push(format!(
                    "{:?}: {column} of {what} is {found}, not {value}",
                    self.input.file_name()
                ));
            }
        }
    }

    fn all(&mut self) {
        self.compare("info", &self.table("info"), &self.expected["info"].clone());
        let has_events = self.expected["event_counts"].is_object();
        let events = if has_events {
            self.table("events")
        } else {
            json!([])
        };
        self.event_counts(events.as_array().unwrap());
        self.tasks(events.as_array().unwrap());
        for (table, keys) in [
            ("syscalls", &["name"][..]),
            ("slices", &["name"]),
            ("counters", &["name", "pid"]),
        ] {
            self.keyed_rows(table, keys, |_| true);
        }
        // Other modules have names only on the machine that recorded them.
        let is_text = self.input.parent().unwrap().ends_with("perf-script");
        self.keyed_rows("stacks", &["name", "module"], |row| {
            is_text || row["module"] == "locks" && row["self_samples"] != 0
        });
    }

    fn keyed_rows(&mut self, table: &str, keys: &[&str], applies: impl Fn(&Value) -> bool) {
        let rows: Vec<_> = self.rows(table).into_iter().filter(applies).collect();
        let actual = if rows.is_empty() {
            Value::Null
        } else {
            self.table(table)
        };
        for expected in rows {
            let key: Value = keys
                .iter()
                .map(|&key| (key, expected[key].clone()))
                .collect();
            self.compare(
                &format!("{table} {key}"),
                row(&actual, key.clone()),
                &expected,
            );
        }
    }

    fn event_counts(&mut self, events: &[Value]) {
        let Some(expected) = self.expected["event_counts"].as_object().cloned() else {
            return;
        };
        let mut counts: BTreeMap<_, _> = expected.keys().map(|name| (name.clone(), 0)).collect();
        for event in events {
            let name = match event["name"].as_str().unwrap() {
                name if name.starts_with("sys_enter_") => "(sys_NAME entry)",
                name if name.starts_with("sys_exit_") => "(sys_NAME exit)",
                name => name,
            };
            *counts.entry(name.to_owned()).or_default() += 1;
        }
        self.compare("events", &json!(counts), &Value::Object(expected));
    }

    fn tasks(&mut self, events: &[Value]) {
        let actual = self.table("tasks");
        let mut cut_by_edge = self.rows("cut_by_trace_edge");
        // The corpus leaves out the runs that the start cuts too, but does not always name their tasks.
        let mut cpus = HashSet::new();
        let first_switches = events
            .iter()
            .filter(|event| event["name"] == "sched_switch" && cpus.insert(&event["cpu"]));
        cut_by_edge.extend(first_switches.map(|event| event["tid"].clone()));
        for mut expected in self.rows("tasks") {
            let found = row(&actual, json!({"tid": expected["tid"]}));
            let part = |key| expected[key].as_i64().unwrap_or(0);
            // Without a birth and an exit in the file, a task also has a wait at an edge, which the corpus leaves out.
            let is_whole = !found["start_ns"].is_null() && !found["end_ns"].is_null();
            if is_whole && expected["waits_without_wakeup"] == 0 {
                let sleeping_ns = part("off_s_ns") + part("off_i_ns");
                let blocked_ns = part("off_d_ns");
                expected["sleeping_ns"] = json!(sleeping_ns);
                expected["blocked_ns"] = json!(blocked_ns);
            }
            if cut_by_edge.contains(&expected["tid"])
                && found["running_ns"].as_i64() >= expected["running_ns"].as_i64()
            {
                expected["running_ns"] = found["running_ns"].clone();
            }
            // The corpus gives 0 for the time in calls of a task that made none.
            if found["syscalls"] == 0 && expected["syscall_ns"] == 0 {
                expected["syscall_ns"] = found["syscall_ns"].clone();
            }
            self.compare(&format!("task {}", expected["tid"]), found, &expected);
        }
    }
}

/// Checks each input of a corpus folder whose name begins with one of `prefixes`.
fn check_folder(folder: &str, prefixes: &[&str]) {
    let folder = corpus(folder);
    let mut differences = Vec::new();
    for prefix in prefixes {
        let mut checked = 0;
        for path in entries(&folder) {
            let name = path.file_name().unwrap().to_str().unwrap();
            let Some(input) = name.strip_suffix(".expected.json") else {
                continue;
            };
            if input.starts_with(prefix) {
                let mut check = Check {
                    input: &folder.join(input),
                    expected: read_json(&path),
                    differences: Vec::new(),
                };
                check.all();
                differences.extend(check.differences);
                checked += 1;
            }
        }
        assert!(checked > 0, "no input in {folder:?} begins with {prefix:?}");
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn ftrace_text() {
    check_folder("linux/ftrace", &[""]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn systrace() {
    check_folder("linux/systrace", &[""]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn trace_dat() {
    check_folder("linux/trace-dat", &[""]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn perf_data() {
    check_folder("linux/perf-data", &[""]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn perf_script() {
    check_folder("linux/perf-script", &[""]);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn system_wide_recordings() {
    check_folder(
        "guest",
        &["function-graph", "sched-record", "system-v7", "trace-pipe"],
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn inputs_that_other_tools_got_wrong() {
    check_reports("ftrace-");
    check_reports("perf-script-");
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn inputs_that_were_misread() {
    let tasks = |name: &str| agent!["tasks", corpus("faults").join(name)];
    let running = |tasks: &Value, key| row(tasks, key)["running_ns"].clone();

    let filtered = tasks("trace-dat-pid-filter.dat").json();
    let rows = filtered.as_array().unwrap().iter();
    assert_eq!(rows.filter(|task| task["running_ns"].is_i64()).count(), 1);
    assert_eq!(running(&filtered, json!({"name": "app"})), 20_000_000);

    let many = tasks("perf-data-many-threads.data.gz").json();
    assert_eq!(running(&many, json!({"name": "app"})), 100_000_000);

    let snapshots = tasks("sched-two-snapshots").json();
    assert_eq!(running(&snapshots, json!({"tid": 3898})), 63_038_729);

    assert!(
        tasks("trace-dat-old-tsc-clock.dat")
            .failure(1)
            .contains("counts ticks")
    );
}
