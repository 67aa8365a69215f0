#!/usr/bin/env python3
"""Runs Tracewell and its peers in turn on the same inputs, and prints the ratios with their spread."""

import argparse
import os
import subprocess

import browser
import native
import recorder
from measure import ROOT, Bench

GROUPS = {
    "chrome": native.chrome,
    "text": native.text,
    "perf-data": native.perf_data,
    "ctf": native.ctf,
    "growth": native.growth,
    "recorder": recorder.overhead,
    "build": recorder.build,
    "browser": browser.one_million,
    "browser-formats": browser.other_formats,
    "browser-5m": browser.five_million,
    "paging": browser.paging,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; all by default")
    parser.add_argument("--runs", type=int, default=3, help="rounds of each comparison (default: 3)")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")
    subprocess.run(["cargo", "build", "--quiet", "--release", "--bins", "--examples"], cwd=ROOT, check=True)
    print(f"{os.cpu_count()} CPUs, load {os.getloadavg()[0]:.1f}, median of {options.runs} rounds\n")
    print("| Work | Peer | Ours | Theirs | Theirs ÷ ours (range) |\n|---|---|--:|--:|--:|", flush=True)
    for name in options.groups or GROUPS:
        GROUPS[name](Bench(options.runs))


if __name__ == "__main__":
    main()
