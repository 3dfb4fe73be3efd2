"""Forecasts in words."""

import math
from typing import Any

import numpy as np

from auditor.analyzers.features import Measurements
from auditor.arrays import Floats
from auditor.design import UNKNOWN_DISTANCE_UNIT, UNKNOWN_TIME_UNIT, Covariate
from auditor.estimability.scan import Window
from auditor.estimability.verdict import ESTIMABLE_SE, WEAK_SE, Errors
from auditor.inference.effects import Precision
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.model.indices import Axis, Coordinates, Numbers, Position
from auditor.model.kernels.base import Parameter
from auditor.model.kernels.variances import correlations_of
from auditor.model.presets import PRESETS
from auditor.model.terms import Term
from auditor.recommender.thresholds import STABLE_FREEDOM
from auditor.wording import degrees_of_freedom, listed, number, plural, quantity, quoted, rounded, sentence, singular

METHODS = {
    "exact": "exact",
    "sampled": "from a seeded sample of units, usually within 5%",
    "approximate": (
        "approximate: within 10% in space or time alone and where sites share their times, up to 20% too large where "
        "sites come and go, and less sure for binary outcomes"
    ),
    "upper_bound": "from a seeded subset of the rows, so the true errors are no larger",
}
_TRADE_OFFS_SHOWN = 3


def unit_along(measured: Measurements, axis: str | Axis) -> str:
    """Return the unit along an axis on which a decay acts."""
    time, space, clock = measured.features.time, measured.features.space, measured.design.clock
    on = axis.on if isinstance(axis, Axis) else axis
    if on in ("space", "location") or isinstance(on, Coordinates):
        return space.unit if space and isinstance(on, str) else UNKNOWN_DISTANCE_UNIT
    if on == "order":
        return "visits"
    if isinstance(on, str) or (clock and on == Numbers(Column(clock.name, "time"))):
        return time.unit if time else UNKNOWN_TIME_UNIT
    own_time = (
        clock and on == Numbers(Column(clock.name)) and isinstance(measured.design.variables[clock.name], Covariate)
    )
    if time and own_time:
        return time.unit
    return "steps" if isinstance(on, Position) else "units"


def is_spatial(axis: str | Axis) -> bool:
    """Say whether an axis is one of distance, along which a decay is given as a range."""
    on = axis.on if isinstance(axis, Axis) else axis
    return on in ("space", "location") or isinstance(on, Coordinates)


def decay_words(decay: float, axis: str | Axis, unit: str) -> str:
    """Return a rate with its unit, and the length that it implies."""
    length = (
        f"range {quantity(1 / decay, unit)}" if is_spatial(axis) else f"half-life {quantity(math.log(2) / decay, unit)}"
    )
    return f"{number(decay)} per {singular(unit)} ({length})"


def value_words(measured: Measurements, term: Term) -> str:
    """Return a term's values, each decay with its unit."""

    def words(name: str, value: Any) -> str:
        if name in term.decays:
            return decay_words(value, term.decays[name], unit_along(measured, term.decays[name]))
        return listed(map(number, value), 12) if isinstance(value, tuple) else number(value)

    return ", ".join(
        _matrix_words(np.array(value)) if name.endswith("matrix") else f"{name.replace('_', ' ')} {words(name, value)}"
        for name, value in term.values.items()
    )


def _matrix_words(matrix: Floats) -> str:
    def extremes(values: Floats) -> str:
        low, high = number(float(values.min())), number(float(values.max()))
        return f"of {low}" if low == high else f"from {low} to {high}"

    words = f"variances {extremes(matrix.diagonal())}"
    pairs = correlations_of(matrix)[np.triu_indices(len(matrix), 1)]
    return f"{words}, and correlations {extremes(pairs)}" if len(pairs) else words


def parameter_words(model: Covariance, parameter: Parameter) -> str:
    """Return a parameter such as ``ou.decay`` as a phrase."""
    term = model[parameter.term]
    if term.is_residual and not term.heterogeneous:
        return "the residual variance"
    return f"the {parameter.name.replace('_', ' ')} of the {term.title}"


def trade_offs(model: Covariance, errors: Errors) -> tuple[str, ...]:
    """Say which estimates can stand in for each other."""
    said: dict[frozenset[str], str] = {}
    for a, b, correlation in errors.linked:
        labels = frozenset((a.term, b.term))
        text = f"{parameter_words(model, a)} and {parameter_words(model, b)}"
        if math.isinf(errors.se[a]):
            text += " cannot be told apart at all"
            if a.name == b.name == "variance" and not math.isinf(errors.worst):
                text += "; merge them into one term"
        elif labels in ({"spatial", "site"}, {"spatial", "residual"}) and max(errors.se[a], errors.se[b]) > WEAK_SE:
            other = "an independent site effect" if "site" in labels else "independent noise"
            text = f"a short-range spatial effect and {other} cannot be told apart here"
        else:
            text += f" trade off (correlation of estimates {number(correlation, 2)})"
        said.setdefault(labels, f"{sentence(text)}.")
    return tuple(said.values())[:_TRADE_OFFS_SHOWN]


