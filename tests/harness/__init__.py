"""Real processes and sockets for tests, around a simulated LLM."""

from tests.harness.gateway import Gateway, eventually, free_port
from tests.harness.upstream import Upstream, query_of, system_of

__all__ = ["Gateway", "Upstream", "eventually", "free_port", "query_of", "system_of"]
