//! What every analysis gets from its declaration: a command, help, and an SQL table.

use std::path::PathBuf;

use serde_json::json;
use tracewell::analysis::ALL;
use tracewell::export::relational::answers::table_name;

use crate::agent;
use crate::support::{Run, Sandbox, fixture};

/// CPU 0 loses 7 events between its events at 1 s and at 3 s. The events `tx` and `rx` are those that `latency` pairs.
const LOSSY: &str = "\
# tracer: nop
 app-50 [000] d..2 1.000000: tx: block=1 samples=8
CPU:0 [LOST 7 EVENTS]
 app-50 [000] d..2 3.000000: rx: block=1 samples=8
 app-50 [000] d..2 4.000000: tick: n=1
";

/// Between them, these have slices, counters, switches, wakeups, system calls, samples and a loss.
fn traces(sandbox: &Sandbox) -> [PathBuf; 3] {
    [
        fixture("export/app.json"),
        fixture("export/kernel.txt"),
        sandbox.write("lossy.txt", LOSSY),
    ]
}

#[test]
fn every_analysis_is_a_command_and_an_sql_table_with_the_same_rows() {
    let sandbox = Sandbox::new();
    let twl = sandbox.path("all.twl");
    agent!["convert", "--arch", "x86_64", "-o", twl]
        .args(traces(&sandbox))
        .text();

    let mut without_rows = Vec::new();
    for analysis in ALL {
        let sql = format!("select * from {}", table_name(analysis));
        let from_command = agent![analysis.name, twl].json();
        assert_eq!(agent!["query", sql, twl].json(), from_command, "{sql}");
        if from_command == json!([]) {
            without_rows.push(analysis.name);
        }
    }
    for name in [
        "tasks", "syscalls", "slices", "counters", "sched", "latency", "losses",
    ] {
        assert!(!without_rows.contains(&name), "{name}");
    }
}

#[test]
fn every_analysis_shows_its_own_examples_and_settings_in_its_help() {
    let tables = agent!["query", "--help"].text();
    for analysis in ALL {
        let name = analysis.name;
        let help = agent![name, "--help"].text();

        assert!(
            !analysis.title.is_empty() && !analysis.examples.is_empty(),
            "{name}"
        );
        for example in analysis.examples {
            assert!(help.contains(&format!("agent {name} {example}")), "{help}");
        }
        for setting in analysis.options {
            assert!(help.contains(&format!("--{}", setting.name)), "{help}");
        }
        assert!(
            tables.contains(&format!("\n  {} ", table_name(analysis))),
            "{name}"
        );
    }
}

#[test]
fn losses_lists_each_loss_that_touches_the_range() {
    let sandbox = Sandbox::new();
    let lossy = sandbox.write("lossy.txt", LOSSY);

    let loss = json!({
        "start_ns": 1_000_000_000, "end_ns": 3_000_000_000_i64, "dur_ns": 2_000_000_000, "cpu": 0, "events": 7, "packets": null
    });
    assert_eq!(agent!["losses", lossy].json(), json!([loss]));
    assert_eq!(agent!["losses", lossy, "--begin", "3.5"].json(), json!([]));
}

#[test]
fn an_analysis_runs_only_for_a_statement_that_reads_its_table() {
    let sandbox = Sandbox::new();
    let lossy = sandbox.write("lossy.txt", LOSSY);

    // `systime` fails on this trace, which has no system calls.
    let message = agent!["query", "select * from systime", lossy].failure(1);
    assert!(message.contains("no system calls"), "{message}");
    for sql in [
        "select 7 as n from (select 1 as systime)",
        "create table systime (n); insert into systime values (7); select n from systime",
        "with losses as (select 7 as n) select n from losses",
        "create view lost as select events as n from LOSSES; select n from lost",
        "create index by_cpu on losses (cpu); select events * count as n from losses, latency",
    ] {
        assert_eq!(
            agent!["query", sql, lossy].json(),
            json!([{"n": 7}]),
            "{sql}"
        );
    }
}
