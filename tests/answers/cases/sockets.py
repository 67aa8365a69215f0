"""A client waits for a server that is outside the recording."""

import json

import servers
from grading import SEVERAL, Answer, Truth
from lab import Lab
from servers import LOOPBACK, Mock

from cases import case

POSTGRES = ("psql:postgresql", "initdb:postgresql")


def waited_for(server: Mock, name: str, function: str = "") -> Answer:
    return Answer("ipc", server.delayed_ns, name, function=function, objects=[server.endpoint])


def slower_of(slower: Mock, faster: Mock, name: str, function: str = "") -> Truth:
    both = Answer("ipc", slower.delayed_ns + faster.delayed_ns, name, objects=[SEVERAL])
    return Truth([waited_for(slower, name, function)], [both])


@case("curl", real=True)
def curl(lab: Lab) -> Truth:
    """The server takes 1.5 s, which curl spends in several polls that time out."""
    server = servers.slow_http(lab, 1.5)
    lab.record(f"curl -sS http://{server.endpoint}/")
    return Truth([waited_for(server, "curl")])


@case("curl", real=True)
def curl_unix(lab: Lab) -> Truth:
    """A server behind a Unix socket is slow."""
    server = servers.slow_http(lab, 0.8, "api.sock")
    lab.record(f"curl -sS --unix-socket {server.endpoint} http://localhost/")
    return Truth([waited_for(server, "curl")])


@case("wget", real=True)
def wget_two_servers(lab: Lab) -> Truth:
    """Of two servers, the second is the slower."""
    faster = servers.slow_http(lab, 0.5)
    slower = servers.slow_http(lab, 0.8)
    lab.record(f"wget -q -O /dev/null http://{faster.endpoint}/ http://{slower.endpoint}/")
    return slower_of(slower, faster, "wget")


@case("git", real=True)
def git_remote(lab: Lab) -> Truth:
    """The remote is slow to list its branches, and git's helper waits for it."""
    server = servers.slow_http(lab, 1.0)
    server.pages["git-upload-pack"] = b"1" * 40 + b"\trefs/heads/main\n"
    server.pages["/HEAD"] = b"ref: refs/heads/main\n"
    lab.record(f"git ls-remote http://{server.endpoint}/project.git")
    # Without wakeups, one may get no further than the git that reads from the helper's pipe.
    return Truth([waited_for(server, "git-remote-http")], [Answer("ipc", server.delayed_ns, "git")])


@case("node:nodejs", real=True)
def node_request(lab: Lab) -> Truth:
    """The event loop has nothing to do until a slow server answers."""
    server = servers.slow_http(lab, 1.0)
    lab.record(f"""node -e 'require("http").get("http://{server.endpoint}/", reply => reply.resume())'""")
    return Truth([waited_for(server, "node|MainThread")])


@case("npm", real=True)
def npm_registry(lab: Lab) -> Truth:
    """The registry takes 2 s to describe a package."""
    server = servers.slow_http(lab, 2.0)
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"http://{server.endpoint}/tiny.tgz"}}
    description = {"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    server.pages["/tiny"] = json.dumps(description).encode()
    lab.write("package/package.json", json.dumps(version))
    lab.run("tar czf tiny.tgz package")
    server.pages["/tiny.tgz"] = (lab.folder / "tiny.tgz").read_bytes()
    lab.write("package.json", '{"dependencies": {"tiny": "1.0.0"}}')
    flags = f"--registry http://{server.endpoint}/ --no-audit --no-fund --no-update-notifier"
    lab.record(f"timed npm npm install {flags}")
    name = "npm.*|node|MainThread"
    starting_up = Answer("cpu", lab.usage("npm").cpu_ns, name, cost_is_limit=True)
    return Truth([waited_for(server, name)], [starting_up])


@case(*POSTGRES, real=True)
def psql_slow_query(lab: Lab) -> Truth:
    """A query takes 0.9 s."""
    port = servers.postgres(lab)
    lab.record(f"timed psql {servers.psql_command(LOOPBACK, port)} -c 'select pg_sleep(0.9)'")
    return Truth([Answer("ipc", lab.usage("psql").waiting_ns, "psql", objects=[f"{LOOPBACK}:{port}"])])


@case(*POSTGRES, real=True)
def psql_many_queries(lab: Lab) -> Truth:
    """Forty queries over a Unix socket take 20 ms each."""
    port = servers.postgres(lab)
    folder = servers.postgres_folder(lab)
    lab.write("queries.sql", "select pg_sleep(0.02);\n" * 40)
    lab.record(f"timed psql {servers.psql_command(str(folder), port)} -f queries.sql")
    return Truth([Answer("ipc", lab.usage("psql").waiting_ns, "psql", objects=[f"{folder}/.s.PGSQL.{port}"])])


@case("redis-server", "redis-cli:redis-tools", real=True)
def redis_cli(lab: Lab) -> Truth:
    """Redis holds back its reply, since the list is empty."""
    port = servers.redis(lab)
    lab.record(f"timed cli redis-cli -h {LOOPBACK} -p {port} blpop jobs 0.8")
    return Truth([Answer("ipc", lab.usage("cli").waiting_ns, "redis-cli", objects=[f"{LOOPBACK}:{port}"])])


@case("dig:bind9-dnsutils", *POSTGRES, real=True)
def dig_then_psql(lab: Lab) -> Truth:
    """The name server is slower than the database."""
    names = servers.slow_dns(lab, 0.8)
    psql = servers.psql_command(LOOPBACK, servers.postgres(lab))
    lab.record(f"dig @{LOOPBACK} -p {names.port} db.test\n{psql} -c 'select pg_sleep(0.25)'")
    return Truth([waited_for(names, "dig|isc-.*")])


@case(real=False)
def slow_name_server(lab: Lab) -> Truth:
    """One thread waits 0.8 s for the name server, and 0.5 s for the database."""
    names = servers.slow_dns(lab, 0.8)
    database = servers.slow_http(lab, 0.5)
    lab.build("client")
    lab.record(f"client both {database.port} {names.port}")
    return slower_of(names, database, "client", "resolve_name")


@case(real=False)
def retried_poll(lab: Lab) -> Truth:
    """The server is slow, and the client's poll times out every 50 ms."""
    server = servers.slow_http(lab, 0.9)
    lab.build("client")
    lab.record(f"client poll {server.port}")
    return Truth([waited_for(server, "client", "fetch_with_poll")])


@case(real=False)
def retried_recv(lab: Lab) -> Truth:
    """The server is slow, and the client's recv times out every 100 ms."""
    server = servers.slow_http(lab, 0.9)
    lab.build("client")
    lab.record(f"client recv {server.port}")
    return Truth([waited_for(server, "client", "fetch_with_recv")])
