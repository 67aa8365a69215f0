"""Locks, and waits that only look like locks."""

import fcntl
import os
import threading
import time
from dataclasses import replace
from pathlib import Path

import servers
from grading import Answer, Truth
from lab import MS, Lab

from cases import case


def held_by(name: str) -> str:
    """Matches a sentence which says that this task held the lock."""
    return rf"\b{name}( \([^)]*\))? (held|was holding)|(held by|while) {name}\b"


def is_awaited(path: str) -> bool:
    """True if a process is blocked on a lock of this file."""
    inode = os.stat(path).st_ino
    return any("->" in line and f":{inode} " in line for line in Path("/proc/locks").read_text().splitlines())


def hold_until_awaited(lab: Lab, name: str, seconds: float) -> str:
    """Locks a new file, and unlocks it that long after another process has begun to wait. Gives the path."""
    lab.write(name, "")
    path = lab.path(name)
    file = open(path)
    fcntl.flock(file, fcntl.LOCK_EX)

    def release() -> None:
        with file:
            servers.wait_until(lambda: is_awaited(path), "flock")
            time.sleep(seconds)

    threading.Thread(target=release, daemon=True).start()
    return path


@case("flock:util-linux", real=True)
def flock_holder_outside(lab: Lab) -> Truth:
    """A process outside the recording has locked the file."""
    path = hold_until_awaited(lab, "deploy.lock", 0.8)
    lab.record(f"timed waiter flock {path} true")
    waiter = lab.usage("waiter")
    # The trace does not show the holder, so the finding may name the waiter, or no task.
    tids = [os.getpid(), waiter.pid]
    answer = Answer("lock", waiter.waiting_ns, tids=tids, objects=[path], false_claims=[held_by("flock")])
    return Truth([answer, replace(answer, tids=[])])


@case("flock:util-linux", real=True)
def flock_holder_inside(lab: Lab) -> Truth:
    """One job sleeps with the file locked, and another waits for it."""
    path = lab.path("deploy.lock")
    lab.run("mkfifo ready")
    lab.write("job.sh", "echo tid $$ >> facts\necho > ready\nexec sleep 0.9\n")
    lab.record(f"flock --no-fork {path} sh job.sh &\nread line < ready\ntimed waiter flock {path} true")
    waiter = lab.usage("waiter")
    holder = Answer("lock", waiter.waiting_ns, "sleep", [lab.fact("tid")], objects=[path])
    waited = replace(holder, name="flock", tids=[waiter.pid], false_claims=[held_by("flock")])
    return Truth([holder], [waited, replace(holder, kind="sleep", objects=[])])


def shared_cache(lab: Lab, mode: str, kind_of_holder: str) -> Truth:
    lab.build("threads")
    lab.record(f"threads {mode}")
    holder = Answer(
        "lock",
        lab.fact("cost_ns"),
        "refresher",
        [lab.fact("tid")],
        function="refresh_cache",
        related_functions=["run_refresher", "read_cache", "run_reader"],
        objects=["cache_lock", hex(lab.fact("address"))],
    )
    waited = replace(holder, name="reader", tids=[], false_claims=[held_by("reader")])
    lesser = [waited, replace(holder, kind=kind_of_holder, objects=[])]
    return Truth([holder], lesser, wait_lengths_ns=[160 * MS])


@case(real=False)
def sleeping_holder(lab: Lab) -> Truth:
    """A thread sleeps five times under a mutex that three others want."""
    return shared_cache(lab, "sleeping-holder", "sleep")


@case(real=False)
def busy_holder(lab: Lab) -> Truth:
    """A thread computes five times under a mutex that three others want."""
    return shared_cache(lab, "busy-holder", "cpu")


@case(real=False)
def idle_pool(lab: Lab) -> Truth:
    """The main thread computes with no lock held, while a pool waits at a condition variable."""
    lab.build("threads")
    lab.record("threads idle-pool")
    tids = [lab.fact("tid")]
    return Truth([Answer("cpu", lab.fact("cost_ns"), "threads", tids, "render_page", ["render_beside_pool"])])


@case("node:nodejs", real=True)
def node_idle_pool(lab: Lab) -> Truth:
    """The main thread computes after many tiny jobs for the thread pool, which then idles."""
    lab.write(
        "main.js",
        """
        const fs = require("fs");
        Promise.all(Array.from({ length: 200 }, () => fs.promises.stat("."))).then(() => {
          let sum = 0;
          for (let n = 0; n < 2e8; n++) sum = (sum * 31 + n) % 1000003;
          console.log(sum);
        });
        """,
    )
    lab.record("timed node node main.js")
    node = lab.usage("node")
    return Truth([Answer("cpu", node.cpu_ns, tids=[node.pid])])
