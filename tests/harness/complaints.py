"""Model-written complaints with planted causes: for each application, eight in varied words."""

import random
import secrets
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

from gateway.config import Config
from gateway.store.learning import problems
from gateway.store.log import feedback, requests
from tests.harness import records

APPLICATIONS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
_WHO = ["My cat", "The neighbour", "Our team", "A colleague", "The weather", "Grandma", "The bus"]
_DID = ["ruined", "loves", "reminded me of", "is louder than", "sat on", "predicted", "painted"]
_WHAT = ["Tuesday", "the piano", "a sandwich", "football", "the moon", "my homework", "jazz", "tax"]


def complaints(application, seed, noise=0.1):
    """Endless (cause, subject, complaint). The commonest cause is three times the rarest."""
    rng = random.Random(seed)
    things, openings, causes = APPLICATIONS[application].values()
    weights = [3 - 2 * place / 7 for place in range(8)]
    while True:
        thing = rng.choice(things)
        if rng.random() < noise:
            yield "noise", thing, " ".join(map(rng.choice, (_WHO, _DID, _WHAT)))
        else:
            [cause] = rng.choices(list(causes), weights)
            words = rng.choice(causes[cause].split("|")).format(thing)
            yield cause, thing, rng.choice(openings) + words


def complain(store, said):
    """Log a badly rated reply for each, and return their causes. Half name the query's subject."""
    logged = {secrets.token_hex(6): each for each in said}
    rows, words = [], []
    for place, (id, (_, thing, complaint)) in enumerate(logged.items()):
        reply = f"Here is the {thing}." if place % 2 else "Here you are."
        rows.append(records.request(id, query=f"Help me with the {thing}.", reply=reply))
        words.append(records.feedback(id, score=0, comment=complaint))
    requests.add(store, rows)
    feedback.add(store, Config(), words)
    return {id: cause for id, (cause, _, _) in logged.items()}


def found(store, truth):
    """For each cause, the id and cases of the largest problem that it is 80% of.

    One that has under a quarter of the cause's cases doesn't count.
    """
    mixes, best, planted = defaultdict(Counter), {}, Counter(truth.values())
    for id, problem in problems.of_requests(store, list(truth)).items():
        mixes[problem][truth[id]] += 1
    for problem, mix in sorted(mixes.items(), key=lambda item: item[1].total()):
        [(cause, cases)] = mix.most_common(1)
        if cause != "noise" and cases >= max(0.8 * mix.total(), planted[cause] / 4):
            best[cause] = (problem, cases)
    return best
