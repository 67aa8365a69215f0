"""A `.twl` on a static host should cost the same whatever its size, and be written in bounded memory."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from browser import figures_of
from measure import AGENT, DATA, RELEASE, ROOT, Bench, made, print_row, run, usage
from native import MILLION

NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
http {{
  types {{ text/html html; text/javascript js; text/css css; application/wasm wasm; }}
  log_format sizes $body_bytes_sent;
  server {{
    listen 127.0.0.1:{port};
    root .;
    access_log off;
    location /trace.twl {{ access_log sizes.log sizes; }}
  }}
}}"""
SIZES = [
    ("first_frame_s", "first frame", "s"),
    ("first_frame_mb", "data for it, with the overview and the first table", "MB"),
    ("zoom_mb", "data to zoom to 1 µs, the worst of three places", "MB"),
    ("halting_zoom_mb", "the same, with a rest at every third notch", "MB"),
    ("memory_mb", "memory above an empty page", "MB"),
]


def slices(events: int) -> Path:
    return made(f"slices-{events}.twl", lambda path: [RELEASE / "examples/generate", str(events), path])


@contextmanager
def nginx(trace: Path) -> Iterator[tuple[str, Path]]:
    """Gives the page's address, and the log of what was sent of the trace."""
    with tempfile.TemporaryDirectory() as name, socket.socket() as probe:
        site = Path(name)
        run([AGENT, "report", "-o", f"{site}/"])
        (site / "trace.twl").symlink_to(trace)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        (site / "nginx.conf").write_text(NGINX.format(port=port))
        with subprocess.Popen(["nginx", "-p", site, "-c", "nginx.conf"]) as server:
            try:
                while probe.connect_ex(("127.0.0.1", port)) and server.poll() is None:
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}/viewer.html?url=trace.twl", site / "sizes.log"
            finally:
                server.terminate()


def opened(bench: Bench, events: int) -> list[dict[str, float]]:
    with nginx(slices(events)) as (url, log):
        return [figures_of(["node", ROOT / "tests/browser/paging.js", url, log]) for _ in range(bench.runs)]


def compare(bench: Bench, name: str, events: int) -> None:
    large, small, tiny = (opened(bench, count) for count in (events, 10 * MILLION, 10_000))
    rows = [(*size, "10M", small) for size in SIZES] + [("frame_p95_ms", "95th percentile frame", "ms", "10,000", tiny)]
    for key, work, unit, peer, peers_rounds in rows:
        ours, theirs = ([figures[key] for figures in rounds] for rounds in (large, peers_rounds))
        print_row(f"a hosted `.twl` of {name} events: {work}", f"ourselves, on {peer}", unit, ours, theirs)


def convert_mb(source: Path, output: Path) -> float:
    return usage([AGENT, "convert", source, "-o", output])[1]


def paging(bench: Bench) -> None:
    compare(bench, "100M", 100 * MILLION)


def converting(_: Bench) -> None:
    """It needs 12 GB of disk."""
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        json, twl = Path(folder, "trace.json"), Path(folder, "trace.twl")
        peaks = [(convert_mb(slices(events), json), convert_mb(json, twl)) for events in (100 * MILLION, 10 * MILLION)]
    for work, large, small in zip(["to", "from"], *peaks, strict=True):
        print_row(f"memory of `convert` {work} Chrome JSON, 100M events", "ourselves, on 10M", "MB", [large], [small])


def billion(bench: Bench) -> None:
    """It needs 30 GB of disk."""
    compare(bench, "a billion", 1000 * MILLION)
    with tempfile.TemporaryDirectory(dir=DATA) as folder:
        large, small = (
            convert_mb(slices(events), Path(folder, "copy.twl")) for events in (1000 * MILLION, 10 * MILLION)
        )
    print_row("memory of `convert` to `.twl`, a billion events", "ourselves, on 10M", "MB", [large], [small])
