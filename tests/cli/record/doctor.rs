//! `agent doctor` says what the kernel says.

use serde_json::json;

use super::lab::Lab;
use crate::support::{Run, row};

#[test]
fn the_doctor_agrees_with_the_machine() {
    for lab in [Lab::new("procfs"), Lab::unprivileged("procfs")]
        .into_iter()
        .flatten()
    {
        let report =
            serde_json::from_str(&lab.shell("./agent doctor --format json").text()).unwrap();

        for ability in ["perf", "perf-user", "ptrace", "procfs", "bpf"] {
            let said = row(&report, json!({"name": ability}));
            let refusal = lab.refusal(ability);
            assert_eq!(
                said["available"],
                refusal.is_none(),
                "the machine's refusal is {refusal:?}, against {said}"
            );
            assert_eq!(said["reason"].is_string(), refusal.is_some(), "{said}");
        }
    }
}
