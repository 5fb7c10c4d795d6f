"""Scoring functions as a team would write them, apart from the harness, which is slow to import."""

import json
import os
import re
import time


def short(reply):
    return len(reply) < 10


def same_initial(reply, reference):
    return reply[0] == reference[0]


def parsed(**fields):
    return json.loads(fields["reply"])


def odd(colour):
    return 1


def explained(reply):
    return 0, f"{reply} cites no section"


def fragile(reply):
    print("scoring", reply)
    if reply == "exit":
        os._exit(1)
    time.sleep(3600 * (reply == "sleep"))
    return bool(re.fullmatch(r"(a+)+", reply))
