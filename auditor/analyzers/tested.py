"""The named units of a design, and which terms of a mean the study sets out to test."""

from dataclasses import dataclass

import numpy as np

from auditor.arrays import Ints, combine, determines, distinct_pairs, levels, same_groups
from auditor.design import Design, Factor
from auditor.model.expressions import Column, Interaction, columns_in
from auditor.model.functions import Levels
from auditor.model.mean import Mean
from auditor.model.points import Points


@dataclass(frozen=True, eq=False)
class Tested:
    """The tested columns with their codes, the terms made of them alone, and those columns that act as numbers."""

    columns: dict[str, Ints]
    terms: tuple[Interaction, ...]
    numbers: frozenset[str]


def names_in(term: Interaction) -> tuple[str, ...]:
    """Return the columns of a term."""
    return tuple(dict.fromkeys(column.name for column in columns_in(*term)))


def named_units(design: Design) -> list[Factor]:
    """Return each distinct grouping of the rows that has a role or is in the model, coarsest first."""
    treatments = {treatment.name for treatment in design.treatments}
    units: list[Factor] = []
    for factor in design.factors:
        twin = any(unit.size == factor.size and same_groups(unit.codes, factor.codes) for unit in units)
        if factor.size > 1 and factor.name not in treatments and not twin:
            units.append(factor)
    return sorted(units, key=lambda unit: unit.size)


def find_tested(design: Design, points: Points, mean: Mean) -> Tested:
    """Take the treatments and the columns of contrasts or, with none declared, the formula's designed factors.

    Time is tested too where it is crossed with one of those, or where there is none.
    """
    codes = {column.name: _codes(design, points, column) for column in mean.columns if column.name}
    first = points.take(np.arange(1))
    factors = {name for one in mean.variables if isinstance(first.variable(one), Levels) for name in names_in((one,))}
    time = design.clock.name if design.clock else None
    names = {treatment.name for treatment in design.treatments}
    names |= {one.column for contrast in design.stated.contrasts for one in contrast.compared}
    if not names and design.stated.mean:
        units = named_units(design)
        candidates = factors - {time} - {factor.name for factor in design.factors}
        names = {name for name in candidates if any(_is_designed(design, codes[name], unit) for unit in units)}
    if time and (not names or any(time in own and names & own for own in map(set, map(names_in, mean.terms)))):
        names.add(time)
    columns = {name: own for name, own in codes.items() if name in names}
    terms = tuple(term for term in mean.terms if columns.keys() >= set(names_in(term)))
    # A line through two values is a difference between them.
    numbers = frozenset(name for name, own in columns.items() if name not in factors and levels(own) > 2)
    return Tested(columns, terms, numbers)


def _codes(design: Design, points: Points, column: Column) -> Ints:
    return combine(points[column] if column.reading else design.variables[column.name].codes)


def _is_designed(design: Design, factor: Ints, unit: Factor) -> bool:
    """Say whether a factor is constant within a unit that has several rows, or balanced within each of its levels."""
    if determines(unit.codes, factor):
        return unit.size < design.rows
    rows = distinct_pairs(unit.codes, factor)[2]
    return len(rows) == unit.size * levels(factor) and bool(rows.min() == rows.max())
