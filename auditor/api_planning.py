"""The Python face of planning: compare designs, and improve one."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np
import pandas as pd

from auditor.api import Document, resolve
from auditor.errors import OptionError
from auditor.keywords import Options, Pathish, documented
from auditor.loader.load import load
from auditor.loader.locations import read_locations
from auditor.pipeline import Progress, no_progress
from auditor.planning import comparison
from auditor.planning.additions import Kind
from auditor.planning.comparison import Aim, Comparison
from auditor.planning.search import Request
from auditor.planning.suggestion import suggestion
from auditor.report import stored, terminal
from auditor.report.tables import to_csv
from auditor.study import Study
lazy from auditor.report.pages import comparison_page

MAX_DESIGNS = 8


@dataclass(frozen=True, kw_only=True, repr=False)
class Compared(Comparison, Document):
    """A `Comparison` that can be saved and displayed."""

    study: Study = field(compare=False)
    inputs: tuple[Path, ...] = field(default=(), compare=False)

    def html(self, *, for_word: bool = False) -> str:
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


@documented
def compare(
    *sources: Any,
    aim: str | None = None,
    names: Sequence[str] | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Compared:
    """Set two or more tables or plans side by side, under one model.

    Parameters
    ----------
    aim
        ``covariance``, ``mean``, ``trend``, ``treatment``, or the first ``contrast``. Without it no design is chosen.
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
    plans = [load(study, frame) if study.source.plan else None for study, frame, _ in resolved]
    loaded = []
    for (study, frame, _), own in zip(resolved, plans, strict=True):
        if own is None and len(sources) == 2 and (plan := next(filter(None, plans), None)):
            study = comparison.read_against(study, plan.study)
        loaded.append(own or load(study, frame))
    called = list(names or map(_name, sources))
    titles = [one.study.report.title for one in loaded]
    if loaded[0].study.report.kind == "appendix" and not names and len(set(titles) - {None}) == len(titles):
        called = [title or "" for title in titles]
    called = [f"{name} {i + 1}" if called.count(name) > 1 else name for i, name in enumerate(called)]
    result = comparison.compare(
        called, [(one.design, one.study) for one in loaded], _choice(aim, Aim, "--aim"), progress
    )
    inputs = tuple(path for _, _, paths in resolved for path in paths)
    study = loaded[0].study
    if study.report.kind != "appendix":
        # The first design's own title would misname the comparison.
        study = study.with_options(title=options.get("title"))
    return Compared(**vars(result), study=study, inputs=inputs)


def _name(source: Any) -> str:
    """Call a design after its file. A folder's name is never shown."""
    return Path(source).stem if isinstance(source, str | os.PathLike) and not Path(source).is_dir() else "design"


@documented
def suggest(
    source: Any,
    *,
    add: int | None = None,
    by: str | None = None,
    aim: str | None = None,
    times: Sequence[float] | None = None,
    candidates: Pathish | None = None,
    progress: Progress = no_progress,
    **options: Unpack[Options],
) -> Suggested:
    """Find the additions that help a design most.

    Parameters
    ----------
    add
        The budget. Without it, additions go on until the model is estimable.
    by
        ``visits``, ``years``, ``sites``, ``revisits`` or ``subjects``; by default, what the model needs.
    aim
        ``covariance`` (the default), ``mean``, ``trend``, ``treatment``, or the first ``contrast``.
    times, candidates
        The allowed times, and a file of allowed locations.
    """
    goal: Aim = _choice(aim, Aim, "--aim") or "covariance"
    if add is None and goal != "covariance":
        raise OptionError(f"--aim {goal} needs a budget. Give one with --add.")
    study, frame, inputs = resolve(source, options)
    if study.analysis.no_forecast:
        raise OptionError("Suggestions rest on forecasts; leave out --no-forecast.")
    progress("Reading")
    loaded = load(study, frame)
    design, study = loaded.design, loaded.study
    places = None
    if candidates is not None:
        places, degrees = read_locations(os.fspath(candidates), study)
        if degrees != bool(study.roles.lon):
            raise OptionError("The candidate locations must be in the same coordinates as the design.")
    request = Request(
        add,
        _choice(by, Kind, "--by"),
        goal,
        None if times is None else np.unique(np.asarray(times, dtype=float)),
        places,
    )
    result, table = suggestion(design, study, request, progress)
    return Suggested(
        **vars(result),
        study=study,
        inputs=(*inputs, *([Path(candidates).absolute()] if candidates else [])),
        table=table,
    )
