"""Levels of each grouping factor, and how each pair of factors is nested or crossed."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from auditor.analyzers.timing import Spread, spread
from auditor.arrays import Ints, combine, determines, distinct_pairs, levels, starts
from auditor.design import Design, Factor

RelationKind = Literal["equivalent", "nested", "crossed", "partially_crossed"]

# A hierarchy with up to this share of levels astray is still a hierarchy, with movers or typing errors.
ALMOST_NESTED = 0.1


@dataclass(frozen=True)
class Levels:
    """One factor.

    ``per_arm`` is its fewest levels in an arm, if the treatment is given to whole levels;
    ``is_time`` says that it only renames the time points; ``combines`` names two factors whose
    combinations it labels.
    """

    column: str
    role: Literal["subject", "site", "group"]
    levels: int
    rows: Spread
    replicated: int
    per_arm: int | None
    is_time: bool
    combines: tuple[str, ...]


@dataclass(frozen=True)
class Relation:
    """Two factors; where one is nested, it is ``a``.

    Attributes
    ----------
    cells, fill, balanced
        The combinations that occur, their share of all, and whether they have equal numbers of rows.
    straying
        The levels of ``a`` that occur in more than one level of ``b``.
    restarting
        The factor whose labels run from the first upwards within every level of the other.
    at_once
        For a subject and a site: the subjects that are at two sites at one time.
    """

    a: str
    b: str
    relation: RelationKind
    cells: int
    fill: float
    balanced: bool
    straying: int
    almost_nested: bool = False
    restarting: str | None = None
    at_once: int = 0
    rows: tuple[int, ...] = ()


def relations(design: Design) -> tuple[Relation, ...]:
    """Relate each pair of subject, site and group columns."""
    return tuple(_relate(design, a, b) for a, b in combinations(design.factors, 2))


def _cells(design: Design, a: Factor, b: Factor) -> tuple[Ints, Ints, Ints]:
    """Return the combinations that occur, and the rows in each."""
    if determines(a.codes, b.codes):
        parent = np.empty(a.size, dtype=b.codes.dtype)
        parent[a.codes] = b.codes
        return np.arange(a.size), parent, design.rows_per(a.codes)
    if a.size * b.size <= len(design):
        rows = design.rows_per(a.codes * np.int64(b.size) + b.codes)
        filled = np.flatnonzero(rows)
        return filled // b.size, filled % b.size, rows[filled]
    of_a, of_b, records = distinct_pairs(a.codes, b.codes)
    return of_a, of_b, records if design.rows == len(design) else design.rows_per(combine(a.codes, b.codes))


def _relate(design: Design, a: Factor, b: Factor) -> Relation:
    people = a is design.subject and b is design.site
    if b.size > a.size and not (people and not determines(b.codes, a.codes)):
        a, b, people = b, a, False
    of_a, of_b, rows = _cells(design, a, b)
    cells, possible = len(rows), a.size * b.size
    kind: RelationKind = "crossed" if cells == possible else "partially_crossed"
    if cells == a.size:
        kind = "equivalent" if cells == b.size else "nested"
    astray = np.bincount(of_a) > 1
    summary = (a.name, b.name, kind, cells, cells / possible, bool(rows.min() == rows.max()), int(astray.sum()))
    if not astray.any():
        return Relation(*summary)

    # A level with a single row cannot stray, so it is no evidence of nesting.
    could_stray = int((np.bincount(of_a, rows) > 1).sum())
    almost = a.size > b.size and astray.sum() <= ALMOST_NESTED * could_stray
    restarting = next(
        (
            child.name
            for child, inner, outer in ((a, of_a, of_b), (b, of_b, of_a))
            if not almost and _counts_up(inner, outer)
        ),
        None,
    )
    at_once = 0
    if people and design.clock:
        visit = combine(a.codes, design.clock.codes)
        doubled = ~starts(found := distinct_pairs(visit, b.codes)[0])
        at_once = len(np.unique(a.codes[np.isin(visit, found[doubled])]))
    shown = design.first_rows(astray[a.codes]) if almost or people else ()
    return Relation(*summary, bool(almost), restarting, at_once, shown)


def _counts_up(inner: Ints, outer: Ints) -> bool:
    highest = np.zeros(levels(outer), dtype=np.int64)
    np.maximum.at(highest, outer, inner)
    return bool((highest + 1 == np.bincount(outer)).all())


def factor_levels(design: Design, related: tuple[Relation, ...]) -> tuple[Levels, ...]:
    """Describe each factor, counting distinct coordinates as sites where there is no site column."""
    described = []
    roles: dict[Factor | None, Literal["subject", "site"]] = {design.site: "site", design.subject: "subject"}
    for factor in filter(None, (design.subject, design.site, *design.groups)):
        rows, arm, clock = design.rows_per(factor.codes), design.treatment, design.clock
        per_arm = None
        if arm and arm.size > 1 and arm.name != factor.name and determines(factor.codes, arm.codes):
            per_arm = int(np.bincount(distinct_pairs(arm.codes, factor.codes)[0]).min())
        parents = {r.b for r in related if r.a == factor.name and r.relation == "nested"}
        pairs = [r for r in related if {r.a, r.b} <= parents and r.straying and r.cells == factor.size]
        described.append(
            Levels(
                column=factor.name,
                role=roles.get(factor, "group"),
                levels=factor.size,
                rows=spread(rows),
                replicated=int((rows > 1).sum()),
                per_arm=per_arm,
                is_time=bool(clock and len(clock.values) == factor.size > 1 and determines(factor.codes, clock.codes)),
                combines=(pairs[0].a, pairs[0].b) if pairs else (),
            )
        )
    return tuple(described)
