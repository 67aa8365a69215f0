"""Files that other tools write."""

import json
import os
from pathlib import Path

import servers
from grading import Answer, Truth
from lab import Lab

from cases import case
from cases.cpu import hot_function

STRACE = "strace -f -ttt -T -yy -o strace.log"


@case("strace", "curl", real=True)
def strace_curl(lab: Lab) -> Truth:
    """curl waits for a slow server, in several polls that time out."""
    server = servers.slow_http(lab, 1.5)
    lab.trace_with(f"{STRACE} curl -sS http://{server.endpoint}/", "strace.log")
    return Truth([Answer("ipc", server.delayed_ns, "curl", objects=[server.endpoint])])


@case("strace", real=False)
def strace_blocked_reads(lab: Lab) -> Truth:
    """pread64 waits for the disk, since the file is read past the page cache."""

    def make_table(path: Path) -> None:
        with path.open("wb") as file:
            file.write(os.urandom(32 << 20))
            os.fsync(file.fileno())

    table = lab.shared_input("table", make_table)
    lab.build("storage")
    lab.trace_with(f"{STRACE} storage direct-reads {table}", "strace.log")
    return Truth([Answer("io", lab.fact("waiting_ns"), "storage", [lab.fact("tid")], objects=[table])])


@case("perf:linux-perf", real=False)
def perf_samples(lab: Lab) -> Truth:
    """One function computes."""
    lab.build("hot")
    lab.trace_with("perf record -e cpu-clock:u -F 499 --no-buildid-cache -o perf.data hot leaf", "perf.data")
    return Truth([hot_function(lab, "checksum_blocks")])


@case("node:nodejs", real=False)
def node_profile(lab: Lab) -> Truth:
    """One JavaScript function searches an array for each of its elements."""
    lab.write(
        "main.js",
        """
        function makeOrders() {
          return Array.from({ length: 30000 }, (_, index) => index * 7919);
        }
        function findDuplicates(orders) {
          let count = 0;
          for (let a = 0; a < orders.length; a++) for (let b = 0; b < a; b++) if (orders[a] === orders[b]) count++;
          return count;
        }
        const orders = makeOrders();
        const start = process.hrtime.bigint();
        findDuplicates(orders);
        require("fs").writeFileSync("facts", `cost_ns ${process.hrtime.bigint() - start}\\n`);
        """,
    )
    lab.trace_with("node --cpu-prof --cpu-prof-name=main.cpuprofile main.js", "main.cpuprofile")
    answer = Answer("cpu", lab.fact("cost_ns"), function="findDuplicates")
    return Truth([answer], own_functions=["makeOrders", "findDuplicates"])


@case("clang", real=True)
def clang_header(lab: Lab) -> Truth:
    """Of three headers, tables.h takes the time."""
    for name, count in {"config": 2000, "tables": 150_000, "logging": 2000}.items():
        lab.write(f"{name}.h", "".join(f"extern int {name}{index}(int, long, char *);\n" for index in range(count)))
    lab.write("main.c", '#include "config.h"\n#include "tables.h"\n#include "logging.h"\nint main(void) {}\n')
    lab.trace_with("clang -ftime-trace -c main.c -o main.o", "main.json")
    lab.run("rm tables.h")
    events = json.loads((lab.folder / "main.json").read_text())["traceEvents"]
    # Newer versions of clang write a header's slice as two events, but all sum the slices in this one.
    total = next(event for event in events if event["name"] == "Total Source")
    return Truth([Answer("slice", total["dur"] * 1000, mentions=[r"tables\.h"])])
