//! `agent diff` as a gate in CI.

use std::path::PathBuf;

use serde_json::json;

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, row};

/// Ids differ from run to run, as they really do.
fn trace(sandbox: &Sandbox, encode_us: u64) -> PathBuf {
    let slice = |name, ts, dur| json!({"name": name, "ph": "X", "pid": encode_us, "tid": encode_us, "ts": ts, "dur": dur});
    sandbox.write(
        &format!("{encode_us}.json"),
        json!([slice("read", 0, 100), slice("en|code", 100, encode_us)]).to_string(),
    )
}

#[test]
fn a_regression_fails_the_gate_and_is_the_first_row() {
    let sandbox = Sandbox::new();
    let [base, same, slow] = [1000, 1020, 1300].map(|encode_us| trace(&sandbox, encode_us));

    agent!["diff", base, same, "--fail-over", "10%"].text();
    agent!["diff", slow, base, "--fail-over", "10%"].text();
    agent!["diff", base, slow, "--fail-over", "read=10%"].text();
    let said = agent!["diff", base, slow, "--fail-over", "10%"].failure(3);
    assert!(
        said.contains("Wall time went from 1.10 ms to 1.40 ms (+27.3%)"),
        "{said}"
    );
    let first = json!({"kind": "slice", "name": "en|code", "before": 1_000_000, "change": 300_000, "relative": 0.3});
    assert_has(
        &agent!["diff", base, slow].json()[0],
        &first,
        "the first row",
    );
    assert!(
        agent!["diff", base, slow, "--fail-over", "raed=10%"]
            .failure(1)
            .contains("not measured")
    );
    agent!["diff", base].failure(2);
}

#[test]
fn markdown_has_the_spread_of_several_runs_and_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    let [a, b, c, d] = [900, 1100, 950, 1150].map(|encode_us| trace(&sandbox, encode_us));

    let text = agent![
        "diff",
        "--before",
        a,
        b,
        "--after",
        c,
        d,
        "--format",
        "markdown",
        "--fail-over",
        "1%"
    ]
    .text();
    let line = "| slice | en\\|code | self | 1.00 ms ± 141 µs | 1.05 ms ± 141 µs | +50.0 µs | +5.0% | within |";
    assert!(
        text.starts_with("Wall time") && text.contains(line),
        "{text}"
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn scoreboard_folders_compare_by_task_and_by_the_mean_of_their_cpus() {
    let folder = corpus("upstream/sched-scoreboard");
    let running_ns = |run: &str| {
        let exact = std::fs::read_to_string(folder.join(format!("{run}.tasks-exact.csv"))).unwrap();
        let lines = exact.lines().filter(|line| line.contains("hackbench"));
        lines
            .map(|line| line.split(',').nth(3).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };

    let changes = agent!["diff", folder.join("run-a"), folder.join("run-b")].json();
    let expected = json!({"before": running_ns("run-a"), "after": running_ns("run-b")});
    assert_has(
        row(
            &changes,
            json!({"name": "hackbench", "metric": "running_ns"}),
        ),
        &expected,
        "hackbench",
    );
    let calls = row(&changes, json!({"kind": "cpu", "metric": "schedule_calls"}));
    assert_eq!(
        calls["before"].as_f64().unwrap().floor(),
        5881.0,
        "as in run-a/schedstat-summary"
    );
}

#[test]
fn the_differential_flame_graph_holds_both_sides_of_every_stack() {
    let sandbox = Sandbox::new();
    let before = sandbox.write("before.txt", "main;parse 40\nmain;old<T> 10\nmain 5\n");
    let after = sandbox.write("after.txt", "main;parse 60\nmain;parse;check 20\nmain 5\n");
    let written = |name: &str| {
        agent!["diff", before, after, "--flame", sandbox.path(name)].text();
        std::fs::read_to_string(sandbox.path(name)).unwrap()
    };

    assert_eq!(
        written("both.folded"),
        "main 5 5\nmain;parse 40 60\nmain;parse;check 0 20\nmain;old<T> 10 0\n"
    );
    let picture = written("both.svg");
    for title in [
        "all: 55 to 85 samples (+54.5%)",
        "parse: 40 to 80 samples (+100.0%)",
        "old&lt;T&gt;: 10 to 0",
        "(new)",
    ] {
        assert!(picture.contains(title), "{title} in {picture}");
    }
    let said = agent![
        "diff",
        before,
        trace(&sandbox, 1),
        "--flame",
        sandbox.path("none.svg")
    ]
    .failure(1);
    assert!(said.contains("1.json: has no samples"), "{said}");
}
