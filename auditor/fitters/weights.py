"""The mean and its contrasts for packages without R's formulas, which sort a factor's levels in their own way."""

from collections.abc import Sequence

import numpy as np

from auditor.arrays import Floats
from auditor.fitters.job import Job
from auditor.inference.reference_grid import Combination
from auditor.model.functions import Levels


def sorted_weights(job: Job, combination: Combination, *, every_level: bool) -> Floats:
    """Return a contrast's weights, with levels sorted, and a column for each or for all but the first."""
    first, orders = job.points.take(np.arange(1)), dict[tuple[str, ...], list[int]]()
    for variable in job.models[0].mean.variables:
        if isinstance(values := first.variable(variable), Levels):
            orders[tuple(values.labels)] = job.table.variable(variable)[0].sorted_levels

    def coding(labels: Sequence[str], in_full: bool) -> Floats:
        return np.eye(len(labels))[:, orders[tuple(labels)][0 if every_level or in_full else 1 :]]

    return job.questions.grid.weights(combination, coding)
