"""Two clients: wrk for throughput, and one blocking socket for latency, whose tail wrk inflates."""

import itertools
import random
import re
import socket
import subprocess
import time
from collections.abc import Callable, Sequence

import numpy as np

from benchmarks.speed.servers import Server

SCRIPT = """local bodies, sent = {{}}, {first}
for line in io.lines("{file}") do bodies[#bodies + 1] = {{line:match("^(.*)@@(.*)$")}} end
local headers = {{["content-type"] = "application/json", authorization = "Bearer sk-bench"}}
request = function()
    sent = sent + 1
    local halves = bodies[sent % #bodies + 1]
    return wrk.format("POST", nil, headers, halves[1] .. sent .. halves[2])
end"""
HEAD = (
    "POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer sk-bench\r\n"
    "content-type: application/json\r\ncontent-length: {length}\r\n\r\n"
)


def flood(server: Server, bodies: Sequence[str], seconds: int) -> tuple[int, float]:
    """Requests answered over 32 connections, and their rate. Any error fails the run."""
    file, script = server.folder / "bodies.jsonl", server.folder / "load.lua"
    file.write_text("\n".join(bodies))
    script.write_text(SCRIPT.format(file=file, first=random.randrange(10**9)))
    command = ["wrk", "-t1", "-c32", f"-d{seconds}s", "--timeout=30s", "-s", script, server.url]
    report = subprocess.check_output(command, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        raise RuntimeError(report)
    [(count, rate)] = re.findall(r"(\d+) requests in.*Requests/sec:\s*([\d.]+)", report, re.S)
    return int(count), float(rate)


def latencies(
    server: Server, bodies: Sequence[str], going: Callable[[], bool], pause: float = 0.0
) -> np.ndarray:
    """Milliseconds for each of one connection's requests, for as long as `going()`."""
    taken = []
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for number, template in enumerate(itertools.cycle(bodies), random.randrange(10**9)):
            if not going():
                break
            body = template.replace("@@", str(number)).encode()
            request = HEAD.format(path=server.path, length=len(body)).encode() + body
            started = time.perf_counter()
            connection.sendall(request)
            _read_reply(connection)
            taken.append(time.perf_counter() - started)
            if pause:
                time.sleep(pause)
    return np.array(taken) * 1000


def lasting(seconds: float) -> Callable[[], bool]:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() < deadline


def _read_reply(connection: socket.socket) -> None:
    head, _, body = connection.recv(65536).partition(b"\r\n\r\n")
    length = re.search(rb"(?i)content-length: (\d+)", head)
    if not (length and head.startswith(b"HTTP/1.1 200")):
        raise RuntimeError(f"unexpected reply: {head + body!r}")
    while len(body) < int(length[1]):
        body += connection.recv(65536)
