//! Samples count by their weight, in every table and through every export.

use std::fmt::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, fixture, read_json, row};

/// The text of `perf script` for samples of an event, a period and a function, a millisecond apart.
fn script(sandbox: &Sandbox, name: &str, samples: &[(&str, u64, &str)]) -> PathBuf {
    let mut text = String::new();
    for (index, (event, period, function)) in samples.iter().enumerate() {
        writeln!(text, "app   610 20.{index:03}000: {period:>10} {event}: ").unwrap();
        writeln!(text, "\t            1000 {function}+0x10 (/opt/app)").unwrap();
        writeln!(text, "\t            2000 main+0x10 (/opt/app)\n").unwrap();
    }
    sandbox.write(name, text)
}

/// `wake` has most of the samples, and `grind` most of the cycles. Its period does not fit 32 bits.
const UNEVEN: [(&str, u64, &str); 4] = [
    ("cycles:P", 1, "wake"),
    ("cycles:P", 9, "wake"),
    ("cycles:P", 1_999_999_990, "wake"),
    ("cycles:P", 6_000_000_000, "grind"),
];

#[track_caller]
fn check(table: &Value, name: &str, expected: &Value) {
    assert_has(row(table, json!({"name": name})), expected, name);
}

fn rows(table: &Value) -> &[Value] {
    table.as_array().unwrap()
}

#[test]
fn every_choice_of_columns_agrees_with_perf_report() {
    let report = std::fs::read_to_string(fixture("periods/report.tsv")).unwrap();
    for file in ["timed", "untimed", "bare", "flat", "no-ids"] {
        let stacks = agent![
            "stacks",
            fixture(&format!("periods/{file}.txt")),
            "--strict"
        ]
        .json();
        for line in report.lines() {
            let columns: Vec<_> = line.split('\t').collect();
            let actual = row(&stacks, json!({"name": columns[2]}));
            let sums = ["self_samples", "self_weight"].map(|sum| actual[sum].to_string());
            assert_eq!(sums, columns[..2], "{file}: {line}");
        }
    }
    for file in ["periods/timed.txt", "periods/untimed.txt"] {
        let tasks = agent!["tasks", fixture(file)].json();
        assert_eq!(rows(&tasks).len(), 1, "{file}");
        assert_eq!(tasks[0]["name"], "io [0] 1.5: x", "{file}");
    }
    let untimed = agent!["info", fixture("periods/untimed.txt")].json();
    assert_eq!(untimed["start_ns"], Value::Null);
}

#[test]
fn weights_survive_every_export_and_sql() {
    let sandbox = Sandbox::new();
    let source = script(&sandbox, "perf.txt", &UNEVEN);
    for name in ["a.twl", "a.json", "a.pftrace", "a.folded"] {
        agent!["convert", source, "-o", sandbox.path(name)].text();
    }
    agent!["report", source, "-o", sandbox.path("a.html")].text();

    for name in [
        "perf.txt",
        "a.twl",
        "a.json",
        "a.pftrace",
        "a.folded",
        "a.html",
    ] {
        let stacks = agent!["stacks", sandbox.path(name)].json();
        let grind = json!({"name": "grind", "self_weight": 6_000_000_000u64, "self_share": 0.75});
        assert_has(&stacks[0], &grind, name);
        check(&stacks, "main", &json!({"total_weight": 8_000_000_000u64}));
        if name != "a.folded" {
            check(&stacks, "wake", &json!({"self_samples": 3}));
        }
    }
    let sql = "select sum(weight) as weight, sum(samples) as samples from samples where function = 'wake'";
    assert_eq!(
        agent!["query", sql, source].json(),
        json!([{"weight": 2_000_000_000, "samples": 3}])
    );
}

#[test]
fn weights_survive_clipping_and_merging() {
    let sandbox = Sandbox::new();
    let source = script(&sandbox, "perf.txt", &UNEVEN);
    let part = sandbox.path("part.twl");
    agent!["convert", source, "--end", "20.0015", "-o", part].text();

    check(
        &agent!["stacks", part].json(),
        "wake",
        &json!({"self_samples": 2, "self_weight": 10}),
    );
    let merged = agent!["stacks", part, source].json();
    check(
        &merged,
        "wake",
        &json!({"self_samples": 5, "self_weight": 2_000_000_010}),
    );
}

