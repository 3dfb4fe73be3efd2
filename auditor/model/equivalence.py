"""Recognise a preset in a term that is written on the table's own columns."""

import numpy as np

from auditor.arrays import Array, Ints, combine, representatives, same_groups, spread_out
from auditor.errors import ModelError
from auditor.model.covariance import Covariance
from auditor.model.expressions import INPUT_ROW
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.by_level import Exchangeable
from auditor.model.kernels.variances import Slopes
from auditor.model.points import Pairs, Points
from auditor.model.presets import make_term
from auditor.model.terms import Spec, Term

_PLACES_COMPARED = 200


def with_presets(covariance: Covariance, points: Points) -> Covariance:
    """Return the same covariance, with each term under a preset's name where that is exactly the same on these rows."""
    terms: list[Term] = []
    for term in covariance:
        taken = {other.label for other in (*terms, *covariance)}
        same = (one for one in _presets_like(term) if one.label not in taken and _same(term, one, points))
        terms.append(next(same, term))
    renamed = Covariance(tuple(terms))
    # Beside a subject intercept, the name slope would say that the intercept is there twice.
    if renamed.find("subject") and renamed.find("slope"):
        return Covariance(
            tuple(old if new.label == "slope" else new for old, new in zip(covariance, terms, strict=True))
        )
    return renamed


def _presets_like(term: Term) -> list[Term]:
    spec = term.specs[0]
    if term.name in ("product", "residual") or (term.has_slopes and spec.options):
        return []
    names = [term.name]
    if term.name == "group":
        names = ["subject", "site", "period"]
    elif term.name == "ar1" and not term.heterogeneous:
        names = ["ar1_visit", "ar1"] if spec.on == ((INPUT_ROW,),) else ["ar1", "ar1_visit"]
    differs = term.heterogeneous != (term.name == "unstructured")
    options = (("heterogeneous", term.heterogeneous),) if differs else ()
    return [make_term([Spec(name, options=options)], [term.values]) for name in names]


def _same(term: Term, preset: Term, points: Points) -> bool:
    try:
        preset.check(points)
    except ModelError:
        return False
    group = points.groups(term.by)
    if not same_groups(group, points.groups(preset.by)):
        return False
    if isinstance(term.scale, Slopes):
        # A free matrix for an intercept and a slope absorbs any change of origin or unit.
        slopes = points[term.scale.index]
        return slopes.shape[1] == 1 and _proportional(slopes[:, 0], points[preset.scale.index], points.groups(None))
    pairs = zip((term.scale, *term.kernels), (preset.scale, *preset.kernels), strict=True)
    return all(own.on is None or _same_index(own, other, group, points) for own, other in pairs)


def _same_index(own: Kernel, other: Kernel, group: Ints, points: Points) -> bool:
    if other.on == "location":
        some = Pairs(points, spread_out(len(points), _PLACES_COMPARED)[None])
        return bool(np.allclose(some.apart(own.index), some.distance))
    a, b = points[own.index], points[other.index]
    if isinstance(own, Exchangeable):
        return same_groups(combine(group, a), combine(group, b))
    if own.by_level:
        return np.array_equal(a, b) and len(points.labels_of(own.index)) == len(points.labels_of(other.index))
    return _proportional(a, b, group)


def _proportional(a: Array, b: Array, group: Ints) -> bool:
    """Say whether differences within groups are the same in two indices, but for their unit."""
    first = representatives(group)[group]
    a, b = (values.astype(float) - values[first] for values in (a, b))
    return bool(a.any() and b.any() and np.allclose(a / np.abs(a).max(), b / np.abs(b).max(), rtol=0, atol=1e-9))
