"""Traces of a given number of events, threads, names and levels of nesting, in each format that is simple to write."""

import json
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Shape:
    events: int = 10_000
    threads: int = 8
    names: int = 50
    depth: int = 4

    def nests(self) -> Iterator[tuple[int, int, list[int]]]:
        """For each run of nested calls: its start in microseconds, its thread, and its names from the outside in."""
        for nest in range(self.events // self.depth):
            names = [(nest * self.depth + level) % self.names for level in range(self.depth)]
            yield 1000 + nest * (2 * self.depth + 4), 100 + nest % self.threads, names

    def edges(self) -> Iterator[tuple[int, int, int, bool]]:
        """The time, the thread and the name of each entry and each exit."""
        for start, tid, names in self.nests():
            for step, name in enumerate([*names, *reversed(names)]):
                yield start + step, tid, name, step < self.depth


def chrome(shape: Shape) -> Iterator[str]:
    yield "["
    for us, tid, name, begins in shape.edges():
        common = f'"pid":{tid // 4},"tid":{tid},"ts":{us},"name":"f{name}"'
        yield f'{{"ph":"{"B" if begins else "E"}",{common},"args":{{"n":{us}}}}},'
    for us, tid, names in shape.nests():
        yield f'{{"ph":"C","pid":25,"ts":{us},"name":"c{names[0]}","args":{{"value":{tid}}}}},'


def ftrace(shape: Shape) -> Iterator[str]:
    """Each thread wakes the next, and hands it the CPU."""
    yield "# tracer: nop"
    for start, tid, names in shape.nests():
        after = 100 + (tid - 99) % shape.threads
        events = [f"tracing_mark_write: B|{tid}|f{name}" for name in names]
        events += [f"tracing_mark_write: E|{tid}"] * len(names)
        events += ["sys_enter: NR 202 (0, 0, 0, 0, 0, 0)", "sys_exit: NR 202 = 0"]
        events.append(f"sched_waking: comm=t{after} pid={after} prio=120 target_cpu=000")
        sides = f"prev_comm=t{tid} prev_pid={tid} prev_prio=120 prev_state=S ==> next_comm=t{after} next_pid={after}"
        events.append(f"sched_switch: {sides} next_prio=120")
        yield from (f"t{tid}-{tid} [000] d..2. {(start + step) / 1e6:.6f}: {text}" for step, text in enumerate(events))


def strace(shape: Shape) -> Iterator[str]:
    """Each thread is forked by the one before."""
    for tid in range(100, 99 + shape.threads):
        yield f"{tid} 1700000000.000000 clone(child_stack=NULL, flags=SIGCHLD) = {tid + 1} <0.000000>"
    for us, tid, name, begins in shape.edges():
        call = f'openat(AT_FDCWD, "/data/f{name}", O_RDONLY) = 3' if begins else "close(3) = 0"
        yield f"{tid} {1700000000 + us // 10**6}.{us % 10**6:06} {call} <0.000001>"


def perf_script(shape: Shape) -> Iterator[str]:
    for us, tid, names in shape.nests():
        yield f"t{tid} {tid} [000] {us / 1e6:.6f}: 1000 cpu-clock:"
        yield from (f"\t{4096 + name:x} f{name}+0x1 (/bin/app)" for name in reversed(names))
        yield ""


def folded(shape: Shape) -> Iterator[str]:
    return (f"t{tid};{';'.join(f'f{name}' for name in names)} 1" for _, tid, names in shape.nests())


def bpftrace(shape: Shape) -> Iterator[str]:
    yield "Attaching 1 probe..."
    for _, tid, names in shape.nests():
        yield from ["@[", *(f"    f{name}+1" for name in reversed(names)), f", t{tid}]: 1"]


def cpuprofile(shape: Shape) -> Iterator[str]:
    nodes: list[dict[str, object]] = []
    for _, _, names in shape.nests():
        for level, name in enumerate(names):
            children = [len(nodes) + 3] if level + 1 < shape.depth else []
            nodes.append({"id": len(nodes) + 2, "callFrame": {"functionName": f"f{name}"}, "children": children})
    firsts = list(range(2, len(nodes) + 2, shape.depth))
    root = {"id": 1, "callFrame": {"functionName": "(root)"}, "children": firsts}
    samples = {"samples": [first + shape.depth - 1 for first in firsts], "timeDeltas": [1] * len(firsts)}
    yield json.dumps({"nodes": [root, *nodes], "startTime": 0, "endTime": len(firsts), **samples})


def ninja(shape: Shape) -> Iterator[str]:
    yield "# ninja log v5"
    yield from (f"{step}\t{step + shape.threads}\t1\tf{step}.o\t{step:x}" for step in range(shape.events))


def dmesg(shape: Shape) -> Iterator[str]:
    for us, _, name, _ in shape.edges():
        yield f"[{us / 1e6:12.6f}] initcall f{name}+0x0/0x20 returned 0 after {shape.depth} usecs"


def dtrace(shape: Shape) -> Iterator[str]:
    for us, tid, name, begins in shape.edges():
        yield f"{us * 1000:x}\t{'e' if begins else 'r'}\t10\t{tid:x}\tapp\tf{name}"


def futuresdr(shape: Shape) -> Iterator[str]:
    yield "time,event,cpu,block,samples"
    yield from (f"{us * 1000},{'tx' if begins else 'rx'},0,{tid},{name}" for us, tid, name, begins in shape.edges())


def perf_stat(shape: Shape) -> Iterator[str]:
    yield from (f"{us / 1e3:.9f},{tid},,f{name},1000,100.00,," for us, tid, name, begins in shape.edges() if begins)


def ctf(shape: Shape, folder: Path) -> None:
    folder.mkdir()
    fields = "fields := struct { u64 addr; u64 call_site; }; };"
    (folder / "metadata").write_text(f"""/* CTF 1.8 */
        typealias integer {{ size = 64; }} := u64;
        trace {{ byte_order = le; }};
        stream {{ event.header := struct {{ u64 id; u64 timestamp; }}; event.context := struct {{ u64 vtid; }}; }};
        event {{ id = 0; name = "lttng_ust_cyg_profile:func_exit"; {fields}
        event {{ id = 1; name = "lttng_ust_cyg_profile:func_entry"; {fields}""")
    events = (struct.pack("<5Q", begins, us * 1000, tid, 4096 + name, 0) for us, tid, name, begins in shape.edges())
    (folder / "stream").write_bytes(b"".join(events))


def perf_data(shape: Shape, path: Path) -> None:
    """As `perf record -g -o -` writes it: one attribute, then samples with an address, ids, a time and a chain."""
    attribute = struct.pack("<IIQQQ", 1, 64, 0, 1000, 0b100111).ljust(64, b"\0") + bytes(8)
    records = [(64, attribute)]
    for us, tid, names in shape.nests():
        chain = [4096 + 16 * name for name in reversed(names)]
        records.append((9, struct.pack(f"<QIIQQ{len(chain)}Q", chain[0], tid, tid, us * 1000, len(chain), *chain)))
    framed = (struct.pack("<IHH", kind, 2, 8 + len(body)) + body for kind, body in records)
    path.write_bytes(b"PERFILE2" + struct.pack("<Q", 16) + b"".join(framed))


def sea(shape: Shape, folder: Path) -> None:
    domain = folder / "pid-7/app"
    domain.mkdir(parents=True)
    threads: dict[int, list[bytes]] = {}
    for us, tid, name, begins in shape.edges():
        record = struct.pack("<QBBQ", us * 1000, 0, 4, name + 1) if begins else struct.pack("<QBB", us * 1000, 1, 0)
        threads.setdefault(tid, []).append(record)
    for tid, records in threads.items():
        (domain / f"{tid}.sea").write_bytes(b"".join(records))
    for name in range(shape.names):
        (domain.parent / f"{name + 1}.str").write_text(f"f{name}")


Writer = Callable[[Shape, Path], object]


def as_text(lines: Callable[[Shape], Iterator[str]]) -> Writer:
    return lambda shape, path: path.write_text("".join(f"{line}\n" for line in lines(shape)))


TEXTS = [chrome, ftrace, strace, perf_script, folded, bpftrace, cpuprofile, ninja, dmesg, dtrace, futuresdr, perf_stat]
WRITERS: dict[str, Writer] = {lines.__name__.replace("_", "-"): as_text(lines) for lines in TEXTS}
WRITERS |= {"ctf": ctf, "perf-data": perf_data, "sea": sea}
