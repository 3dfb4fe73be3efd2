"""The covariance with each assumed value moved over a plausible range, one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from auditor.errors import AuditorError
from auditor.loader.correlations import model_from_correlations
from auditor.model.covariance import Covariance
from auditor.model.kernels.variances import correlations_of
from auditor.model.terms import Term
from auditor.notation.terms import parse_terms
from auditor.pipeline import AuditedDesign
from auditor.study import Study
from auditor.wording import rounded, sentence

# Estimates of a variance component or a decay from one earlier study are commonly off by this factor.
FACTOR = 2
# The standard deviation of single observations is far better known.
SD_FACTOR = 1.15
# Tried where no CAC is given, since one of exactly 1 is the hopeful end of its range.
USUAL_CAC = 0.8
_MOST_VARIED = 8


@dataclass(frozen=True, eq=False)
class Variation:
    """One value at a lower and a higher setting, with the covariance at each, where there can be one."""

    name: str
    assumed: float
    values: tuple[float, float]
    models: tuple[Covariance | None, Covariance | None]


def variations(audited: AuditedDesign) -> list[Variation]:
    """Vary the inputs that the user gave or, with a model, its own values."""
    study, model = audited.measured.study, audited.model.covariance
    if study.analysis.has_correlations:
        return list(_of_inputs(study))
    k = study.analysis.overdispersion
    terms = model.dependence if k else model
    found = [variation for term in terms for variation in _of_term(model, term)][:_MOST_VARIED]
    if k and (residual := model.residual):
        low, high = (model.swap(residual, residual.given(variance=value)) for value in (k / FACTOR, k * FACTOR))
        found.append(Variation("overdispersion", k, (k / FACTOR, k * FACTOR), (low, high)))
    return found


def _with_odds(share: float) -> tuple[float, float]:
    """Return a share with its odds halved and doubled: about the same as halving and doubling a small one."""
    low, high = (rounded(share * f / (1 - share + share * f), 2) for f in (1 / FACTOR, FACTOR))
    return low, high if high < 1 else share


def _of_inputs(study: Study) -> Iterator[Variation]:
    analysis = study.analysis
    ranges = {name: (value, _with_odds(value)) for name in ("icc", "cac", "iac") if (value := study.option(name))}
    if analysis.icc and study.roles.time and analysis.cac in (None, 1):
        ranges["cac"] = (1.0, (USUAL_CAC, 1.0))
    if analysis.sd:
        ranges["sd"] = (analysis.sd, (rounded(analysis.sd / SD_FACTOR, 3), rounded(analysis.sd * SD_FACTOR, 3)))
    for name, (assumed, values) in ranges.items():
        low, high = (_with_input(study, name, value) for value in values)
        yield Variation(name, assumed, values, (low, high))
    if k := analysis.overdispersion:
        low, high = (_with_input(study, "overdispersion", value) for value in (k / FACTOR, k * FACTOR))
        yield Variation("overdispersion", k, (k / FACTOR, k * FACTOR), (low, high))


def _with_input(study: Study, name: str, value: float) -> Covariance | None:
    try:
        return parse_terms(model_from_correlations(study.with_options(**{name: value})))
    except AuditorError:
        return None


def _of_term(model: Covariance, term: Term) -> Iterator[Variation]:
    def varied(name: str, assumed: float, values: tuple[float, float], settings: Sequence[object] = ()) -> Variation:
        low, high = (model.swap(term, term.given(**{name: one})) for one in settings or values)
        return Variation(
            f"{sentence(term.title)}: {name.replace('_', ' ').replace('matrix', 'variances')}",
            assumed,
            values,
            (low, high),
        )

    for name, value in term.values.items():
        kind = term.settings[name].kind
        if name.endswith("matrix") and not term.has_slopes:
            yield _of_matrix(model, term, name)
        elif name.endswith("matrix") or kind == "variance":
            factor = SD_FACTOR**2 if term.is_residual or (term.by_level and term.on_roles) else FACTOR
            scaled = [_plain(np.array(value) * f) for f in (1 / factor, factor)]
            typical = float(np.mean(np.diagonal(value) if name.endswith("matrix") else value))
            yield varied(name, typical, (typical / factor, typical * factor), scaled)
        elif kind == "decay" and np.ndim(value) == 0:
            yield varied(name, value, (value / FACTOR, value * FACTOR))
        elif name.endswith(("correlation", "rho")) and not term.has_slopes and np.ndim(value) == 0 and value > 0:
            yield varied(name, value, _with_odds(value))


def _of_matrix(model: Covariance, term: Term, name: str) -> Variation:
    """Move the mean correlation of a pilot matrix, by mixing it with independence or with perfect correlation."""
    matrix = np.array(term.values[name])
    correlations, sd = correlations_of(matrix), np.sqrt(matrix.diagonal())
    mean = float(correlations[np.triu_indices(len(matrix), 1)].mean()) if len(matrix) > 1 else 0.0
    if mean <= 0:
        return Variation("Mean correlation", mean, (mean, mean), (None, None))
    low, high = _with_odds(mean)
    weaker = np.eye(len(matrix)) + low / mean * (correlations - np.eye(len(matrix)))
    stronger = 1 - (1 - high) / (1 - mean) * (1 - correlations)
    models = [model.swap(term, term.given(**{name: _plain(one * np.outer(sd, sd))})) for one in (weaker, stronger)]
    return Variation("Mean correlation", rounded(mean, 2), (low, high), (models[0], models[1]))


def _plain(values: np.ndarray) -> object:
    return tuple(map(_plain, values)) if values.ndim else float(values)
