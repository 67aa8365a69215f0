"""What recording costs. It needs root, for tracepoints."""

import json
import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from measure import AGENT, DATA, OWN_MOUNTS, ROOT, Bench, Command, print_row, run, seconds

SAME_EVENTS = ["-e", "raw_syscalls:*", "-e", "sched:sched_switch", "-e", "sched:sched_waking"]
WORKLOADS = {
    "800k system calls": "dd if=/dev/zero of=/dev/null bs=1 count=400000",
    "100k switches": "taskset --cpu-list 0 perf bench sched pipe -l 50000",
}


@dataclass
class Timing:
    command_s: float
    finishing_s: float


def timed(recorder: Command, workload: str) -> Timing:
    """The workload reads the clock itself, so that a recorder's own start and end are apart from its slowdown."""
    clock = DATA / "clock"
    run([*recorder, "sh", "-c", f'date +%s.%N > "$0"; {workload}; date +%s.%N >> "$0"', clock])
    ended, (start, end) = time.time(), map(float, clock.read_text().split())
    return Timing(end - start, ended - end)


def info(path: Path) -> dict[str, int]:
    counts: dict[str, int] = json.loads(subprocess.check_output([AGENT, "info", path, "--format", "json"]))
    return counts


def overhead(bench: Bench) -> None:
    DATA.mkdir(parents=True, exist_ok=True)
    twl, data = DATA / "recorded.twl", DATA / "recorded.data"
    ours: Command = [AGENT, "record", "-o", twl, "--"]
    perf: Command = [*OWN_MOUNTS, "perf", "record", "-m", "4096", *SAME_EVENTS, "-o", data, "--"]
    strace: Command = ["strace", "-f", "-T", "-o", DATA / "recorded.strace"]
    for name, workload in WORKLOADS.items():
        rounds = [[timed(recorder, workload) for recorder in ([], ours, perf)] for _ in range(bench.runs)]
        slowdowns = [[turn[index].command_s / turn[0].command_s for turn in rounds] for index in (1, 2)]
        work = f"the command's time over its time alone, {name}"
        print_row(f"{work} (we lost {info(twl)['lost']} events)", "`perf record`", "×", *slowdowns)
        traced = timed(strace, workload).command_s / rounds[-1][0].command_s
        print_row(work, "`strace -f -T`", "×", slowdowns[0][-1:], [traced])
        script = [seconds(["perf", "script", "-i", data]) for _ in rounds]
        print_row(
            f"finishing that recording, {name}", "`perf script`", "s", [turn[1].finishing_s for turn in rounds], script
        )
        print_row(f"the file, {name}", "`perf.data`", "MB", [twl.stat().st_size / 1e6], [data.stat().st_size / 1e6])
    bench.race(
        "`record -- true`", "`perf record -- true`", [*ours, "true"], ["perf", "record", "-o", data, "--", "true"]
    )


def build(bench: Bench) -> None:
    """A cold `cargo check` of the library and all that it needs."""
    target = DATA / "build"
    cargo = f"cargo check -q -j{os.cpu_count()} --manifest-path {ROOT}/shared/Cargo.toml --target-dir {target}"
    check = f"rm -rf {target}; {cargo}"
    ours: Command = [AGENT, "record", "-o", DATA / "build.twl", "--"]
    rounds = [[timed(recorder, check).command_s for recorder in (ours, [])] for _ in range(bench.runs)]
    print_row("a parallel build under `record`", "the build alone", "s", *zip(*rounds, strict=True))
