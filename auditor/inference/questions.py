"""Everything that an audit asks of the fixed effects, as combinations of their coefficients."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.arrays import Array, Floats, independent_columns
from auditor.design import Design
from auditor.errors import ModelError
from auditor.inference.hypotheses import Hypothesis, hypotheses
from auditor.inference.reference_grid import Combination, ReferenceGrid
from auditor.model.mean import Compared, Contrast
from auditor.model.mean_matrix import MeanMatrix


@dataclass(frozen=True, eq=False)
class Asked:
    """One contrast. ``weights`` has a row for each of its ``combinations``."""

    contrast: Contrast
    combinations: list[Combination]
    weights: Floats
    estimable: bool

    @property
    def independent(self) -> Floats:
        """As many of the rows as are independent."""
        return self.weights[independent_columns(self.weights.T)]


@dataclass(frozen=True, eq=False)
class Questions:
    """The tests, the stated contrasts and the standard targets of one mean on one design."""

    design: Design
    matrix: MeanMatrix
    # The rows behind each of the matrix's points, where those are not the design's own records.
    rows: Array | None = None

    @cached_property
    def grid(self) -> ReferenceGrid:
        """The settings at which the mean is compared."""
        counted = None if self.design.rows == len(self.design) else self.design.count
        return ReferenceGrid(self.matrix.mean, self.matrix.points, counted if self.rows is None else self.rows)

    @cached_property
    def tests(self) -> list[Hypothesis]:
        """The hypothesis of each term."""
        return hypotheses(self.matrix)

    @cached_property
    def contrasts(self) -> list[Asked]:
        """The contrasts that the user gave."""
        asked = [self.ask(contrast) for contrast in self.design.stated.contrasts]
        for one in asked:
            if not np.isfinite(one.weights).all():
                raise ModelError(f'The mean has no value where the contrast "{one.contrast.text}" needs one.')
            if not one.weights.any():
                raise ModelError(
                    f'Under the mean {self.matrix.mean}, the contrast "{one.contrast.text}" is always zero. Add '
                    "the term that it asks about, or compare two values, as in week[8 vs 0]."
                )
        return asked

    @cached_property
    def script_contrasts(self) -> list[Asked]:
        """The contrasts that a script prints: the user's, or else one for each treatment."""
        if self.contrasts:
            return self.contrasts
        found = (self._of_treatment(treatment.name) for treatment in self.design.treatments)
        return [one for one in found if one]

    def ask(self, contrast: Contrast) -> Asked:
        """Return a contrast as weights on the coefficients."""
        combinations = self.grid.combinations(contrast)
        weights = np.array([self.grid.weights(one) for one in combinations]).reshape(-1, self.matrix.width)
        return Asked(contrast, combinations, weights, bool(len(weights)) and self.matrix.is_estimable(weights))

    def _of_treatment(self, name: str) -> Asked | None:
        if len(self.grid.columns_named(name)) != 1:
            return None
        asked = self.ask(Contrast(name, (Compared(name),)))
        return asked if np.isfinite(asked.weights).all() and asked.weights.any() else None

    @cached_property
    def _target_combinations(self) -> dict[str, list[Combination]]:
        targets: dict[str, list[Combination]] = {"mean": [[(1.0, {})]]}
        if trend := self._trend():
            targets["trend"] = [trend]
        if self.design.treatment and (asked := self._of_treatment(self.design.treatment.name)):
            targets["treatment"] = asked.combinations
        return targets

    def targets(self, matrix: MeanMatrix | None = None) -> dict[str, Floats]:
        """Return the overall ``mean``, the ``trend`` and the first ``treatment``, in the basis that forecasts use.

        Only those that the design determines are given. With the matrix of an enlarged design, they are still this
        design's: additions do not move the target.
        """
        found = {name: self.target(own, matrix or self.matrix) for name, own in self._target_combinations.items()}
        return {name: weights for name, weights in found.items() if weights is not None}

    def target(self, combinations: list[Combination], matrix: MeanMatrix) -> Floats | None:
        """Return some combinations in the basis of a design's matrix, if that design determines them."""
        weights = np.array([self.grid.weights(one, points=matrix.points) for one in combinations])
        determined = np.isfinite(weights).all() and weights.any() and matrix.is_estimable(weights)
        return matrix.in_basis(weights) if determined else None

    def _trend(self) -> Combination | None:
        """Return the slope on time or, where time is a factor, the least-squares slope through its levels."""
        clock, grid = self.design.clock, self.grid
        columns = grid.columns_named(clock.name) if clock else []
        if len(columns) != 1:
            return None
        column, points = columns[0], self.matrix.points
        if not grid.is_factor(column):
            return [(weight, {column: value}) for weight, value in grid.slope(column)]
        values = grid.usual[column]
        if column.reading == "visit":
            times = np.array(points.labels[column], dtype=float)
        else:
            level = np.searchsorted(values, points[column])
            times = np.bincount(level, points["study_time" if column.reading else "time"]) / np.bincount(level)
        centred = times - times.mean()
        if not centred.any():
            return None
        slopes = centred / (centred @ centred)
        return [(weight, {column: value}) for weight, value in zip(slopes.tolist(), values.tolist(), strict=True)]
