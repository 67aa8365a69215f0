"""The command line, against the tools that read the same files."""

import sys
from pathlib import Path

from measure import AGENT, ONE_CORE, OWN_MOUNTS, PEERS, REFERENCE, RELEASE, Bench, generated, made

MILLION = 1_000_000


def real_chrome() -> Path:
    packed = REFERENCE / "corpus/chrome/chromium-page.json.gz"
    return made("chromium-page.json", lambda path: ["sh", "-c", 'gunzip < "$0" > "$1"', packed, path])


def chrome(bench: Bench) -> None:
    skip = RELEASE / "examples/skip_json"
    for name, path in [("1M events", generated("chrome", MILLION)), ("a real Chromium trace", real_chrome())]:
        for cores, prefix in [("one core", ONE_CORE), ("all cores", [])]:
            work = f"`slices` on Chrome JSON, {name}, {cores}"
            bench.race(work, "`serde_json` skipping it", [*prefix, AGENT, "slices", path], [*prefix, skip, path])


def text(bench: Bench) -> None:
    for command, kind in [("syscalls", "strace"), ("tasks", "ftrace")]:
        path = generated(kind, MILLION)
        ours, awk = [*ONE_CORE, AGENT, command, path], [*ONE_CORE, "awk", "{n+=NF}", path]
        bench.race(f"`{command}` on 1M lines of {kind}, one core", "`awk '{n+=NF}'`", ours, awk)


def perf_data(bench: Bench) -> None:
    record = [*OWN_MOUNTS, "perf", "record", "-m", "4096", "-e", "sched:sched_switch", "-e", "sched:sched_waking"]
    workload = ["perf", "bench", "sched", "pipe", "-l", "200000"]
    path = made("sched.data", lambda path: [*record, "-o", path, "--", *workload])
    ours, theirs = [*ONE_CORE, AGENT, "tasks", path], [*ONE_CORE, "perf", "sched", "timehist", "-s", "-i", path]
    bench.race("`tasks` on a `perf.data` of switches, one core", "`perf sched timehist -s`", ours, theirs)


def ctf(bench: Bench) -> None:
    path = made("ctf-5000000", lambda path: [sys.executable, PEERS / "make_ctf.py", path, str(5 * MILLION)])
    for command, flags in [("info", ["-o", "dummy"]), ("events", [])]:
        ours, theirs = [*ONE_CORE, AGENT, command, path], [*ONE_CORE, "babeltrace2", *flags, path]
        bench.race(f"`{command}` on CTF, 5M events, one core", f"`{' '.join(['babeltrace2', *flags])}`", ours, theirs)
