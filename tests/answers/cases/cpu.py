"""Programs that compute, or that wait for a CPU."""

import os
from dataclasses import replace

from grading import Answer, Truth
from lab import Lab

from cases import case

COUNTERS = [f"count_{things}" for things in ("words", "lines", "links", "images", "tables", "headings")]


def computed(lab: Lab, name: str) -> Truth:
    """Of the program that ran as `timed NAME NAME ...`."""
    usage = lab.usage(name)
    return mostly_alone(Answer("cpu", usage.cpu_ns, name, [usage.pid]))


def mostly_alone(answer: Answer) -> Truth:
    """To say that a task ran alone is as good as to say that it ran."""
    return Truth([answer, replace(answer, kind="serial")])


def hot_function(lab: Lab, function: str) -> Answer:
    """Of workloads/hot.c. The sentence must give a line of that function."""
    first, last = lab.facts("line")
    # The function's heading is one line above the first note.
    lines = "|".join(str(line) for line in range(first - 1, last + 2))
    answer = Answer("cpu", lab.fact("cost_ns"), "hot", [lab.fact("tid")], function)
    other_line = rf"{function}\W+(at |in )?\S*hot\.c:(?!({lines})\b)\d+"
    return replace(answer, mentions=[rf"hot\.c:({lines})\b"], false_claims=[other_line])


@case(real=False)
def hot_leaf(lab: Lab) -> Truth:
    """One function computes."""
    lab.build("hot")
    lab.record("hot leaf")
    return Truth([hot_function(lab, "checksum_blocks")])


@case(real=False)
def hot_caller(lab: Lab) -> Truth:
    """One function spreads its time evenly over six callees."""
    lab.build("hot")
    lab.record("hot caller")
    return Truth([replace(hot_function(lab, "score_documents"), related_functions=COUNTERS)])


@case(real=False)
def hot_library_call(lab: Lab) -> Truth:
    """One function spends its time in the C library."""
    lab.build("hot")
    lab.record("hot library")
    return Truth([hot_function(lab, "parse_prices")])


@case("make", "gcc", real=True)
def make_slow_file(lab: Lab) -> Truth:
    """Of four runs of the compiler, the one for parser.c takes the time."""
    function = "int f{0}(int *a, int n) {{ int s = 0; while (n--) s += a[n] * {0} % (s | 1); return s; }}\n"
    for name, functions in {"parser": 700, "lexer": 5, "options": 5, "output": 5}.items():
        lab.write(f"{name}.c", "".join(function.format(index) for index in range(functions)))
    lab.write("Makefile", "all: parser.s lexer.s options.s output.s\n%.s: %.c\n\tgcc -wrapper timed,$* -O2 -S $<\n")
    lab.record("make -j2")
    slowest = lab.usage("parser")
    answer = Answer("cpu", slowest.cpu_ns, "cc1", [slowest.pid], mentions=[r"parser\.c"])
    return mostly_alone(answer)


@case("xargs:findutils", "gzip", real=True)
def xargs_large_file(lab: Lab) -> Truth:
    """Of four runs of gzip, two at a time, the one for orders.csv takes the time."""
    lab.run(f"cp {lab.numbers(1_000_000)} orders.csv")
    lab.run(f"for name in users items shops; do cp {lab.numbers(50_000)} $name.csv; done")
    lab.record("printf '%s.csv\\n' orders users items shops | xargs -P2 -I{} timed {} gzip {}")
    lab.run("rm *.gz")
    slowest = lab.usage("orders.csv")
    answer = Answer("cpu", slowest.cpu_ns, "gzip", [slowest.pid], mentions=[r"orders\.csv"])
    return mostly_alone(answer)


@case("sqlite3", real=True)
def sqlite_join(lab: Lab) -> Truth:
    """A join compares each row with each other."""
    rows = "with recursive n(i) as (select 1 union all select i + 1 from n limit 3500)"
    lab.record(f"timed sqlite3 sqlite3 :memory: '{rows} select count(*) from n a, n b where a.i * b.i % 7 = 3'")
    return computed(lab, "sqlite3")


@case("openssl", real=True)
def openssl_key(lab: Lab) -> Truth:
    """A key is derived in two million rounds, after a shorter sleep."""
    lab.record("sleep 0.1\ntimed openssl openssl enc -aes-256-cbc -pbkdf2 -iter 2000000 -k example -P")
    return computed(lab, "openssl")


@case("git", real=True)
def git_add(lab: Lab) -> Truth:
    """git hashes and compresses a large file."""
    lab.run(f"git init -q; cp {lab.numbers(1_000_000)} data.csv")
    lab.record("timed git git -c core.compression=6 -c core.fsync=none add data.csv")
    lab.run("rm -r .git data.csv")
    return computed(lab, "git")


def crowd_one_cpu(lab: Lab) -> str:
    """Starts three busy loops on one CPU. Gives the prefix that runs a command there too."""
    pinned = f"taskset --cpu-list {max(os.sched_getaffinity(0))}"
    for _ in range(3):
        lab.start(f"exec {pinned} sh -c 'while :; do :; done'")
    return pinned


@case("gzip", "taskset:util-linux", real=True)
def crowded(lab: Lab) -> Truth:
    """gzip shares its CPU with three busy processes outside the recording."""
    numbers = lab.numbers(300_000)
    lab.record(f"timed gzip {crowd_one_cpu(lab)} gzip < {numbers} > /dev/null")
    gzip = lab.usage("gzip")
    return Truth([Answer("runqueue", gzip.runnable_ns, "gzip", [gzip.pid])])


@case("gzip", "bzip2", "xz:xz-utils", "zstd", "taskset:util-linux", real=True)
def crowded_five_programs(lab: Lab) -> Truth:
    """Five programs run in turn on a crowded CPU, and each waits for it."""
    numbers = lab.numbers(70_000)
    commands = {"gzip": "", "bzip2": "", "xz": "-1 -T1", "zstd": "-12 --single-thread --no-asyncio", "sort": "-n"}
    pinned = crowd_one_cpu(lab)
    lab.record(
        "\n".join(f"timed {name} {pinned} {name} {flags} < {numbers} > /dev/null" for name, flags in commands.items())
    )
    usages = {name: lab.usage(name) for name in commands}
    each = [Answer("runqueue", usage.runnable_ns, name, [usage.pid]) for name, usage in usages.items()]
    each.sort(key=lambda answer: -answer.cost_ns)
    # The sum is right, unless the sentence gives all of it to one program.
    total = Answer(
        "runqueue", sum(answer.cost_ns for answer in each), false_claims=[rf"^({'|'.join(commands)}) waited"]
    )
    return Truth([total, each[0]], each[1:])
