"""Measures how much CPU time goes to anything but the benchmark."""

import os
from collections import defaultdict
from pathlib import Path

from grading import Load

NS_PER_TICK = 10**9 // os.sysconf("SC_CLK_TCK")


def load_so_far() -> Load:
    user, nice, system, _idle, _iowait, _irq, _softirq, steal = map(int, Path("/proc/stat").read_text().split()[1:9])
    return Load((user + nice + system - own_ticks()) * NS_PER_TICK, steal * NS_PER_TICK)


def load_since(start: Load) -> Load:
    end = load_so_far()
    return Load(max(0, end.other_processes_ns - start.other_processes_ns), end.hypervisor_ns - start.hypervisor_ns)


def own_ticks() -> int:
    """The CPU time of this process and of all its descendants, living or dead."""
    ticks: dict[int, int] = {}
    children: dict[int, list[int]] = defaultdict(list)
    for path in Path("/proc").glob("[0-9]*"):
        try:
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
        except OSError:
            continue  # The process has just ended.
        pid = int(path.name)
        children[int(fields[1])].append(pid)
        # utime, stime, cutime and cstime
        ticks[pid] = sum(map(int, fields[11:15]))

    def of_tree(pid: int) -> int:
        return ticks[pid] + sum(of_tree(child) for child in children[pid])

    return of_tree(os.getpid())
