//! The real recordings of tests/fixtures/kernel/record-loopback.sh. In each, a client and a server wake each other five times.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::agent;
use crate::support::{Run, Sandbox, fixture};

/// How often the client woke the server, and how often the server woke the client.
pub fn trades(file: &Path) -> Value {
    let count = |waker: &str, woken: &str| {
        format!(
            "(select count(*) from wakeups join threads a on a.id = waker_id join threads b on b.id = thread_id \
             where a.name = '{waker}' and b.name = '{woken}')"
        )
    };
    let sql = format!(
        "select {} as requests, {} as answers",
        count("client", "server"),
        count("server", "client")
    );
    agent!["query", sql, file].json()[0].clone()
}

#[test]
fn a_wakeup_over_loopback_is_the_senders_in_every_kind_of_file() {
    // In the recordings of UDP, the client was also waiting when the server exited.
    for (name, answers) in [
        ("loopback.dat", 5),
        ("loopback.txt", 5),
        ("loopback-udp.data", 6),
        ("loopback-udp.txt", 6),
    ] {
        let file = fixture(&format!("kernel/{name}.zst"));
        assert_eq!(
            trades(&file),
            json!({"requests": 5, "answers": answers}),
            "{name}"
        );
    }
}

#[test]
fn a_wakeup_over_loopback_is_inferred_from_fewer_events_and_a_note_says_so() {
    let mut zstd = Command::new("zstd");
    let whole = zstd
        .arg("-dc")
        .arg(fixture("kernel/loopback.txt.zst"))
        .text();
    let sandbox = Sandbox::new();
    for (left_out, requests, answers) in [
        (&["netif_"][..], 5, 5),
        (&["netif_", "softirq_raise"], 5, 5),
        (&["netif_", "irq_"], 5, 5),
        // The first request and its answer only show that the two take turns.
        (&["netif_", "irq_", "sys_e"], 4, 4),
    ] {
        let is_kept = |line: &&str| !left_out.iter().any(|event| line.contains(event));
        let kept: String = whole.split_inclusive('\n').filter(is_kept).collect();
        let file = sandbox.write("fewer.txt", kept);
        let expected = json!({"requests": requests, "answers": answers});
        assert_eq!(trades(&file), expected, "{left_out:?}");
        assert!(agent!["info", file].text().contains("it is inferred"));
    }
}
