import pytest

from gateway.learner.survey import current
from gateway.scoring.reactions.following import catch_up
from gateway.store.log import reactions, readings
from tests.gateway.proxy.rig import Rig, Script
from tests.harness import desk

ROUTE = "desk"


class Traffic:
    """The real proxy before scripted models. The route's name goes in a header."""

    def __init__(self, rig, script, models):
        self.rig, self.script, self.models, self.store = rig, script, models, rig.store
        self.configure()

    def configure(self, **settings):
        learning = {"refit_every": 0.001, "calls_per_minute": 10**6} | settings.pop("learning", {})
        self.config = self.rig.config.overlaid({"learning": learning, **settings})

    def send(self, messages, headers=None, **fields):
        headers = {"x-causeway-route": ROUTE} | (headers or {})
        return self.rig.chat(headers, model="subject", messages=messages, **fields)

    def ask(self, messages):
        return self.send(messages).json()["choices"][0]["message"]["content"]

    def converse(self, rng, count):
        return [desk.converse(self.ask, rng) for _ in range(count)]

    def follow(self):
        self.rig.sql("SELECT 1")
        current(self.store, self.config, ROUTE)
        catch_up(self.store, self.config, ROUTE)

    def reaction(self, response):
        id = response.headers["x-causeway-request-id"]
        return reactions.load(self.store, [id]).get(id)

    def outcome(self, response):
        sql = "SELECT outcome FROM triplets WHERE id = ?"
        rows = self.rig.sql(sql, response.headers["x-causeway-request-id"])
        return rows[0]["outcome"] if rows else None

    @property
    def reading(self):
        return readings.load(self.store, ROUTE)

    @property
    def calls(self):
        return self.models.spent["learning", "calls"]


def _traffic(store, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-background")
    models = desk.Models()

    async def handler(request):
        return models.answer(await request.json())

    with Script() as script, Rig(folder, store, script.url) as rig:
        script.handler = handler
        yield Traffic(rig, script, models)


@pytest.fixture
def traffic(store, tmp_path, monkeypatch):
    yield from _traffic(store, tmp_path / "data", monkeypatch)


@pytest.fixture
def any_traffic(any_store, tmp_path, monkeypatch):
    yield from _traffic(any_store, tmp_path / "data", monkeypatch)
