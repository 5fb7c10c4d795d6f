"""python -m benchmarks.nearest FOLDER

The time that choosing among 5,000 examples adds to a request. FOLDER holds a labelled set.
"""

import sys
import time
from pathlib import Path

import numpy as np
from pyarrow import parquet

from policies.variants.nearest import ExampleSet

EXAMPLES = 5000


def main(folder: Path) -> None:
    """A smaller set is repeated, which makes every term commoner and the search no quicker."""
    rows = parquet.read_table(folder / "rows.parquet").to_pylist()
    known, asked = ([r["query"] for r in rows if r["split"] == s] for s in ("train", "test"))
    queries = [known[n % len(known)] for n in range(EXAMPLES)]
    examples, taken = ExampleSet(queries, queries), []
    prompt = f"Label this.\n\n{examples.slot}"
    for query in asked:
        started = time.perf_counter()
        examples.fill(prompt, examples.nearest(query))
        taken.append(1000 * (time.perf_counter() - started))
    median, slow = np.percentile(taken, [50, 99])
    print(f"{len(asked)} queries, {len(known)} distinct examples: {median:.2f} ms, p99 {slow:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
