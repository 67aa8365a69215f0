"""Pipelines in which one stage holds up the others."""

import os
import threading
import time

from grading import Answer, Truth
from lab import Lab

from cases import case
from cases.cpu import computed


@case("xz:xz-utils", real=True)
def slow_consumer(lab: Lab) -> Truth:
    """cat waits at a full pipe while xz computes."""
    lab.record(f"cat {lab.numbers(100_000)} | timed xz xz -T1 -4 | wc -c")
    return computed(lab, "xz")


@case("tar", "gzip", real=True)
def tar_gzip(lab: Lab) -> Truth:
    """tar waits for the gzip that it has started."""
    lab.record(f"tar -I 'timed gzip gzip' -cf numbers.tgz {lab.numbers(1_000_000)}")
    lab.run("rm numbers.tgz")
    return computed(lab, "gzip")


@case(real=True)
def slow_producer(lab: Lab) -> Truth:
    """uniq and wc wait at empty pipes while sort computes."""
    lab.record(f"timed sort sort -g --parallel=1 {lab.numbers(300_000)} | uniq | wc -l")
    return computed(lab, "sort")


@case(real=True)
def slow_reader_outside(lab: Lab) -> Truth:
    """cat writes to a named pipe, whose reader is slow and outside the recording."""
    numbers = lab.numbers(200_000)
    lab.run("mkfifo queue")
    path = lab.path("queue")

    def read_slowly() -> None:
        with open(path, "rb") as pipe:
            while os.read(pipe.fileno(), 65536):
                time.sleep(0.03)

    threading.Thread(target=read_slowly, daemon=True).start()
    lab.record(f"timed cat cat {numbers} > {path}")
    cat = lab.usage("cat")
    return Truth([Answer("ipc", cat.waiting_ns, "cat", [cat.pid], objects=[path])])
