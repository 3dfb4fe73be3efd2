"""The loader's one entry: a file or frame and a study in, a design out."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from auditor.design import Design, Reading
from auditor.errors import AuditorError, InputError, OptionError
from auditor.loader.account import with_columns_accounted
from auditor.loader.binding import Binder, mean_columns, names_columns, stated_columns, with_outcome_and_size
from auditor.loader.build import Builder
from auditor.loader.correlations import with_model_from_correlations
from auditor.loader.factors import assigned_units, grouping_columns, nestings
from auditor.loader.formats import content_hash, frame_table, open_table
from auditor.loader.geometries import polygons_of, with_coordinates
from auditor.loader.infer import Inference, clear_roles, infer_roles
from auditor.loader.labels import assignments
from auditor.loader.outcome import OutcomeCells, outcome_cells
from auditor.loader.partitions import counted_table, is_partitioned
from auditor.loader.planned import expected_table
from auditor.loader.rows import RowFilter, conditions
from auditor.loader.shapes import lengthen
from auditor.loader.table import Table
from auditor.loader.times import is_on_two_scales, time_columns
from auditor.study import Study

_COORDINATES = ("x", "y", "lon", "lat")
_SINGLE = ("subject", "site", "outcome", "region", "trials", "exposure")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A design, the study with its roles as the table spells them, and the outcome set aside."""

    design: Design
    study: Study
    outcome: OutcomeCells | None


def load(study: Study, frame: Any = None) -> Loaded:
    """Read the study's table, or the frame given in its place."""
    if study.source.plan and frame is None:
        return load_plan(study)
    infer = not study.has_roles
    table = _open(study, frame).require_header()
    table = table.without_blank_rows(_columns(study, table))
    if not len(table):
        raise InputError(f"{table.source} has a header but no rows.")
    if not study.source.sites:
        table, study = with_coordinates(table, study)
    if study.source.wide:
        table.sha256 = table.sha256 or content_hash([table[name] for name in _columns(study, table)])
        table, study = lengthen(table, study)
    study = with_outcome_and_size(table, study)
    rows = RowFilter(table).where(study)
    named = {name.casefold() for name in _columns(study, table)}
    if not infer or {name.strip().casefold() for name in table.names} <= named:
        return _build(table, rows, study, inferred=False)
    if not names_columns(study):
        return _build(table, rows, infer_roles(rows.table, study), inferred=True)

    # The model's own columns are enough, so an inferred role may neither stop the audit nor cost it a row.
    notes = list(table.notes)
    fuller = None
    with suppress(AuditorError):
        fuller = _build(table, rows, clear_roles(rows.table, study, mean_columns(study)), inferred=True)
    if fuller and fuller.design.rows == int(rows.table.count.sum()):
        return fuller
    table.notes[:] = notes
    plain = _build(table, rows, study, inferred=True)
    return fuller if fuller and fuller.design.rows == plain.design.rows else plain


def load_plan(study: Study, layout: int = 1) -> Loaded:
    """Read the table that a study's plan is expected to give, in one of its numbered random layouts."""
    plan = study.source.plan
    assert plan is not None
    table, study = expected_table(study, plan, layout)
    if plan.left_to_chance:
        table.notes.append("Counts are those that the plan is expected to give, rounded to whole units.")
    return _build(table, RowFilter(table).where(study), with_outcome_and_size(table, study), inferred=False)


def _open(study: Study, frame: Any) -> Table:
    source = study.source
    folder = frame is None and source.table is not None and Path(source.table).is_dir()
    if folder or is_partitioned(frame):
        nested = [name for pair in study.roles.nested for name in pair.split(":")]
        combined = [part for name in study.roles.group for part in (name, *name.split(":"))]
        combined += [part for text in study.roles.assigned for part in re.split("[=:]", text)]
        possible = [*combined, *stated_columns(study)]
        return counted_table(frame, study, [*_columns(study, None), *nested], possible, conditions(study))
    if source.scheduler:
        raise OptionError("--scheduler is for a folder of Parquet files, or a Dask frame.")
    if frame is not None:
        return frame_table(frame)
    if source.table is None:
        raise OptionError('The study has no table and no [plan]. Add a line such as: table = "visits.csv"')
    return open_table(source.table, _columns(study, None), sheet=source.sheet, encoding=source.encoding)


