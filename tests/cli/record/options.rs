//! Paths, stacks, events, attaching, and the flight recorder.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::lab::{Lab, MS, assert_between, int, reported, wait_until};
use super::machine::Theft;
use crate::agent;
use crate::support::{Run, assert_has, row};

fn fields_of(lab: &Lab, call: &str) -> Vec<Value> {
    lab.rows("events")
        .into_iter()
        .filter(|event| event["name"] == call)
        .map(|event| event["fields"].clone())
        .collect()
}

fn labs_with_calls() -> impl Iterator<Item = Lab> {
    Lab::one_of_each().filter(|lab| lab.backend != "procfs")
}

#[test]
fn a_path_from_a_linked_folder_names_the_file_that_was_opened() {
    for lab in ["perf", "ptrace"].into_iter().filter_map(Lab::new) {
        lab.shell("mkdir -p far/real; ln -s far/real link; echo right > far/x; echo wrong > x")
            .text();
        assert_eq!(
            lab.record("--syscalls -- sh -c 'cd link; cat ../x'").text(),
            "right\n"
        );

        let files = agent!["syscalls", "--by", "file", lab.path("trace.twl")].json();
        let names = files
            .as_array()
            .unwrap()
            .iter()
            .map(|file| file["name"].as_str().unwrap());
        let contents: Vec<_> = names
            .filter(|name| name.ends_with("/x"))
            .map(|name| std::fs::read_to_string(name).unwrap())
            .collect();
        assert_eq!(contents, ["right\n"], "{}", lab.backend);
    }
}

#[test]
fn calls_name_their_files() {
    for lab in labs_with_calls() {
        lab.record("--syscalls -- ./workload files").text();

        let data = lab.path("data.bin").canonicalize().unwrap();
        let opens = Value::from(fields_of(&lab, "openat"));
        let writes = fields_of(&lab, "write");
        row(&opens, json!({"path": data}));
        row(&opens, json!({"path": "/no/such/file", "error": "ENOENT"}));
        assert!(
            writes[..3]
                .iter()
                .all(|write| write["file"] == json!(data) && write["result"] == 1000),
            "{writes:?}"
        );
        assert!(writes[3]["file"].as_str().unwrap().starts_with("pipe"));
        assert_eq!(
            fields_of(&lab, "read").last().unwrap()["file"],
            writes[3]["file"]
        );
        assert!(
            fields_of(&lab, "execve")[0]["path"]
                .as_str()
                .unwrap()
                .ends_with("/workload")
        );
    }
}

#[test]
fn ptrace_counts_every_call() {
    let Some(lab) = Lab::unprivileged("ptrace") else {
        return;
    };
    lab.record("--syscalls -- ./workload children 20").text();

    assert_eq!(
        [lab.calls("execve"), lab.calls("clone"), lab.calls("wait4")],
        [21, 20, 20]
    );
}

#[test]
fn only_the_chosen_calls_are_kept_and_they_still_name_their_files() {
    for lab in labs_with_calls() {
        lab.record("--syscalls=fsync,write -- ./workload files")
            .text();

        assert_eq!(
            (
                lab.rows("syscalls").len(),
                lab.calls("write"),
                lab.calls("fsync")
            ),
            (2, 4, 1),
            "{}",
            lab.backend
        );
        assert!(
            fields_of(&lab, "fsync")[0]["file"]
                .as_str()
                .unwrap()
                .ends_with("/data.bin")
        );
    }
    assert!(
        agent!["record", "--syscalls=fsynk", "--", "true"]
            .failure(2)
            .contains("no system call \"fsynk\"")
    );
}

#[test]
fn samples_split_75_to_25_with_full_stacks_and_no_frame_pointers() {
    for lab in Lab::one_of_each().filter(|lab| lab.backend.starts_with("perf")) {
        let theft = Theft::watch();
        let truth = lab.record("-- ./workload split").text();
        let stolen_ns = theft.most_ns();

        let stacks = lab.table("stacks");
        let samples = |name: &str| int(&row(&stacks, json!({"name": name}))["total_samples"]);
        let samples_in = |ns: i64| ns * 249 / (1000 * MS);
        for function in ["three_quarters", "one_quarter"] {
            // A sample can fall on either side of each end of the function, and `perf-user` has none in the kernel.
            let running_ns = reported(&truth, &format!("{function}_ns"));
            let least = samples_in(running_ns * 90 / 100) - 2;
            let most = samples_in(running_ns * 103 / 100 + stolen_ns) + 2;
            assert_between(
                samples(function),
                least,
                most,
                format!("{} gave {stacks} for {truth}", lab.backend),
            );
        }
        let weight = int(&row(&stacks, json!({"name": "split"}))["total_weight"]);
        assert_eq!(weight, samples("split") * (1000 * MS / 249));
        let both = samples("three_quarters") + samples("one_quarter");
        assert!(
            samples("split") >= both && samples("__libc_start_main") >= both,
            "{stacks}"
        );
    }
}

