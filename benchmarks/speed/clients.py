"""The proxy's own connection pool against HTTP libraries put in its place.

python -m benchmarks.speed.clients

The figure is requests per CPU-second of the proxy process, which other work on the machine hardly
moves. With arguments, this module is `causeway` itself, on the client that the first one names.
"""

import functools
import json
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from gateway import cli
from gateway.proxy.upstream.relay import Direct, forwarded

ROUNDS, SECONDS = 7, 3


async def by_aiohttp(upstream, call):
    client = call.client
    return await upstream.session.send(
        client, upstream.target(client), forwarded(client), call.body
    )


async def by_pyreqwest(upstream, call):
    """Its cheapest way, which reads the reply whole and so could not relay a stream."""
    request = _pyreqwest().post(upstream._origin + upstream.target(call.client).decode())
    headers = [(name.decode(), value.decode()) for name, value in forwarded(call.client)]
    response = await request.headers(headers).body_bytes(call.body).build().send()
    return Whole(response, bytes(await response.bytes()))


@functools.cache
def _pyreqwest():
    from pyreqwest.client import ClientBuilder

    return ClientBuilder().no_proxy().follow_redirects(False).build()


class Whole:
    def __init__(self, response, body):
        self.status, self._body = response.status, body
        self.headers = [(name.encode(), value.encode()) for name, value in response.headers.items()]

    async def read(self):
        body, self._body = self._body, b""
        return body

    async def close(self):
        pass


CLIENTS = {"pool": Direct.send, "aiohttp": by_aiohttp, "pyreqwest": by_pyreqwest}


def compare(folder: Path) -> None:
    from benchmarks.speed import load, servers, workload

    turns = [("system", workload.SYSTEM), ("user", "When does order @@ ship?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    bodies = [json.dumps({"model": workload.MODEL, "messages": messages})]
    with ExitStack() as stack:
        mock = stack.enter_context(servers.mock(folder / "mock"))
        gateways = {
            name: stack.enter_context(
                servers.causeway(
                    folder / name, mock.base_url, "--no-learner", module=(__spec__.name, name)
                )
            )
            for name in CLIENTS
        }
        rates = {name: [] for name in CLIENTS}
        for _ in range(ROUNDS):
            for name, gateway in gateways.items():
                before = sum(gateway.process.cpu_times()[:2])
                answered, _ = load.flood(gateway, bodies, SECONDS)
                rates[name].append(answered / (sum(gateway.process.cpu_times()[:2]) - before))
    print("| client | requests per CPU-second (range) | the pool's lead |\n|---|---|---|")
    for name, found in rates.items():
        rate = statistics.median(found)
        lead = statistics.median(rates["pool"]) / rate - 1
        print(f"| {name} | {rate:,.0f} ({min(found):,.0f} to {max(found):,.0f}) | {lead:.0%} |")


if __name__ == "__main__":
    if sys.argv[1:]:
        Direct.send = CLIENTS[sys.argv.pop(1)]
        cli.main()
    with tempfile.TemporaryDirectory() as scratch:
        compare(Path(scratch))