def _build(table: Table, rows: RowFilter, study: Study, *, inferred: bool) -> Loaded:
    register, study = _register(study)
    study = _respelt(study, table, table if register is None else register)
    _check_roles(study)
    study = with_model_from_correlations(study)
    binding, study = Binder(rows.table, study).bind()
    used = dict.fromkeys([*_columns(study, table), *binding.variables])
    digest = table.sha256 or content_hash([table[name] for name in used if table.find(name)])
    builder = Builder(RowFilter(rows.table, rows.exclusions), study, binding, register, polygons_of(table, study))
    design = builder.design(Reading(table.source, digest, int(table.count.sum()), inferred=inferred))
    design = with_columns_accounted(design, builder.table, builder.row_filter.kept, study)
    return Loaded(design, study, outcome_cells(builder.table, builder.row_filter.kept, study, binding.stated.response))


def _columns(study: Study, table: Table | None) -> list[str]:
    """Return the columns that the study's roles name in its own table, or before that is open, surely name."""
    roles = study.roles
    names = [study.option(role) for role in (*_SINGLE, *(() if study.source.sites else _COORDINATES))]
    if roles.time is not None:
        names += roles.time.split(",") if table is None else time_columns(table, roles.time)
    for group in roles.group:
        if table is not None:
            names += grouping_columns(table, group)
        elif ":" not in group:
            names.append(group)
    names += [*roles.treatment, *roles.fixed]
    names += assignments(study.source.wide, "--wide") if study.source.wide else ()
    return [name for name in (*names, *conditions(study)) if name is not None]


def _register(study: Study) -> tuple[Table | None, Study]:
    if not study.source.sites:
        return None, study
    wanted = [name for role in _COORDINATES if (name := study.option(role))]
    register = (
        open_table(study.source.sites, wanted, encoding=study.source.encoding)
        .require_header()
        .without_blank_rows(wanted)
    )
    register, study = with_coordinates(register, study)
    if not (study.roles.x or study.roles.lon):
        inference = Inference(register, study)
        inference.coordinates()
        if not inference.chosen:
            raise InputError(
                f"Cannot tell which columns of {register.source} are coordinates. Name them with --x and --y, or "
                "--lon and --lat."
            )
        study = inference.study_with_roles()
    return register, study


def _respelt(study: Study, table: Table, places: Table) -> Study:
    """Return the study with every column under the table's own spelling."""
    spelt: dict[str, Any] = {
        role: source[name].name
        for roles, source in ((_SINGLE, table), (_COORDINATES, places))
        for role in roles
        if (name := study.option(role)) is not None
    }
    if study.roles.time is not None:
        spelt["time"] = ",".join(table[name].name for name in time_columns(table, study.roles.time))
    # A column in --nested groups the rows, whether or not it is also named as a group.
    groups = [":".join(grouping_columns(table, name)) for name in study.roles.group]
    times, unit = time_columns(table, study.roles.time or ""), spelt.get("subject") or spelt.get("site")
    if is_on_two_scales(table, times):
        groups.append(":".join(filter(None, (unit, table[times[0]].name))))
        if not spelt.get("subject"):
            # Sites share their years, as subjects do not share their days.
            groups.append(table[times[0]].name)
    assigned = assigned_units(table, study)
    groups += filter(None, assigned.values())
    groups += [name for pair in nestings(table, study) for name in reversed(pair)]
    spelt["group"] = tuple(
        name for name in dict.fromkeys(groups) if name not in (spelt.get("subject"), spelt.get("site"))
    )
    for role in ("treatment", "fixed"):
        spelt[role] = tuple(dict.fromkeys(table[name].name for name in study.option(role)))
    spelt["treatment"] = tuple(dict.fromkeys((*spelt["treatment"], *assigned)))
    return study.with_options(**spelt)


def _check_roles(study: Study) -> None:
    taken: dict[str, str] = {}
    for role in ("subject", "site", "time", *(() if study.source.sites else _COORDINATES), "outcome"):
        if (name := study.option(role)) and taken.setdefault(name, role) != role:
            raise OptionError(f'The column "{name}" cannot be both --{taken[name]} and --{role}.')
    if study.roles.outcome in (*study.roles.group, *study.roles.fixed, *study.roles.treatment):
        raise OptionError(f'The outcome "{study.roles.outcome}" cannot also be a group or a fixed effect.')
    for option, needed in (
        ("adjacency", "site"),
        ("distances", "site"),
        ("sites", "site"),
        ("schedule", "time"),
        ("from_first_visit", "time"),
    ):
        if study.option(option) and not study.option(needed):
            raise OptionError(f"--{option.replace('_', '-')} needs --{needed}: name that column too.")
