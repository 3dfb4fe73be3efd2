"""The loader's one entry: a file or frame and a study in, a design out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from auditor.design import Design, Reading
from auditor.errors import InputError, OptionError
from auditor.loader.build import Builder
from auditor.loader.claim import is_formula, translate
from auditor.loader.factors import nestings
from auditor.loader.formats import content_hash, frame_table, open_table
from auditor.loader.geometries import polygons_of, with_coordinates
from auditor.loader.infer import Inference, infer_roles
from auditor.loader.labels import assignments
from auditor.loader.partitions import counted_table, is_partitioned
from auditor.loader.plans import plan_table
from auditor.loader.rows import Sieve, conditions
from auditor.loader.shapes import lengthen
from auditor.loader.table import Table
from auditor.loader.times import time_columns
from auditor.study import Study

_COORDINATES = ("x", "y", "lon", "lat")
_SINGLE = ("subject", "site", "outcome", "treatment", "region", "trials", "exposure")


@dataclass(frozen=True, eq=False)
class Loaded:
    """A design, the study with its roles as the table spells them, and the rows that were kept and any plan's table."""

    design: Design
    study: Study
    builder: Builder
    implied: pd.DataFrame | None = None


def load(study: Study, frame: Any = None) -> Loaded:
    """Read the study's table, or the frame given in its place."""
    if study.plan and frame is None:
        implied, study = plan_table(study)
        loaded = load(study, implied)
        drawn = (
            [f"The table is one draw of the plan, with seed {study.plan.seed}."]
            if study.plan and study.plan.random
            else []
        )
        reading = replace(loaded.design.reading, source="the plan", notes=(*drawn, *loaded.design.reading.notes))
        return replace(loaded, design=replace(loaded.design, reading=reading), implied=implied)
    infer = not study.has_roles
    folder = frame is None and study.table is not None and Path(study.table).is_dir()
    if study.scheduler and not (folder or is_partitioned(frame)):
        raise OptionError("--scheduler is for a folder of Parquet files, or a Dask frame.")
    if folder or is_partitioned(frame):
        source = "the partitioned table"
        nested = [name for pair in study.nested for name in pair.split(":")]
        table = counted_table(frame, study, [*_columns(study, None), *nested], conditions(study), source)
    elif frame is not None:
        table = frame_table(frame)
    elif study.table is None:
        raise OptionError('The study has no table and no [plan]. Add a line such as: table = "visits.csv"')
    else:
        table = open_table(study.table, _columns(study, None), sheet=study.sheet, encoding=study.encoding)
    table = table.require_header().without_blank_rows(_columns(study, table))
    if not len(table):
        raise InputError(f"{table.source} has a header but no rows.")
    if not study.sites:
        table, study = with_coordinates(table, study)
    digest, wide = table.sha256, study.wide
    if wide:
        digest = digest or content_hash([table[name] for name in _columns(study, table)])
        table, study = lengthen(table, study)
    sieve = Sieve(table).where(study)
    if infer:
        study = infer_roles(sieve.table, study)
    register, study = _register(study)
    study = _respelt(study, table, table if register is None else register)
    _check_roles(study)
    digest = digest or content_hash([table[name] for name in _columns(study, table)])
    if study.model and is_formula(study.model):
        extended, study = translate(sieve.table, study)
        sieve = Sieve(extended, sieve.exclusions)
    builder = Builder(sieve, study, register, polygons_of(table, study))
    return Loaded(builder.design(Reading(table.source, digest, int(table.count.sum()), inferred=infer)), study, builder)


def _columns(study: Study, table: Table | None) -> list[str]:
    """Return the columns that the study names in its own table."""
    single = [getattr(study, role) for role in (*_SINGLE, *(() if study.sites else _COORDINATES))]
    time = [] if study.time is None else time_columns(table, study.time) if table is not None else study.time.split(",")
    wide = assignments(study.wide, "--wide") if study.wide else ()
    return [
        name for name in (*single, *time, *study.group, *study.fixed, *wide, *conditions(study)) if name is not None
    ]


def _register(study: Study) -> tuple[Table | None, Study]:
    if not study.sites:
        return None, study
    wanted = [name for role in _COORDINATES if (name := getattr(study, role))]
    register = open_table(study.sites, wanted, encoding=study.encoding).require_header().without_blank_rows(wanted)
    register, study = with_coordinates(register, study)
    if not (study.x or study.lon):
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
        if (name := getattr(study, role)) is not None
    }
    if study.time is not None:
        spelt["time"] = ",".join(table[name].name for name in time_columns(table, study.time))
    # A column in --nested groups the rows, whether or not it is also named as a group.
    groups = [
        table[name].name
        for name in (*study.group, *(name for pair in nestings(table, study) for name in reversed(pair)))
    ]
    spelt["group"] = tuple(
        name for name in dict.fromkeys(groups) if name not in (spelt.get("subject"), spelt.get("site"))
    )
    spelt["fixed"] = tuple(dict.fromkeys(table[name].name for name in study.fixed))
    return replace(study, **spelt)


def _check_roles(study: Study) -> None:
    taken: dict[str, str] = {}
    for role in ("subject", "site", "time", *(() if study.sites else _COORDINATES), "outcome"):
        if (name := getattr(study, role)) and taken.setdefault(name, role) != role:
            raise OptionError(f'The column "{name}" cannot be both --{taken[name]} and --{role}.')
    if study.outcome in (*study.group, *study.fixed, study.treatment or ""):
        raise OptionError(f'The outcome "{study.outcome}" cannot also be a group or a fixed effect.')
    for option, needed in (
        ("adjacency", "site"),
        ("distances", "site"),
        ("sites", "site"),
        ("schedule", "time"),
        ("from_first_visit", "time"),
    ):
        if getattr(study, option) and not getattr(study, needed):
            raise OptionError(f"--{option.replace('_', '-')} needs --{needed}: name that column too.")
