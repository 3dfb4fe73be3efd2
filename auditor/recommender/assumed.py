"""The one decay in time, and the one in space, that every part of a report assumes."""

import math

from auditor.model.covariance import Covariance
from auditor.model.terms import Term
from auditor.recommender.choice import Choice
from auditor.wording import rounded

Decays = dict[str, float]
_SHARED_AXES = {"time": "time", "shared_time": "time", "space": "space"}


def assumed_decays(choice: Choice, valued: Covariance) -> Decays:
    """Take each from the main model, or else from a candidate's best case, or else halve over a typical separation."""
    decays = {}
    for axis in ("time", "space"):
        if scale := choice.needs.points.scale(axis):
            decays[axis] = rounded(math.log(2) / scale.typical)
    candidates = [choice.evaluated[name][1].model for name in ("ou", "ar1", "spatial") if name in choice.evaluated]
    for term in (term for model in (*candidates, valued) for term in model):
        for name, along in term.decays.items():
            if isinstance(along, str) and along in _SHARED_AXES and name in term.values:
                decays[_SHARED_AXES[along]] = term.values[name]
    return decays


def at_decays(term: Term, decays: Decays) -> Term:
    """Return a term with the report's decays wherever it has none of its own."""
    shared = {name: _SHARED_AXES.get(str(axis), "") for name, axis in term.free_decays.items()}
    return term.given(**{name: decays[axis] for name, axis in shared.items() if axis in decays})
