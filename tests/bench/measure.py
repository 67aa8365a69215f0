"""Inputs, timing and the rows of the result."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[2]
REFERENCE = ROOT.parent / "shared"
PEERS = REFERENCE / "peers"
RELEASE = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "release"
AGENT = RELEASE / "agent"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
DATA = Path(os.environ.setdefault("PEERS_HOME", str(CACHE / "tracewell-peers"))) / "inputs"

Command = Sequence[str | Path]
ONE_CORE: Command = ["taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))]
# perf mounts tracefs where it is missing, and leaves it.
OWN_MOUNTS: Command = ["unshare", "--mount", "sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"]


def run(command: Command) -> str:
    """Gives its standard error."""
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return done.stderr


def seconds(command: Command) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def usage(command: Command) -> tuple[float, float]:
    """CPU seconds, and the peak of memory in MB. A child of this process would start with its parent's peak."""
    start = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_kb = run(["time", "--format=%M", *command]).splitlines()[-1]
    end = resource.getrusage(resource.RUSAGE_CHILDREN)
    return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime, int(peak_kb) / 1e3


def made(name: str, make: Callable[[Path], Command]) -> Path:
    """An input that is made once and kept."""
    path, done = DATA / name, DATA / f"{name}.done"
    if not done.exists():
        DATA.mkdir(parents=True, exist_ok=True)
        run(make(path))
        done.touch()
    return path


def generated(kind: str, events: int) -> Path:
    return made(f"{kind}-{events}", lambda path: [sys.executable, PEERS / "make_traces.py", kind, str(events), path])


def print_row(work: str, peer: str, unit: str, ours: Sequence[float], theirs: Sequence[float]) -> None:
    ratios = [their / our for our, their in zip(ours, theirs, strict=True)]
    figures = [f"{float(f'{median(values):.3g}'):g} {unit}".strip() for values in (ours, theirs)]
    spread = f" ({min(ratios):.2f}–{max(ratios):.2f})" if len(ratios) > 1 else ""
    print(f"| {work} | {peer} | {figures[0]} | {figures[1]} | {median(ratios):.2f}{spread} |", flush=True)


@dataclass
class Bench:
    runs: int

    def race(self, work: str, peer: str, ours: Command, theirs: Command) -> None:
        """Wall time, in turns, after a round that fills the page cache."""
        run(ours)
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(self.runs)]
        print_row(work, peer, "s", [our for our, _ in rounds], [their for _, their in rounds])
