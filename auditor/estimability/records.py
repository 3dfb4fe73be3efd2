"""A design's records with their rows of the mean: all of them, or a sample of whole units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.arrays import Ints, determines
from auditor.design import Design
from auditor.estimability.cells import Cells
from auditor.estimability.families import Outcome
from auditor.estimability.subsets import some_levels
from auditor.model.mean_matrix import MeanMatrix
from auditor.model.points import Points
from auditor.model.terms import Term

# Records past which whole units are drawn before anything else is done, and the fewest units that make a sample.
DRAWN_RECORDS, FEWEST_DRAWN = 30_000, 300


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

    @cached_property
    def sample(self) -> Cells:
        """A seeded sample of whole units from a large design, standing for them all; of a small one, every record."""
        unit = self.design.unit
        wanted = unit.size * DRAWN_RECORDS // len(self.design)
        if not FEWEST_DRAWN <= wanted < unit.size:
            return self.all
        return self._cells(np.flatnonzero(some_levels(unit.codes, wanted)))

    def is_within_units(self, term: Term) -> bool:
        """Say whether a term correlates only rows of one unit."""
        points = self.sample.points
        return term.by is not None and determines(points[term.by], points["unit"])

    def _cells(self, index: Ints | slice) -> Cells:
        design = self.design
        rows = design.count[index]
        size = np.broadcast_to(1.0, len(rows))
        if design.size:
            size = design.size.values[index]
            if self.outcome.family == "count":
                size = size / np.average(design.size.values, weights=design.count)
        points = self.points if isinstance(index, slice) else self.points.take(index)
        return Cells(points, *self.mean.rows(points), rows, size, design.rows / float(rows.sum()))
