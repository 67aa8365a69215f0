"""Servers on loopback, outside the recording. The mocks time their own delays."""

import os
import socket
import socketserver
import struct
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lab import NOBODY, CaseError, Lab

LOOPBACK = "127.0.0.1"


@dataclass
class Mock:
    delay_s: float
    # `ADDRESS:PORT`, or a Unix path.
    endpoint: str = ""
    delayed_ns: int = 0
    # For HTTP, the body of the reply by the end of its path. Any other path gets an empty body.
    pages: dict[str, bytes] = field(default_factory=dict)

    @property
    def port(self) -> int:
        return int(self.endpoint.rpartition(":")[2])

    def delay(self) -> None:
        """Only the first request is slow."""
        if not self.delayed_ns:
            start_ns = time.monotonic_ns()
            time.sleep(self.delay_s)
            self.delayed_ns = time.monotonic_ns() - start_ns


def serve(lab: Lab, server: socketserver.BaseServer) -> None:
    threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    lab.cleanup.callback(server.server_close)
    lab.cleanup.callback(server.shutdown)


def slow_http(lab: Lab, delay_s: float, unix_name: str = "") -> Mock:
    mock = Mock(delay_s)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            path = self.rfile.readline().decode().split()[1]
            while self.rfile.readline().strip():
                pass
            mock.delay()
            body = next((page for end, page in mock.pages.items() if path.endswith(end)), b"")
            self.wfile.write(
                b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )

    if unix_name:
        mock.endpoint = lab.path(unix_name)
        serve(lab, socketserver.UnixStreamServer(mock.endpoint, Handler))
        os.chown(mock.endpoint, lab.uid, -1)
    else:
        server = socketserver.TCPServer((LOOPBACK, 0), Handler)
        mock.endpoint = f"{LOOPBACK}:{server.server_address[1]}"
        serve(lab, server)
    return mock


def slow_dns(lab: Lab, delay_s: float) -> Mock:
    """Answers that the name has no records."""
    mock = Mock(delay_s)

    class Handler(socketserver.DatagramRequestHandler):
        def handle(self) -> None:
            query = self.rfile.read()
            # After the 12 bytes of the header, the question is a name that ends in a zero, a type and a class.
            question = query[12 : query.index(0, 12) + 5]
            mock.delay()
            self.wfile.write(query[:2] + struct.pack("!5H", 0x8180, 1, 0, 0, 0) + question)

    server = socketserver.UDPServer((LOOPBACK, 0), Handler)
    mock.endpoint = f"{LOOPBACK}:{server.server_address[1]}"
    serve(lab, server)
    return mock


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def wait_until(is_ready: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + 30
    while not is_ready():
        if time.monotonic() > deadline:
            raise CaseError(f"{what} did not start")
        time.sleep(0.02)


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def redis_command(port: int) -> str:
    return f"redis-server --bind {LOOPBACK} --port {port} --save ''"


def redis(lab: Lab) -> int:
    """Gives its port."""
    port = free_port()
    lab.start(f"exec {redis_command(port)}")
    wait_until(lambda: is_listening(port), "Redis")
    return port


def postgres(lab: Lab) -> int:
    """Gives its port. One server serves all investigations, and its Unix socket is in `postgres_folder`."""
    if lab.site.postgres_port is None:
        # PostgreSQL refuses to run as root.
        uid = os.geteuid() or NOBODY
        folder = postgres_folder(lab)
        folder.mkdir(exist_ok=True)
        os.chown(folder, uid, -1)
        port = free_port()
        lab.run(f"initdb --no-sync --auth=trust --username=bench {folder}/data", uid)
        command = f"exec postgres -D {folder}/data -h {LOOPBACK} -p {port} -k {folder} -F"
        server = lab.site.cleanup.enter_context(lab.process(command, uid))
        # Its children leave the process group, so it has to end them itself.
        lab.site.cleanup.callback(server.wait)
        lab.site.cleanup.callback(server.terminate)
        lab.run(f"until pg_isready -q -h {LOOPBACK} -p {port}; do sleep 0.05; done")
        lab.site.postgres_port = port
    return lab.site.postgres_port


def postgres_folder(lab: Lab) -> Path:
    return lab.site.scratch / "postgres"


def psql_command(host: str, port: int) -> str:
    return f"psql -X -h {host} -p {port} -U bench -d postgres"