def verdict_words(model: Covariance, errors: Errors) -> str:
    """Return the verdict with the number on which it rests."""
    if errors.singular:
        return (
            "Its covariance matrix is singular or invalid on these rows, so it cannot be fitted as it stands. "
            "Add a residual term."
        )
    if not errors.deciding:
        return "It has no covariance parameter to estimate."
    worst = parameter_words(model, errors.weakest)
    if math.isinf(errors.worst):
        return (
            "Different values give exactly the same covariance, so no amount of such data could determine "
            f"{worst}. A fitter may converge all the same."
        )
    if errors.worst > ESTIMABLE_SE and not model.has_correlations:
        return (
            f"{sentence(worst)} will be imprecise, with a standard error of {number(errors.worst, 2)} on the log "
            "scale. That invalidates no test."
        )
    if errors.worst > WEAK_SE:
        return f"The design holds almost no information on {worst}, whose standard error is above 1."
    quality = "" if errors.worst <= ESTIMABLE_SE else " only roughly"
    return (
        f"The design can estimate this model{quality}. The verdict rests on {worst}, with a standard error of "
        f"{number(errors.worst, 2)}."
    )


def harm_words(errors: Errors, precision: tuple[Precision, ...]) -> str | None:
    """Say whether a weak covariance spills over into the fixed effects."""
    if undefined := [p.effect for p in precision if p.degrees_of_freedom is None]:
        return (
            f"No standard error can be estimated for the {listed(undefined)}: it depends on a variance that the "
            "design cannot identify."
        )
    known = {p.effect: p.degrees_of_freedom for p in precision if p.degrees_of_freedom is not None}
    if errors.worst <= ESTIMABLE_SE or not known:
        return None
    if shaky := [effect for effect, freedom in known.items() if freedom < STABLE_FREEDOM]:
        freedom = degrees_of_freedom(min(known.values()))
        return f"This also affects the {listed(shaky)}, whose standard error rests on {freedom}."
    return (
        f"The weakness affects only the split of variance. Standard errors of the {listed(known)} stay well determined."
    )


def remedy_words(measured: Measurements, model: Covariance, errors: Errors) -> str | None:
    """Say in a line what would mend a weak forecast, and which command works it out."""
    if errors.singular or errors.worst <= ESTIMABLE_SE:
        return None
    term = model[errors.weakest.term]
    if term.by in (None, "period") and "location" not in term.reads:
        return None
    if "location" in term.reads:
        remedy = (
            "More sites close to existing ones"
            + (", or revisits that link the periods," if "time" in term.reads else "")
            + " would help most"
        )
    elif errors.worst > WEAK_SE and term.by == "unit" and not term.by_level:
        remedy = "Extra visit times, at shorter and longer gaps, would help most"
    elif math.isinf(errors.worst):
        return None
    else:
        noun = (
            f"levels of {quoted(term.column)}"
            if term.column
            else plural(measured.design.unit_noun if term.by == "unit" else str(term.by))
        )
        remedy = (
            f"About {number((errors.worst / ESTIMABLE_SE) ** 2 + 0.05, 2)} times as many {noun} would make it estimable"
        )
    return f"{remedy}. To see what to add, run auditor suggest with the same file and options" + (
        "." if measured.study.analysis.model else f" and --model '{model}'."
    )


def window_words(window: Window, *, gaussian: bool, beside_others: bool) -> str:
    """Return the headline: which ranges or half-lives this design can measure."""
    curve = window.middle
    spatial = window.measure == "range"
    who = "These sites" if spatial else "These visits"
    who = f"With the {PRESETS[window.structure].title} as the only random term, {who.lower()}" if beside_others else who
    what = "spatial ranges (1/φ)" if spatial else "half-lives of correlation"
    noise = " if there is no noise" if gaussian else ""
    if curve.noise_share:
        noise = f" when {curve.noise_share:.0%} of the variance is noise"
    if curve.low is None or curve.high is None:
        best = min(range(len(curve.errors)), key=curve.errors.__getitem__)
        if curve.errors[best] > WEAK_SE:
            return f"{who} cannot measure {what}, whether short or long{',' if noise else ''}{noise}."
        return (
            f"{who} can measure {what} only roughly{noise}, and best near "
            f"{quantity(rounded(window.lengths[best]), window.unit)}."
        )
    low, high = number(rounded(curve.low)), quantity(rounded(curve.high), window.unit)
    return (
        f"{who} can measure {what} from {'under' if curve.open_low else 'about'} {low} to "
        f"{'at least ' if curve.open_high else ''}{high}{noise}."
    )