#[test]
fn samples_without_periods_are_not_set_against_periods() {
    let sandbox = Sandbox::new();
    let weighted = script(&sandbox, "perf.txt", &UNEVEN);
    let plain = sandbox.write(
        "plain.txt",
        "app 610 20.000000: cycles:P:  1000 grind (/opt/app)\n".repeat(4),
    );

    check(
        &agent!["stacks", weighted, plain].json(),
        "grind",
        &json!({"self_share": 0.625}),
    );
    let flame = sandbox.path("changes.folded");
    let diff = agent!["diff", plain, weighted, "--flame", flame].json();
    check(
        &diff,
        "grind",
        &json!({"metric": "self_samples", "before": 4, "after": 1}),
    );
    assert!(
        std::fs::read_to_string(flame)
            .unwrap()
            .contains("main;wake 0 3\n")
    );
}

#[test]
fn a_fixed_period_comes_from_the_attribute_of_a_perf_data() {
    // The pipe format: a header, an attribute of cpu-clock that samples IP, TID and TIME, and then three samples.
    let record =
        |kind: u64, words: &[u64]| [&[kind | (8 + 8 * words.len() as u64) << 48], words].concat();
    let mut words = vec![u64::from_le_bytes(*b"PERFILE2"), 16];
    words.extend(record(64, &[1 | 64 << 32, 0, 250_000, 0b111, 0, 0, 0, 0]));
    for time in 1..=3 {
        words.extend(record(9, &[0x1000, 7 | 7 << 32, time]));
    }
    let bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    let sandbox = Sandbox::new();

    let stacks = agent!["stacks", sandbox.write("perf.data", bytes)].json();
    assert_has(
        &stacks[0],
        &json!({"self_samples": 3, "self_weight": 750_000}),
        "perf.data",
    );
}

#[test]
fn the_kinds_of_core_are_one_event_and_the_largest_event_is_shown() {
    let sandbox = Sandbox::new();
    let samples = [
        ("page-faults", 900_000, "touch"),
        ("page-faults", 900_000, "touch"),
        ("cpu_atom/cycles/P", 100, "grind"),
        ("cpu_core/cycles/P", 200, "grind"),
        ("cpu_core/cycles/P", 700, "polish"),
    ];
    let source = script(&sandbox, "perf.txt", &samples);
    // In this part, page faults have more samples.
    let part = sandbox.path("part.twl");
    agent!["convert", source, "--end", "20.0025", "-o", part].text();

    check(
        &agent!["stacks", source].json(),
        "grind",
        &json!({"self_samples": 2, "self_share": 0.3}),
    );
    assert_eq!(
        agent!["stacks", part].json(),
        agent!["stacks", source, "--end", "20.0025"].json()
    );
}

#[test]
fn diff_goes_by_the_weight_of_one_event() {
    let sandbox = Sandbox::new();
    let fault = ("page-faults", 1, "grind");
    let miss = ("cache-misses", 1, "grind");
    let before = script(
        &sandbox,
        "before.txt",
        &[
            fault,
            fault,
            fault,
            ("cycles:ppp", 1000, "grind"),
            ("cycles:ppp", 30, "wake"),
        ],
    );
    let wake = ("cycles:P", 20, "wake");
    let after = script(
        &sandbox,
        "after.txt",
        &[
            miss,
            miss,
            miss,
            miss,
            ("cycles:P", 3000, "grind"),
            wake,
            wake,
        ],
    );
    let flame = sandbox.path("changes.folded");

    let diff = agent!["diff", before, after, "--flame", flame].json();
    let first = rows(&diff)
        .iter()
        .find(|row| row["kind"] == "function")
        .unwrap();
    assert_has(
        first,
        &json!({"name": "grind", "metric": "self_weight", "before": 1000, "after": 3000}),
        "diff",
    );
    assert_eq!(
        std::fs::read_to_string(flame).unwrap(),
        "main;grind 1000 3000\nmain;wake 30 40\n"
    );
    agent!["diff", before, after, "--fail-over", "grind=150%"].failure(3);
    // Its samples doubled, but its weight grew by a third.
    agent!["diff", before, after, "--fail-over", "wake=50%"].text();

    let faults = script(&sandbox, "faults.txt", &[fault]);
    let unlike = agent!["diff", faults, after].json();
    assert!(rows(&unlike).iter().all(|row| row["kind"] != "function"));
}

