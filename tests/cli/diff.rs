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
fn a_gate_states_one_of_three_verdicts() {
    let sandbox = Sandbox::new();
    let gated = |before: [u64; 3], after: [u64; 3]| {
        let mut command = agent!["diff", "--fail-over", "en|code=10%"];
        command
            .arg("--before")
            .args(before.map(|us| trace(&sandbox, us)));
        command
            .arg("--after")
            .args(after.map(|us| trace(&sandbox, us)));
        command
    };
    let steady = [990, 1000, 1010];
    let noisy = [700, 1100, 2600];

    let said = gated(steady, [995, 1005, 1020])
        .arg("--fail-if-unsure")
        .failure(0);
    assert!(said.contains("note: Within the limit of 10%."), "{said}");
    // A two-sided test takes this for noise: by scipy, p is 0.09.
    let said = gated(steady, [1170, 1470, 1770]).failure(3);
    assert!(said.contains("error: Over the limit of 10%."), "{said}");
    let said = gated(steady, noisy).failure(0);
    assert!(said.contains("warning: Cannot tell"), "{said}");
    assert!(said.contains("runs a side would tell"), "{said}");

    gated(steady, noisy).arg("--fail-if-unsure").failure(4);
    // Wall time is undecided, and a row that is over its limit counts for more.
    gated(steady, [1170, 1470, 1770])
        .args(["--fail-if-unsure", "--fail-over", "50%"])
        .failure(3);
}

#[test]
fn one_kind_of_row_is_shown_and_gates_still_see_the_others() {
    let sandbox = Sandbox::new();
    let [base, slow] = [1000, 1300].map(|encode_us| trace(&sandbox, encode_us));

    let changes = agent!["diff", base, slow, "--kind", "run"].json();
    assert_has(&changes[0], &json!({"change": 300_000}), "the first row");
    assert!(
        changes
            .as_array()
            .unwrap()
            .iter()
            .all(|row| row["kind"] == "run")
    );
    let text = agent!["diff", base, slow, "--kind", "function"].text();
    assert!(text.contains("No function row"), "{text}");
    agent![
        "diff",
        base,
        slow,
        "--kind",
        "run",
        "--fail-over",
        "en|code=10%"
    ]
    .failure(3);
    let said = agent!["diff", base, slow, "--kind", "funtion"].failure(2);
    assert!(said.contains("function, syscall"), "{said}");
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
        text.starts_with("Cannot tell")
            && text.matches("Wall time").count() == 1
            && text.contains(line),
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

#[test]
fn a_gate_on_a_call_that_neither_side_makes_passes_unless_the_runs_cannot_show_that() {
    let sandbox = Sandbox::new();
    let call = "1.000000 getpid() = 1 <0.000001>\n";
    let whole = sandbox.write("whole", call);
    let filtered = sandbox.write(
        "filtered",
        format!("{call}2.000000 +++ exited with 0 +++\n"),
    );
    let without_durations = sandbox.write("counted", "1.000000 getpid() = 1\n");
    let without_calls = trace(&sandbox, 100);
    for (run, gate, status) in [
        (&whole, "fsync:calls=0%", 0),
        (&whole, "fsync=10%", 0),
        (&whole, "sched_yield:total=10%", 0),
        (&without_durations, "fsync:calls=0%", 0),
        (&without_durations, "fsync=10%", 1),
        (&whole, "fsink:calls=0%", 1),
        (&whole, "fsync:cals=0%", 1),
        (&filtered, "fsync:calls=0%", 1),
        (&without_calls, "fsync:calls=0%", 1),
    ] {
        let mut command = agent!["diff", &whole, run, "--fail-over", gate];
        let output = command.output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(status), "{gate}: {said}");
        assert_eq!(said.contains("Neither side calls"), status == 0, "{said}");
    }
}
