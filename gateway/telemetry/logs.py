"""Log lines on stderr: text for a terminal, and one JSON object a line for anything else."""

import json
import logging
import sys
from datetime import UTC, datetime

from gateway.config import Config

ABORTED = "ASGI callable returned without completing response."
"""What uvicorn says when the proxy drops a connection on purpose, to pass on a cut."""


class JsonLines(logging.Formatter):
    """A record's `extra={"fields": {...}}` become keys of their own."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(config: Config) -> None:
    """Libraries log only warnings: below that, some print URLs that hold secrets."""
    handler = logging.StreamHandler()
    style = config.telemetry.logs
    if style == "text" or (style == "auto" and sys.stderr.isatty()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%X"))
    else:
        handler.setFormatter(JsonLines())
    handler.addFilter(lambda record: record.msg != ABORTED)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("gateway").setLevel(logging.INFO)
