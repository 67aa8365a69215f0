"""The peak of memory for programs that start very many tasks. Recording them needs root, for tracepoints."""

import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measure import AGENT, ROOT, Command, run, usage
from shapes import WRITERS, Shape

FORKS = 20_000
THREADS = 200_000
# Thread ids repeat after 32,768 on many hosts, which hides what is kept for each id. A new pid namespace has them all.
ALL_THREAD_IDS: Command = ["unshare", "--pid", "--fork", "--mount-proc"]


def strace_of_forks(descriptors: int) -> Iterator[str]:
    """A server holds many descriptors, and each of its helpers closes one."""
    calls = [(1, f'openat(AT_FDCWD, "/data/{fd}", O_RDONLY) = {fd}') for fd in range(3, 3 + descriptors)]
    for child in range(2, 2 + FORKS):
        calls += [(1, f"clone(child_stack=NULL, flags=SIGCHLD) = {child}"), (child, "close(3) = 0")]
    for step, (pid, call) in enumerate(calls):
        yield f"{pid} 1700000000.{2 * step:06} {call} <0.000001>"


def perf_data_of_forks(mappings: int) -> bytes:
    """A server holds many executable mappings, and each of its helpers adds one and is sampled there."""

    def mmap(pid: int, page: int) -> tuple[int, bytes]:
        return 1, struct.pack("<IIQQQ16s", pid, pid, page << 12, 1 << 12, 0, b"/none/lib.so")

    attribute = struct.pack("<IIQQQ", 1, 64, 0, 1000, 0b11).ljust(64, b"\0")
    records = [(64, attribute), *(mmap(1, page) for page in range(2, 2 + mappings))]
    for child in range(2, 2 + FORKS):
        family = struct.pack("<IIIIQ", child, 1, child, 1, 0)
        records += [(7, family), mmap(child, 1), (9, struct.pack("<QII", 1 << 12, child, child)), (4, family)]
    framed = (struct.pack("<IHH", kind, 2, 8 + len(body)) + body for kind, body in records)
    return b"PERFILE2" + struct.pack("<Q", 16) + b"".join(framed)


def print_peak(work: str, command: Command) -> None:
    seconds, megabytes = usage(command)
    print(f"| {work} | {megabytes:.0f} MB | {seconds:.1f} s |", flush=True)


def forks(crowd: Path, folder: Path) -> None:
    record: Command = [AGENT, "record", "-o", folder / "forks.twl", "--", crowd]
    path = folder / "input"
    for held in (1000, 5000):
        work = f"`record`, {held:,} descriptors and {FORKS:,} forks"
        print_peak(work, [*record, "descriptors", str(held), str(FORKS)])
        path.write_text("".join(f"{line}\n" for line in strace_of_forks(held)))
        print_peak("`syscalls --by file`, an strace log of the same", [AGENT, "syscalls", "--by", "file", path])
    print_peak(f"`record`, 1,000 mappings and {FORKS:,} forks", [*record, "mappings", "1000", str(FORKS)])
    path.write_bytes(perf_data_of_forks(1000))
    print_peak("`stacks`, a perf.data of the same", [AGENT, "stacks", path])


def threads(crowd: Path, folder: Path) -> None:
    twl = folder / "threads.twl"
    record: Command = [*ALL_THREAD_IDS, AGENT, "record", "-o", twl, "--", crowd, "threads", str(THREADS)]
    print_peak(f"`record`, {THREADS:,} short threads", record)
    for analysis in ("info", "why", "syscalls", "tasks"):
        print_peak(f"`{analysis}` on that recording", [AGENT, analysis, twl, "--format", "csv"])
    for kind in ("chrome", "ftrace", "strace", "perf-script"):
        path = folder / kind
        WRITERS[kind](Shape(events=2 * THREADS, threads=THREADS, depth=2), path)
        print_peak(f"{kind} of {THREADS:,} threads to `.twl`", [AGENT, "convert", path, "-o", folder / "out.twl"])


def peaks() -> None:
    print("| Many tasks | Peak memory | CPU time, with the program's |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        crowd = folder / "crowd"
        run(["cc", "-O2", "-pthread", "-o", crowd, ROOT / "tests/workloads/crowd.c"])
        forks(crowd, folder)
        threads(crowd, folder)
    print()
