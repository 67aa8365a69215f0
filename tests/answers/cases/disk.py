"""Programs that wait for the disk."""

from dataclasses import replace

from grading import Answer, Truth
from lab import CaseError, Lab

from cases import case


def waited_for_disk(answer: Answer, cpu_ns: int) -> Truth:
    """On a fast disk, the kernel's work for a write can take as long as the wait, and is then as good an answer."""
    if answer.cost_ns < cpu_ns / 4:
        raise CaseError("the program hardly waited: is the folder on a real disk?")
    working = Answer("syscalls", cpu_ns, answer.name, answer.tids, answer.function)
    lesser = [replace(working, kind=kind, cost_is_limit=True) for kind in ("syscalls", "cpu")]
    return Truth([answer, working] if cpu_ns > answer.cost_ns else [answer], lesser)


@case(real=False)
def fsync_each_record(lab: Lab) -> Truth:
    """One function calls fsync after each record."""
    lab.build("storage")
    lab.record("storage fsync")
    tids = [lab.fact("tid")]
    answer = Answer("io", lab.fact("waiting_ns"), "storage", tids, "commit_record", objects=[lab.path("journal")])
    lab.run("rm journal")
    return waited_for_disk(answer, lab.fact("cpu_ns"))


@case("sqlite3", real=True)
def sqlite_commits(lab: Lab) -> Truth:
    """Each insert is a transaction of its own, which is synced to the write-ahead log."""
    lab.run("sqlite3 shop.db 'pragma journal_mode = wal; create table orders(id)'")
    lab.write("inserts.sql", "pragma synchronous = full;\n" + "insert into orders values (1);\n" * 1500)
    lab.record("timed sqlite sqlite3 shop.db < inserts.sql")
    sqlite = lab.usage("sqlite")
    answer = Answer("io", sqlite.waiting_ns, "sqlite3", [sqlite.pid], objects=[lab.path("shop.db-wal")])
    return waited_for_disk(answer, sqlite.cpu_ns)


@case(real=True)
def dd_synchronous(lab: Lab) -> Truth:
    """dd waits for the disk in each write."""
    lab.record(f"timed dd dd if=/dev/zero of={lab.path('image')} bs=4k count=1500 oflag=dsync")
    lab.run("rm image")
    dd = lab.usage("dd")
    return waited_for_disk(Answer("io", dd.waiting_ns, "dd", [dd.pid], objects=[lab.path("image")]), dd.cpu_ns)
