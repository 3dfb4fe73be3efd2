"""The study's options as Python keywords, so that help() and an editor can show them."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from auditor.model.family import Family
from auditor.plans.plan import Plan
from auditor.study import OPTIONS, Fitter, Kind, TimeUnit

type Pathish = str | os.PathLike[str]
type Names = str | Sequence[str]
type Pairs = Names | Mapping[str, Any]


class Options(TypedDict, total=False):
    """The keywords of `audit`, `example`, `init`, `compare` and `suggest`. None leaves a setting as it is."""

    plan: Mapping[str, Any] | Plan | None
    subject: str | None
    site: str | None
    time: Names | None
    x: str | None
    y: str | None
    lon: str | None
    lat: str | None
    group: Names | None
    nested: Pairs | None
    time_unit: TimeUnit | None
    time_format: str | None
    time_labels: Pairs | None
    from_first_visit: bool | None
    schedule: str | Sequence[float | str] | None
    window: float | None
    distance_unit: str | None
    adjacency: Pathish | None
    distances: Pathish | None
    sites: Pathish | None
    site_key: str | None
    wide: Pairs | None
    where: Pairs | None
    missing: str | float | Sequence[str | float] | None
    sheet: str | None
    encoding: str | None
    decimal: Literal["point", "comma"] | None
    scheduler: str | None
    outcome: str | None
    treatment: Names | None
    assigned: Pairs | None
    fixed: Names | None
    region: str | None
    trials: str | None
    exposure: str | None
    model: str | None
    mean: str | None
    contrast: Names | None
    truth: str | None
    effect: str | float | Sequence[str | float] | None
    risks: str | Sequence[float] | None
    rates: str | Sequence[float] | None
    yearly_change: float | None
    margin: float | None
    alpha: float | None
    sides: Literal[1, 2] | None
    power: float | None
    solve: str | None
    vary: str | None
    sd: float | None
    icc: float | None
    cac: float | None
    iac: float | None
    decay_per_period: bool | None
    icc_scale: Literal["response", "latent"] | None
    overdispersion: float | None
    family: Family | None
    prevalence: float | None
    mean_count: float | None
    negative_binomial: bool | None
    fitter: Fitter | None
    no_forecast: bool | None
    kind: Kind | None
    title: str | None
    protocol: str | None
    author: Names | None
    paper: Literal["A4", "Letter"] | None
    templates: Pathish | None
    identify: bool | None
    strict: bool | None


def documented[F: Callable[..., Any]](function: F) -> F:
    """List each option in a function's signature and in its docstring."""
    signature = inspect.signature(function)
    own = [one for one in signature.parameters.values() if one.kind is not one.VAR_KEYWORD]
    added = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in Options.__annotations__]
    function.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    entries = [f"{name}\n    {about.metadata['help']}" for name, about in OPTIONS.items() if about.metadata]
    options = "\n".join(["Other Parameters", "----------------", *entries])
    function.__doc__ = f"{inspect.getdoc(function)}\n\n{options}"
    return function
