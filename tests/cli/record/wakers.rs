//! Who woke a task over the loopback device, what its futexes are called, and what recording its calls costs.

use serde_json::{Value, json};

use super::lab::{Lab, int};
use super::machine::compile;
use crate::agent;
use crate::kernel_loopback::trades;
use crate::support::Run;

#[test]
fn a_wakeup_over_loopback_is_the_senders() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.install(&compile("loopback"));
    for arguments in [
        "-- ./loopback tcp",
        "-- ./loopback udp",
        "--syscalls=none -- ./loopback tcp",
    ] {
        lab.record(&format!("{arguments} 5 10")).output().unwrap();
        let found = trades(&lab.path("trace.twl"));
        // The server's exit may wake the client once more, and so may the kernel's locks.
        assert!(
            int(&found["requests"]) >= 5 && int(&found["answers"]) >= 5,
            "{arguments}: {found}"
        );
    }
}

#[test]
fn a_futex_in_static_memory_has_its_symbol() {
    let program = compile("static_locks");
    for lab in Lab::new("perf")
        .into_iter()
        .chain(Lab::unprivileged("perf-user"))
    {
        lab.install(&program);
        let addresses = lab
            .record("--syscalls -F 0 -- ./static_locks")
            .output()
            .unwrap()
            .stdout;
        let addresses = String::from_utf8(addresses).unwrap();

        let argument =
            |key| format!("(select value from args where id = call.id and key = '{key}') as {key}");
        let sql = format!(
            "select {} from syscalls call where name = 'futex' order by ts_ns",
            ["address", "op", "symbol"].map(argument).join(", ")
        );
        let symbols = [
            Some("state+0x10000"),
            Some("cache_lock"),
            Some("_IO_2_1_stdin_"),
            None,
        ];
        let wait = |(address, symbol)| json!({"address": address, "op": "FUTEX_WAIT_PRIVATE", "symbol": symbol});
        let expected: Value = addresses.lines().zip(symbols).map(wait).collect();
        assert_eq!(addresses.lines().count(), symbols.len());
        assert_eq!(agent!["query", sql, lab.path("trace.twl")].json(), expected);
    }
}

#[test]
fn a_recording_of_calls_says_what_they_cost() {
    for lab in Lab::one_of_each().filter(|lab| lab.backend != "procfs") {
        for (calls, has_cost) in [("all", true), ("none", false)] {
            lab.record(&format!("--syscalls={calls} -- true"))
                .output()
                .unwrap();
            let info = agent!["info", lab.path("trace.twl")].text();
            assert_eq!(info.contains(" call_cost_ns"), has_cost, "{info}");
        }
    }
}
