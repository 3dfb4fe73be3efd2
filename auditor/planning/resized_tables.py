"""A table's design with other numbers of levels, times or rows. What is added is a copy of what is there."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from auditor.arrays import Ints, combine, determines, distinct_pairs, generator, levels, ranks_within, representatives
from auditor.design import Factor
from auditor.errors import OptionError
from auditor.estimability.cells import Cells
from auditor.inference.power import Trial
from auditor.inference.power_results import Size
from auditor.inference.questions import Questions
from auditor.model.indices import Grouping, Index
from auditor.pipeline import AuditedDesign
from auditor.planning.enlarged import Enlarger
from auditor.planning.periods import can_add_periods, has_turnover, later_periods
from auditor.planning.sizes import REPLICATES, step_for

_MOST_ARMS = 20


class TableResizer:
    """Gives the design of one table at other sizes."""

    def __init__(self, audited: AuditedDesign) -> None:
        self.audited, self.design = audited, audited.measured.design
        self.records = audited.forecaster.records
        self.units = {factor.name: factor for factor in self.design.factors}
        self.unit_names, self.time = list(self.units), audited.measured.study.roles.time

    def size(self, name: str, beside: Size | None = None) -> Size:
        """Return how one thing is counted. Beside the grouping that it is nested in, a unit is counted within that."""
        if name == REPLICATES:
            return self._replicates()
        if name == self.time:
            return self._times(name)
        unit = self._random_unit(name)
        parent = self.units.get(beside.name) if beside else None
        if parent and determines(unit.codes, parent.codes):
            return Size(name, "levels", round(unit.size / parent.size), parent=parent.name, parents=parent.size)
        return Size(name, "levels", unit.size, step_for(np.bincount(self._arms(unit)).tolist()))

    def _replicates(self) -> Size:
        points, cells = self.audited.points, self.records.all
        indices = [*self.audited.valued.groupings, *(["period"] if self.design.clock else [])]
        indices += [index for index in ("unit", "location") if index in points.columns]
        cell = combine(points.groups(None), *(points[index] for index in indices))
        return Size(REPLICATES, "replicates", round(cells.observations(as_trials=self._has_trials) / levels(cell)))

    @property
    def _has_trials(self) -> bool:
        return self.records.outcome.family == "binary" and self.design.size is not None

    def _times(self, name: str) -> Size:
        if not can_add_periods(self.design, self.audited.points, self.audited.model) or has_turnover(self.design):
            raise OptionError(
                f"Times can be added to a table of sites on a regular grid of times, which keep their treatments "
                f'and are not replaced. For "{name}", describe '
                "the design as a plan."
            )
        assert self.design.clock is not None
        return Size(name, "times", len(self.design.clock.values))

    def _random_unit(self, name: str) -> Factor:
        unit, points, mean = self.units[name], self.audited.points, self.audited.model.mean
        if name in {column.name for column in mean.columns}:
            raise OptionError(f'"{name}" is a fixed effect, so no levels of it can be added. Make it random.')
        correlated = [term for term in self.audited.valued.dependence if term.correlated]
        if any(term.by is None or not determines(points[term.by], unit.codes) for term in correlated):
            raise OptionError(
                f'The model correlates different levels of "{name}", so new ones need places. Describe the design as '
                "a plan, or use suggest."
            )
        numbers = [points[column] for column in mean.columns if column not in points.labels]
        for values in (values for values in numbers if determines(unit.codes, values)):
            steps = np.diff(np.sort(values[representatives(unit.codes)]))
            if len(steps) > 1 and steps[0] and np.allclose(steps, steps[0]):
                raise OptionError(f'The levels of "{name}" are equal steps of a trend. Declare that column as --time.')
        return unit

    def _arms(self, unit: Factor) -> Ints:
        """Number the levels so that those with the same treatments, or that start them at the same time, agree."""
        design, points = self.design, self.audited.points
        compared = {one.column for contrast in design.stated.contrasts for one in contrast.compared}
        names = (compared | {treatment.name for treatment in design.treatments}) - {self.time}
        kinds = [np.zeros(unit.size)]
        for column in self.audited.model.mean.columns:
            values = combine(points[column])
            if column.name in names and levels(values) <= _MOST_ARMS:
                level, value, rows = distinct_pairs(unit.codes, values)
                share = (np.bincount(level, value * rows) / np.bincount(level, rows)).round(9)
                # Shares that differ by chance, as they do in a multicentre trial, are no allocation.
                if len(np.unique(share)) <= max(unit.size // 2, 2) or design.treatment_follows_time:
                    kinds.append(share)
        return combine(*kinds)

    def records_at(self, counts: Mapping[Size, int]) -> float:
        """Return about how many records the design would have."""
        return len(self.design) * math.prod(n / size.now for size, n in counts.items() if size.kind != "replicates")

    def trials(self, counts: Mapping[Size, int]) -> list[Trial]:
        """Return the design with some counts changed: its times first, then what is nested, then the rest."""
        trial = Trial(self.records.all, self.audited.questions, self.records.outcome)
        for size in sorted(counts, key=lambda size: (size.kind != "times", size.parent is None)):
            n, cells = counts[size], trial.cells
            if size.kind == "times":
                trial = self._with_times(trial, n - size.now)
            elif size.kind == "levels":
                trial = replace(trial, cells=self._with_levels(cells, self.units[size.name], n * size.parents))
            elif self._has_trials:
                trial = replace(trial, cells=replace(cells, size=cells.size * n / size.now))
            else:
                merged = cells.collapse(self.audited.valued, apart=[self._index(unit) for unit in self.units.values()])
                trial = replace(trial, cells=replace(merged, rows=merged.rows * n / size.now))
        return [trial]

    def _with_times(self, trial: Trial, more: int) -> Trial:
        period = trial.cells.points["period"]
        if more <= 0:
            return replace(trial, cells=trial.cells.take(np.flatnonzero(period < levels(period) + more)))
        additions = later_periods(self.design, self.audited.points, more)
        cells, matrix = Enlarger(self.records, self.audited.measured.study.roles).cells(additions)
        return replace(trial, cells=cells, questions=Questions(self.design, matrix, cells.rows))

    def _index(self, unit: Factor) -> Index:
        if unit is self.design.subject:
            return "subject"
        return "site" if unit is self.design.site else Grouping(unit.name)

    def _order(self, unit: Factor) -> Ints:
        """Return the levels in an order that keeps each arm, and within it each larger unit, at its share."""
        arms, first = self._arms(unit), representatives(unit.codes)
        larger = [one for one in self.units.values() if one is not unit and determines(unit.codes, one.codes)]
        strata = combine(arms, *(one.codes[first] for one in larger))
        in_stratum = (ranks_within(strata, generator().random(unit.size)) + 0.5) / np.bincount(strata)[strata]
        return np.argsort((ranks_within(arms, in_stratum) + 0.5) / np.bincount(arms)[arms], kind="stable")

    def _with_levels(self, cells: Cells, unit: Factor, n: int) -> Cells:
        """Return the cells of ``n`` levels. What is nested in a level is new in each copy of it."""
        codes = cells.points[self._index(unit)]
        # Where sites are new in each period, more periods have brought more of them.
        order = self._order(unit) if levels(codes) == unit.size else generator().permutation(levels(codes))
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        chosen = [members[level] for level in np.resize(order, round(n * len(order) / unit.size))]
        copy = np.repeat(np.arange(len(chosen)), [len(own) for own in chosen])
        copied = cells.take(np.concatenate(chosen))
        columns = dict(copied.points.columns)
        for index, own in columns.items():
            if isinstance(index, Grouping) or index in ("unit", "subject", "site"):
                columns[index] = combine(copy, own) if determines(cells.points[index], codes) else combine(own)
        return replace(copied, points=replace(copied.points, columns=columns))
