//! Programs that hold much and fork often are recorded in little memory.

use std::process::Command;

use serde_json::json;

use super::lab::Lab;
use crate::agent;
use crate::memory::within_megabytes;
use crate::support::{Run, repository, row};

const FORKS: u32 = 3000;

fn record_crowd(lab: &Lab, flags: &str, arguments: &str) {
    let source = repository().join("tests/workloads/crowd.c");
    Command::new("cc")
        .args(["-O2", "-pthread", "-o"])
        .arg(lab.path("crowd"))
        .arg(source)
        .text();
    lab.shell(&format!(
        "{} $RECORD {flags} -- ./crowd {arguments} {FORKS}",
        within_megabytes(200)
    ))
    .text();
}

#[test]
fn helpers_share_the_descriptors_of_their_server_and_change_only_their_own() {
    for lab in Lab::new("perf")
        .into_iter()
        .chain(Lab::unprivileged("ptrace"))
    {
        record_crowd(
            &lab,
            "-F 0 --syscalls=openat,dup2,write",
            "descriptors 4000",
        );

        let files = agent!["syscalls", "--by", "file", lab.path("trace.twl")].json();
        assert_eq!(
            row(&files, json!({"name": "/dev/zero"}))["written_bytes"],
            2 * FORKS,
            "{}",
            lab.backend
        );
        assert_eq!(
            row(&files, json!({"name": "/dev/null"}))["written_bytes"],
            FORKS + 3,
            "{}",
            lab.backend
        );
    }
}

#[test]
fn helpers_share_the_mappings_of_their_server() {
    for lab in Lab::new("perf")
        .into_iter()
        .chain(Lab::unprivileged("perf-user"))
    {
        record_crowd(&lab, "", "mappings 1500");

        assert_eq!(lab.table("info")["processes"], FORKS + 1, "{}", lab.backend);
    }
}
