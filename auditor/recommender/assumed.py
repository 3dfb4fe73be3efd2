"""The one decay in time, and the one in space, that every part of a report assumes."""

import math

from auditor.estimability.forecaster import Forecaster
from auditor.inference.mistakes import visit_order_cost
from auditor.model.covariance import Covariance
from auditor.model.terms import Term
from auditor.recommender.choice import Choice
from auditor.wording import rounded

type Decays = dict[str, float]
# Over a typical gap.
_CORRELATIONS_TRIED = (0.4, 0.8)
_SHARED_AXES = {"time": "time", "shared_time": "time", "space": "space"}


def assumed_decays(choice: Choice, valued: Covariance) -> Decays:
    """Take each from the main model, or else let the correlation halve over a typical separation."""
    decays = {}
    for axis in ("time", "space"):
        if scale := choice.needs.points.scale(axis):
            decays[axis] = rounded(math.log(2) / scale.typical)
    for term in valued:
        for name, along in term.decays.items():
            if isinstance(along, str) and along in _SHARED_AXES and name in term.values:
                decays[_SHARED_AXES[along]] = term.values[name]
    if (
        choice.forecaster
        and valued.find("ar1_visit")
        and "time" in choice.needs.points.scales
        and not valued.find("ou", "ar1")
    ):
        decays["time"] = _worst_for_visit_order(choice.forecaster, choice, decays["time"])
    return decays


def _worst_for_visit_order(forecaster: Forecaster, choice: Choice, usual: float) -> float:
    """Return the decay, of a few, at which a model by visit order errs most. It has none in time of its own."""
    gap = forecaster.points.scales["time"].typical

    def harm(decay: float) -> float:
        costs = visit_order_cost(forecaster.records, choice.questions.targets(), decay)
        return max((abs(math.log(cost.ratio)) for cost in costs), default=0.0)

    return max((usual, *(rounded(-math.log(rho) / gap) for rho in _CORRELATIONS_TRIED)), key=harm)


def at_decays(term: Term, decays: Decays) -> Term:
    """Return a term with the report's decays wherever it has none of its own."""
    shared = {name: _SHARED_AXES.get(str(axis), "") for name, axis in term.free_decays.items()}
    return term.given(**{name: decays[axis] for name, axis in shared.items() if axis in decays})
