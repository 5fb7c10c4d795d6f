"""Model-written complaints with planted causes: for each application, eight in varied words."""
# ruff: noqa: E501

import random
import secrets
from collections import Counter, defaultdict

from gateway.config import Config
from gateway.store.learning import problems
from gateway.store.log import feedback, requests
from tests.harness import records

SHOP = {
    "price": "You didn't tell me what the {} costs|How much is the {}, though?|No price was given for the {}|I wanted the cost as well|The answer leaves out the price|So what do I pay for the {}?",
    "language": "I wrote in Spanish and got English back|Wrong language, please use mine|Why is this in English? I asked in French|Reply in the language I used|I can't read English well, answer in German|The {} answer isn't in my language",
    "length": "Far too long, I only wanted one line about the {}|Please be brief|That is a wall of text|Too wordy, get to the point|I don't need five paragraphs on the {}|Shorter answer, please",
    "delivery": "You never said when the {} will arrive|What is the delivery date?|No shipping time was mentioned|When does my {} get here?|I asked how many days delivery takes|The arrival date is missing",
    "tone": "That was rude|No need to be so condescending about the {}|The tone is cold and unfriendly|Please be more polite|You sound dismissive|I felt talked down to",
    "units": "Give the {} size in centimetres, not inches|I use metric units|Why pounds? I need kilograms|Imperial measurements mean nothing to me|Convert the dimensions to metric|The {} is measured in feet, I want metres",
    "returns": "You didn't explain how to send the {} back|What are the steps for a return?|I asked how to return it for a refund|No instructions on returning the {}|How do I get a return label?|The return process wasn't described",
    "stock": "The {} you recommended is sold out|That item isn't in stock|You suggested something unavailable|Check availability before recommending a {}|It's out of stock, so that's no use|The {} is discontinued and can't be bought",
}  # fmt: skip
CODING = {
    "imports": "The reply's code for the {} lacks its import statements|The reply forgot to import the modules it uses|Running the snippet gives a NameError as nothing is imported|The user wanted the imports included|Required imports are missing from the {} example|The code uses a library without importing it",
    "version": "The reply used a deprecated API for the {}|The user is on the new version, where that function was removed|The reply's syntax is from an outdated release|That method no longer exists in the current version|The {} code targets an old version of the library|The user wanted the latest API and got the legacy one",
    "tests": "The reply gave no unit tests for the {}|The user asked for tests as well|Test cases were left out|The user wanted pytest coverage of the {}|No tests came with the function|The reply skipped the requested test suite",
    "partial": "The reply left placeholders in place of the full {}|The user wanted the whole file, not a fragment|The code is cut short with 'rest unchanged'|The reply gave only part of the implementation|The {} is incomplete and full of TODOs|The user asked for complete code and got a stub",
    "language": "The reply wrote the {} in Python though the user asked for TypeScript|Wrong programming language|The user wanted Go and got Java|The reply answered in JavaScript for a Rust project|The {} is in a different language than the user's codebase|The user asked for C# but the reply used Python",
    "explanation": "The reply gave the {} with no explanation|The user wanted to know why it works|No reasoning was given for the change|The reply didn't explain the fix|The user asked for a walkthrough of the {}|Only code, and nothing explaining it",
    "errors": "The reply's {} has no error handling|Exceptions aren't caught|The user wanted failures handled with try and except|The code crashes on bad input instead of handling the error|The {} ignores exceptions|The reply didn't handle the error cases",
    "security": "The reply's {} is open to SQL injection|The query concatenates user input unsafely|The user wanted a parameterised SQL query|The code has an injection vulnerability|The {} builds SQL from raw strings|Unsanitised input goes into the database query",
}  # fmt: skip
TRAVEL = {
    "baggage": "Nothing about the luggage allowance for {}|How many bags can I bring?|You skipped the baggage limit|Is a suitcase included or not?|I needed the checked bag rules for {}|No mention of carry-on weight",
    "zones": "Which time zone is that departure in?|The times for {} aren't in local time|You gave UTC and I missed the hour difference|Please say the time zone|Is that 9:00 my time or {} time?|The clock times are in the wrong zone",
    "visa": "You didn't say I need a visa for {}|What about entry requirements?|No word on passport or visa rules|Do I need a permit to enter {}?|The visa information is missing|I was not warned about the travel documents needed",
    "currency": "Show the fare in euros, not dollars|Wrong currency for {}|I pay in pounds, why USD?|Convert the amount to my currency|The total for {} is in dollars again|I wanted it in yen",
    "stops": "I asked for a direct flight to {}|That one has two layovers|No connections, please|I said nonstop|The route to {} has a stopover I didn't want|Why suggest changing planes?",
    "repeat": "I already told you my booking number|Stop asking for the same details|You keep asking what I said before|I gave you my dates for {} twice|Why do I have to repeat myself?|You forgot what I told you earlier",
    "person": "I want to talk to a human|Put me through to an agent|Let me speak with a real person about {}|You won't transfer me to staff|Get me a customer service representative|I asked for a person, not a bot",
    "access": "I need wheelchair access in {}|You ignored my disability|The hotel has no step-free entrance|I asked for accessible rooms|Nothing on mobility assistance at {}|That isn't suitable for a wheelchair user",
}  # fmt: skip
APPLICATIONS = {
    "shop": (SHOP, ["lamp", "kettle", "rug", "blender", "desk", "jacket", "monitor", "tent"]),
    "coding": (CODING, ["parser", "handler", "script", "endpoint", "class", "job", "client"]),
    "travel": (TRAVEL, ["Oslo", "Lima", "Hanoi", "Accra", "Perth", "Turin", "Kyoto", "Quito"]),
}
_OPENINGS = ["", "", "", "No. ", "Hmm. ", "Not helpful. ", "Again: "]
_WHO = ["My cat", "The neighbour", "Our team", "A colleague", "The weather", "Grandma", "The bus"]
_DID = ["ruined", "loves", "reminded me of", "is louder than", "sat on", "predicted", "painted"]
_WHAT = ["Tuesday", "the piano", "a sandwich", "football", "the moon", "my homework", "jazz", "tax"]


def complaints(application, seed, noise=0.1):
    """Endless (cause, subject, complaint). The commonest cause is three times the rarest."""
    rng, (causes, things) = random.Random(seed), APPLICATIONS[application]
    weights = [3 - 2 * place / 7 for place in range(8)]
    while True:
        thing = rng.choice(things)
        if rng.random() < noise:
            yield "noise", thing, " ".join(map(rng.choice, (_WHO, _DID, _WHAT)))
        else:
            [cause] = rng.choices(list(causes), weights)
            words = rng.choice(causes[cause].split("|")).format(thing)
            yield cause, thing, rng.choice(_OPENINGS) + words


def complain(store, said):
    """Log a badly rated reply for each, and return their causes. Half repeat the query's subject."""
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
