"""Account for every column of a table: what it holds, at which level it varies, and whether it is used."""

from dataclasses import replace

import numpy as np

from auditor.arrays import Ints, combine, determines, distinct_pairs, levels, same_groups
from auditor.design import ColumnKind, ColumnSummary, Design, Factor, Unused
from auditor.loader import names
from auditor.loader.profiles import REPEATS, Profile
from auditor.loader.structure import Structure
from auditor.loader.table import Table
from auditor.model.expressions import Column
from auditor.study import Study

# A table with more cells than this is not read whole merely to be described.
MOST_CELLS = 100_000_000
# A likely treatment has at most this many levels.
_MOST_ARMS = 12


def with_columns_accounted(design: Design, table: Table, kept: Ints | slice, study: Study) -> Design:
    """Return the design with a summary of each column, and with those that look like groupings but are not used."""
    if table.weights is not None:
        return design
    if len(table) * len(table.names) > MOST_CELLS:
        note = "The table is too large for its other columns to be searched for groupings."
        return replace(design, reading=replace(design.reading, notes=(*design.reading.notes, note)))
    structure = Structure(table if isinstance(kept, slice) else table.take(kept), _measurements(study))
    role_of = _roles(study, design)
    unused = _unused(design, structure, role_of)
    units = sorted((unit for unit in design.factors if 1 < unit.size < len(design)), key=lambda unit: unit.size)
    groupings = {one.name for one in structure.groupings} | {one.factor.name for one in unused}
    summaries = []
    for name, one in structure.all.items():
        constant = tuple(unit.name for unit in units if one.levels <= unit.size and determines(unit.codes, one.codes))
        kind = _kind(one, role_of.get(name), structure, grouping=name in groupings)
        within = next((unit for unit in constant if unit != name), None)
        summaries.append(ColumnSummary(name, kind, within, role_of.get(name), constant))
    return replace(design, columns=tuple(summaries), unused=tuple(unused))


def _measurements(study: Study) -> list[str | None]:
    return [study.roles.outcome, study.roles.trials, study.roles.exposure]


def _roles(study: Study, design: Design) -> dict[str, str]:
    stated = [*(design.stated.mean.columns if design.stated.mean else ())]
    stated += [index for term in design.stated.covariance or () for index in term.reads if isinstance(index, Column)]
    found = {column.name: "in the model" for column in stated}
    found |= {name: "group" for group in design.groups for name in group.columns or (group.name,)}
    for role in ("fixed", "treatment"):
        found |= dict.fromkeys(study.option(role), role)
    found |= dict.fromkeys((study.roles.time or "").split(","), "time")
    singles = ("region", "trials", "exposure", "outcome", "x", "y", "lon", "lat", "time", "site", "subject")
    return found | {study.option(role): role for role in singles if study.option(role)}


def _kind(one: Profile, role: str | None, structure: Structure, *, grouping: bool) -> ColumnKind:
    if one.levels < 2:
        return "constant"
    if role == "time" or one.values == "date" or one.holds_times:
        return "time"
    if role in ("subject", "site", "group") or (grouping and role not in ("treatment", "fixed")):
        return "grouping" if one.repeats else "identifier"
    if role is None and one.levels <= _MOST_ARMS and one.repeats and names.names_a_treatment(one.name):
        return "likely treatment"
    if one.values == "text" or role == "treatment":
        return "factor" if one.repeats else "identifier"
    if one.values == "whole" and one.levels == structure.rows and (np.diff(one.numbers[one.codes]) > 0).all():
        return "identifier"
    if role is None and structure.is_counter(one):
        return "counter"
    return "measure"


def _unused(design: Design, structure: Structure, role_of: dict[str, str]) -> list[Unused]:
    known = [factor.codes for factor in (*design.factors, *design.treatments, *filter(None, [design.site]))]
    known += [design.clock.codes] if design.clock else []
    found = []
    for one in (*reversed(structure.groupings), *structure.possible):
        twin = any(levels(codes) == one.levels and same_groups(codes, one.codes) for codes in known)
        if one.name in role_of or twin or _only_describes(one, design, structure):
            continue
        parent = _parent(one, design, structure)
        codes = combine(parent.codes, one.codes) if parent else one.codes
        if len(design) >= REPEATS * levels(codes):
            found.append(
                Unused(Factor.numbered((one.name,), codes), parent.name if parent else None, one in structure.groupings)
            )
    if part := _part_of_visits(design, structure, role_of) or _numbered_stretches(design, structure, role_of, found):
        found = [one for one in found if one.factor.name != part.factor.name] + [part]
    return found


