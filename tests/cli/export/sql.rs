//! `agent query`, and the tables as SQLite and Parquet files.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{AWKWARD, SLICES_NS, convert, fixtures};
use crate::agent;
use crate::support::{Run, Sandbox, assert_has, corpus, repository};

fn query(sql: &str) -> Command {
    let mut command = agent!["query", sql, "--arch", "x86_64"];
    command.args(fixtures());
    command
}

fn sqlite3(database: &Path, sql: &str) -> Value {
    serde_json::from_str(
        &Command::new("sqlite3")
            .arg("-json")
            .arg(database)
            .arg(sql)
            .text(),
    )
    .unwrap()
}

fn read(path: &str) -> String {
    std::fs::read_to_string(repository().join(path)).unwrap()
}

#[test]
fn the_manuals_questions_get_the_answers_that_the_fixtures_hold() {
    let first_rows = [
        json!({"name": "draw", "count": 2, "own_ns": 300_001 + 4_000_000}),
        json!({"dur_ns": 5_000_000, "frame": 2}),
        json!({"name": "ui", "waited_ns": 100_000 + 400_000, "longest_ns": 400_000}),
        json!({"state": "running", "total_ns": 1_000_000 + 500_000 + 2_000_000}),
        json!({"waker": "loader", "woken": "ui", "count": 1}),
        json!({"name": "read", "blocked_ns": 900_000}),
        json!({"name": "openat", "error": "ENOENT", "count": 1}),
        json!({"cpu": 0, "ms": 0, "busy_ns": 1_000_000}),
        json!({"name": "queue", "value": 9.0, "held_ns": 3_000_000}),
        json!({"caller": "draw", "weight": 2}),
    ];
    let manual = read("docs/sql.md");
    let questions: Vec<_> = manual
        .split("```sql\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap())
        .collect();

    assert_eq!(questions.len(), first_rows.len());
    for (sql, expected) in questions.into_iter().zip(first_rows) {
        assert_has(&query(sql).json()[0], &expected, sql);
    }
}

#[test]
fn the_manual_lists_every_column() {
    let manual = read("docs/sql.md");
    for table in tracewell::export::relational::TABLES {
        let columns: Vec<_> = table.columns.iter().map(|&(name, _)| name).collect();
        assert!(
            manual.contains(&format!("| `{}` | `{}` |", table.name, columns.join(" "))),
            "{}",
            table.name
        );
    }
}

#[test]
fn a_table_is_filled_however_a_statement_reaches_it() {
    for sql in [
        "select count(*) as n from SLICES",
        "create view long as select * from slices; -- a comment\nselect count(*) as n from long;",
        "create index by_name on slices (name); select count(name) as n from slices",
        "select count(*) as n from by_begin_time where type = 'task'",
        "select count(*) as n from slices join threads using (pid) where threads.tid = 10",
    ] {
        assert_eq!(query(sql).json(), json!([{"n": 7}]), "{sql}");
    }
}

#[test]
fn a_mistake_in_the_sql_is_named_before_any_file_is_read() {
    let message = agent!["query", "select duration from slices", "no-such-file"].failure(2);
    assert!(message.contains("no such column: duration"), "{message}");
}

#[test]
fn sqlite3_finds_our_totals_in_both_sets_of_tables() {
    let sandbox = Sandbox::new();
    let database = convert(&sandbox, &fixtures(), "trace.db");
    let seapis = "select count(*) as n, sum(json_extract(\"end\", '$.time') - begin_time) as ns from by_begin_time where type = 'task'";

    for sql in [
        "select count(*) as n, sum(dur_ns) as ns from slices",
        seapis,
    ] {
        assert_eq!(sqlite3(&database, sql), json!([{"n": 7, "ns": SLICES_NS}]));
    }
    assert_eq!(
        sqlite3(&database, "select name from slices where dur_ns = 700000"),
        json!([{"name": AWKWARD}])
    );
    let switch = "select time, json_extract(prev, '$.name') as name from context_switch where json_extract(prev, '$.state') = 'D'";
    assert_eq!(
        sqlite3(&database, switch),
        json!([{"time": 1_002_800_000, "name": "loader"}])
    );
}

#[test]
#[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
fn queries_of_seapis_database_give_the_same_rows_on_ours() {
    let folder = corpus("upstream/sea");
    let sandbox = Sandbox::new();
    let ours = convert(&sandbox, &[folder.join("recording")], "trace.db");
    let theirs = folder.join("expected/trace.db");

    for sql in [
        "select \"begin\"->>'str' s, \"begin\"->>'domain' d, \"begin\"->>'tid' t, \"begin\"->>'type' k, begin_time, \
         \"end\"->>'time' e, \"begin\"->>'$.args.file' f from by_begin_time where type = 'task'",
        "select begin_time, \"end\"->>'time' e from by_begin_time where type = 'frame'",
        "select data->>'str' kind, head->>'str' h, tail->>'str' t from relation",
        "select distinct data->>'data' d from meta where data->>'str' = '__process__' and d is not null",
    ] {
        assert_eq!(sqlite3(&ours, sql), sqlite3(&theirs, sql), "{sql}");
    }
}

#[test]
#[cfg_attr(
    not(has_python_tools),
    ignore = "needs DuckDB, from `tests/run install`"
)]
fn duckdb_finds_the_build_that_regressed_in_a_folder_of_exports() {
    let python = Path::new(env!("TEST_PYTHON_TOOLS")).join("bin/python3");
    let sandbox = Sandbox::new();
    let app = read("tests/fixtures/export/app.json");
    for (build, load_us) in [("98", 2000), ("99", 2010), ("100", 2400), ("101", 2390)] {
        let input = sandbox.write(
            "app.json",
            app.replace("\"dur\": 2000", &format!("\"dur\": {load_us}")),
        );
        let out = sandbox.path(&format!("runs/{build}"));
        agent![
            "convert",
            input,
            fixtures()[1],
            "--to",
            "parquet",
            "--trace-id",
            build,
            "-o",
            out
        ]
        .text();
    }
    let duckdb = |sql: &str| -> Value {
        let script =
            "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
        let rows = Command::new(&python)
            .args(["-c", script, sql])
            .current_dir(sandbox.path(""))
            .text();
        serde_json::from_str(&rows).unwrap()
    };

    assert_eq!(
        duckdb(&read("examples/regressions.sql")),
        json!([["100", "load", 2_010_000, 2_400_000]])
    );
    let totals =
        "select count(*), sum(dur_ns), count(parent_id), min(name) from 'runs/98/slices.parquet'";
    assert_eq!(duckdb(totals), json!([[7, SLICES_NS, 2, AWKWARD]]));
    assert_eq!(
        duckdb("select count(*), sum(value) from 'runs/*/counters.parquet'"),
        json!([[12, 42.0]])
    );
}
