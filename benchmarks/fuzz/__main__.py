"""python -m benchmarks.fuzz [TARGET ...] [--seconds 60] [--seed 0]"""

import argparse
import random
import signal
import sys
import time
import traceback

from benchmarks.fuzz import mutation, parsers, served

HANG_SECONDS = 5
"""Of CPU time for one input, so that a busy machine isn't taken for a hang."""


def fuzz(target: parsers.Target, seconds: float, seed: int) -> tuple[int, dict[str, bytes]]:
    """How many inputs were tried, and the shortest one for each place that failed."""
    failures: dict[str, bytes] = {}
    tried, deadline = 0, time.monotonic() + seconds
    for data in mutation.inputs(target.seeds, random.Random(seed)):
        if time.monotonic() > deadline:
            break
        tried += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            target.parse(data)
        except Exception as error:  # noqa: BLE001
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            failures[place] = min(failures.get(place, data), data, key=len)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return tried, failures


def hung(*_: object) -> None:
    raise RuntimeError("the input took too long")


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("targets", nargs="*")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options, failed = parser.parse_args(), False
    signal.signal(signal.SIGVTALRM, hung)
    for group in (parsers, served):
        with group.targets() as targets:
            for name, target in targets.items():
                if name in options.targets or not options.targets:
                    tried, failures = fuzz(target, options.seconds, options.seed)
                    print(f"| {name} | {tried:,} | {len(failures)} |", flush=True)
                    for place, data in failures.items():
                        print(f"  {place}: {len(data)} bytes, {data[:400]!r}", flush=True)
                        failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