def _only_describes(one: Profile, design: Design, structure: Structure) -> bool:
    """Say whether a doubtful column is an attribute of the units or of the times."""
    clock, doubtful = design.clock, one not in structure.groupings
    # Where each row has a time of its own, that determines any column, so a sure grouping stands.
    telling = clock and (len(clock.values) < len(design) or (doubtful and not design.factors))
    if clock and telling and determines(clock.codes, one.codes):
        return True
    return doubtful and any(determines(unit.codes, one.codes) for unit in design.factors if unit.size < len(design))


def _parent(one: Profile, design: Design, structure: Structure) -> Factor | None:
    time = design.clock.codes if design.clock else None
    named = (unit for unit in design.factors if unit.name in structure.all)
    return next((unit for unit in named if structure.restarts_in(one, structure.all[unit.name], time)), None)


def _numbered_stretches(
    design: Design, structure: Structure, role_of: dict[str, str], unused: list[Unused]
) -> Unused | None:
    """Find a column that labels stretches of several rows afresh, as 1, 2, 3 or B1, B2, B3.

    They may lie within each level of a unit, as wafers in lots, or within each combination of crossed groupings, as
    batches within a laboratory and a specimen.
    """
    if design.clock:
        return None
    groupings = [unit for unit in (*design.factors, *(one.factor for one in unused)) if unit.name in structure.all]
    columns = [unit.name for unit in groupings]
    free = (one for one in structure.free.values() if one.name not in role_of)
    candidates = [one for one in free if _labels_stretches(one) and structure.could_label(one)]
    if candidates and len(groupings) > 1:
        cells = combine(*(unit.codes for unit in groupings))
        crossed = levels(cells) > max(unit.size for unit in groupings)
        for one in candidates:
            if crossed and one.name not in columns and one.runs == levels(cells) * one.levels:
                return Unused(Factor.numbered((*columns, one.name), combine(cells, one.codes)), None, sure=False)
    units = [unit for unit in design.factors if unit.name in columns and structure.all[unit.name].is_contiguous]
    if not units:
        return None
    parent = max(units, key=lambda unit: unit.size if unit.size < len(design) else 0)
    for one in candidates:
        # Codes that already count as a grouping may name the same things in every level.
        if one.runs == parent.size * one.levels and not (one.holds_codes and one.name in columns):
            return Unused(Factor.numbered((one.name,), combine(parent.codes, one.codes)), parent.name, sure=False)
    return None


def _labels_stretches(one: Profile) -> bool:
    """Say whether a column has a few numbers or codes, which come in stretches of several rows."""
    few = 2 < one.levels <= _MOST_ARMS
    return few and len(one.codes) >= 2 * one.runs and (one.is_numbered or one.holds_codes)


def _part_of_visits(design: Design, structure: Structure, role_of: dict[str, str]) -> Unused | None:
    """Find a few labels that split every visit of a subject alike, as left and right do."""
    if not (design.subject and design.clock):
        return None
    # Counting the visits is cheaper than numbering them, and most tables stop here.
    if len(design) < 1.8 * len(distinct_pairs(design.subject.codes, design.clock.codes)[0]):
        return None
    visits = combine(design.subject.codes, design.clock.codes)
    for one in structure.free.values():
        short = one.values == "text" and 1 < one.levels <= 4 and all(len(text) <= 5 for text in one.sample)
        if (
            short
            and one.name not in role_of
            and structure.could_label(one)
            and levels(combine(visits, one.codes)) == len(design)
        ):
            return Unused(
                Factor.numbered((one.name,), combine(design.subject.codes, one.codes)), design.subject.name, sure=False
            )
    return None
