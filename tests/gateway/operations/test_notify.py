import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from gateway.config import Config
from gateway.config_loading import load
from gateway.errors import ConfigError
from gateway.operations import notify
from gateway.store.learning import events, ledger
from tests.harness import free_port
from tests.harness.live import Live


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(self.server.answers.pop(0) if self.server.answers else 200)
        self.end_headers()


def posting_to(port):
    webhook = f"http://127.0.0.1:{port}/hooks/s3cret"
    return Config.model_validate({"notify": {"webhook": webhook, "console_url": "http://console"}})


@pytest.fixture
def slack():
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.posts, server.answers, server.config = [], [], posting_to(server.server_port)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def kinds(slack):
    return [post["event"]["kind"] for post in slack.posts]


def test_several_learners_post_each_notable_event_once_and_in_order(any_store, slack):
    for kind in ("testing", "promoted", "withdrawn", "approve", "upgrade"):
        events.record(any_store, "shop", "m", kind, "It happened.")
    ledger.announce_spent(any_store, 1, "shop", "No calls are left.")
    with ThreadPoolExecutor(3) as learners:
        for _ in range(5):
            list(learners.map(lambda _: notify.deliver(any_store, slack.config), range(3)))
    assert kinds(slack) == ["promoted", "withdrawn", "upgrade", "budget_spent"]
    assert (
        slack.posts[0]["text"] == "Promotion on shop. It happened.\nhttp://console/route?name=shop"
    )


def test_a_name_cannot_mention_anyone_or_make_a_link(store, slack):
    events.record(store, "<!channel> @here", "m", "promoted", "<http://a.example|b> & *c*")
    notify.deliver(store, slack.config)
    [post] = slack.posts
    assert not any(part in post["text"] for part in ("<", ">", "@here", " & "))
    assert post["mrkdwn"] is False


def test_a_failed_post_is_tried_again_after_a_growing_wait(store, slack):
    events.record(store, "shop", "m", "promoted", "It won.")
    slack.answers, now, tries = [500, 429], time.time(), []
    for second in range(10):
        notify.deliver(store, slack.config, now + second * 1.001)
        tries.append(len(slack.posts))
    assert tries == [1, 1, 2, 2, 2, 2, 3, 3, 3, 3]


def test_a_refused_message_does_not_hold_up_the_next(store, slack):
    slack.answers = [400]
    for kind in ("promoted", "withdrawn"):
        events.record(store, "shop", "m", kind, "It happened.")
        notify.deliver(store, slack.config)
    assert kinds(slack) == ["promoted", "withdrawn"]


def test_old_news_is_not_posted(store, slack):
    events.record(store, "shop", "m", "promoted", "It won.")
    notify.deliver(store, slack.config, time.time() + 2 * 86_400)
    assert slack.posts == []


def test_no_message_gives_away_the_webhooks_url(store, caplog):
    events.record(store, "shop", "m", "promoted", "It won.")
    notify.deliver(store, posting_to(free_port()))
    assert "no answer" in caplog.text
    with pytest.raises(ConfigError, match=r"notify\.webhook") as refusal:
        load(notify={"webhook": "hooks/s3cret"})
    assert "s3cret" not in caplog.text + str(refusal.value)


def test_a_message_says_what_users_get_now_and_no_prompt(store, slack):
    live = Live(store)
    variant = live.offer("Be good.")
    live.until("promoted")
    notify.deliver(store, slack.config)
    [text] = [post["text"] for post in slack.posts]
    assert f"Now: 95% get variant {variant.id}, 5% get the baseline. Release 1 gains +100" in text
    assert variant.text not in text