#[test]
fn a_wait_is_weighed_by_its_length_at_the_stack_where_it_began() {
    let Some(lab) = Lab::new("perf") else { return };
    let theft = Theft::watch();
    let waited_ns = reported(
        &lab.record("--off-cpu -F 0 -- ./workload split").text(),
        "waited_ns",
    );

    let stacks = agent!["stacks", lab.path("trace.twl"), "--of", "off-cpu"].json();
    let found_ns = int(&row(&stacks, json!({"name": "doze"}))["total_ns"]);
    assert_between(found_ns, 100 * MS - theft.most_ns(), waited_ns, &stacks);
}

#[test]
fn sampled_functions_have_the_place_where_they_begin() {
    let source = "#include <time.h>
        static inline __attribute__((always_inline)) void inlined(void) { for (volatile int i = 0; i < 1000000; i++); }
        __attribute__((noinline)) void holder(void) { while (clock() < CLOCKS_PER_SEC / 5) inlined(); }
        int main(void) { holder(); return 0; }";
    for lab in Lab::one_of_each().filter(|lab| lab.backend.starts_with("perf")) {
        std::fs::write(lab.path("spin.c"), source).unwrap();
        lab.shell("cc -O1 -g -o spin spin.c && $RECORD -- ./spin")
            .text();

        let stacks = lab.table("stacks");
        for (name, line) in [("inlined", 2), ("holder", 3)] {
            let function = row(&stacks, json!({"name": name}));
            assert!(function["file"].as_str().unwrap().ends_with("/spin.c"));
            assert_eq!(function["line"], line);
        }
    }
}

#[test]
fn events_become_columns_and_tracks() {
    for lab in Lab::one_of_each().filter(|lab| lab.backend.starts_with("perf")) {
        lab.record("-e page-faults:u -- ./workload faults").text();

        let tasks = lab.table("tasks");
        let [parent, child] = ["parent", "child"]
            .map(|name| int(&row(&tasks, json!({"name": name}))["page-faults:u"]));
        assert!(
            (5000..5200).contains(&parent) && (10_000..10_100).contains(&child),
            "{parent} {child}"
        );
        assert_eq!(
            row(&lab.table("counters"), json!({"name": "page-faults:u"}))["last"].as_f64(),
            Some((parent + child) as f64)
        );
    }
}

#[test]
fn a_tracepoint_becomes_events_with_its_fields() {
    let Some(lab) = Lab::new("perf") else { return };
    lab.record("-e task:task_rename -- ./workload threads 3")
        .text();

    let renames = fields_of(&lab, "task:task_rename");
    assert_eq!(
        renames
            .iter()
            .filter(|rename| rename["newcomm"] == "member")
            .count(),
        3
    );
}

#[test]
fn attaching_sees_what_was_there_and_leaves_it_running() {
    for lab in Lab::one_of_each() {
        let (_server, pid) = lab.start("exec ./workload server");
        let calls = if lab.backend == "procfs" {
            ""
        } else {
            "--syscalls"
        };
        lab.record(&format!("-p {pid} {calls} --duration 1s"))
            .text();

        let tasks = lab.rows("tasks");
        assert_eq!(tasks.len(), 200, "{}", lab.backend);
        assert_eq!(
            tasks
                .iter()
                .filter(|task| task["name"] == "member" && task["cmdline"] == "./workload server")
                .count(),
            199
        );
        if lab.backend != "procfs" {
            assert!(
                fields_of(&lab, "write")[0]["file"]
                    .as_str()
                    .unwrap()
                    .ends_with("/server.log")
            );
        }
        if lab.backend.starts_with("perf") {
            row(&lab.table("stacks"), json!({"name": "serve_request"}));
        }
        if lab.backend == "perf" {
            let idle = tasks
                .iter()
                .filter(|task| task["running_ns"] == 0 && int(&task["sleeping_ns"]) >= 1000 * MS);
            assert!(idle.count() >= 100, "{tasks:?}");
        }
        assert!(
            fs::read_to_string(format!("/proc/{pid}/status"))
                .unwrap()
                .contains("TracerPid:\t0\n")
        );
        let served = || lab.path("server.log").metadata().unwrap().len();
        let before = served();
        wait_until("the server goes on", || served() > before);
    }
}

