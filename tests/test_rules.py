"""House rules are learned from live traffic, on a scripted task."""

from itertools import islice

import pytest

from tests.harness import Gateway, eventually, house

CONFIG = """
[learning]
refit_every = "1s"
daily_calls = 20000
calls_per_minute = 100000
pool = 2
"""


@pytest.mark.parametrize(("feedback", "target"), [("references", 0.8), ("comments", 0.6)])
def test_live_traffic_teaches_the_rules(tmp_path, upstream, feedback, target):
    upstream.answer, asked = house.answer, house.cases(2)
    with Gateway(tmp_path, upstream.url, CONFIG, ["--writer", "writer"]) as gateway:

        def play(count):
            right = 0
            for query, desk in islice(asked, count):
                reply = gateway.ask(query, house.BASELINE, route="desk").parse()
                right += (good := reply.choices[0].message.content == desk)
                thumb = {"score": good} | ({} if good else {"comment": f"That is for {desk}."})
                word = {"reference": desk} if feedback == "references" else thumb
                gateway.feedback(id=reply.id, **word)
            return right / count

        assert play(40) == 0
        eventually(lambda: play(100) >= target, patience=230)
