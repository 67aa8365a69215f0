//! `agent latency`.

use serde_json::json;

use super::{bare_trace, column, rows};
use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus};

#[test]
fn keys_join_fields_of_different_names_in_a_source_and_in_a_twl_file() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(
        &sandbox,
        "5 reply to=9\n10 ask id=1\n20 ask id=2\n30 ask id=3\n50 reply to=2\n110 reply to=1",
    );
    agent!["convert", trace, "-o", sandbox.path("t.twl")].text();

    for input in [trace, sandbox.path("t.twl")] {
        let latency = || {
            agent![
                "latency",
                input,
                "--start=ask",
                "--stop=reply",
                "--key=id=to"
            ]
        };
        let expected = json!({"count": 2, "unmatched": 2, "total_ns": 130, "min_ns": 30, "p50_ns": 30, "p95_ns": 100, "max_ns": 100});
        assert_has(&latency().json()[0], &expected, &input);
        assert_has(
            &latency().arg("--pairs").json()[0],
            &json!({"start_ns": 10, "stop_ns": 110, "key": "id=1"}),
            &input,
        );
    }
}

#[test]
fn repeated_starts_pair_as_asked() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, "0 put\n1 put\n10 get\n100 get");
    let latencies = |flags: &str| {
        column(
            agent!["latency", trace, "--pairs"].args(flags.split(' ')),
            "latency_ns",
        )
    };

    assert_eq!(latencies("--start=put --stop=get"), json!([9]));
    assert_eq!(
        latencies("--start=put --stop=get --repeats=queue"),
        json!([10, 99])
    );
    assert_eq!(
        latencies("--start=put --stop=get --repeats=stack"),
        json!([100, 9])
    );
    assert_eq!(latencies("--start=get --stop=get"), json!([90]));
}

#[test]
fn with_no_pair_the_times_are_unknown() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, "0 put");
    let summary = agent!["latency", trace, "--start=put", "--stop=get"].json();
    assert_has(
        &summary[0],
        &json!({"count": 0, "unmatched": 1, "total_ns": null, "p50_ns": null}),
        "summary",
    );
    assert!(agent!["latency", trace].failure(2).contains("--start"));
}

