"""Silence is not success: what else could explain a release's drawing fewer complaints.

It may do less of the work or leave its tools alone, or its users may write back less whatever they
got. The gain is worked out again net of each, and must still be there.
"""

import math

from policies.rollout.tallies import CALLED, CARRIED_ON, CHECK, REACTED, TRIED, Group, Tallies

WORK = f"{CHECK}work"
"""1 for a reply that takes on its request, and 0 for one that refuses, deflects or is empty."""

SURE = 2.6  # standard errors; `benchmarks/reactions` chose it
FEWEST_CHECKED = 10  # in each arm
MISREAD = 0.2
"""For each complaint that is found, up to so many are taken for a message that is none."""
FEWEST_CONTENT = 0.05
"""Messages a conversation. Where content users write less than this, their silence says nothing."""

_DOING_LESS = (
    (WORK, "refusing or deflecting, which draws fewer complaints"),
    (CALLED, "calling no tool, which draws no error"),
    (TRIED, "avoiding the tools that it got wrong, or handing their work to a person"),
)


def objection(tallies: Tallies, treated: Group, control: Group, floor: float = 0) -> str | None:
    """Why a gain of over `floor` in reactions can't be believed yet, if it can't."""
    gain = tallies.contrast(REACTED, treated, control)
    if not gain.treated.total:  # Only failures are outcomes here.
        return None
    if tallies.contrast(WORK, treated, control).smaller_arm < FEWEST_CHECKED:
        return "too few of its replies have been checked for whether they do the work"
    for metric, less in _DOING_LESS:
        done = tallies.contrast(metric, treated, control)
        net = gain.lift + min(0.0, done.lift) - floor
        if done.smaller_arm and net < SURE * math.hypot(gain.error, done.error):
            return f"its gain could come from {less}"
    carried_on, failures = tallies.contrast(CARRIED_ON, treated, control), 1 - gain.control.mean
    if (content := carried_on.control.mean - MISREAD * failures) < FEWEST_CONTENT:
        return None
    # If all users write back less by some share, complaints fall by that share too.
    scale = failures / content
    net = gain.lift + scale * (carried_on.lift + MISREAD * gain.lift)
    if net - floor < SURE * math.hypot(gain.error, scale * carried_on.error):
        return "its gain could come from users writing back less, whatever the reply"
    return None
