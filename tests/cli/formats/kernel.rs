//! What Linux's own tools write.

use std::path::PathBuf;

use serde_json::json;

use super::{assert_info, assert_row};
use crate::support::{Sandbox, fixture};

const US: i64 = 1000;
const MS: i64 = 1_000_000;

pub fn ftrace(_: &Sandbox) -> PathBuf {
    let input = fixture("export/kernel.txt");
    let ui = json!({"running_ns": (1600 + 500 + 2000) * US, "runnable_ns": (100 + 400) * US});
    assert_row("tasks", &input, json!({"tid": 10}), ui);
    assert_row(
        "tasks",
        &input,
        json!({"tid": 11}),
        json!({"blocked_ns": (3700 - 2800) * US}),
    );
    input
}

/// A recording of `fixtures/kernel/rounds.c`, which marks five rounds and writes once in each.
pub fn trace_dat(_: &Sandbox) -> PathBuf {
    let input = fixture("kernel/system.dat.zst");
    assert_row(
        "slices",
        &input,
        json!({"name": "round"}),
        json!({"count": 5}),
    );
    assert_row(
        "syscalls",
        &input,
        json!({"name": "pwrite64"}),
        json!({"calls": 5}),
    );
    input
}

/// Another recording of `rounds.c`, whose child exits with status 3.
pub fn perf_data(_: &Sandbox) -> PathBuf {
    let input = fixture("kernel/task.data.zst");
    assert_row(
        "syscalls",
        &input,
        json!({"name": "pwrite64"}),
        json!({"calls": 5}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"exit_status": 3}),
        json!({"name": "rounds"}),
    );
    input
}

pub fn perf_script(_: &Sandbox) -> PathBuf {
    let input = fixture("text/perf-script.txt");
    assert_info(
        &input,
        json!({"samples": 6, "start_ns": 12_321_142_802 * US}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "read"}),
        json!({"self_samples": 3}),
    );
    assert_row(
        "stacks",
        &input,
        json!({"name": "dl_main"}),
        json!({"self_samples": 0, "total_samples": 1}),
    );
    input
}

pub fn strace(_: &Sandbox) -> PathBuf {
    let input = fixture("text/strace.txt");
    assert_row(
        "syscalls",
        &input,
        json!({"name": "execve"}),
        json!({"calls": 3, "total_ns": (646 + 1871 + 294) * US}),
    );
    let wait4 = json!({"calls": 4, "errors": 2, "total_ns": (14_803 + 10 + 14_906 + 10) * US});
    assert_row("syscalls", &input, json!({"name": "wait4"}), wait4);
    input
}

/// A log folder of sched-scoreboard: copies of `/proc/schedstat` and `/proc/TID/sched` from before and after a run.
pub fn scoreboard(sandbox: &Sandbox) -> PathBuf {
    // A CPU's numbers are: yields, unused, calls of schedule(), those that went idle, wakeups, local wakeups, time
    // running, time waiting, and time slices.
    sandbox.write(
        "log/schedstat-before",
        "version 15\ntimestamp 1000\ncpu0 0 0 10 4 6 3 5000 700 6\n",
    );
    sandbox.write(
        "log/schedstat-after",
        "version 15\ntimestamp 1500\ncpu0 0 0 50 14 26 13 95000 2700 36\n",
    );
    sandbox.write("log/config-6.1.0", "CONFIG_HZ=250\n");
    let task_statistics = |running_ms: &str, migrations: u32| {
        let rule = "-".repeat(67);
        format!(
            "player (7, #threads: 1)\n{rule}\nse.sum_exec_runtime : {running_ms}\nse.nr_migrations : {migrations}\n"
        )
    };
    sandbox.write("log/taskstat-before/7", task_statistics("10.000000", 2));
    sandbox.write("log/taskstat-after/7", task_statistics("35.000001", 5));
    // This thread began and ended during the run, so only the bpftrace script saw it.
    sandbox.write(
        "log/pertask.bpftrace.output",
        "@comm[8]: helper\n@sum_exec_runtime[8]: 2500000\n",
    );

    let input = sandbox.path("log");
    assert_row(
        "tasks",
        &input,
        json!({"tid": 7}),
        json!({"running_ns": 25 * MS + 1, "migrations": 5 - 2}),
    );
    assert_row(
        "tasks",
        &input,
        json!({"tid": 8}),
        json!({"name": "helper", "running_ns": 2500 * US}),
    );
    // 500 ticks at 250 a second take two seconds.
    let cpu = json!({"schedule_calls": 50 - 10, "wakeups": 26 - 6, "wait_ns": 2700 - 700, "elapsed_ns": 2000 * MS});
    assert_row("sched", &input, json!({"cpu": 0}), cpu);
    input
}
