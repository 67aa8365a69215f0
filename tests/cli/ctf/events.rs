//! `agent events`.

use std::process::Stdio;

use serde_json::json;

use super::{bare_trace, column};
use crate::agent;
use crate::support::{Run, Sandbox, fixture};

const SCRIPT: &str = "
    1000 app:open name=a,\"b fd=3
    1500 app:read fd=3 bytes=10
    4000001500 app:read fd=4 bytes=20
    5000000000 net:send name==1\x1b[2J";

#[test]
fn a_line_has_the_time_the_delta_and_the_fields_and_no_control_characters() {
    let sandbox = Sandbox::new();
    let expected = r#"0.000001000 +0.000000000 app:open name="a,\"b" fd=3
0.000001500 +0.000000500 app:read fd=3 bytes=10
4.000001500 +4.000000000 app:read fd=4 bytes=20
5.000000000 +0.999998500 net:send name="=1\u{1b}[2J"
"#;
    assert_eq!(
        agent!["events", bare_trace(&sandbox, SCRIPT)].text(),
        expected
    );
    assert!(
        agent!["events", sandbox.path("trace"), "--color=always"]
            .text()
            .contains("\x1b[1;35mapp:open\x1b[0m")
    );
}

#[test]
fn wall_time_is_in_the_local_zone() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);
    let lines = agent!["events", trace, "--clock-offset", "1700000000s"]
        .env("TZ", "EET-2")
        .text();
    assert!(
        lines.starts_with("2023-11-15 00:13:20.000001000 +0.000000000 app:open"),
        "{lines}"
    );
}

#[test]
fn filters_combine() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);
    let times = |filter: &str| column(agent!["events", trace].args(filter.split(' ')), "ts_ns");

    assert_eq!(times("--name app:*"), json!([1000, 1500, 4000001500u64]));
    assert_eq!(times("--name open,send"), json!([1000, 5000000000u64]));
    assert_eq!(times("--where fd=3"), json!([1000, 1500]));
    assert_eq!(
        times("--name read --where fd<=4 --where bytes>0xa"),
        json!([4000001500u64])
    );
    assert_eq!(
        times("--begin +500ns --end 4.0000015"),
        json!([1500, 4000001500u64])
    );
    assert_eq!(times("--name nothing"), json!([]));
    assert!(
        agent!["events", trace, "--where", "fd"]
            .failure(2)
            .contains("is no condition")
    );
}

#[test]
fn csv_picks_columns_and_keeps_text_as_text() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, SCRIPT);

    let picked = agent![
        "events",
        trace,
        "--format=csv",
        "--fields=name,fields.name,fd",
        "--name=open,send"
    ]
    .text();
    assert_eq!(
        picked,
        "name,fields.name,fd\napp:open,\"a,\"\"b\",3\nnet:send,'=1\x1b[2J,\n"
    );
    let whole = agent!["events", trace, "--format=csv", "--where=bytes=10"].text();
    assert_eq!(
        whole,
        "ts_ns,name,cpu,pid,tid,fields,context\n1500,app:read,,,,\"{\"\"fd\"\":3,\"\"bytes\"\":10}\",{}\n"
    );
}

#[test]
fn all_messages_adds_the_bounds_of_each_stream_and_packet() {
    let kinds = column(
        &mut agent!["events", fixture("ctf/lttng-ust"), "--all-messages"],
        "kind",
    );
    for bound in [
        "stream_beginning",
        "packet_beginning",
        "packet_end",
        "stream_end",
    ] {
        assert_eq!(
            kinds
                .as_array()
                .unwrap()
                .iter()
                .filter(|&kind| kind == bound)
                .count(),
            2,
            "{bound}"
        );
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let sandbox = Sandbox::new();
    let trace = bare_trace(&sandbox, &"1 tick\n".repeat(20_000));
    let mut child = agent!["events", trace]
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());

    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