#[test]
fn the_ends_of_futuresdr_pipes_pair_by_rank() {
    let sandbox = Sandbox::new();
    let csv = sandbox.write(
        "run.csv",
        "0,tx,0,0,1\n1,tx,1,4,1\n10,rx,0,4,1\n21,rx,1,8,1\n30,tx,0,0,2\n",
    );
    assert_eq!(
        column(
            &mut agent!["latency", csv, "--pairs", "--strict"],
            "latency_ns"
        ),
        json!([10, 20])
    );
    assert_eq!(
        column(
            &mut agent!["latency", csv, "--pairs", "--key=block=block,samples"],
            "latency_ns"
        ),
        json!([9])
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn futuresdr_gives_the_csv_of_its_script_and_the_exact_latencies() {
    let folder = corpus("upstream/futuresdr");
    for (name, pairs, total_ns) in [("trace", 18, 4_879_751), ("trace-gnuradio", 17, 4_241_938)] {
        let trace = folder.join(name);
        let csv = folder.join(format!("{name}.parse.csv"));
        let ours = agent![
            "events",
            trace,
            "--format=csv",
            "--no-header",
            "--fields=time,event,cpu,block,samples"
        ]
        .text();
        assert_eq!(ours, std::fs::read_to_string(&csv).unwrap());

        let exact =
            std::fs::read_to_string(folder.join(format!("{name}.latency-exact.csv"))).unwrap();
        for input in [&trace, &csv] {
            let summary = agent![
                "latency",
                input,
                "--start=tx",
                "--stop=rx",
                "--key=block",
                "--key=samples"
            ]
            .json();
            assert_has(
                &summary[0],
                &json!({"count": pairs, "unmatched": 20 - pairs, "total_ns": total_ns}),
                input,
            );
            let found = rows(&mut agent!["latency", input, "--pairs"]);
            assert!(!found.is_empty(), "{input:?}");
            for pair in found {
                assert!(exact.contains(&format!(
                    ",{},{},{}",
                    pair["start_ns"], pair["stop_ns"], pair["latency_ns"]
                )));
            }
        }
    }
}

/// Thread 1 publishes two messages. Thread 2 takes both, and thread 3 the first.
const SUBSCRIBERS: &str = "# tracer: nop
 pub-1 [000] .... 1.000000: publish: id=1 size=10 topic=camera_images
 one-2 [001] .... 1.000010: take: message=1
 two-3 [002] .... 1.000030: take: message=1
 pub-1 [000] .... 1.000100: publish: id=2 size=500 topic=camera_images
 one-2 [001] .... 1.000120: take: message=2
";

/// The columns `key count unmatched total_ns` of `latency` on [`SUBSCRIBERS`].
fn subscribers(flags: &str) -> serde_json::Value {
    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.txt", SUBSCRIBERS);
    let mut command = agent![
        "latency",
        trace,
        "--start=publish",
        "--stop=take",
        "--key=id=message"
    ];
    let rows = rows(command.args(flags.split_whitespace()));
    let cells = |row: &serde_json::Value| {
        json!([row["key"], row["count"], row["unmatched"], row["total_ns"]])
    };
    rows.iter().map(cells).collect()
}

#[test]
fn one_start_pairs_with_several_stops_on_request() {
    assert_eq!(subscribers(""), json!([[null, 2, 1, 30_000]]));
    assert_eq!(subscribers("--stops=all"), json!([[null, 3, 0, 60_000]]));
}

#[test]
fn rows_can_stand_for_keys_or_for_the_values_of_a_field() {
    assert_eq!(
        subscribers("--by-key"),
        json!([["id=2", 1, 0, 20_000], ["id=1", 1, 1, 10_000]])
    );
    assert_eq!(
        subscribers("--stops=all --by=stop.task"),
        json!([
            ["stop.task=one", 2, 0, 30_000],
            ["stop.task=two", 1, 0, 30_000]
        ])
    );
    assert_eq!(
        subscribers("--stops=all --by=size")[0],
        json!(["size=10", 2, 0, 40_000])
    );
}

#[test]
fn a_condition_tests_the_ends_that_have_its_field() {
    assert_eq!(
        subscribers("--where=size>100"),
        json!([[null, 1, 2, 20_000]])
    );
    assert_eq!(
        subscribers("--where=stop.tid=3"),
        json!([[null, 1, 1, 30_000]])
    );

    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.txt", SUBSCRIBERS);
    let misspelled = agent![
        "latency",
        trace,
        "--start=publish",
        "--stop=take",
        "--where=sise>1"
    ]
    .failure(1);
    assert!(misspelled.contains("\"sise\""), "{misspelled}");
}

#[test]
fn in_sql_the_flags_go_into_the_name_of_the_table() {
    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.txt", SUBSCRIBERS);
    let sql = r#"select latency_ns from "latency --start publish --stop=take --key id=message --stops all --pairs""#;
    assert_eq!(
        column(&mut agent!["query", sql, trace], "latency_ns"),
        json!([10_000, 30_000, 20_000])
    );
    let advice = agent!["query", "select * from latency", trace].failure(1);
    assert!(advice.contains("\"latency --"), "{advice}");
}

/// Thread 7 is woken at 1 s and at 3 s, and gets the CPU 10 µs and 30 µs later. It then reads, after another 5 µs.
const WAKEUPS: &str = "# tracer: nop
 <idle>-0 [000] d..2 1.000000: sched_waking: comm=app pid=7 prio=120 target_cpu=000
 <idle>-0 [000] d..2 1.000010: sched_switch: prev_comm=swapper prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=app next_pid=7 next_prio=120
 app-7 [000] d..2 2.000000: sched_switch: prev_comm=app prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=swapper next_pid=0 next_prio=120
 <idle>-0 [000] d..2 3.000000: sched_waking: comm=app pid=7 prio=120 target_cpu=000
 <idle>-0 [000] d..2 3.000030: sched_switch: prev_comm=swapper prev_pid=0 prev_prio=120 prev_state=R ==> next_comm=app next_pid=7 next_prio=120
 app-7 [000] .... 3.000035: sys_read(fd: 3, buf: 0, count: 1)
 app-7 [000] .... 3.000036: sys_read -> 0x1
";

#[test]
fn the_tracers_own_events_pair_in_every_copy_that_keeps_them() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("trace.txt", WAKEUPS);
    let other = sandbox.write(
        "other.json",
        r#"[{"name":"a","ph":"X","pid":9,"tid":9,"ts":1000000,"dur":1}]"#,
    );
    let copy = |command: &str, name: &str, flags: &[&str]| {
        agent![command, source, "-o", sandbox.path(name)]
            .args(flags)
            .text();
        sandbox.path(name)
    };
    let latency = |input: &std::path::Path| {
        agent![
            "latency",
            input,
            "--start=sched_waking",
            "--stop=sched_switch",
            "--key=pid=next_pid",
            "--pairs"
        ]
    };

    let whole = copy("convert", "whole.twl", &[]);
    let merged = copy("convert", "merged.twl", &[other.to_str().unwrap()]);
    for input in [
        &source,
        &whole,
        &merged,
        &copy("report", "report.html", &[]),
    ] {
        assert_eq!(
            column(&mut latency(input), "latency_ns"),
            json!([10_000, 30_000]),
            "{input:?}"
        );
        // `read` is no event of the tracer's, but the call that was made of two.
        let mut to_call = agent![
            "latency",
            input,
            "--start=sched_switch",
            "--stop=read",
            "--pairs"
        ];
        assert_eq!(
            column(&mut to_call, "latency_ns"),
            json!([5000]),
            "{input:?}"
        );
    }
    let moved = copy(
        "convert",
        "moved.twl",
        &["--clock-offset=10s", "--begin=12.5"],
    );
    assert_eq!(
        column(&mut latency(&moved), "start_ns"),
        json!([13_000_000_000_u64])
    );
    for flag in ["--tracks-only", "--redact=args"] {
        let refusal = latency(&copy("convert", "lean.twl", &[flag])).failure(1);
        assert!(
            refusal.contains("lacks the tracer's original events"),
            "{refusal}"
        );
    }
}

#[test]
fn a_report_masks_the_texts_of_original_events_and_keeps_their_pairs() {
    let sandbox = Sandbox::new();
    let source = sandbox.write("trace.txt", SUBSCRIBERS.replace("size=", "token="));
    let report = sandbox.path("report.html");
    agent!["report", source, "-o", report].text();

    let mut pairs = agent![
        "latency",
        report,
        "--start=publish",
        "--stop=publish",
        "--key=topic",
        "--by=token"
    ];
    let summary = pairs.arg("--by-key").json();
    assert_has(
        &summary[0],
        &json!({"key": "topic=[text-2] token=[text-1]", "total_ns": 100_000}),
        "",
    );
}
