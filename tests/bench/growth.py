"""Ten times the events, with ten times the threads, the names or the depth, should cost ten times as much at most."""

import tempfile
from dataclasses import replace
from pathlib import Path

import crowds
from measure import AGENT, ONE_CORE, Bench, Command, run, usage
from shapes import WRITERS, Shape

# From 200,000 rows a `.twl` also carries answers, which is a step and not growth.
BASE = Shape(events=15_000)
DIMENSIONS = {
    "events": (BASE, replace(BASE, events=150_000)),
    "threads": (replace(BASE, threads=1_500), replace(BASE, events=150_000, threads=15_000)),
    "names": (replace(BASE, names=7_500), replace(BASE, events=150_000, names=75_000)),
    "depth": (replace(BASE, depth=400), replace(BASE, events=150_000, depth=4_000)),
}
ANALYSES = {
    "chrome": ["slices", "counters", "stacks", "memory", "why", "events"],
    "ftrace": ["tasks", "sched", "why", "waits", "systime"],
    "strace": ["syscalls", "why"],
    "perf-script": ["stacks"],
    "futuresdr": ["latency"],
}
# The formats that are read back from our own export of another.
EXPORTS = {"chrome": ["twl", "perfetto", "btf"]}


def cost(bench: Bench, command: Command) -> tuple[float, float]:
    """The least CPU time and memory of some runs, since a neighbour only ever adds to them."""
    runs = [usage([*ONE_CORE, AGENT, *command]) for _ in range(bench.runs)]
    return min(seconds for seconds, _ in runs), min(megabytes for _, megabytes in runs)


def costs(bench: Bench, kind: str, shape: Shape) -> dict[str, tuple[float, float]]:
    with tempfile.TemporaryDirectory() as folder:
        path, twl = Path(folder, "trace"), Path(folder, "out.twl")
        WRITERS[kind](shape, path)
        found = {f"{kind} to `.twl`": cost(bench, ["convert", "--from", kind, path, "-o", twl])}
        found |= {
            f"`{name}` on {kind}": cost(bench, [name, path, "--format", "csv"]) for name in ANALYSES.get(kind, [])
        }
        for export in EXPORTS.get(kind, []):
            run([AGENT, "convert", path, "--to", export, "-o", path.with_name(export)])
            found[f"{export} to `.twl`"] = cost(bench, ["convert", path.with_name(export), "-o", twl])
    return found


def growth(bench: Bench) -> None:
    print(f"\n| Time and memory, large ÷ small | {' | '.join(DIMENSIONS)} |\n|---|{'--:|' * len(DIMENSIONS)}")
    for kind in WRITERS:
        pairs = [[costs(bench, kind, shape) for shape in shapes] for shapes in DIMENSIONS.values()]
        for work in pairs[0][0]:
            cells = (
                f"{large[work][0] / small[work][0]:.1f}, {large[work][1] / small[work][1]:.1f}"
                for small, large in pairs
            )
            print(f"| {work} | {' | '.join(cells)} |", flush=True)
    print()
    crowds.peaks()
