"""Asking the subject a logged request, and finding out what a client must change for it."""

from gateway.llm import endpoints, rejections
from gateway.llm.cases import Case
from gateway.llm.client import Calls, Unreachable
from gateway.llm.failures import Rejected
from gateway.llm.rejections import Fix
from gateway.wire import complaints
from gateway.wire.reply import Reply

EMPTY_IN_A_ROW = 8


class Subject:
    """A model that is rehearsed in `own`'s place is asked again with what it needs changed."""

    def __init__(self, calls: Calls, model: str, own: str) -> None:
        self._calls, self._model, self._rehearsed = calls, model, model != own
        ours, theirs = (endpoints.listed(calls.config, each).server for each in (model, own))
        self._same_server = ours == theirs
        self._fixes: dict[Fix, str] = {}
        self._empty = 0

    @property
    def raised_cap(self) -> bool:
        return any(fix.raised_by for fix in self._fixes)

    def ask(self, case: Case, prompt: str, *, may_raise_cap: bool) -> tuple[Reply, dict[str, str]]:
        """The reply, and each change that it took, with what showed the need for it."""
        body, needs = case.request(self._model, prompt), dict[str, str]()
        headers = case.headers if self._same_server else ()
        while True:
            for fix, message in list(self._fixes.items()):
                if fix.applies(body) and str(fix) not in needs:
                    body, needs[str(fix)] = fix.applied(body), message
            try:
                reply = self._calls.subject(self._model, case.wire, body, headers)
            except Rejected as error:
                flagged = complaints.flagged(None, str(error))
                new = None if flagged else rejections.fix_for(str(error), body)
                if new is None or str(new) in needs or not self._rehearsed:
                    raise
                self._fixes[new] = str(error)
                continue
            if (new := rejections.fix_for_empty(reply, body)) is None:
                self._empty = 0
                return reply, needs
            message = f"{self._model} {rejections.ALL_REASONING}"
            if not (may_raise_cap and self._rehearsed):
                self._count_empty(f"{message}. {new}")
                return reply, needs
            if str(new) in needs:
                raise Rejected(message, 200)
            self._fixes[new] = message

    def _count_empty(self, message: str) -> None:
        """One empty reply is a bad answer. If all are, no prompt will help."""
        self._empty += 1
        if self._empty >= EMPTY_IN_A_ROW:
            raise Unreachable(message.rstrip("."))
