"""A model's covariance matrix at listed times and places, without a table."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from auditor.arrays import Array, Floats, recode
from auditor.errors import ModelError
from auditor.geometry import Locations
from auditor.model.covariance import Covariance
from auditor.model.indices import Index
from auditor.model.points import Points
from auditor.model.terms import Term
from auditor.notation.terms import parse_terms

MAX_MATRIX_ROWS = 5000


def covariance_matrix(
    model: str, *, times: Sequence[float] | None = None, locations: Sequence[ArrayLike] | None = None
) -> pd.DataFrame:
    """Return a model's covariance matrix for observations of one subject.

    Parameters
    ----------
    model
        A sum of terms. Decays must be given; a variance that is not given is 1.
    times, locations
        One entry per observation. A location is a position on a line or an (x, y) pair.

    Examples
    --------
    >>> covariance_matrix("ou(variance=0.8, decay=0.3)", times=[0, 2, 5]).round(4)
            t=0     t=2     t=5
    t=0  0.8000  0.4390  0.1785
    t=2  0.4390  0.8000  0.3253
    t=5  0.1785  0.3253  0.8000
    """
    parsed = parse_terms(model)
    points, labels = listed_points(times, locations)
    matrix = valued(parsed, points).evaluate(points.pairs())[0][0]
    return pd.DataFrame(matrix, index=labels, columns=labels)


def valued(model: Covariance, points: Points) -> Covariance:
    """Return a model ready for listed points, refusing to guess any value but a variance."""
    for term in model:
        _require_values(term)
        if not term.on_roles or term.name == "areal" or "region" in term.reads:
            raise ModelError(f"{term.label} needs a table. Its matrix is shown by auditor report.")
        for index in term.reads:
            if index == "grid" and "time" in points.columns and index not in points.columns:
                raise ModelError(f"{term.name} needs times on a regular grid. Use ou for unequal gaps.")
            if index not in points.columns:
                raise ModelError(f"{term.name} needs {'--locations' if index == 'location' else '--times'}.")
    model.check(points)
    sized = (term if _has_own_scale(term) else term.given(variance=1.0) for term in model)
    return Covariance(tuple(sized)).assume(points)


def _has_own_scale(term: Term) -> bool:
    return bool({"variance", "matrix"} & term.values.keys()) or "variance" not in term.settings


def _require_values(term: Term) -> None:
    wanted = ("slope_variance",) if term.has_slopes else ("correlation", "interaction")
    missing = [*term.free_decays, *(name for name in wanted if name in term.settings and name not in term.values)]
    if missing and "matrix" not in term.values:
        raise ModelError(f"A matrix needs a value for {missing[0]}, as in {term.name}({missing[0]}=0.3).")


def listed_points(times: ArrayLike | None, locations: Sequence[ArrayLike] | None) -> tuple[Points, list[str]]:
    """Return one subject's observations at the given times and places, with a label for each."""
    at = None if times is None else _numbers(times, "Times")
    where = None if locations is None else _numbers(locations, "Locations")
    sizes = {len(given) for given in (at, where) if given is not None}
    if len(sizes) != 1:
        raise ModelError("Give times, locations or both, with one entry per observation in each.")
    zeros = np.zeros(sizes.pop(), dtype=np.int64)
    columns: dict[Index, Array] = {"unit": zeros, "subject": zeros, "site": zeros}
    labels, step, places, visits = [], 1.0, None, list[str]()
    if where is not None:
        if where.shape[1] > 2:
            raise ModelError("A location is one number or an (x, y) pair.")
        labels.append([f"s={','.join(f'{c:.10g}' for c in place)}" for place in where])
        distinct, codes = np.unique(np.pad(where, [(0, 0), (0, 2 - where.shape[1])]), axis=0, return_inverse=True)
        columns["site"] = columns["location"] = codes.ravel()
        places = Locations(distinct)
    if at is not None:
        if at.shape[1] > 1:
            raise ModelError("Each time is one number.")
        time = at[:, 0]
        labels.append([f"t={t:.10g}" for t in time])
        order, since = recode(time), time - time.min()
        columns |= {"time": time, "study_time": time, "since": since, "order": order, "visit": order, "period": order}
        visits = [f"{t:.10g}" for t in np.unique(time)]
        step = float(np.diff(np.unique(time)).min()) if order.any() else 1.0
        if np.allclose(since / step, np.round(since / step)):
            columns["grid"] = since
    points = Points(columns, places, step=step, labels={"visit": visits})
    return points, [" ".join(parts) for parts in zip(*labels, strict=True)]


def _numbers(given: object, what: str) -> Floats:
    try:
        values = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"{what} must be numbers, all in the same form.") from error
    if not values.ndim or not 0 < len(values) <= MAX_MATRIX_ROWS or not np.isfinite(values).all():
        raise ModelError(f"{what} must be a list of 1 to {MAX_MATRIX_ROWS:,} finite numbers.")
    return values.reshape(len(values), -1)
