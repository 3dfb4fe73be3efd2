"""An audit's tables as data frames."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import pandas as pd

from auditor.analyzers.adjacency import Degree
from auditor.analyzers.distances import Direction
from auditor.analyzers.distribution import Bin
from auditor.analyzers.nesting import Levels, Relation
from auditor.analyzers.participation import Attendance, FollowUp, PlannedVisit
from auditor.design import ColumnSummary, Exclusion
from auditor.inference.effects import ContrastForecast, Effect, Precision
from auditor.inference.mistakes import Cost
from auditor.pipeline import Audit
from auditor.recommender.assessment import Parameter
from auditor.recommender.candidates import Candidate
from auditor.recommender.design_table import TableRow
from auditor.recommender.findings import Finding
from auditor.recommender.skeleton import Stratum
from auditor.wording import spreadsheet_text


def frame(rows: Sequence[Any] | None, kind: Any) -> pd.DataFrame:
    """Return dataclass rows as a frame, which keeps its columns and types when there are none."""
    plain: dict[Any, str] = {int: "int64", float: "float64", bool: "bool"}
    return pd.DataFrame(
        {
            f.name: pd.Series([getattr(row, f.name) for row in rows or ()], dtype=plain.get(f.type, object))
            for f in fields(kind)
        }
    )


def tables(audit: Audit) -> dict[str, pd.DataFrame]:
    """Return every table by name; one that does not apply is empty."""

    def part(path: str) -> Any:
        value: Any = audit
        for name in path.split("."):
            value = value and getattr(value, name)
        return value

    listed = {
        "findings": ("findings", Finding),
        "candidates": ("candidates", Candidate),
        "design_table": ("design_table", TableRow),
        "exclusions": ("reading.exclusions", Exclusion),
        "factors": ("factors", Levels),
        "relations": ("relations", Relation),
        "gaps": ("time.gaps.bins", Bin),
        "lags": ("time.lags.bins", Bin),
        "visits": ("time.participation.visits", PlannedVisit),
        "patterns": ("time.participation.patterns", Attendance),
        "follow_up": ("time.follow_up", FollowUp),
        "distances": ("space.distances.bins", Bin),
        "nearest_neighbours": ("space.nearest_neighbour.bins", Bin),
        "directions": ("space.directions", Direction),
        "neighbours": ("adjacency.neighbours", Degree),
        "columns": ("columns", ColumnSummary),
        "strata": ("strata", Stratum),
        "effects": ("effects", Effect),
        "contrasts": ("contrasts", ContrastForecast),
        "parameters": ("model.parameters", Parameter),
        "precision": ("model.precision", Precision),
        "ignored": ("model.ignored", Cost),
    }
    visits = [visit.time for visit in part("time.participation.visits") or ()]
    periods = [period.label for period in part("overlap.periods") or ()]
    squares = {
        "visit_pairs": ("time.participation.pairs", visits, visits),
        "shared_sites": ("overlap.shared", periods, periods),
        "distance_by_lag": ("overlap.classes.pairs", part("overlap.classes.distances"), part("overlap.classes.lags")),
    }
    return {name: frame(part(path), kind) for name, (path, kind) in listed.items()} | {
        name: pd.DataFrame(part(path) or [], index=rows, columns=columns, dtype="int64")
        for name, (path, rows, columns) in squares.items()
    }


def to_csv(table: pd.DataFrame) -> bytes:
    """Return a table as CSV whose names and labels stay text in a spreadsheet."""
    labels = {
        str(name): table[name].map(spreadsheet_text) for name in table.select_dtypes(exclude=["number", "datetime"])
    }
    safe = table.assign(**labels).rename(columns=spreadsheet_text)
    return safe.to_csv(index=False, float_format="%.15g", lineterminator="\n").encode()
