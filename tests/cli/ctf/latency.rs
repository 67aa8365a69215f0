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
