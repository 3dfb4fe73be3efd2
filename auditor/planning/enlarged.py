"""A design with some additions, in the form that forecasts take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from auditor.arrays import Array, levels, recode
from auditor.estimability.cells import Cells
from auditor.estimability.records import Records
from auditor.geometry import Locations
from auditor.model.expressions import Column
from auditor.model.indices import Grouping, Index
from auditor.model.mean_matrix import MeanMatrix, mean_matrix
from auditor.model.points import Points
from auditor.planning.additions import Addition, fresh_levels
from auditor.planning.periods import columns_that_follow_time
from auditor.study import Roles

_TIMES = ("time", "aligned_time", "study_time", "since", "grid")


@dataclass(frozen=True, eq=False)
class Enlarger:
    """Adds to the records of one design. A copied record keeps every value that its addition does not change."""

    records: Records
    roles: Roles

    def cells(self, additions: Sequence[Addition]) -> tuple[Cells, MeanMatrix]:
        """Return the records followed by those of the additions, with the mean's columns on them all."""
        cells = self.records.all
        if not additions:
            return cells, self.records.mean
        grown = cells.take(np.concatenate([np.arange(len(cells)), *(addition.records for addition in additions)]))
        points = self._points(grown.points, additions)
        matrix = mean_matrix(self.records.mean.mean, points)
        rows = np.concatenate([cells.rows, *(addition.rows(cells.rows) for addition in additions)])
        return Cells(points, *matrix.rows(points), rows, grown.size), matrix

    def _points(self, copied: Points, additions: Sequence[Addition]) -> Points:
        old = self.records.points
        columns, labels = dict(copied.columns), dict(old.labels)
        added = {index: values[len(old) :] for index, values in columns.items()}
        shift = np.concatenate([np.broadcast_to(addition.shift, len(addition.records)) for addition in additions])
        if shift.any():
            name = self.roles.time or ""
            for index in columns.keys() & {*_TIMES, Column(name), Column(name, "time")} - labels.keys():
                added[index] += shift
            for other, slope in columns_that_follow_time(self.records.design).items():
                added[Column(other)] += slope * shift
            columns["period"] = recode(columns["time"].round(9))
        for index in {index for addition in additions for index in addition.fresh}:
            fresh, level = fresh_levels(old[index], additions, index)
            for same in columns.keys() & {index, Column(self._column_of(index))}:
                added[same][fresh] = old[same].max() + 1 + level
                if same in labels:
                    labels[same] = [*old.labels[same], *(f"new {i + 1}" for i in range(levels(level)))]
        return replace(copied, columns=columns, labels=labels, locations=self._placed(added, additions), origin=None)

    def _column_of(self, index: Index) -> str:
        if isinstance(index, Grouping):
            return index.name
        return {"subject": self.roles.subject, "site": self.roles.site}.get(str(index)) or ":"

    def _placed(self, added: dict[Index, Array], additions: Sequence[Addition]) -> Locations | None:
        """Return the locations with the new ones, whose coordinates also go into any formula that uses them."""
        locations, roles = self.records.points.locations, self.roles
        places = [addition.place for addition in additions if addition.place]
        if not (locations and places):
            return locations
        fresh, level = fresh_levels(self.records.points["location"], additions, "location")
        for axis, name in enumerate((roles.x or roles.lon, roles.y or roles.lat)):
            if name and Column(name) in added:
                added[Column(name)][fresh] = np.array(places)[level, axis]
        return Locations(np.vstack([locations.points, places]), locations.geographic)
