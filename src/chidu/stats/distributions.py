"""The binomial and Student's t distributions. numpy and mpmath are slow to import, so they load on first use."""

import functools
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np

_DEVIATIONS = 40
"""The number of standard deviations from the mean beyond which a chance is too small for a float."""


def binomial_pmf(trials: int, chance: float, first: int = 0, last: int | None = None) -> "np.ndarray":
    """The chance of each number of successes from `first` to `last`, by default all."""
    import numpy as np

    counts = np.arange(first, (trials if last is None else last) + 1)
    if chance in (0, 1):
        return np.where(counts == trials * chance, 1.0, 0.0)
    # Each binomial coefficient follows from the one before it.
    start = math.lgamma(trials + 1) - math.lgamma(first + 1) - math.lgamma(trials - first + 1)
    ways = start + np.cumsum(np.log(np.append(1, (trials - counts[:-1]) / counts[1:])))
    return np.asarray(np.exp(ways + counts * math.log(chance) + (trials - counts) * math.log1p(-chance)))


def binomial_cdf(most: int, trials: int, chance: float) -> float:
    """The chance of at most `most` successes."""
    if most < 0 or most >= trials:
        return float(most >= 0)
    reach = int(_DEVIATIONS * (1 + math.sqrt(trials * chance * (1 - chance))))
    if most > trials * chance:  # The shorter tail is the more exact.
        return 1 - float(binomial_pmf(trials, chance, most + 1, min(most + reach, trials)).sum())
    return float(binomial_pmf(trials, chance, max(most - reach, 0), most).sum())


@functools.lru_cache(maxsize=4096)
def t_critical(freedom: float) -> float:
    """The 97.5th percentile of Student's t, for one degree of freedom or more."""
    from mpmath import fp

    def outside(t: float) -> float:
        return float(1 - fp.betainc(0.5, freedom / 2, 0, t * t / (freedom + t * t), regularized=True))

    if freedom > 200:  # The gamma function would overflow. Fisher's expansion is exact to seven places here.
        return 1.959963985 + 2.372271 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3
    guess = 1.96 + 2.4 / freedom + 3 / freedom**2 + 5 / freedom**3
    return float(fp.findroot(lambda t: outside(t) - 0.05, (guess, 1.01 * guess), tol=1e-20, verify=False))
