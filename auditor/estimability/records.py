"""A design's records with their rows of the mean: all of them, or a sample of whole units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from auditor.arrays import Floats, Ints, determines
from auditor.design import Design
from auditor.estimability.cells import Cells
from auditor.estimability.families import Outcome
from auditor.estimability.subsets import some_levels
from auditor.model.mean_matrix import MeanMatrix
from auditor.model.points import Points
from auditor.model.terms import Term

# Records past which whole units are drawn before anything else is done, and the fewest units that make a sample.
DRAWN_RECORDS, FEWEST_DRAWN = 30_000, 300
_FEWEST_IN_PART = 30


@dataclass(frozen=True, eq=False)
class Records:
    """The input of every forecast for one design and one mean."""

    design: Design
    mean: MeanMatrix
    outcome: Outcome

    @property
    def points(self) -> Points:
        """The indices of every record."""
        return self.mean.points

    @cached_property
    def all(self) -> Cells:
        """Every record of the design."""
        return self._cells(slice(None))

    @property
    def _units_drawn(self) -> int:
        return self.design.unit.size * DRAWN_RECORDS // len(self.design)

    @property
    def is_large(self) -> bool:
        """Whether a part of the design costs much less than the whole."""
        return len(self.design) > 2 * DRAWN_RECORDS

    @property
    def is_sampled(self) -> bool:
        """Whether the design is large, and has enough units for a sample to stand for it."""
        return FEWEST_DRAWN <= self._units_drawn < self.design.unit.size

    @cached_property
    def sample(self) -> Cells:
        """A seeded sample of whole units from a large design, standing for them all; of a small one, every record."""
        if not self.is_sampled:
            return self.all
        return self._cells(np.flatnonzero(some_levels(self.design.unit.codes, self._units_drawn)))

    @cached_property
    def part(self) -> Cells:
        """Some of a large design, standing for itself alone: whole units if there are many, else their first times."""
        design = self.design
        if self._units_drawn >= _FEWEST_IN_PART or not design.clock:
            chosen = some_levels(design.unit.codes, self._units_drawn) if self._units_drawn else slice(DRAWN_RECORDS)
        else:
            chosen = design.clock.codes <= np.quantile(design.clock.codes, DRAWN_RECORDS / len(design))
        return replace(self._cells(np.arange(len(design))[chosen]), stands_for=1.0)

    @property
    def without_mean(self) -> Cells:
        """Every record, with an intercept for its only fixed effect."""
        size = self._sizes(slice(None))
        return Cells(self.points, np.zeros(len(size), dtype=np.int32), np.ones((1, 1)), self.design.count, size)

    def is_within_units(self, term: Term) -> bool:
        """Say whether a term correlates only rows of one unit."""
        points = self.sample.points
        return term.by is not None and determines(points[term.by], points["unit"])

    def _sizes(self, index: Ints | slice) -> Floats:
        design = self.design
        if design.size is None:
            return np.broadcast_to(1.0, len(design.count[index]))
        typical = np.average(design.size.values, weights=design.count) if self.outcome.family == "count" else 1.0
        return np.asarray(design.size.values[index] / typical)

    def _cells(self, index: Ints | slice) -> Cells:
        rows, points = self.design.count[index], self.points if isinstance(index, slice) else self.points.take(index)
        return Cells(points, *self.mean.rows(points), rows, self._sizes(index), self.design.rows / float(rows.sum()))