#[test]
fn functions_of_one_name_stay_apart() {
    let sandbox = Sandbox::new();
    // Each function is called `run`, and has a file, a line and a weight.
    let profile = |name: &str, functions: &[(&str, u32, u32)]| {
        let mut frames = serde_json::Map::new();
        let mut samples = Vec::new();
        for (id, (file, line, weight)) in functions.iter().enumerate() {
            frames.insert(
                id.to_string(),
                json!({"name": "run", "file": file, "line": line}),
            );
            samples.push(
                json!({"name": "work", "pid": 1, "tid": 1, "ts": id, "sf": id, "weight": weight}),
            );
        }
        sandbox.write(
            name,
            json!({"traceEvents": [], "samples": samples, "stackFrames": frames}).to_string(),
        )
    };
    let before = profile(
        "before.json",
        &[
            ("/v1/a.js", 3, 10),
            ("/v1/a.js", 9, 20),
            ("/v1/b.js", 3, 40),
        ],
    );
    let after = profile(
        "after.json",
        &[
            ("/v2/a.js", 3, 15),
            ("/v2/a.js", 9, 20),
            ("/v2/b.js", 5, 80),
        ],
    );

    for name in ["copy.twl", "copy.json", "copy.pftrace"] {
        let copy = sandbox.path(name);
        agent!["convert", before, "-o", copy].text();
        let stacks = agent!["stacks", copy].json();
        assert_eq!(rows(&stacks).len(), 3, "{name}");
        assert_has(
            &stacks[1],
            &json!({"file": "/v1/a.js", "line": 9, "self_weight": 20}),
            name,
        );
    }
    let masked = sandbox.path("masked.twl");
    let private = profile(
        "private.json",
        &[("https://example.org/a.js?token=ocelot", 3, 10)],
    );
    agent!["report", private, "-o", masked.with_extension("html")].text();
    agent!["convert", before, "--redact", "paths", "-o", masked].text();
    for (copy, secret) in [(masked.with_extension("html"), "ocelot"), (masked, "/v1/")] {
        let stacks = agent!["stacks", copy].json();
        assert!(
            !stacks[0]["file"].as_str().unwrap().contains(secret),
            "{stacks}"
        );
        assert_eq!(stacks[0]["line"], 3);
    }

    let diff = agent!["diff", before, after].json();
    for (name, change) in [("run (a.js:3)", 5), ("run (a.js:9)", 0), ("run (b.js)", 40)] {
        assert_eq!(
            row(&diff, json!({"name": name, "metric": "self_weight"}))["change"],
            change
        );
    }
}

#[test]
fn fractions_in_folded_stacks_count() {
    let sandbox = Sandbox::new();
    let source = sandbox.write(
        "seconds.folded",
        "main;load 0.1\nmain;load 0.2\nmain;solve 2\nmain;tiny 1e-7\n",
    );
    let twl = sandbox.path("copy.twl");
    let folded = sandbox.path("copy.folded");
    agent!["convert", source, "-o", twl].text();
    agent!["convert", twl, "-o", folded].text();

    let stacks = agent!["stacks", source, "--strict"].json();
    check(
        &stacks,
        "load",
        &json!({"self_weight": 0.3, "self_samples": null}),
    );
    check(&stacks, "main", &json!({"total_weight": 2.300_000_1}));
    assert_eq!(
        std::fs::read_to_string(folded).unwrap(),
        "main;solve 2\nmain;load 0.3\nmain;tiny 0.0000001\n"
    );
    let sql = "select max(weight) as most from samples where function = 'load'";
    assert_eq!(agent!["query", sql, twl].json(), json!([{"most": 0.2}]));

    let whole = sandbox.write("whole.folded", "main;load 1\n");
    let flame = sandbox.path("changes.folded");
    let diff = agent!["diff", source, whole, "--flame", flame].json();
    let load = row(&diff, json!({"name": "load", "metric": "self_weight"}));
    assert_has(load, &json!({"before": 0.3, "after": 1}), "diff");
    assert!(
        std::fs::read_to_string(flame)
            .unwrap()
            .contains("main;load 0.3000000 1.0000000\n")
    );
}

