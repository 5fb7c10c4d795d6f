"""Time every page over a large log, and the proxy while those pages load.

python -m benchmarks.console [--requests 1000000]
"""

import argparse
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.agents import traffic as agents
from benchmarks.console.scene import BASELINE, MODEL, Scene
from benchmarks.console.screenshots import addresses
from gateway.config import Config
from gateway.console.rendering import link
from gateway.store.engines.duckdb import DuckStore
from gateway.store.log import filtering, requests, traffic
from gateway.store.records import Request
from tests.harness import Gateway, Upstream

LOADS = 7
PROXY_SECONDS = 15


def fill(store: DuckStore, size: int) -> dict[str, str]:
    """A week of `size` requests, all within the pages' span. Returns the addresses to time."""
    scene = Scene(store, Config())
    scene.play(rounds=14, size=720)
    copies = -(-size // sum(route.requests for route in traffic.routes(store))) - 1
    found = addresses(scene)
    _multiply(store, copies)
    requests.add(store, _quiet_routes(20))
    talk = list(agents.conversation(0, 400))
    for start in range(0, 400, 20):
        requests.add(store, talk[start : start + 20])
    [oldest] = filtering.matching(
        store, filtering.Filter(before=time.time() - 6.8 * 86_400), 1
    ).requests
    return found | {
        "an old request": link("/request", id=oldest.id),
        "the last of 400 turns": link("/request", id=talk[-1].id),
        "anything that went wrong": link("/requests", ended="wrong"),
        "search, many matches": link("/requests", text="atlas"),
        "search, no match": link("/requests", text="no such words"),
        "search by id": link("/requests", text=oldest.id),
        "filter by outcome": link("/requests", route=scene.support, outcome="bad"),
        "filter, no match": link("/requests", ended="upstream_cut"),
        "an old page": link("/requests", before=oldest.created_at),
    }


def _multiply(store: DuckStore, copies: int) -> None:
    """Copy each request and outcome, in order of time, with a reply of some 550 characters."""
    id = "'req_' || left(md5({} || copy), 24)"
    noise = " || ' ' || ".join(f"sha256(id || copy || {n})" for n in range(8))
    store.execute("CREATE TABLE seed AS SELECT * FROM request_log")
    for row in store.query(
        "SELECT DISTINCT floor(created_at / 21600) AS part FROM seed ORDER BY 1"
    ):
        store.execute(
            f"""INSERT INTO request_log SELECT seed.* REPLACE (
                    {id.format("id")} AS id, {id.format("id")} AS conversation,
                    'chatcmpl-' || md5(copy || id) AS reply_id,
                    created_at - copy / 10 AS created_at,
                    query || ' Ref ' || copy AS query, reply || ' ' || {noise} AS reply)
                FROM seed, range(1, ? + 1) AS copies(copy)
                WHERE floor(seed.created_at / 21600) = ? ORDER BY 2""",
            [copies, row["part"]],
        )
    store.execute(
        f"""INSERT INTO outcomes SELECT outcomes.* REPLACE ({id.format("request_id")} AS request_id)
            FROM outcomes, range(1, ? + 1) AS copies(copy)""",
        [copies],
    )
    store.execute("UPDATE routes SET requests = requests * (? + 1)", [copies])
    store.execute("DROP TABLE seed")


def _quiet_routes(count: int) -> list[Request]:
    return [
        Request(f"req_{n}", time.time(), f"quiet-{n}", "chat", MODEL, "Hello", "", b"", f"c{n}")
        for n in range(count)
    ]


@contextmanager
def signed_in(gateway: Gateway) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=gateway.url, follow_redirects=True, timeout=60) as client:
        client.get(gateway.console()).raise_for_status()
        yield client


def time_pages(gateway: Gateway, paths: dict[str, str]) -> None:
    print("| page | median, ms | slowest, ms |\n|---|---|---|")
    with signed_in(gateway) as client:
        for name, path in paths.items():
            times = []
            for _ in range(LOADS):
                started = time.perf_counter()
                response = client.get(path)
                times.append(1000 * (time.perf_counter() - started))
                assert response.status_code == (404 if name == "missing" else 200), response.text
            print(f"| {name} | {statistics.median(times):.0f} | {max(times):.0f} |", flush=True)


def time_proxy(gateway: Gateway, label: str, paths: list[str]) -> None:
    """Round trips through the proxy, 5 ms apart, while `paths` are loaded without a pause."""
    done, times = threading.Event(), []

    def browse() -> None:
        with signed_in(gateway) as browser:
            while paths and not done.is_set():
                for path in paths:
                    browser.get(path)

    messages = [
        {"role": "system", "content": BASELINE},
        {"role": "user", "content": "Where is it?"},
    ]
    browser = threading.Thread(target=browse)
    browser.start()
    with httpx.Client(base_url=gateway.url, headers={"x-causeway-route": "support"}) as client:
        end = time.perf_counter() + PROXY_SECONDS
        while (started := time.perf_counter()) < end:
            body = {"model": MODEL, "messages": messages}
            client.post("/v1/chat/completions", json=body).raise_for_status()
            times.append(1000 * (time.perf_counter() - started))
            time.sleep(0.005)
    done.set()
    browser.join()
    cuts = statistics.quantiles(times, n=100)
    print(f"| {label} | {len(times):,} | {cuts[49]:.1f} | {cuts[98]:.1f} | {max(times):.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    size = parser.parse_args().requests
    with tempfile.TemporaryDirectory() as folder, Upstream() as upstream:
        (data := Path(folder, "causeway-data")).mkdir()
        with DuckStore(data / "causeway.duckdb") as store:
            paths = fill(store, size)
            print(f"{sum(route.requests for route in traffic.routes(store)):,} requests\n")
        with Gateway(Path(folder), upstream.url, flags=["--no-learner"]) as gateway:
            time_pages(gateway, paths)
            print(
                "\n| proxy | requests | median, ms | p99, ms | slowest, ms |\n|---|---|---|---|---|"
            )
            time_proxy(gateway, "console idle", [])
            time_proxy(gateway, "pages loading", list(paths.values()))


if __name__ == "__main__":
    main()
