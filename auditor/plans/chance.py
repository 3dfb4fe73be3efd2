"""What a plan leaves to chance: either one seeded draw, or the numbers that are expected."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import gammaincinv

from auditor.arrays import Array, Floats, Ints, generator, ranks_within

# Multiples of an irrational number, modulo one, spread evenly over any run of units.
GOLDEN, SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1


@dataclass(frozen=True, eq=False)
class Chance:
    """With ``expected``, each stratum gets its expected numbers, and the generator serves only for layouts."""

    rng: np.random.Generator
    expected: bool

    def uniform(self, strata: Ints, order: Array | None = None) -> Floats:
        """Return numbers between 0 and 1: random, or evenly spaced within each stratum, in some order."""
        if not self.expected:
            return self.rng.random(len(strata))
        if order is None:
            order = generator().random(len(strata))
        return np.asarray((ranks_within(strata, order) + 0.5) / np.bincount(strata)[strata])

    def sizes(self, count: int | tuple[int, ...], cv: float, strata: Ints) -> Ints:
        """Return a size for each level: those of a list in turn, varied as a gamma distribution with some cv.

        Expected sizes are its quantiles, scaled so that each stratum has exactly the mean and the cv, then rounded.
        """
        listed = np.atleast_1d(count)
        # Each stratum goes through a short list by itself, so that no arm gets all the small sizes.
        turn = ranks_within(strata) if len(listed) <= np.bincount(strata).min() else np.arange(len(strata))
        sizes = listed[turn % len(listed)]
        if not cv:
            return sizes
        factors = gammaincinv(cv**-2, self.uniform(strata)) * cv**2
        if self.expected:
            members = np.bincount(strata)[strata]
            centred = factors - np.bincount(strata, factors)[strata] / members
            spread = np.sqrt(np.bincount(strata, centred**2)[strata] / members)
            factors = 1 + cv * centred / np.where(spread > 1e-9, spread, np.inf)
        # Rounding the running total keeps the overall number.
        order = np.lexsort((factors, strata))
        rounded = np.empty(len(strata), dtype=np.int64)
        rounded[order] = np.diff(np.cumsum((sizes * factors)[order]).round(), prepend=0)
        return rounded.clip(1)
