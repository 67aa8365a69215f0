"""The investigations. Each file in this folder is loaded, so a new file needs no registration.

A case is a function that makes a trace in a `Lab` and returns the `Truth` about it. Its docstring gives the cause.
"""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from grading import Truth
from lab import Lab

Investigation = Callable[[Lab], Truth]


@dataclass(frozen=True)
class Case:
    name: str
    investigate: Investigation
    # True if the task where the cause lies runs a program that we did not write.
    is_real: bool
    # Each command that it needs beyond coreutils and a C compiler, as `COMMAND` or `COMMAND:DEBIAN_PACKAGE`.
    needs: Sequence[str]


CASES: list[Case] = []


def case(*needs: str, real: bool) -> Callable[[Investigation], Investigation]:
    def register(investigate: Investigation) -> Investigation:
        topic = investigate.__module__.rpartition(".")[2]
        CASES.append(Case(f"{topic}/{investigate.__name__}".replace("_", "-"), investigate, real, needs))
        return investigate

    return register


def all_cases() -> list[Case]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return sorted(CASES, key=lambda case: case.name)
