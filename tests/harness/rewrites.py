"""The jobs that write a store afresh, each run in a process of its own so that it can go wrong."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import threading
from pathlib import Path

import duckdb

from gateway.config import Config
from gateway.errors import CausewayError
from gateway.operations.forgetting import forget
from gateway.store import backup
from gateway.store.connect import open_store
from gateway.store.engines import migrations
from gateway.store.engines.duckdb import DuckStore
from gateway.store.log import requests

JOBS = ("forget", "backup", "restore", "convert")
STAGES = {"begin", "erase", "_clear_route", "blank", "sweep", "split", "finish", "promote", "flush"}
"""A kill comes as one of the product's functions with these names returns."""

_FORK = multiprocessing.get_context("forkserver")
_FORK.set_forkserver_preload([__name__])

# Every tenth request is Ann's, on a route of her own. Each is 38 KB that hardly compresses.
_FORMAT_1 = """
    INSERT INTO schema_version VALUES (1);
    INSERT INTO texts VALUES ('ours', 'Be brief.'), ('hers', 'Call me sesame.');
    INSERT INTO routes (name, created_at, last_seen) VALUES ('shop', 1, 1), ('sesame', 1, 1);
    INSERT INTO request_log BY NAME
    SELECT 'r' || n AS id, n AS created_at, id AS conversation, 'chat' AS wire, 'm' AS model,
           if(n % 10 = 0, 'ann', 'bob') AS end_user, if(n % 10 = 0, 'sesame', 'shop') AS route,
           if(n % 10 = 0, 'hers', 'ours') AS baseline_hash, baseline_hash AS prompt_hash,
           route || array_to_string([md5(id || i) FOR i IN range(1200)], '') AS query,
           encode(to_json({{'input': query}})) AS body, '' AS reply, 'completed' AS ended,
           200 AS status, TRUE AS first_turn, FALSE AS tools, FALSE AS refused,
           'baseline' AS variant, 1 AS propensity
    FROM range({size}) AS numbers(n)"""


class Scene:
    """One log, as a file of format 1, as a store of today's format, and as its backup."""

    def __init__(self, folder, size):
        self._folder = folder
        for name in ("old", "current"):
            (folder / name).mkdir(parents=True)
        old = folder / "old/causeway.duckdb"
        with duckdb.connect(old, config={"default_block_size": 32 << 10}) as database:
            for file in sorted((migrations.SCHEMA / "1").glob("*.sql")):
                if "postgres" not in file.name:
                    database.execute(file.read_text())
            database.execute(_FORMAT_1.format(size=size))
            rows = database.execute("SELECT id, end_user, query, body FROM request_log").fetchall()
        self._all = {id: (query, body) for id, _, query, body in rows}
        self._bobs = {id: (query, body) for id, user, query, body in rows if user == "bob"}
        shutil.copy(old, folder / "current")
        with open_store(Config(data=folder / "current")) as store:
            backup.save(store, folder / "backup.duckdb", lambda *_: None)

    def lay_out(self, data, job):
        """Give the data folder what the job starts from, and return the store's size."""
        source = self._folder / ("old" if job == "convert" else "current") / "causeway.duckdb"
        shutil.rmtree(data, ignore_errors=True)
        data.mkdir()
        if job != "restore":
            shutil.copy(source, data)
        return source.stat().st_size

    def attempt(self, data, job, *, largest_file=None, killed_at=None):
        """How it ended: `done`, `refused` or `killed`."""
        arguments = (data, job, self._folder / "backup.duckdb", largest_file, killed_at)
        process = _FORK.Process(target=_attempt, args=arguments)
        process.start()
        process.join()
        return {0: "done", 3: "refused", -signal.SIGKILL: "killed"}[process.exitcode]

    def check(self, data, job, ending):
        """The store is whole, a job that said it was done is, and one that wasn't can be."""
        if ending != "done":
            left = _contents(data / "causeway.duckdb")
            before = {} if job == "restore" else self._all
            assert left in (before, self._bobs if job == "forget" else self._all)
            if not (job == "restore" and left) and not (data / "saved.duckdb").exists():
                _run(data, job, self._folder / "backup.duckdb")
        assert _contents(data / "causeway.duckdb") == (self._bobs if job == "forget" else self._all)
        if job == "backup":
            assert _contents(data / "saved.duckdb") == self._all
        if job == "forget":
            assert not any(b"sesame" in f.read_bytes() for f in data.rglob("*") if f.is_file())


def _contents(file):
    with DuckStore(file) as store:
        ids = [row["id"] for row in store.query("SELECT id FROM request_log")]
        return {each.id: (each.query, each.body) for each in requests.each(store, ids)}


def _run(data, job, saved):
    config = Config(data=data)
    if job == "restore":
        backup.restore(config, saved, lambda *_: None, replace=False)
        return
    with open_store(config) as store:
        if job == "forget":
            forget(store, config, users=["ann"])
        elif job == "backup":
            backup.save(store, data / "saved.duckdb", lambda *_: None)
        elif "unconverted" in migrations.tables(store):
            raise CausewayError("the conversion was put off")


def _attempt(data, job, saved, largest_file, killed_at):
    if largest_file is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    if killed_at is not None:
        stages = itertools.count()

        def watch(frame, event, _):
            code = frame.f_code
            if event == "return" and code.co_name in STAGES:
                ours = "gateway" in Path(code.co_filename).parts
                if ours and next(stages) == killed_at:
                    os.kill(os.getpid(), signal.SIGKILL)

        threading.setprofile(watch)
        sys.setprofile(watch)
    try:
        _run(data, job, saved)
    except CausewayError:
        sys.exit(3)
