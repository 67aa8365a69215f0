//! What every command that reads traces promises: inputs, ranges, output formats and exit statuses.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;

use crate::agent;
use crate::support::{Run, Sandbox, assert_has, entries, row};

/// `frame` lasts from 1 s to 5 s after 2026 began, and `draw` from 2 s to 3 s.
const TRACE: &str = r#"[
{"name":"frame","ph":"X","pid":1,"tid":2,"ts":1767225601000000,"dur":4000000},
{"name":"draw","ph":"X","pid":1,"tid":2,"ts":1767225602000000,"dur":1000000,"args":{"tile":7}}
]"#;

fn sandbox_with_trace() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    let path = sandbox.write("app/trace.json", TRACE);
    (sandbox, path)
}

#[test]
fn csv_has_integer_nanoseconds_and_the_table_has_units() {
    let (_sandbox, trace) = sandbox_with_trace();

    let csv = agent!["slices", trace, "--format", "csv"].text();
    assert!(csv.starts_with("name,count,total_ns,self_ns,min_ns,p50_ns,p99_ns,max_ns"));
    assert!(csv.contains("\nframe,1,4000000000,3000000000,"));
    assert!(
        agent!["slices", trace, "--format", "csv", "--no-header"]
            .text()
            .starts_with("frame,")
    );
    assert!(
        agent!["slices", trace]
            .text()
            .contains("frame      1  4.00 s  3.00 s")
    );
    assert_has(
        &agent!["tasks", trace].json()[0],
        &json!({"pid": 1, "tid": 2, "running_ns": null, "syscalls": null}),
        "tasks",
    );
}

#[test]
fn a_range_is_seconds_an_offset_or_a_date_and_clips_at_its_edges() {
    let (sandbox, trace) = sandbox_with_trace();
    let expected = json!({"total_ns": 1_500_000_001, "self_ns": 1_000_000_001});

    for [begin, end] in [
        ["1767225602.5", "1767225604.000000001"],
        ["+1.5s", "+3000000001ns"],
        ["2026-01-01T00:00:02.5Z", "2026-01-01 01:00:04.000000001"],
    ] {
        let slices = agent!["slices", trace, "--begin", begin, "--end", end]
            .env("TZ", "CET-1")
            .json();
        assert_has(row(&slices, json!({"name": "frame"})), &expected, begin);
    }
    let cut = sandbox.path("cut.twl");
    agent![
        "convert",
        trace,
        "-o",
        cut,
        "--begin",
        "+1.5s",
        "--end",
        "+3000000001ns"
    ]
    .text();
    assert_has(
        row(&agent!["slices", cut].json(), json!({"name": "frame"})),
        &expected,
        "converted",
    );
}

#[test]
fn compressed_archived_and_piped_copies_read_as_the_file_does() {
    let (sandbox, trace) = sandbox_with_trace();
    let pack = "gzip -k app/trace.json && mv app/*.gz . && zstd -q app/trace.json -o trace.zst && xz -c app/trace.json > trace.xz \
                && tar czf app.tgz app && zip -qr app.zip app";
    assert!(
        Command::new("sh")
            .args(["-c", pack])
            .current_dir(sandbox.path(""))
            .status()
            .unwrap()
            .success()
    );
    let expected = agent!["slices", trace].json();

    let copies = entries(&sandbox.path(""));
    assert_eq!(copies.len(), 6);
    for copy in copies {
        assert_eq!(agent!["slices", copy].json(), expected, "{copy:?}");
    }
    assert_eq!(
        agent!["slices", "-"]
            .stdin(std::fs::File::open(sandbox.path("trace.zst")).unwrap())
            .json(),
        expected
    );
}

#[test]
fn the_same_trace_named_twice_counts_twice_and_an_offset_moves_one_file() {
    let (sandbox, trace) = sandbox_with_trace();
    let later = sandbox.write("later.json", TRACE);

    assert_has(
        &agent!["info", trace, trace].json(),
        &json!({"slices": 4, "threads": 1, "events": 4}),
        "twice",
    );
    let unlinked = agent!["info", trace, later].text();
    assert_eq!(
        unlinked.matches("assumed to be on theirs").count(),
        1,
        "{unlinked}"
    );
    let shifted = agent!["info", trace, later, "--clock-offset", "later.json=1.5s"].json();
    assert_has(
        &shifted,
        &json!({"start_ns": 1_767_225_601_000_000_000i64, "end_ns": 1_767_225_606_500_000_000i64}),
        "shifted",
    );
}

