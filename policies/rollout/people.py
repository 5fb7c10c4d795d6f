"""People's check on a judge: a release that only the judge likes is not served."""

from enum import Enum, auto

from policies.rollout.sequential import Contrast, selection_bias
from policies.rollout.tallies import Raters

REAL_LOSS = -0.05
FEWEST_RATED = 10  # in each arm
RATINGS_TO_SETTLE = 300
DAYS_TO_SETTLE = 21
UNRATED_REQUESTS = 400  # with one in a hundred rated, this many bring a rating 98% of the time


class Word(Enum):
    CLEARED = auto()
    AWAITED = auto()
    ABSENT = auto()


def word(ratings: Contrast, rates: Contrast, raters: Raters, alpha: float) -> Word:
    """Whether ratings rule out a real loss, may yet do so, or are too few to settle it in weeks."""
    if ratings.smaller_arm >= FEWEST_RATED:
        skew = selection_bias(ratings, rates) if abs(rates.z()) > 2 else 0.0
        if ratings.interval(alpha).low - skew > REAL_LOSS:
            return Word.CLEARED
    if not raters.ratings:
        return Word.ABSENT if raters.requests >= UNRATED_REQUESTS else Word.AWAITED
    hoped_for = raters.ratings + 2 * raters.ratings**0.5  # a slow start may be bad luck
    enough = hoped_for * DAYS_TO_SETTLE >= RATINGS_TO_SETTLE * raters.days
    return Word.AWAITED if enough else Word.ABSENT
