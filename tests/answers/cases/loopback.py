"""The client and the server are both in the recording, so the cause lies in the server."""

import servers
from grading import Answer, Truth
from lab import Lab
from servers import LOOPBACK

from cases import case
from cases.cpu import mostly_alone


def client_waited(name: str, cost_ns: int, endpoint: str) -> Answer:
    return Answer("ipc", cost_ns, name, objects=[endpoint], false_claims=["outside the (trace|recording)"])


def ask_our_server(lab: Lab, mode: str, kind: str, function: str, unix_path: str = "") -> Truth:
    port = servers.free_port()
    endpoint = unix_path or f"{LOOPBACK}:{port}"
    target = f"--unix-socket {unix_path} http://localhost/" if unix_path else f"http://{endpoint}/"
    lab.build("server")
    lab.run("mkfifo ready")
    lab.record(f"server {mode} {unix_path or port} &\nread line < ready\ntimed curl curl -sS {target}\nkill $!")
    cause = Answer(kind, lab.fact("cost_ns"), "server", [lab.fact("tid")], function)
    return Truth([cause], [client_waited("curl", lab.usage("curl").waiting_ns, endpoint)])


@case("curl", real=False)
def busy_tcp_server(lab: Lab) -> Truth:
    """curl waits over TCP for a server that computes."""
    return ask_our_server(lab, "busy", "cpu", "build_report")


@case("curl", real=False)
def sleeping_unix_server(lab: Lab) -> Truth:
    """curl waits over a Unix socket for a server that sleeps."""
    return ask_our_server(lab, "sleeping", "sleep", "wait_for_quota", lab.path("api.sock"))


@case("redis-server", "redis-cli:redis-tools", real=True)
def redis_script(lab: Lab) -> Truth:
    """redis-cli waits over TCP while Redis runs a long script."""
    port = servers.free_port()
    cli = f"redis-cli -h {LOOPBACK} -p {port}"
    lab.record(
        f"timed server {servers.redis_command(port)} &\n"
        f"until {cli} ping; do sleep 0.01; done\n"
        f"timed cli {cli} eval 'local sum = 0; for n = 1, 6e7 do sum = sum + n % 7 end' 0\n"
        f"{cli} shutdown\n"
        "wait"
    )
    server = lab.usage("server")
    cause = Answer("cpu", server.cpu_ns, "redis-server", [server.pid])
    waited = client_waited("redis-cli", lab.usage("cli").waiting_ns, f"{LOOPBACK}:{port}")
    return Truth(mostly_alone(cause).answers, [waited])
