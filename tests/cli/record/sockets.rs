//! The names of sockets, and what each `poll`, `select` and `epoll_wait` concerned. The workload prints the answers.

use std::path::PathBuf;
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use super::lab::{Lab, wait_until};
use super::machine::compile;
use crate::agent;
use crate::support::Run;

static SOCKETS: LazyLock<PathBuf> = LazyLock::new(|| compile("sockets"));

const CALLS: &str = "connect,accept4,sendto,recvfrom,recvmsg,ppoll,pselect6,epoll_pwait";

fn labs() -> impl Iterator<Item = Lab> {
    Lab::one_of_each().filter(|lab| lab.backend != "procfs")
}

/// The calls of a trace, in the form in which the workload prints them.
fn recorded(lab: &Lab, trace: &str) -> Vec<String> {
    let events = agent!["events", lab.path(trace)].json();
    let mut lines = Vec::new();
    for event in events.as_array().unwrap() {
        let call = event["name"].as_str().unwrap();
        let values = ["file", "endpoint", "is_server", "descriptors"].map(|key| {
            match &event["fields"][key] {
                Value::Null => String::new(),
                Value::String(text) => text.clone(),
                number => number.to_string(),
            }
        });
        if CALLS.split(',').any(|known| known == call) {
            lines.push(format!("{call}|{}", values.join("|")));
        }
    }
    lines.push("end".to_owned());
    lines
}

#[test]
fn every_socket_is_named_and_every_wait_says_which_it_concerned() {
    for lab in labs() {
        lab.install(&SOCKETS);
        let expected = lab.record("--syscalls -- ./sockets").text();

        let expected: Vec<_> = expected.lines().collect();
        assert_eq!(recorded(&lab, "trace.twl"), expected, "{}", lab.backend);
    }
}

#[test]
fn sockets_and_epoll_sets_from_before_attaching_are_known() {
    for lab in labs() {
        lab.install(&SOCKETS);
        // Yama may let an ordinary user trace only descendants, so the workload's shell becomes the recorder.
        let script = "./sockets attach & until [ -e go ]; do sleep 0.01; done
            exec $RECORD --syscalls -p $! -- sh -c 'touch on; until [ -e off ]; do sleep 0.01; done'";
        let (mut running, pid) = lab.start(script);
        std::fs::write(lab.path("go"), "").unwrap();
        wait_until("the recording has begun", || lab.path("on").exists());
        kill(Pid::from_raw(pid), Signal::SIGUSR1).unwrap();
        let mut expected = vec![running.next_line().trim().to_owned()];
        while !matches!(expected.last().unwrap().as_str(), "end" | "") {
            expected.push(running.next_line().trim().to_owned());
        }
        std::fs::write(lab.path("off"), "").unwrap();
        assert_eq!(running.status(), Some(0));

        assert_eq!(recorded(&lab, "trace.twl"), expected, "{}", lab.backend);
    }
}