#[test]
fn events_of_a_file_and_of_its_conversion_carry_their_arguments() {
    let (sandbox, trace) = sandbox_with_trace();
    agent!["convert", trace, "-o", sandbox.path("copy.twl")].text();

    for path in [trace, sandbox.path("copy.twl")] {
        let events = agent!["events", path].json();
        let expected = json!({"ts_ns": 1_767_225_602_000_000_000i64, "name": "draw", "pid": 1, "tid": 2, "fields": {"tile": 7}});
        assert_has(&events[1], &expected, &path);
        assert_eq!(events[1]["context"]["dur_ns"], 1_000_000_000);
    }
}

#[test]
fn bad_input_is_status_1_with_its_name_and_wrong_usage_is_status_2() {
    let (sandbox, trace) = sandbox_with_trace();

    assert!(
        agent!["info", sandbox.path("missing.json")]
            .failure(1)
            .contains("missing.json: could not open")
    );
    assert!(
        agent!["info", sandbox.write("empty.json", "")]
            .failure(1)
            .contains("empty.json: the file is empty")
    );
    assert!(
        agent!["info", sandbox.write("notes/todo.txt", "milk")]
            .failure(1)
            .contains("todo.txt: not in a format")
    );
    assert!(
        agent!["info", sandbox.path("notes")]
            .failure(1)
            .contains("notes: holds no trace")
    );
    assert!(
        agent!["info", sandbox.write("go.out", "go 1.22 trace\0\0\0")]
            .failure(1)
            .contains("go tool trace")
    );
    agent!["info", trace, "--begin", "soon"].failure(2);
    agent!["info", trace, "--begin", "+2s", "--end", "+1s"].failure(2);
    agent!["convert", trace, "-o", sandbox.path("out.unknown")].failure(2);
}

#[test]
fn strict_makes_a_warning_an_error_and_the_old_output_survives() {
    let sandbox = Sandbox::new();
    let cut = sandbox.write("cut.json", &TRACE[..TRACE.len() - 20]);
    let output = sandbox.write("out.csv", "old");

    assert_eq!(agent!["info", cut].json()["slices"], 1);
    for command in ["slices", "events"] {
        assert!(
            agent![command, cut, "--strict", "-o", output]
                .failure(1)
                .contains("cut.json: the file is cut")
        );
    }
    assert_eq!(
        (
            std::fs::read_to_string(output).unwrap().as_str(),
            entries(&sandbox.path("")).len()
        ),
        ("old", 2)
    );
}

#[test]
fn text_from_a_trace_cannot_steer_a_terminal_or_a_spreadsheet() {
    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.json", TRACE.replace("draw", r"=\u001b[2J\u009b"));

    for command in ["slices", "events"] {
        assert!(
            !agent![command, trace].text().contains(['\x1b', '\u{9b}']),
            "{command}"
        );
        assert!(
            agent![command, trace, "--format", "csv"]
                .text()
                .contains("'="),
            "{command}"
        );
    }
}

#[cfg(unix)]
#[test]
fn no_format_gives_a_terminal_the_control_characters_of_a_trace() {
    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.json", TRACE.replace("draw", r"odd\u001b[2J\u009b"));

    for line in [
        "slices --format csv",
        "slices --format json",
        "events --format csv",
        "convert --to folded -o -",
    ] {
        let words: Vec<_> = line
            .split(' ')
            .map(AsRef::as_ref)
            .chain([trace.as_os_str()])
            .collect();
        let shown = crate::support::agent_on_terminal(&words)
            .env("NO_COLOR", "1")
            .text();
        assert!(
            shown.contains("odd") && !shown.contains(['\x1b', '\u{9b}']),
            "{line}: {shown:?}"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_folder_may_hold_more_large_files_than_the_soft_limit_lets_a_process_open() {
    let sandbox = Sandbox::new();
    for number in 0..30 {
        _ = sandbox.write(
            &format!("in/{number}"),
            "main;f 1\n".to_owned() + &" ".repeat(1 << 16) + "\n",
        );
    }
    let mut shell = std::process::Command::new("sh");
    shell
        .args([
            "-c",
            r#"ulimit -Sn 20; exec "$0" "$@""#,
            crate::support::AGENT,
            "info",
        ])
        .arg(sandbox.path("in"));

    assert_eq!(shell.json()["samples"], 30);
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let mut command = agent!["slices", "-", "--format", "json"];
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    child
        .stdin
        .take()
        .unwrap()
        .write_all(TRACE.as_bytes())
        .unwrap();

    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr.len()), (Some(0), 0));
}