#[test]
fn a_folded_stack_may_be_longer_than_what_is_sniffed() {
    let sandbox = Sandbox::new();
    let deep = "a function with a long name;".repeat(5000);

    let stacks = agent![
        "stacks",
        sandbox.write("deep", format!("{deep}leaf 3\nmain 1\n"))
    ]
    .json();
    check(&stacks, "leaf", &json!({"self_share": 0.75}));
    agent!["stacks", sandbox.write("code", "x=f(x);".repeat(20_000))].failure(1);
}

#[test]
fn simpleperf_separates_columns_with_tabs() {
    let sandbox = Sandbox::new();
    let early = "Render Pool\t812 [002] 90.5:\t\t300 cpu-cycles:\n        a0001000\tgrind(int) (/data/libapp.so)\n\n";
    let late = "Render Pool\t800/812 [002] 90.000100: 100 cpu-cycles:\n\t        a0001040 run (/data/libapp.so)\n\n";
    let source = sandbox.write("simpleperf.txt", format!("{early}{late}"));

    check(
        &agent!["stacks", source, "--strict"].json(),
        "grind(int)",
        &json!({"self_share": 0.75, "module": "libapp.so"}),
    );
    check(
        &agent!["tasks", source].json(),
        "Render Pool",
        &json!({"tid": 812}),
    );
    assert_eq!(agent!["info", source].json()["start_ns"], 90_000_005_000u64);
}

#[test]
fn text_without_times_may_lack_indents_and_invents_no_durations() {
    let sandbox = Sandbox::new();
    let stack =
        "java 19983 cycles:\n7f00d0ca RegExp: a+ (/tmp/perf-1.map)\n7f0275f1 main (/opt/java)\n\n";
    let stacks = agent![
        "stacks",
        sandbox.write("flush.txt", stack.repeat(2)),
        "--strict"
    ]
    .json();
    check(&stacks, "RegExp: a+", &json!({"self_samples": 2}));

    let calls = "app   610 [001] raw_syscalls:sys_enter: NR 0 (0, 0, 0, 0, 0, 0)\n\
                 app   610 [001] raw_syscalls:sys_exit: NR 0 = 0\n";
    let source = sandbox.write("calls.txt", calls);
    assert_eq!(agent!["info", source].json()["instants"], 2);
    assert_eq!(agent!["tasks", source].json()[0]["syscall_ns"], Value::Null);
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn the_faulty_profiles_of_the_corpus_give_their_values() {
    for (name, extension) in [
        ("folded-fractional-counts", "txt"),
        ("perf-script-hybrid-cores", "txt"),
        ("perf-script-simpleperf-tabs", "txt"),
        ("perf-script-unequal-periods", "txt"),
        ("pprof-samples-first", "pb.gz"),
    ] {
        let input = corpus(&format!("faults/{name}.{extension}"));
        for each in rows(&read_json(corpus(&format!("faults/{name}.check.json")))["checks"]) {
            let result = agent![each["args"][0].as_str().unwrap(), input].json();
            let actual = each
                .get("where")
                .map_or(&result, |wanted| row(&result, wanted.clone()));
            assert_has(actual, &each["expect"], name);
        }
    }
    let stacks = agent!["stacks", corpus("published/uneven-periods.perf.gz")].json();
    let share = &row(&stacks, json!({"name": "native_irq_return_iret"}))["self_share"];
    assert!(share.as_f64().unwrap() < 0.01, "{share}");
}
