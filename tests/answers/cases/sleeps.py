"""Sleeps that cost time, and sleeps that do not."""

import sqlite3
from contextlib import closing
from dataclasses import replace

from grading import SEVERAL, Answer, Truth
from lab import MS, Lab

from cases import case


@case(real=False)
def unlike_sleeps(lab: Lab) -> Truth:
    """Four sleeps of 200 ms in one function hide among a hundred of 5 ms in another."""
    lab.build("sleeper")
    lab.record("sleeper unlike")
    answer = Answer("sleep", lab.fact("cost_ns"), "sleeper", [lab.fact("tid")], "back_off", ["play"])
    all_sleeps = replace(answer, cost_ns=lab.fact("all_sleeps_ns"), function=SEVERAL)
    return Truth([answer], [all_sleeps], wait_lengths_ns=[200 * MS])


@case(real=False)
def polling_loop(lab: Lab) -> Truth:
    """A loop looks for a file every 25 ms."""
    lab.build("sleeper")
    lab.record("sleeper polling")
    answer = Answer("sleep", lab.fact("cost_ns"), "sleeper", [lab.fact("tid")], "wait_for_marker")
    return Truth([answer], is_polling=True, wait_lengths_ns=[25 * MS])


@case(real=False)
def napping_helper(lab: Lab) -> Truth:
    """The main thread computes, and then waits briefly for a helper that has napped all along."""
    lab.build("threads")
    lab.record("threads napping-helper")
    tids = [lab.fact("tid")]
    return Truth([Answer("cpu", lab.fact("cost_ns"), "threads", tids, "render_page", ["render_beside_flusher"])])


@case(real=True)
def shell_polling(lab: Lab) -> Truth:
    """A script looks for a file nine times, and runs `sleep 0.1` after each."""
    lab.record("for attempt in 1 2 3 4 5 6 7 8 9; do test -e marker || sleep 0.1; done")
    return Truth([Answer("sleep", 900 * MS, "sleep")], is_polling=True, wait_lengths_ns=[100 * MS])


@case("sqlite3", real=True)
def sqlite_busy(lab: Lab) -> Truth:
    """The database is locked, so sqlite3 sleeps and tries again until it gives up."""
    lab.run("sqlite3 shop.db 'create table orders(id)'")
    with closing(sqlite3.connect(lab.path("shop.db"), isolation_level=None)) as other_user:
        other_user.execute("begin immediate")
        lab.record("timed sqlite sqlite3 -cmd '.timeout 900' shop.db 'insert into orders values (1)' || true")
    waiting_ns = lab.usage("sqlite").waiting_ns
    answers = [Answer("sleep", waiting_ns, "sqlite3"), Answer("lock", waiting_ns, objects=[lab.path("shop.db")])]
    return Truth(answers, is_polling=True)


@case("make", real=True)
def make_recipe(lab: Lab) -> Truth:
    """Of three recipes that sleep side by side, one decides when make ends."""
    lab.write("Makefile", "all: a b c\na:\n\tsleep 0.3\nb:\n\ttimed longest sleep 0.9\nc:\n\tsleep 0.5\n")
    lab.record("make -j3")
    longest = lab.usage("longest")
    return Truth([Answer("sleep", longest.waiting_ns, "sleep", [longest.pid])])


@case("rsync", real=True)
def rsync_limit(lab: Lab) -> Truth:
    """rsync sleeps between blocks to keep to a limit on its bandwidth."""
    lab.record(f"timed sender rsync --bwlimit=2000 {lab.numbers(200_000)} copy")
    sender = lab.usage("sender")
    return Truth([Answer("sleep", sender.waiting_ns, "rsync", [sender.pid])])
