"""An upgrade now tests its own winner, so one whose test was still to come goes back in the queue.

Its search resumes from the replays and answers that it has paid for.
"""

from gateway.store.engines.migrations import documents
from gateway.store.protocol import Store


def migrate(store: Store) -> None:
    store.execute("DELETE FROM jobs WHERE kind = 'admit' AND finished_at IS NULL")
    store.execute(
        """UPDATE jobs SET status = 'queued', finished_at = NULL, result = NULL, attempts = 0
           WHERE kind = 'budgetapo' AND result LIKE '{"verdict":"checking"%'"""
    )
    under_way = "kind = 'budgetapo' AND finished_at IS NULL AND checkpoint <> 'null'"
    for _, saved in documents(store, "jobs", "checkpoint", where=under_way):
        written = [[[[text], False] for text in texts] for texts in saved.pop("written", [])]
        saved["drafted"] = written or saved.get("drafted", [])
        if saved.pop("borrowed"):
            saved.clear()
    store.execute("UPDATE jobs SET checkpoint = NULL WHERE checkpoint = '{}'")
