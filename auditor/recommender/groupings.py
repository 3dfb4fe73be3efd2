"""The groupings that a model allows for, in the table's own columns."""

from auditor.analyzers.features import Measurements
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column, columns_in, r_name
from auditor.model.indices import Derived, Grouping, Index
from auditor.model.mean import Mean
from auditor.recommender.rulings import Ruling

type Columns = tuple[str, ...]


def columns_of(measured: Measurements, index: Index) -> Columns:
    """Return the columns behind an index, each after any parent that its labels restart in."""
    design, roles = measured.design, measured.study.roles
    if isinstance(index, Derived):
        names = [name for source in index.sources for name in columns_of(measured, source)]
    elif isinstance(index, Grouping):
        names = list(design.groupings[index.name].columns or [index.name])
    elif isinstance(index, Column):
        names = [index.name] if index.name else []
    elif index == "subject" or (index == "unit" and design.subject):
        names = [roles.subject or ""]
    elif index in ("unit", "site", "location"):
        names = [roles.site] if roles.site else [name for name in (roles.x, roles.y, roles.lon, roles.lat) if name]
    elif index == "region":
        names = [roles.region] if roles.region else []
    else:
        names = [design.clock.name] if design.clock else []
    parents = dict(design.reading.nested)

    def with_parents(name: str) -> list[str]:
        return [*with_parents(parents[name]), name] if name in parents else [name]

    return tuple(dict.fromkeys(one for name in names for one in with_parents(name)))


def _in_table(measured: Measurements, columns: Columns) -> Columns:
    """Return columns with a time that is split over several replaced by those."""
    clock, known = measured.design.clock, {column.name for column in measured.design.columns}
    if clock is None or clock.name in known:
        return columns
    return tuple(
        dict.fromkeys(part for name in columns for part in (name.split(",") if name == clock.name else [name]))
    )


def groupings(measured: Measurements, mean: Mean, covariance: Covariance) -> tuple[Columns, ...]:
    """Return each grouping that has a random term or fixed blocks. A process or a slope adds its cells too."""
    found = []
    for term in covariance.dependence:
        by = () if term.by is None else columns_of(measured, term.by)
        on = [name for index in term.indices for name in columns_of(measured, index)]
        found += [by, tuple(dict.fromkeys((*by, *on)))]
    blocks = {factor.name for factor in measured.design.factors} - set(measured.study.roles.treatment)
    for variables in mean.terms:
        names = tuple(column.name for column in columns_in(*variables))
        if set(names) <= blocks:
            found.append(names)
    found = [_in_table(measured, columns) for columns in found]
    return tuple({frozenset(columns): columns for columns in found if columns}.values())


def random_effects_formula(measured: Measurements, rulings: list[Ruling]) -> str | None:
    """Return the supported intercepts as lme4 and glmmTMB write them."""
    terms = [ruling.term for ruling in rulings if ruling.supported and ruling.term.is_intercept]
    columns = [columns_of(measured, term.by) for term in terms if term.by not in (None, "period") and term.by]
    return " + ".join(f"(1 | {':'.join(map(r_name, names))})" for names in columns) or None