#[test]
fn attaching_finds_symbols_through_the_servers_own_root() {
    let Some(lab) = Lab::new("perf") else { return };
    let (_server, pid) = lab
        .start("mkdir own; exec unshare -m sh -c 'mount -t tmpfs none own; cp workload own; exec own/workload server'");
    lab.record(&format!("-p {pid} --duration 0.5s")).text();

    assert!(!lab.path("own/workload").exists());
    row(&lab.table("stacks"), json!({"name": "serve_request"}));
}

#[test]
fn a_duration_ends_the_recording_and_the_command() {
    let Some(lab) = Lab::unprivileged("procfs") else {
        return;
    };
    let pid = reported(
        &lab.record("--duration 200ms -- ./workload ticks").text(),
        "pid",
    );

    let info = lab.table("info");
    assert!(int(&info["end_ns"]) - int(&info["start_ns"]) >= 200 * MS);
    assert!(!fs::exists(format!("/proc/{pid}")).unwrap() && !lab.path("done").exists());
}

#[test]
fn the_flight_recorder_keeps_the_last_window_and_saves_snapshots() {
    let Some(lab) = Lab::new("perf") else { return };
    let (mut recorder, _) = lab.start(
        "exec $RECORD --last 300ms -- sh -c './workload exit 5; sleep 2; exec ./workload ticks'",
    );
    recorder.signal(Signal::SIGUSR2);
    wait_until("a snapshot", || lab.path("trace.1.twl").exists());
    std::thread::sleep(std::time::Duration::from_millis(100));
    fs::write(lab.path("stop"), "").unwrap();
    assert_eq!(recorder.status(), Some(0));

    for file in ["trace.1.twl", "trace.twl"] {
        let tasks = agent!["tasks", lab.path(file)].json();
        let info = agent!["info", lab.path(file)].json();
        assert!(
            !tasks.to_string().contains(r#""./workload exit 5""#),
            "{tasks}"
        );
        assert!(
            int(&info["end_ns"]) - int(&info["start_ns"]) >= 280 * MS,
            "{info}"
        );
        assert_has(&info, &json!({"lost": 0, "warnings": []}), file);
    }
    row(
        &lab.table("tasks"),
        json!({"cmdline": "./workload ticks", "exit_status": 0}),
    );
    assert!(lab.calls("getppid") > 0);
}

#[test]
fn the_flight_recorder_keeps_a_call_that_began_before_its_window() {
    let Some(lab) = Lab::new("perf") else { return };
    let (mut recorder, _) = lab.start("mkfifo go; exec $RECORD --last 200ms -- ./workload stuck");
    std::thread::sleep(std::time::Duration::from_millis(1000));
    fs::write(lab.path("go"), "x").unwrap();
    assert_eq!(recorder.status(), Some(0));

    assert_eq!(fields_of(&lab, "read").last().unwrap()["result"], 1);
}

#[test]
fn a_zombie_child_does_not_keep_ptrace_from_attaching() {
    let Some(lab) = Lab::unprivileged("ptrace") else {
        return;
    };
    let (_parent, pid) = lab.start("mkfifo go; exec ./workload stuck");
    lab.record(&format!("-p {pid} --syscalls --duration 100ms"))
        .text();

    row(
        &lab.table("tasks"),
        json!({"pid": pid, "cmdline": "./workload stuck"}),
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn ptrace_finds_a_chosen_call_of_a_32_bit_program_and_its_path() {
    let Some(lab) = Lab::unprivileged("ptrace") else {
        return;
    };
    let mut cc = std::process::Command::new("cc");
    cc.args(["-m32", "-nostdlib", "-static", "-fno-pic", "-o"])
        .arg(lab.path("open32"));
    cc.arg(crate::support::repository().join("tests/workloads/open32.c"))
        .text();
    if !lab.shell("./open32").status().unwrap().success() {
        return super::machine::skip("this kernel runs no 32-bit programs");
    }
    lab.record("--syscalls=open -- ./open32").text();

    assert_has(
        &fields_of(&lab, "open")[0],
        &json!({"path": "/no/such/file", "error": "ENOENT"}),
        "open",
    );
}
