"""Every gateway in one run. They take turns, round after round, so that noise hits them alike."""

import argparse
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.speed import load, servers, workload
from benchmarks.speed.servers import Server

DIRECT, LOGGING, REWRITING = "direct", "Causeway, logging", "Causeway, logging and rewriting"


@dataclass
class Entrant:
    server: Server
    bodies: list[str]
    sent: int = 0
    rates: list[float] = field(default_factory=list)
    cpu_us: list[float] = field(default_factory=list)
    p50: list[float] = field(default_factory=list)
    p99: list[float] = field(default_factory=list)

    def run_round(self, seconds: int) -> None:
        """Work that goes on after the last reply, such as ingest, counts as CPU."""
        taken = load.latencies(self.server, self.bodies, load.lasting(seconds / 2))
        self.p50.append(float(np.median(taken)))
        self.p99.append(float(np.percentile(taken, 99)))
        time.sleep(0.6)
        before = self.server.cpu_seconds()
        count, rate = load.flood(self.server, self.bodies, seconds)
        time.sleep(1)
        self.rates.append(rate)
        self.cpu_us.append((self.server.cpu_seconds() - before) / count * 1e6)
        self.sent += len(taken) + count


def compare(args: argparse.Namespace, folder: Path) -> None:
    bodies = workload.agent_turns if args.agents else workload.bodies
    with ExitStack() as running:
        mock = running.enter_context(servers.mock(folder / "mock"))
        url = mock.base_url
        starts = {LOGGING: servers.causeway(folder / "logging", url)}
        if not args.agents:
            workload.put_in_service(folder / "rewriting", workload.release(args.data, args.release))
            # A learner would replace the split that was just put in service.
            starts[REWRITING] = servers.causeway(folder / "rewriting", url, "--no-learner")
        if args.released:
            starts["the release, logging"] = servers.causeway(
                folder / "released", url, source=args.released
            )
        if args.released and not args.agents:
            _put_in_service_by(args.released, folder / "both", args.release)
            starts["the release, logging and rewriting"] = servers.causeway(
                folder / "both", url, "--no-learner", source=args.released
            )
        if args.tensorzero:
            starts["TensorZero"] = servers.tensorzero(folder / "tensorzero", url, args.tensorzero)
        if args.litellm:
            starts["LiteLLM"] = servers.litellm(folder / "litellm", url, args.litellm)
        entrants = {DIRECT: Entrant(mock, bodies(args.data, mock.model))}
        for name, start in starts.items():
            server = running.enter_context(start)
            entrants[name] = Entrant(server, bodies(args.data, server.model))
            load.flood(server, entrants[name].bodies, 2)
            time.sleep(1)
        for _ in range(args.rounds):
            for entrant in entrants.values():
                entrant.run_round(args.seconds)
        _print_table(entrants)
        for name in entrants.keys() & {LOGGING, REWRITING}:
            _print_log(name, entrants[name])
        if args.chart:
            _draw(entrants, args.chart)


def _put_in_service_by(checkout: Path, folder: Path, release: Path) -> None:
    """An earlier Causeway can't open today's store, so its own code writes one."""
    program = f"""
from pathlib import Path
from benchmarks.speed import workload
release = workload.release(Path(), Path({str(release.resolve())!r}))
workload.put_in_service(Path({str(folder)!r}), release)"""
    subprocess.run([sys.executable, "-c", program], cwd=checkout, check=True)


def _added(entrants: dict[str, Entrant], name: str, figure: str) -> float:
    return median(getattr(entrants[name], figure)) - median(getattr(entrants[DIRECT], figure))


def _print_table(entrants: dict[str, Entrant]) -> None:
    print(
        "| | requests/s (range) | CPU a request, µs | added p50 / p99, ms | RSS, MiB | start, s |"
    )
    print("|---|---|---|---|---|---|")
    for name, each in entrants.items():
        print(
            f"| {name} | {median(each.rates):,.0f} ({min(each.rates):,.0f} to "
            f"{max(each.rates):,.0f}) | {median(each.cpu_us):,.0f} "
            f"| {_added(entrants, name, 'p50'):.3f} / {_added(entrants, name, 'p99'):.2f} "
            f"| {each.server.rss_mib():.0f} | {each.server.start_seconds:.2f} |"
        )


def _print_log(name: str, entrant: Entrant) -> None:
    [row] = entrant.server.sql(
        """SELECT count(*) AS logged, count(DISTINCT query) AS queries,
                  count(*) FILTER (variant <> 'baseline') AS rewritten FROM requests"""
    )
    print(f"{name}: {entrant.sent:,} measured requests; with the warm-up, {row}")


def _draw(entrants: dict[str, Entrant], file: Path) -> None:
    from matplotlib.figure import Figure

    names = [name for name in entrants if name != DIRECT]
    colours = ["#2563eb" if name.startswith("Causeway") else "#9ca3af" for name in names]
    panels = {
        "requests a second, one core": ([median(entrants[n].rates) for n in names], "{:,.0f}"),
        "added median latency, ms": ([_added(entrants, n, "p50") for n in names], "{:.2f}"),
    }
    figure = Figure(figsize=(9, 2.2), layout="constrained")
    axes = figure.subplots(1, 2, sharey=True)
    for panel, (title, (values, label)) in zip(axes, panels.items(), strict=True):
        panel.bar_label(panel.barh(names, values, color=colours), fmt=label, padding=3)
        panel.set(title=title, xticks=[], xlim=(0, 1.18 * max(values)))
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].invert_yaxis()
    figure.savefig(file, dpi=130)
