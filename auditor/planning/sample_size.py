"""Find the smallest design that has the wanted power, and tabulate the power around it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from auditor.inference.alternatives import Alternative
from auditor.inference.power import Tested, Trial, detectable_distance, power_at
from auditor.inference.power_results import PowerBasis, PowerTable, Size, Solution
from auditor.model.covariance import Covariance
from auditor.planning.sizes import Resizer

# The search stops at a design with this many records, times, or rows in a cell.
MOST_RECORDS, MOST_TIMES, MOST_REPLICATES = 400_000, 100, 1_000_000
_LARGEST_GROWTH = 4
# A limit is stated once no more than this share of the variance is left for a larger size to remove.
_NEAR_LIMIT = 0.05
_ROW_MULTIPLES = (0.5, 0.75, 1, 1.25, 1.5, 2)
_COLUMN_MULTIPLES = {"levels": (0.5, 1, 2), "replicates": (0.5, 1, 2, 4), "times": (0.5, 0.75, 1, 1.5)}
_EFFECT_MULTIPLES = (0.75, 1.0, 1.25)
# The table leaves out designs with more records than this, which would take most of an audit's time.
_MOST_TABULATED = 60_000


def tested_on(trials: Sequence[Trial], alternative: Alternative, model: Covariance) -> Tested | None:
    """Return a contrast's test, averaged over the layouts of one design."""
    found = [one for trial in trials if (one := trial.tested(alternative, model))]
    if not found or len(found) < len(trials):
        return None
    se, freedom, distance = np.mean([(one.se, one.freedom, one.distance) for one in found], axis=0).tolist()
    return replace(found[0], se=se, freedom=freedom, distance=distance, work=sum(one.work for one in found))


@dataclass(frozen=True, eq=False)
class SizeSearch:
    """One contrast, with its size and its test, in designs of different sizes."""

    resizer: Resizer
    alternative: Alternative
    model: Covariance
    test: PowerBasis
    _known: dict[object, Tested | None] = field(default_factory=dict)

    def at(self, counts: Mapping[Size, int], multiple: float = 1.0) -> Tested | None:
        """Return the test with some counts changed, for a multiple of the effect."""
        changed = {size: n for size, n in counts.items() if n != size.now}
        key = (frozenset(changed.items()), multiple)
        if key not in self._known:
            self._known[key] = tested_on(self.resizer.trials(changed), self.alternative.scaled(multiple), self.model)
        return self._known[key]

    def _most(self, size: Size) -> int:
        if size.kind == "replicates":
            return MOST_REPLICATES
        most = int(size.now * MOST_RECORDS / self.resizer.records_at({}))
        return max(min(most, MOST_TIMES) if size.kind == "times" else most, size.now)

    def _guess(self, size: Size, steps: int, tested: Tested | None) -> int:
        """Return the steps that would do if the variance fell as their number or, for a trend's times, its cube."""
        wanted = tested and detectable_distance(self.test, tested.freedom, tested.comparisons)
        if not (tested and wanted):
            return 2 * steps
        ratio = (wanted / tested.distance) ** (2 / 3 if size.kind == "times" else 2)
        return math.ceil(steps * min(ratio, _LARGEST_GROWTH))

    def solve(self, size: Size) -> Solution:
        """Return the smallest count with the wanted power: first bracket it, then narrow the bracket."""
        most, low = math.ceil(self._most(size) / size.step), 0
        high, short = math.ceil(size.now / size.step), list[tuple[int, Tested]]()
        while not self._is_enough(tested := self.at({size: high * size.step})):
            if tested:
                short.append((high * size.step, tested))
            out_of_reach = not tested and (short or high * size.step > 8 * size.now)
            if out_of_reach or high >= most or self._limit(short):
                return self._unsolved(size, short)
            guess = max(self._guess(size, high, tested), math.ceil(high * 1.5 ** (len(short) - 1)), high + 1)
            low, high = high, min(guess, _LARGEST_GROWTH * high, most)
        steps, guessing = high, True
        while high - low > 1:
            # Guesses take turns with halvings, which are sure to end the search.
            steps = self._guess(size, steps, tested) if guessing else (low + high) // 2
            steps, guessing = min(max(steps, low + 1), high - 1), not guessing
            tested = self.at({size: steps * size.step})
            low, high = (low, steps) if self._is_enough(tested) else (steps, high)
        return Solution(size, high * size.step, self._power(self.at({size: high * size.step})), enough=True)

    def _is_enough(self, tested: Tested | None) -> bool:
        return tested is not None and tested.power(self.test) >= self.test.wanted

    def _power(self, tested: Tested | None) -> float | None:
        return round(tested.power(self.test), 5) if tested else None

    def _limit(self, short: list[tuple[int, Tested]]) -> float | None:
        """Return the power that is approached, if that is clearly too little. The variance is taken as a + b/n."""
        if len(short) < 2 or short[-1][0] < 2 * short[-2][0]:
            return None
        (fewer, before), (n, last) = short[-2:]
        removable = max((last.distance / before.distance) ** 2 - 1, 0) * fewer / (n - fewer)
        if removable > _NEAR_LIMIT:
            return None
        limit = power_at(self.test, last.distance / math.sqrt(1 - removable), last.comparisons, last.freedom)
        return round(limit, 3) if limit < self.test.wanted else None

    def _unsolved(self, size: Size, short: list[tuple[int, Tested]]) -> Solution:
        if not short:
            return Solution(size, size.now, None, enough=False)
        (count, last), limit = short[-1], self._limit(short)
        cause = self.model[max(last.shares, key=last.shares.__getitem__)].title if limit and last.shares else None
        return Solution(size, count, self._power(last), enough=False, limit=limit, limited_by=cause)

    def table(self, rows: Size, columns: Size | None, solution: Solution | None) -> PowerTable | None:
        """Return the power around the needed count or, without one, the present count."""
        centre = solution.count if solution and solution.enough else rows.now
        others = (n for n in _multiples(rows, centre, _ROW_MULTIPLES) if abs(n / rows.now - 1) > 0.05)
        counts = sorted({*others, centre, rows.now})
        across = _multiples(columns, columns.now, _COLUMN_MULTIPLES[columns.kind]) if columns else _EFFECT_MULTIPLES

        def entry(n: int, value: float) -> float | None:
            sizes = {rows: n, columns: int(value)} if columns else {rows: n}
            if self.resizer.records_at(sizes) > _MOST_TABULATED:
                return None
            return self._power(self.at(sizes, 1.0 if columns else value))

        found = {n: powers for n in counts if any(powers := tuple(entry(n, value) for value in across))}
        return PowerTable(rows, tuple(found), columns, tuple(across), tuple(found.values())) if found else None


def _multiples(size: Size, centre: int, multiples: Sequence[float]) -> list[int]:
    """Return counts around one that keep the allocation."""
    others = (max(round(centre * multiple / size.step), 1) * size.step for multiple in multiples if multiple != 1)
    return sorted({centre, *others})
