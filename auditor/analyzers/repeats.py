"""Rows that share a unit and a time: copies, replicates, or levels of another factor."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from auditor.analyzers.gaps import Visits
from auditor.arrays import Ints, combine, levels, representatives
from auditor.design import Design, Factor

# A column explains the repeats if it tells apart this share of the extra rows.
RESOLVED_SHARE = 0.9
# A column with a new label in over half of the repeated rows names or measures rows; it is no factor.
FACTOR_LEVEL_SHARE = 0.5
_FACTORS_PAIRED = 4


@dataclass(frozen=True)
class Repeats:
    """Unit-time ``cells`` with more than one row.

    ``copies`` are extra rows that equal another in every column; ``column`` tells the rows of
    a cell apart.
    """

    cells: int
    extra_rows: int = 0
    largest: int = 1
    units: int = 0
    kind: Literal["copies", "replicates", "factor"] | None = None
    column: str | None = None
    copies: int = 0
    rows: tuple[int, ...] = ()


def repeats(design: Design, visits: Visits, *, outcome_hidden: bool) -> Repeats:
    """Count repeated times, and look for what sets their rows apart.

    With ``outcome_hidden``, rows that look alike may differ in the outcome, so none is called a copy.
    """
    if design.rows == len(visits):
        return Repeats(0)
    # Only the records of units with a repeat need to be looked up.
    affected = np.zeros(design.unit.size, dtype=bool)
    affected[visits.unit[visits.records > 1]] = affected[design.unit.codes[design.count > 1]] = True
    tied = np.flatnonzero(affected[design.unit.codes])
    visit = combine(design.unit.codes[tied], visits.clock.codes[tied])
    size = np.bincount(visit, design.count[tied])
    tied, cell = tied[size[visit] > 1], combine(visit[size[visit] > 1])
    rows = int(design.count[tied].sum())
    extra = rows - levels(cell)

    others = list(design.other_columns(tied))
    declared = [*design.factors, *filter(None, [design.treatment])]
    identity, resolving, splitting = cell, [], list[tuple[str, Ints]]()
    for rank, factor in enumerate([*declared, *others]):
        codes = factor.codes[tied] if rank < len(declared) else factor.codes
        split = combine(cell, codes)
        if levels(identity) < len(cell) and levels(split) > levels(cell):
            identity = combine(identity, codes)
        if levels(split) > levels(cell) and (rank < len(declared) or _is_factor(factor, codes, int(size.max()))):
            # A column that is blank in some rows flags them, and names nothing.
            splitting.insert(len(splitting) if "" in factor.labels else 0, (factor.name, split))
            if levels(split) - levels(cell) >= RESOLVED_SHARE * extra:
                resolving.append((rank >= len(declared), -levels(split), factor.size, rank, factor.name))
    comparable = bool(others) and not outcome_hidden
    copies = rows - len(representatives(identity)) if comparable else 0
    column = min(resolving)[-1] if resolving else _chief_of_two(splitting, levels(cell) + RESOLVED_SHARE * extra)
    kind: Literal["copies", "replicates"] = "copies" if copies == extra else "replicates"
    return Repeats(
        cells=levels(cell),
        extra_rows=extra,
        largest=int(size.max()),
        units=int(affected.sum()),
        kind="factor" if column else kind,
        column=column,
        copies=copies,
        rows=design.first_rows(tied),
    )


def _chief_of_two(splitting: list[tuple[str, Ints]], enough: float) -> str | None:
    """Return the factor that splits the cells most, if with one other it tells their rows apart."""
    ordered = sorted(splitting, key=lambda pair: -levels(pair[1]))[:_FACTORS_PAIRED]
    paired = (name for name, split in ordered for _, other in ordered if levels(combine(split, other)) >= enough)
    return next(paired, None)


def _is_factor(factor: Factor, codes: Ints, largest: int) -> bool:
    used = np.unique(codes)
    numeric = factor.labels[used].str.fullmatch(r"[-+\d.,eE]*|NA").all()
    return bool(len(used) <= (largest if numeric else max(largest, FACTOR_LEVEL_SHARE * len(codes))))
