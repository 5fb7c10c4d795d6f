import hashlib
import time

from gateway.store import retention
from gateway.store.engines import long_texts
from gateway.store.engines.duckdb import DuckStore
from gateway.store.folder import Folder
from gateway.store.log import requests
from gateway.store.log.filtering import Filter, matching
from tests.harness.records import request

PAGE = "Zürich 📦 " * 4000


def test_a_long_text_is_whole_for_every_reader_and_goes_with_its_last_row(any_store, tmp_path):
    fields = {name: f"{PAGE}end of the {name}" for name in ("query", "baseline", "reply")}
    lookalike = "x" * long_texts.STUB
    logged = [request("a", **fields), request("b", query=lookalike)]
    logged.append(request("old", created_at=time.time() - 7200, **fields | {"reply": f"{PAGE}."}))
    requests.add(any_store, logged)
    assert retention.expire(any_store, Folder(tmp_path), 3600) == 1

    a, b = requests.load(any_store, ["a", "b"])
    assert ([a.query, a.baseline, a.reply], b.query) == (list(fields.values()), lookalike)
    sql = "SELECT length(reply) AS n, prompt FROM requests WHERE query LIKE '%end of the query'"
    assert any_store.read_only(sql) == [{"n": len(a.reply), "prompt": a.baseline}]
    [found] = matching(any_store, Filter(text="END of the reply"), 5).requests
    assert found.hit.endswith("📦 end of the reply")
    hashes = any_store.query(f"SELECT {long_texts.md5('query')} AS h FROM request_log ORDER BY id")
    assert hashes == [{"h": hashlib.md5(each.query.encode()).hexdigest()} for each in (a, b)]
    assert f"{PAGE}." not in repr(any_store.query("SELECT text FROM long_texts"))


def test_documents_that_together_exceed_the_memory_limit_can_be_scanned_and_copied(tmp_path):
    with DuckStore(tmp_path / "causeway.duckdb", memory_mb=64) as store:
        for n in range(0, 400, 10):
            rows = [request(f"r{i}", query=f"{i:03} " * 50_000) for i in range(n, n + 10)]
            requests.add(store, rows)
        store.purge()
        assert store.query("SELECT count(DISTINCT query) AS n FROM request_log") == [{"n": 400}]
        latest = store.read_only("SELECT * FROM requests ORDER BY created_at DESC, id DESC LIMIT 1")
        assert [row["query"] for row in latest] == ["399 " * 50_000]
        assert sum(len(row.get("query", "")) for _, rows in store.dump() for row in rows) == 8e7
