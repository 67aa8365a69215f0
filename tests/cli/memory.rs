//! Memory follows the size of a trace, and not the product of two of its counts.
//!
//! Each test runs under a limit that is several times what it needs, and a fraction of what a copy for each task takes.

use std::fmt::Write;
use std::process::Command;

use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::Pid;
use serde_json::json;
use tracewell::import::journal::{Entries, MAGIC, Moment, Record, Setup};

use crate::agent;
use crate::support::{AGENT, Run, Sandbox, assert_has, row};

/// A shell command that limits the memory of what follows it, and gives it one CPU. Each further CPU would bring a
/// thread, whose stack counts against the limit.
pub fn within_megabytes(megabytes: u32) -> String {
    let allowed = sched_getaffinity(Pid::this()).unwrap();
    let cpu = (0..CpuSet::count())
        .rfind(|&cpu| allowed.is_set(cpu).unwrap())
        .unwrap();
    format!(
        "ulimit -c 0; ulimit -d {}; exec taskset --cpu-list {cpu}",
        megabytes * 1000
    )
}

fn agent_within_megabytes(megabytes: u32) -> Command {
    let mut shell = Command::new("sh");
    shell.args([
        "-c",
        &format!(r#"{} "$0" "$@""#, within_megabytes(megabytes)),
        AGENT,
    ]);
    shell
}

#[test]
fn children_in_an_strace_log_share_the_descriptors_that_they_inherit() {
    const DESCRIPTORS: u32 = 5000;
    const CHILDREN: u32 = 4000;
    let mut log = String::new();
    let mut microseconds = 0;
    let mut add = |pid: u32, call: &str| {
        microseconds += 2;
        writeln!(log, "{pid} 1700000000.{microseconds:06} {call} <0.000001>").unwrap();
    };
    for fd in 3..3 + DESCRIPTORS {
        add(
            1,
            &format!(r#"openat(AT_FDCWD, "/data/{fd}", O_WRONLY) = {fd}"#),
        );
    }
    // All the children are alive at once. Each points descriptor 3 at a file of its own choice.
    let children = 10..10 + CHILDREN;
    for child in children.clone() {
        add(
            1,
            &format!("clone(child_stack=NULL, flags=SIGCHLD) = {child}"),
        );
        add(child, &format!("dup2({child}, 3) = 3"));
        add(child, "close(4) = 0");
    }
    for child in children {
        add(
            child,
            r#"execve("/bin/tool", ["tool"], 0x7ffc /* 1 var */) = 0"#,
        );
        add(child, r#"write(3, "ab", 2) = 2"#);
        add(child, r#"write(5, "a", 1) = 1"#);
    }
    add(1, r#"write(3, "abc", 3) = 3"#);
    add(1, r#"write(4, "abcd", 4) = 4"#);
    let sandbox = Sandbox::new();

    let files = agent_within_megabytes(150)
        .args(["syscalls", "--by", "file"])
        .arg(sandbox.write("log", log))
        .json();

    for (fd, written) in [(3, 3), (4, 4), (5, CHILDREN), (10, 2), (9 + CHILDREN, 2)] {
        assert_eq!(
            row(&files, json!({"name": format!("/data/{fd}")}))["written_bytes"],
            written,
            "{fd}"
        );
    }
}

/// A record of a little-endian perf.data, whose body is 64-bit words and then a path.
fn perf_record(kind: u32, words: &[u64], path: &str) -> Vec<u8> {
    const USER_MODE: u16 = 2;
    let mut body: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    if !path.is_empty() {
        body.extend(format!("{path:\0<24}").bytes());
    }
    [
        &kind.to_le_bytes()[..],
        &USER_MODE.to_le_bytes(),
        &(8 + body.len() as u16).to_le_bytes(),
        &body,
    ]
    .concat()
}

#[test]
fn children_in_a_perf_data_share_the_mappings_that_they_inherit() {
    const MAPPINGS: u64 = 2000;
    const CHILDREN: u64 = 5000;
    const PAGE: u64 = 0x1000;
    let pair = |first: u64, second: u64| second << 32 | first;
    let mmap = |pid, page, path| perf_record(1, &[pair(pid, pid), page * PAGE, PAGE, 0], path);
    let exit = |pid, tid| perf_record(4, &[pair(pid, 1), pair(tid, 1), 0], "");
    let fork = |parent, pid, tid| perf_record(7, &[pair(pid, parent), pair(tid, parent), 0], "");
    let sample = |pid, tid, page| perf_record(9, &[page * PAGE, pair(pid, tid)], "");

    // Samples of `cpu-clock` have an address and a task. With no times, the records count in their order.
    let attribute = perf_record(64, &[pair(1, 64), 0, 0, 0b11, 0, 0, 0, 0], "");
    let mut records = vec![b"PERFILE2\x10\0\0\0\0\0\0\0".to_vec(), attribute];
    records.extend((1..=MAPPINGS).map(|page| mmap(1, page, "/none/parent.so")));
    // The main thread of process 2 ends at once, and its other thread is sampled after all the children have gone.
    records.extend([
        fork(1, 2, 2),
        mmap(2, 1, "/none/lasting.so"),
        fork(2, 2, 3),
        exit(2, 2),
    ]);
    for child in 10..10 + CHILDREN {
        records.extend([
            fork(1, child, child),
            mmap(child, 1, "/none/child.so"),
            sample(child, child, 1),
        ]);
        // The kernel still samples a process while it tears it down.
        records.extend([exit(child, child), sample(child, child, MAPPINGS)]);
    }
    records.extend([sample(1, 1, 1), sample(2, 3, 1)]);
    let sandbox = Sandbox::new();
    let data = sandbox.write("perf.data", records.concat());

    let functions = agent_within_megabytes(150).arg("stacks").arg(data).json();

    for (module, samples) in [
        ("child.so", CHILDREN),
        ("parent.so", CHILDREN + 1),
        ("lasting.so", 1),
    ] {
        assert_eq!(
            row(&functions, json!({"module": module}))["self_samples"],
            samples,
            "{module}"
        );
    }
}

/// A server that starts a thread each millisecond. Thread `n` writes `n` bytes, and has `n` page faults.
fn journal_of_short_threads(threads: u32) -> Vec<u8> {
    const WRITE: i32 = 1;
    const MILLISECOND: i64 = 1_000_000;
    let sched: String = (0..25)
        .map(|number| format!("nr_counted_{number} : {number}\n"))
        .collect();
    let sched = format!("server (1, #threads: 1)\n{sched}");
    let mut journal = MAGIC.to_vec();
    let mut entries = Entries::default();
    entries.push(
        0,
        &Record::Setup(Box::new(Setup {
            machine: "x86_64".to_owned(),
            ..Setup::default()
        })),
    );
    entries.push(
        0,
        &Record::Present {
            pid: 1,
            tid: 1,
            parent_pid: 0,
            name: "server",
        },
    );
    entries.push(
        0,
        &Record::Descriptor {
            pid: 1,
            fd: 3,
            file: "/log",
        },
    );
    for tid in 2..2 + threads {
        let life = [
            Record::Fork {
                pid: 1,
                tid,
                parent_pid: 1,
                parent_tid: 1,
            },
            Record::Enter {
                tid,
                number: WRITE,
                arguments: [3, 0, 0],
            },
            Record::Return {
                tid,
                number: WRITE,
                result: tid.into(),
            },
            Record::Exit { tid },
            Record::Totals {
                tid,
                moment: Moment::After,
                values: vec![("minor_faults", tid.into())],
            },
            Record::TaskSched {
                tid,
                moment: Moment::After,
                text: &sched,
            },
        ];
        for (step, record) in (0..).zip(&life) {
            entries.push(i64::from(tid) * MILLISECOND + step, record);
        }
        if tid % 1000 == 0 {
            journal.extend(entries.seal());
        }
    }
    // Unwinding may lag far behind.
    entries.push(
        0,
        &Record::Frame {
            id: 0,
            function: "early",
            module: "server",
        },
    );
    entries.push(
        2 * MILLISECOND + 1,
        &Record::Sample {
            cpu: 0,
            tid: 2,
            frames: vec![0],
            waited_ns: None,
        },
    );
    entries.push(i64::from(2 + threads) * MILLISECOND, &Record::End);
    journal.extend(entries.seal());
    journal
}

#[test]
fn a_thread_that_has_ended_costs_little_and_keeps_its_calls_totals_and_late_samples() {
    const THREADS: u32 = 30_000;
    let sandbox = Sandbox::new();
    let journal = sandbox.write("trace.partial", journal_of_short_threads(THREADS));
    let twl = sandbox.path("trace.twl");

    agent_within_megabytes(70)
        .args(["convert", "--strict", "-o"])
        .args([&twl, &journal])
        .text();
    let info = agent_within_megabytes(45).arg("info").arg(&twl).json();

    assert_has(
        &info,
        &json!({"threads": THREADS + 1, "samples": 1}),
        "info",
    );
    let sum_of_ids: u64 = (2..2 + u64::from(THREADS)).sum();
    let total = agent!["tasks", twl, "--by", "process"].json();
    assert_has(
        &total[0],
        &json!({"minor_faults": sum_of_ids, "nr_counted_7": 7 * THREADS}),
        "tasks",
    );
    let files = agent!["syscalls", twl, "--by", "file"].json();
    assert_has(
        &files[0],
        &json!({"name": "/log", "calls": THREADS, "written_bytes": sum_of_ids}),
        "files",
    );
}
