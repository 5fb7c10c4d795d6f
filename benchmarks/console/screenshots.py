"""Photograph every page over simulated traffic, in light, dark and narrow.

python -m benchmarks.console.screenshots FOLDER
"""

import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from playwright.sync_api import Browser, sync_playwright
from starlette.types import ASGIApp

from benchmarks.console.scene import MODEL, Scene
from gateway.config import Config
from gateway.console.app import create_console
from gateway.console.rendering import link
from gateway.store.engines.duckdb import DuckStore
from gateway.store.journal.appending import Journal
from gateway.store.log import filtering, pages

LOOKS = {"light": (1280, "light"), "dark": (1280, "dark"), "narrow": (375, "light")}
CAPTION = '<span class="badge pending optional">Simulated traffic</span>'
SETTINGS = {
    "writer": {"model": "writer-large"},
    "models": {MODEL: {"input_usd": 2, "output_usd": 8}},
}
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")  # the faster first
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@contextmanager
def served(app: ASGIApp, *, lifespan: bool = False) -> Iterator[str]:
    config = uvicorn.Config(app, log_level="warning", lifespan="on" if lifespan else "off")
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def addresses(scene: Scene) -> dict[str, str]:
    """One of each kind of page."""
    variant = scene.variants[1].id
    [request] = filtering.matching(scene.store, filtering.Filter(variant=variant), 1).requests
    [upgrade] = pages.run_ids(scene.store, None, 1, "budgetapo")
    return {
        "overview": "/",
        "route": link("/route", name=scene.support),
        "route-in-review": link("/route", name=scene.billing),
        "route-observing": link("/route", name=scene.titles),
        "history": link("/history", name=scene.support),
        "requests": "/requests",
        "request": link("/request", id=request.id),
        "conversation": link("/request", id=scene.talk(4)[-1]),
        "queue": link("/queue", name=scene.support),
        "compare": link("/compare", name=scene.support, models="chat-next"),
        "comparison": link("/comparison", id=pages.run_ids(scene.store, None, 1, "compare")[0]),
        "upgrades": "/upgrades",
        "upgrade": link("/upgrade", id=upgrade),
        "pin": link("/confirm", action="pin", name=scene.support, variant=variant),
        "rollback": link("/confirm", action="rollback", name=scene.support),
        "missing": link("/route", name=f"gone{scene.suffix}"),
    }


def photograph(browser: Browser, url: str, folder: Path, name: str) -> None:
    for look, (width, scheme) in LOOKS.items():
        with browser.new_page(
            viewport={"width": width, "height": 700}, color_scheme=scheme
        ) as page:
            page.goto(url)
            page.locator(".top nav").evaluate("(nav, html) => nav.outerHTML += html", CAPTION)
            page.screenshot(path=folder / f"{name}-{look}.png", full_page=True)
            if (name, look) == ("route", "light"):
                top = {
                    "x": 0,
                    "y": 0,
                    "width": width,
                    "height": page.locator("#baseline").bounding_box()["y"],
                }
                page.screenshot(path=folder / "console.png", full_page=True, clip=top)


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as data, DuckStore(Path(data, "scene.duckdb")) as store:
        config = Config.model_validate({"data": data, **SETTINGS})
        app = create_console(store, config, Journal(Path(data, "journal")))
        with served(app) as url, chromium() as browser:
            photograph(browser, url, folder, "welcome")
            scene = Scene(store, config)
            scene.play(rounds=28, size=720)
            store.execute("INSERT INTO learners VALUES ('simulated', 0, '[]')")
            for name, path in addresses(scene).items():
                store.execute("UPDATE learners SET seen_at = ?", [time.time()])
                photograph(browser, url + path, folder, name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
