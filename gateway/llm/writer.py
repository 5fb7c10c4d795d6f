"""The LLM that writes variants. What it returns is only a candidate: the checks come after."""

import re
from collections.abc import Collection, Sequence

from gateway.config import Route
from gateway.llm import prompts
from gateway.llm.candidates import Flaw, candidates, flaw, without_cases, without_example
from gateway.llm.client import BudgetSpent, CallFailed, Calls, Unreachable
from gateway.wire.reply import Reply
from policies.budgetapo import Failure, Trial
from policies.routes.templates import PLACEHOLDER, Template
from policies.variants import evidence, rules
from reward.checks import CUT_SHORT

ASKS = 4  # once, and again three times at most
QUERIES_SHOWN, FAILURES_SHOWN, TRIED_SHOWN = 4, 3, 6


class Writer:
    """Each method takes a variant's text ("" for the baseline), and returns up to `n` new ones.

    Under append those are texts to append, each in place of `text`. None is among `known`.
    """

    def __init__(
        self, calls: Calls, route: Route, template: Template, *, referenced: bool = True
    ) -> None:
        """Unless replies are `referenced`, what the scorer asks of a reference isn't mentioned."""
        self._calls, self._route, self._template = calls, route, template
        self._referenced = referenced
        self._parrots = False
        self.read: list[str] = []
        """The queries that it was last shown, apart from evidence."""
        self.flaw: Flaw | None = None
        """What was wrong with the writer's last reply, if nothing in it could be used."""

    def vary(
        self, text: str, n: int, *, known: Collection[str] = (), queries: Sequence[str] = ()
    ) -> list[str]:
        """The same intent in another style, structure or tone: CPO's pool (§4.1.2).

        The pool is meant for any query, so the writer sees some only where no `task` is set.
        """
        shown = self._fit_to_show(() if self._route.task else queries)
        return self._write("vary", text, n, known, queries=shown)

    def refine(
        self, text: str, n: int, *, known: Collection[str] = (), queries: Sequence[str] = ()
    ) -> list[str]:
        """Better versions of a prompt: one expansion in CPO's search (§3.4)."""
        return self._write("refine", text, n, known, queries=self._fit_to_show(queries))

    def reflect(
        self,
        text: str,
        score: float,
        failures: Sequence[Failure],
        n: int,
        *,
        known: Collection[str] = (),
    ) -> list[str]:
        """Rewrites of strategy and format in the light of failures: BudgetAPO's operator G."""
        shown = failures[:FAILURES_SHOWN] if self._route.evidence else []
        self.read = [failure.request for failure in shown]
        return self._write("reflect", text, n, known, score=score, failures=shown)

    def mend(
        self, text: str, cases: Sequence[Trial], n: int, *, known: Collection[str] = ()
    ) -> list[rules.Draft]:
        """Children that keep what `text` says, and add what the cases teach. Vet those first.

        A small writer copies the rules that it is shown, and learns nothing. One that does so is
        asked again, and from then on sees only the cases.
        """
        lessons, tried = evidence.lessons(cases), list[str]()
        shown = {"cases": cases, "lessons": any(lessons), "longest": evidence.LONGEST_PART}
        if any(lessons) and not any(case.reference or case.comment for case in cases):
            shown["example"] = "reasons"
        for _ in range(ASKS):
            present = [] if self._parrots or self._route.rewrite == "replace" else rules.of(text)
            offered = self._ask("mend", text, n, tried[-TRIED_SHOWN:], shown | {"rules": present})
            if present and (self.flaw is Flaw.CUT_SHORT or rules.echoed(text, offered)):
                self._parrots = True
                continue
            drafts = (
                rules.draft(text, each, lessons, " ".join(case.request for case in cases))
                if self._route.rewrite == "append"
                else rules.Draft([each], rules.states(each, lessons))
                for each in dict.fromkeys(offered)
            )
            if new := [each for draft in drafts if (each := draft.less(known)).readings]:
                return new[:n]
            tried += offered
        return []

    def _write(
        self, operator: str, text: str, n: int, known: Collection[str], **shown: object
    ) -> list[str]:
        seen = {_plain(each) for each in (*known, text, self._template.text, "")}
        new: list[str] = []
        tried: list[str] = []  # shown on a second ask, so that a greedy writer has to move on
        for _ in range(ASKS):
            if len(new) >= n:
                break
            try:
                offered = self._ask(operator, text, n - len(new), tried[-TRIED_SHOWN:], shown)
            except (BudgetSpent, CallFailed, Unreachable):
                if not new:
                    raise
                break
            for candidate in offered:
                if _plain(candidate) not in seen:
                    seen.add(_plain(candidate))
                    new.append(candidate)
            tried += filter(None, offered)
        return new[:n]

    def _ask(
        self, operator: str, text: str, n: int, tried: list[str], shown: dict[str, object]
    ) -> list[str]:
        route, baseline = self._route, self._template.text
        placeholders = dict.fromkeys(found[0] for found in PLACEHOLDER.finditer(baseline))
        request = prompts.render(
            operator,
            route=route,
            baseline=baseline,
            replace=route.rewrite == "replace",
            keep=[*placeholders, *(f'"{phrase}"' for phrase in route.protect)],
            scoring=prompts.render(
                "criterion", scorer=self._calls.config.score(self._calls.run.route)
            ),
            referenced=self._referenced,
            text=text,
            n=n,
            tried=tried,
            **shown,
        )
        example = () if route.rewrite == "replace" else _example(operator, shown.get("example"))
        reply = self._calls.ask("writer", *example, request)
        return self._usable(reply, example[-1] if example else "")

    def _usable(self, reply: Reply, example: str) -> list[str]:
        """The reply's candidates. An oversized one is left for the checks to refuse and record."""
        route, baseline = self._route, self._template.text
        cut_short = reply.finish_reason in CUT_SHORT
        found = [
            without_example(without_cases(text, baseline), example)
            for text in candidates(reply.text, cut_short=cut_short)
        ]
        longest = route.max_variant_chars
        if route.rewrite == "replace":
            longest += len(baseline)
        elif baseline:  # asked for an addition, a writer often returns the whole prompt
            found = [re.sub(rf"\A{re.escape(baseline.strip())}(?:\s+|\Z)", "", t) for t in found]
        flaws = {
            text: Flaw.OVERSIZED if len(text) > longest else flaw(text) for text in found if text
        }
        if reply.finish_reason == "content_filter":
            self.flaw = Flaw.REFUSAL
            return []
        if not found:
            self.flaw = Flaw.CUT_SHORT if cut_short else Flaw.EMPTY
        else:
            self.flaw = next(iter(flaws.values()), None) if all(flaws.values()) else None
        return [text for text, fault in flaws.items() if fault in (None, Flaw.OVERSIZED)]

    def _fit_to_show(self, queries: Sequence[str]) -> list[str]:
        self.read = list(queries[:QUERIES_SHOWN] if self._route.evidence else ())
        return self.read


def _example(operator: str, name: object = None) -> tuple[str, str]:
    """An earlier exchange in the same form. It is too brief to be a model for a whole prompt."""
    blanks = {"replace": False, "text": "", "tried": (), "scoring": "", "rules": (), "n": 2}
    example = blanks | prompts.example() | prompts.example().get(str(name or operator), {})
    route = {"task": example["task"], "rubric": ""}
    return prompts.render(operator, route=route, longest=200, **example), example["reply"]


def _plain(text: str) -> str:
    return " ".join(text.split())
