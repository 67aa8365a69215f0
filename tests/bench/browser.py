"""The viewer, against the Perfetto UI in the same Chromium."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import AGENT, PEERS, Bench, Command, generated, made, print_row
from native import MILLION, real_chrome

FIGURES = {
    "load_s": ("file to first frame", "s", 1.0),
    "load_peak_pss_mb": ("memory", "MB", 1.0),
    "frame_p95_ms": ("zoom and pan, 95th percentile frame", "ms", 1.0),
    "shipped_gzip_bytes": ("the viewer's download, compressed", "MB", 1e6),
}


@contextmanager
def our_viewer() -> Iterator[str]:
    with subprocess.Popen([AGENT, "open", "--no-browser"], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def figures_of(driver: Command) -> dict[str, float]:
    output = subprocess.run(driver, stdout=subprocess.PIPE, check=False).stdout
    figures: dict[str, float] = json.loads(output)
    if "error" in figures:
        sys.exit(f"{driver}: {figures['error']}")
    return figures


def compare(bench: Bench, name: str, path: Path, keys: list[str]) -> None:
    with our_viewer() as url:
        measure: Command = ["node", PEERS / "measure.mjs"]
        rounds = [[figures_of([*measure, viewer, path]) for viewer in (url, "perfetto")] for _ in range(bench.runs)]
    for key in keys:
        work, unit, scale = FIGURES[key]
        ours, theirs = ([turn[side][key] / scale for turn in rounds] for side in (0, 1))
        print_row(f"{name}: {work}", "Perfetto UI v52", unit, ours, theirs)


def one_million(bench: Bench) -> None:
    compare(bench, "Chrome JSON, 1M events", generated("chrome", MILLION), list(FIGURES))


def five_million(bench: Bench) -> None:
    compare(bench, "Chrome JSON, 5M events", generated("chrome", 5 * MILLION), list(FIGURES)[:3])


def other_formats(bench: Bench) -> None:
    source = generated("chrome", MILLION)
    protobuf = made("chrome-1000000.pftrace", lambda path: [AGENT, "convert", source, "--to", "perfetto", "-o", path])
    compare(bench, "a real Chromium trace", real_chrome(), ["load_s"])
    compare(bench, "Perfetto protobuf, 1M events", protobuf, ["load_s"])
    compare(bench, "ftrace text, 1M events", generated("ftrace", MILLION), ["load_s"])
