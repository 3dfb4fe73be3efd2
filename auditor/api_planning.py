"""The Python face of planning: compare designs, and improve one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from auditor.api import Document, Pathish, resolve
from auditor.covariance.parse import parse_model
from auditor.errors import OptionError
from auditor.loader.load import load
from auditor.loader.plans import read_locations
from auditor.pipeline import Progress, no_progress, one_thread, run
from auditor.planning import comparison
from auditor.planning.additions import Kind
from auditor.planning.comparison import Aim, Comparison
from auditor.planning.improved import before_and_after, improved_table, outcome_words, proposals
from auditor.planning.search import Request, Search
from auditor.report import stored, terminal
from auditor.report.tables import to_csv
from auditor.study import Study
from auditor.wording import listed

MAX_DESIGNS = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Compared(Comparison, Document):
    """A `Comparison` that can be saved and displayed."""

    study: Study = field(compare=False)
    inputs: tuple[Path, ...] = field(default=(), compare=False)

    def html(self, *, for_word: bool = False) -> str:
        from auditor.report.pages import comparison_page

        return comparison_page(self._plain(), self.study, for_word=for_word)

    def json(self) -> str:
        return stored.to_json(self._plain()).decode()

    def _plain(self) -> Comparison:
        return Comparison(**{f.name: getattr(self, f.name) for f in fields(Comparison)})

    def __repr__(self) -> str:
        return terminal.comparison_summary(self)


@dataclass(frozen=True, kw_only=True, repr=False)
class Suggested(Compared):
    """A design before and after some additions. ``table`` is the improved design, which ``.csv`` saves."""

    suffixes = (*Document.suffixes, ".csv")

    table: pd.DataFrame = field(compare=False)

    def _files(self, path: Path, page: Callable[[], str]) -> dict[Path, bytes]:
        return {path: to_csv(self.table)} if path.suffix.lower() == ".csv" else super()._files(path, page)


def _choice(value: str | None, choices: Any, option: str) -> Any:
    if value is not None and value not in get_args(choices):
        raise OptionError(f'{option} cannot be "{value}". Choose from: {", ".join(get_args(choices))}.')
    return value


def compare(
    *sources: Any,
    aim: str | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Compared:
    """Set two or more tables or plans side by side, under one model.

    Parameters
    ----------
    aim
        ``covariance``, ``mean``, ``trend`` or ``treatment``. Without it no design is chosen.
    names
        What to call the designs; by default their file names.
    **options
        Settings for every design. A plan keeps its own roles.
    """
    if not 2 <= len(sources) <= MAX_DESIGNS or len(names or sources) != len(sources):
        raise OptionError(f"Give from 2 to {MAX_DESIGNS} designs to compare, and as many names if any.")
    _choice(aim, Aim, "--aim")
    progress("Reading")
    resolved = [resolve(source, options) for source in sources]
    plans = [load(study, frame) if study.plan else None for study, frame, _ in resolved]
    loaded = []
    for (study, frame, _), own in zip(resolved, plans, strict=True):
        if own is None and len(sources) == 2 and (plan := next(filter(None, plans), None)):
            # A table is read against its plan's schedule and assumptions, where it has none of its own.
            study = _against(study, plan.study)
        loaded.append(own or load(study, frame))
    called = list(names or map(_name, sources))
    called = [f"{name} {i + 1}" if called.count(name) > 1 else name for i, name in enumerate(called)]
    result = comparison.compare(
        called, [(one.design, one.study) for one in loaded], _choice(aim, Aim, "--aim"), progress
    )
    inputs = tuple(path for _, _, paths in resolved for path in paths)
    return Compared(**vars(result), study=replace(loaded[0].study, title=options.get("title")), inputs=inputs)


def _name(source: Any) -> str:
    """Call a design after its file. A folder's name is never shown."""
    return Path(source).stem if isinstance(source, str | os.PathLike) and not Path(source).is_dir() else "design"


def _against(study: Study, planned: Study) -> Study:
    assert planned.plan is not None
    shared = {key: getattr(study, key) or getattr(planned, key) for key in ("time_unit", "distance_unit")}
    if study.family == "gaussian" and planned.family != "gaussian":
        shared |= {key: getattr(planned, key) for key in ("family", "prevalence", "mean_count")}
    if len(planned.plan.visits) > 1 and not study.schedule and (study.time or study.wide or not study.has_roles):
        shared["schedule"] = ",".join(f"{time:f}" for time in planned.plan.visits)
    return replace(study, **shared)


def suggest(
    source: Any,
    *,
    add: int | None = None,
    by: str | None = None,
    aim: str | None = None,
    times: Sequence[float] | None = None,
    candidates: Pathish | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Suggested:
    """Find the additions that help a design most.

    Parameters
    ----------
    add
        The budget. Without it, additions go on until the model is estimable.
    by
        ``visits``, ``sites``, ``revisits`` or ``subjects``; by default, what the model needs.
    aim
        ``covariance`` (the default), ``mean``, ``trend`` or ``treatment``.
    times, candidates
        The allowed times, and a file of allowed locations.
    """
    goal: Aim = _choice(aim, Aim, "--aim") or "covariance"
    if add is None and goal != "covariance":
        raise OptionError(f"--aim {goal} needs a budget. Give one with --add.")
    study, frame, inputs = resolve(source, options)
    if study.no_forecast:
        raise OptionError("Suggestions rest on forecasts; leave out --no-forecast.")
    progress("Reading")
    loaded = load(study, frame)
    design, study = loaded.design, loaded.study
    before = run(design, study, progress)
    dropped = () if study.model else before.audit.recommendation.dropped
    restored = (
        f" The model includes {listed(dropped)}, which the report’s starting model had to leave out." if dropped else ""
    )
    if not study.model:
        # Where the recommender had to give terms up, the aim is to win them back.
        fuller = run(design, replace(study, no_forecast=True)) if dropped else before
        study = replace(study, model=str(fuller.models[0][1]))
        before = run(design, study, progress)
    comparison.side_by_side(["now"], [before.audit], goal)

    places = None
    if candidates is not None:
        places, degrees = read_locations(os.fspath(candidates), study)
        if degrees != bool(study.lon):
            raise OptionError("The candidate locations must be in the same coordinates as the design.")
    request = Request(
        add,
        _choice(by, Kind, "--by"),
        goal,
        None if times is None else np.unique(np.asarray(times, dtype=float)),
        places,
    )
    model = parse_model(study.model or "")
    with one_thread():
        additions = Search(before, model, request).run(progress)

    table, reading = improved_table(design, study, additions)
    improved = load(reading, table)
    until_estimable = add is None and bool(additions)
    result = before_and_after(before, improved.design, improved.study, at_improved=until_estimable, progress=progress)
    aligned = bool(before.audit.time and before.audit.time.from_first_visit)
    result = replace(
        result,
        conclusion=outcome_words(design, additions, result, goal, add) + restored,
        proposals=proposals(design, study, additions, from_first_visit=aligned),
    )
    return Suggested(
        **vars(result),
        study=study,
        inputs=(*inputs, *([Path(candidates).absolute()] if candidates else [])),
        table=table,
    )
