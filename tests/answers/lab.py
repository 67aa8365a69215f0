"""The folder in which one user carries out one investigation."""

import os
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from grading import Load
from machine import load_since, load_so_far

WORKLOADS = Path(__file__).resolve().parent / "workloads"
NOBODY = 65534
MS = 1_000_000
TIME_LIMIT_S = 120


class CaseError(Exception):
    """The investigation could not be carried out, so there is nothing to grade."""


@dataclass(frozen=True)
class Usage:
    """What workloads/timed.c found of one process."""

    pid: int
    wall_ns: int
    # Of all its threads, and of the children that it waited for.
    cpu_ns: int
    # These two are of its main thread. `waiting_ns` is the time in which that was neither running nor runnable.
    runnable_ns: int
    waiting_ns: int


@dataclass
class Site:
    """What all investigations share."""

    # Holds the agent and the workloads. It is kept with the recordings, since a perf.data needs its program.
    programs: Path
    # Holds large inputs and the servers' data.
    scratch: Path
    cleanup: ExitStack
    built: set[str] = field(default_factory=set)
    postgres_port: int | None = None

    def build(self, name: str) -> Path:
        program = self.programs / name
        if name not in self.built:
            # Without tail calls, each stack is as the source reads.
            flags = ["-O2", "-g", "-fno-optimize-sibling-calls", "-pthread", "-D_GNU_SOURCE"]
            subprocess.run(["cc", *flags, "-o", program, WORKLOADS / f"{name}.c"], check=True)
            self.built.add(name)
        return program


class Lab:
    def __init__(self, site: Site, folder: Path, uid: int, cleanup: ExitStack) -> None:
        self.site = site
        self.folder = folder
        self.uid = uid
        self.cleanup = cleanup
        # The file that `why` will be asked about, and the machine's load while it was made.
        self.trace = "trace.twl"
        self.load = Load()
        self.own_functions: list[str] = []
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chown(folder, uid, -1)
        site.build("timed")

    def path(self, name: str) -> str:
        return str(self.folder / name)

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text)
        os.chown(self.folder / name, self.uid, -1)

    def build(self, name: str) -> None:
        """Makes workloads/NAME.c a command."""
        symbols = subprocess.check_output(["nm", "--defined-only", self.site.build(name)], text=True)
        for line in symbols.splitlines():
            _address, kind, symbol = line.split()
            if kind in "tT" and not symbol.startswith("_"):
                self.own_functions.append(symbol)

    def shared_input(self, name: str, make: Callable[[Path], object]) -> str:
        """The path of an input that is made once for all users."""
        path = self.site.scratch / name
        if not path.exists():
            make(path)
        return str(path)

    def numbers(self, count: int) -> str:
        """The path of a file with that many lines, each a number, in a scrambled order."""
        lines = (f"{index * index * 2654435761 % 1000000007}\n" for index in range(count))
        return self.shared_input(f"numbers-{count}.txt", lambda path: path.write_text("".join(lines)))

    @contextmanager
    def process(self, script: str, uid: int) -> Iterator[subprocess.Popen[bytes]]:
        """Runs a shell script in a process group of its own, and kills what is left of the group in the end."""
        # No proxy or other setting of the caller reaches the programs.
        environment = {"PATH": f"{self.site.programs}:{os.environ['PATH']}", "HOME": str(self.folder), "LC_ALL": "C"}
        is_other_user = uid != os.geteuid()
        with (self.folder / "log").open("ab") as log:
            child = subprocess.Popen(
                ["sh", "-ec", script],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=uid if is_other_user else None,
                group=uid if is_other_user else None,
                extra_groups=[] if is_other_user else None,
                process_group=0,
            )
        try:
            yield child
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()

    def run(self, script: str, uid: int | None = None) -> None:
        """Runs a shell script, unrecorded."""
        with self.process(script, self.uid if uid is None else uid) as child:
            try:
                status = child.wait(TIME_LIMIT_S)
            except subprocess.TimeoutExpired:
                raise CaseError(f"`{script}` took over {TIME_LIMIT_S} s") from None
        if status:
            log = (self.folder / "log").read_text(errors="replace")
            raise CaseError(f"`{script}` exited with {status}:\n{log[-1000:]}")

    def start(self, script: str) -> None:
        """Runs a shell script, unrecorded, until the investigation ends."""
        self.cleanup.enter_context(self.process(script, self.uid))

    def record(self, script: str) -> None:
        """Records a shell script with the agent's defaults."""
        self.write("script.sh", script + "\n")
        self.trace_with("agent record -o trace.twl -- sh -e script.sh", "trace.twl")

    def trace_with(self, script: str, trace: str) -> None:
        """Runs a shell script that writes the file `trace`."""
        start = load_so_far()
        self.run(script)
        self.load = load_since(start)
        self.trace = trace

    def facts(self, name: str) -> list[int]:
        """The values that the workloads have noted under this name. See workloads/facts.h."""
        lines = (self.folder / "facts").read_text().splitlines()
        values = [int(line.split()[1]) for line in lines if line.split()[0] == name]
        if not values:
            raise CaseError(f"the workload did not note {name}")
        return values

    def fact(self, name: str) -> int:
        return self.facts(name)[-1]

    def usage(self, label: str) -> Usage:
        """Of the command that ran as `timed LABEL COMMAND`."""
        names = ["pid", "wall_ns", "cpu_ns", "runnable_ns", "waiting_ns"]
        return Usage(*(self.fact(f"{label}.{name}") for name in names))

    def unrecorded_cpu_ns(self, command: str) -> int:
        """The median of three runs."""
        for _ in range(3):
            self.run(f"timed unrecorded {command}")
        return int(median(self.facts("unrecorded.cpu_ns")[-3:]))
