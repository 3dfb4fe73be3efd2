"""Collapse records that a model cannot tell apart into cells, whose means carry all that matters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import Array, Floats, Ints, combine, representatives
from auditor.model.covariance import Covariance
from auditor.model.indices import Index
from auditor.model.points import Points


@dataclass(frozen=True, eq=False)
class Cells:
    """Observations with their fixed effects.

    Attributes
    ----------
    pattern, basis
        The mean design: each cell has the row of ``basis`` that its ``pattern`` gives.
    rows
        How many rows each cell stands for.
    size
        The trials, or the relative exposure, of each of those rows.
    stands_for
        How many times larger the design is than these cells, which are then whole units drawn from it.
    """

    points: Points
    pattern: Ints
    basis: Floats
    rows: Array
    size: Floats
    stands_for: float = 1.0

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def x(self) -> Floats:
        """The mean design, one row per cell."""
        return self.basis[self.pattern]

    def observations(self, *, as_trials: bool) -> float:
        """Return the number of rows, or of their trials, in the whole design."""
        return float((self.rows * (self.size if as_trials else 1)).sum()) * self.stands_for

    def take(self, index: Array) -> Cells:
        """Return some of the cells."""
        return replace(
            self,
            points=self.points.take(index),
            pattern=self.pattern[index],
            rows=self.rows[index],
            size=self.size[index],
        )

    def collapse(self, model: Covariance, apart: Sequence[Index] = ()) -> Cells:
        """Merge cells that agree in everything that the model reads, and in any indices that keep them ``apart``."""
        reads = sorted(
            {*apart, *(index for term in model for index in term.reads)},
            key=lambda index: (index != "unit", str(index)),
        )
        sizes = [self.size] if self.size.min() < self.size.max() else []
        cell = combine(self.points.groups(None), *(self.points[index] for index in reads), self.pattern, *sizes)
        return replace(self.take(representatives(cell)), rows=np.bincount(cell, self.rows))
