"""How long an operator's action takes to reach the replies of a running gateway."""

import tempfile
import time
from pathlib import Path

from gateway.config import Config
from gateway.operations import control
from gateway.store.connect import open_store
from gateway.store.learning import experiments
from tests.harness import Gateway, Upstream, eventually


def milliseconds(actions: int) -> list[float]:
    """Pin and unpin in turn, timing each from the call to the first reply that shows it."""
    with tempfile.TemporaryDirectory() as name, Upstream() as upstream:
        folder = Path(name)
        config = Config.model_validate(
            {"data": folder / "causeway-data", "learning": {"holdout": 0}}
        )
        settings = "[learning]\nholdout = 0\n"
        with Gateway(folder, upstream.url, settings) as gateway, open_store(config) as store:

            def served() -> str:
                return str(gateway.ask("Hi", route="shop").headers["x-causeway-variant"])

            eventually(lambda: served() and experiments.find(store, "shop"))
            variant, times = control.add_variant(store, config, "shop", "Be brief."), []
            for action in range(actions):
                before, start = served(), time.perf_counter()
                if action % 2:
                    control.unpin(store, config, "shop")
                else:
                    control.pin(store, config, "shop", variant.id)
                while served() == before:
                    time.sleep(0.005)
                times.append(1000 * (time.perf_counter() - start))
            return times
