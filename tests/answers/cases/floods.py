"""Floods of system calls, and of processes."""

from dataclasses import replace
from pathlib import Path

from grading import Answer, Truth
from lab import Lab

from cases import case


def flood_of_calls(lab: Lab, command: str, function: str = "") -> Truth:
    """Recording slows each call down, so the true cost is that of a run without it."""
    cpu_ns = lab.unrecorded_cpu_ns(command)
    lab.record(command)
    answer = Answer("syscalls", cpu_ns, command.split()[0], function=function)
    return Truth([answer], [replace(answer, kind="cpu")])


@case(real=True)
def dd_bytewise(lab: Lab) -> Truth:
    """dd copies one byte at a time."""
    return flood_of_calls(lab, "dd if=/dev/zero of=copy bs=1 count=200000")


@case("find:findutils", real=True)
def find_stat(lab: Lab) -> Truth:
    """find asks for the size of each of 100,000 files."""

    def make_tree(root: Path) -> None:
        for folder in (root / str(index) for index in range(500)):
            folder.mkdir(parents=True)
            for index in range(10):
                (folder / str(index)).touch()

    tree = lab.shared_input("tree", make_tree)
    return flood_of_calls(lab, f"find {' '.join([tree] * 20)} -size +1")


@case(real=False)
def tiny_writes(lab: Lab) -> Truth:
    """One function writes a file one byte at a time."""
    lab.build("storage")
    return flood_of_calls(lab, "storage tiny-writes", "write_bytewise")


def fork_storm(lab: Lab, command: str, names: str) -> Truth:
    lab.record(f"timed storm {command}")
    storm = lab.usage("storm")
    # Each child is waited for before the next one starts, so the storm lasts as long as all their CPU time.
    answer = Answer("child", storm.cpu_ns, names)
    return Truth([answer], [replace(answer, kind="cpu", cost_is_limit=True)])


@case(real=True)
def shell_forks(lab: Lab) -> Truth:
    """A script counts to 600 with a run of expr for each step."""
    return fork_storm(lab, "sh -c 'n=0; while [ $n -lt 600 ]; do n=$(expr $n + 1); done'", "sh|expr")


@case("xargs:findutils", real=True)
def xargs_forks(lab: Lab) -> Truth:
    """xargs starts a process for each of 700 lines."""
    return fork_storm(lab, f"xargs -n1 -a {lab.numbers(700)} basename > /dev/null", "xargs|basename")
