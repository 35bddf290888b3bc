"""Tell when a rate of bad outcomes has risen, and when it is back: a CUSUM test against the series' own past.

Each conversation is one observation, the share of its turns that went badly. A share varies no more than a single
yes or no does, so the test holds however alike the turns are.
"""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Shares = NDArray[np.float64]

ODDS = 3
"""The test is most powerful where the odds of a bad outcome triple, as from 0.10 to 0.25."""
FEWEST = 100
"""Conversations before a change, from which the earlier rate is known."""
RECENT = 1000
"""A change is looked for among this many of the latest."""
LONGEST_CONVERSATION = 50
"""Turns. One that never ends would otherwise be one observation."""
_THRESHOLD, _A_DAY = 9.8, 1000
"""The log likelihood ratio that raises an alarm, at up to this many conversations a day. See benchmarks/alerts.py."""
_FEWEST_TO_RECOVER, _LOWEST_RATE, _HIGHEST_RATE = 50, 0.002, 0.998


class Rise(NamedTuple):
    at: int
    """The first observation after the change."""
    before: float
    after: float
    evidence: float


def by_conversation(turns: Iterable[tuple[Hashable, float]]) -> tuple[Shares, list[int]]:
    """Each conversation's mean, ordered by their latest turns, with the places of those turns."""
    totals: dict[tuple[Hashable, int], tuple[float, int, int]] = {}
    seen: dict[Hashable, int] = {}
    for place, (conversation, value) in enumerate(turns):
        seen[conversation] = earlier = seen.get(conversation, -1) + 1
        total, count, _ = totals.pop(key := (conversation, earlier // LONGEST_CONVERSATION), (0.0, 0, place))
        totals[key] = total + value, count + 1, place
    return np.array([total / count for total, count, _ in totals.values()]), [it[2] for it in totals.values()]


def threshold(a_day: float) -> float:
    """It rises with traffic, so that a busy project has no more false alarms than a quiet one."""
    return _THRESHOLD + math.log(max(a_day / _A_DAY, 1))


def likeliest_rise(shares: Shares) -> Rise | None:
    """Find the recent place that best splits the series into a rate and one of `ODDS` times its odds.

    The earlier rate is fitted under each hypothesis, so a short past is not trusted more than it deserves.
    """
    size, sums = len(shares), np.cumsum(shares)
    if size <= FEWEST or not 0 < (total := float(sums[-1])) < size:
        return None
    earlier = np.arange(max(FEWEST, size - RECENT), size)
    later, bad_later = size - earlier, total - sums[earlier - 1]
    # The most likely odds solve a quadratic: the expected number of bad outcomes equals the observed.
    a, b = ODDS * (size - total), earlier + ODDS * later - (1 + ODDS) * total
    odds = (np.sqrt(b * b + 4 * a * total) - b) / (2 * a)
    changed = (
        total * np.log(odds) + bad_later * math.log(ODDS) - earlier * np.log1p(odds) - later * np.log1p(ODDS * odds)
    )
    steady = total * math.log(total / size) + (size - total) * math.log1p(-total / size)
    best = int(np.argmax(changed))
    at = int(earlier[best])
    return Rise(at, float(shares[:at].mean()), float(shares[at:].mean()), float(changed[best]) - steady)


def find_rise(shares: Shares, a_day: float) -> Rise | None:
    """The rise that calls for an alarm, if there is one and it has not passed."""
    rise = likeliest_rise(shares)
    is_real = rise and rise.evidence >= threshold(a_day)
    return rise if rise and is_real and not has_recovered(shares[rise.at :], rise.before, rise.after) else None


def has_recovered(shares: Sequence[float] | Shares, before: float, after: float) -> bool:
    """Whether the latest observations are clearly no longer at the raised rate, and are nearer the old than a rise."""
    before = min(max(before, _LOWEST_RATE), _HIGHEST_RATE)
    risen = ODDS * before / (1 + (ODDS - 1) * before)
    bad, count = np.cumsum(shares[::-1]), np.arange(1, len(shares) + 1)

    def against(rate: float) -> Shares:
        return np.asarray(bad * math.log(before / rate) + (count - bad) * math.log((1 - before) / (1 - rate)))

    is_clear = against(max(min(after, _HIGHEST_RATE), risen)) >= _THRESHOLD
    return bool(np.any(is_clear & (against(risen) > 0) & (count >= _FEWEST_TO_RECOVER)))
