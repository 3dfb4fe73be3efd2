"""The functions that a formula may call, with the meanings that they have in R."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline
lazy from scipy.linalg import null_space

from auditor.arrays import Array, Floats, Ints, combine, representatives, triangle_of
from auditor.errors import ModelError
from auditor.model.expressions import Call, Column, Constant, Expression, parts, r_text
from auditor.wording import listed

MOST_BASIS_COLUMNS = 20


@dataclass(frozen=True, eq=False)
class Levels:
    """The values of a factor: for each row, a code into ``labels``."""

    codes: Ints
    labels: Sequence[str]


# What an expression gives for the rows: a factor, a vector, or a matrix such as that of poly().
type Values = Levels | Array
# A function that learns something from the study's rows returns a transform, which applies that to any rows.
type Transform = Callable[[Any], Any]


def number_label(value: float) -> str:
    """Return a number as the label of a level."""
    return f"{value + 0:.15g}"


def _numbers(value: Any) -> Floats:
    if isinstance(value, Levels | str):
        raise ValueError("it needs numbers, and is given text or a factor")
    return np.asarray(value, dtype=float)


def _numeric(function: Callable[..., Any], arguments: int) -> Callable[..., Any]:
    if arguments == 1:
        return lambda x: function(_numbers(x))
    return lambda x, y: function(_numbers(x), _numbers(y))


def _signed(function: Callable[[Floats, Floats], Floats]) -> Callable[..., Floats]:
    return lambda x, y=None: function(_numbers(0), _numbers(x)) if y is None else function(_numbers(x), _numbers(y))


def _equal(x: Any, y: Any) -> Any:
    if isinstance(y, Levels):
        x, y = y, x
    if not isinstance(x, Levels):
        return _numbers(x) == (float(y) if isinstance(y, str) else _numbers(y))
    if isinstance(y, Levels):
        return np.array(x.labels)[x.codes] == np.array(y.labels)[y.codes]
    return (np.array(x.labels) == (y if isinstance(y, str) else number_label(float(y))))[x.codes]


def _as_numeric(x: Any) -> Floats:
    return x.codes + 1.0 if isinstance(x, Levels) else _numbers(x)


def _relevel(x: Levels, ref: Any) -> Levels:
    if not isinstance(x, Levels):
        raise ValueError("it needs a factor")
    first = list(x.labels).index(ref) if isinstance(ref, str) else int(ref) - 1
    order = [first, *(i for i in range(len(x.labels)) if i != first)]
    return Levels(np.argsort(order)[x.codes], [x.labels[i] for i in order])


_PLAIN: dict[str, Callable[..., Any]] = {
    "(": lambda x: x,
    "I": lambda x: x,
    "c": lambda *values: values,
    "pi": lambda: np.pi,
    "+": _signed(np.add),
    "-": _signed(np.subtract),
    **{
        name: _numeric(function, 2)
        for name, function in {
            "*": np.multiply,
            "/": np.divide,
            "^": np.power,
            "%%": np.mod,
            "%/%": np.floor_divide,
            "<": np.less,
            "<=": np.less_equal,
            ">": np.greater,
            ">=": np.greater_equal,
            "&": np.logical_and,
            "|": np.logical_or,
            "pmin": np.minimum,
            "pmax": np.maximum,
        }.items()
    },
    **{
        name: _numeric(getattr(np, name), 1)
        for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos", "tan", "floor")
    },
    "!": _numeric(np.logical_not, 1),
    "ceiling": _numeric(np.ceil, 1),
    "==": _equal,
    "!=": lambda x, y: ~_equal(x, y),
    "%in%": lambda x, table: reduce(operator.or_, (_equal(x, one) for one in np.array(table, dtype=object, ndmin=1))),
    "log": lambda x, base=math.e: np.log(_numbers(x)) / np.log(_numbers(base)),
    "ifelse": lambda test, yes, no: np.where(_numbers(test), _numbers(yes), _numbers(no)),
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "relevel": _relevel,
}


def _factor(x: Any) -> Transform:
    if isinstance(x, Levels):
        return lambda new: new
    known = np.unique(_numbers(x))
    if not np.isfinite(known).all():
        raise ValueError("some value is not a finite number")
    labels = [str(bool(v)).upper() if np.asarray(x).dtype == bool else number_label(v) for v in known.tolist()]
    return lambda new: Levels(np.asarray(np.searchsorted(known, new)), labels)


def _scale(x: Any, center: Any = True, scale: Any = True) -> Transform:
    values = _numbers(x)
    middle = values.mean() if center is True else float(center)
    spread = np.sqrt(((values - middle) ** 2).sum() / (len(values) - 1)) if scale is True else float(scale) or 1.0
    return lambda new: (new - middle) / spread


def _count(value: Any, least: int) -> int:
    if not (isinstance(value, float | int) and value == int(value) and least <= value <= MOST_BASIS_COLUMNS):
        raise ValueError(f"it needs a whole number from {least} to {MOST_BASIS_COLUMNS}")
    return int(value)


def _poly(x: Any, degree: Any = 1, *, raw: bool = False) -> Transform:
    values, powers = _numbers(x), np.arange(_count(degree, 1) + 1)
    if raw:
        return lambda new: new[:, None] ** powers[1:]
    if len(np.unique(values)) < len(powers):
        raise ValueError("its degree must be less than the number of distinct values")
    middle, spread = values.mean(), values.std()
    triangle = triangle_of(((values - middle) / spread)[:, None] ** powers)
    to_orthonormal = np.linalg.inv(triangle * np.sign(triangle.diagonal())[:, None])[:, 1:]
    return lambda new: ((new - middle) / spread)[:, None] ** powers @ to_orthonormal


def _spline(values: Floats, inner: Any, degree: int, *, natural: bool) -> Transform:
    """Return a basis that spans the same curves as R's, all of which are zero at the least value."""
    low, high = values.min(), values.max()
    knots = np.sort(np.concatenate([[low, high] * (degree + 1), np.atleast_1d(_numbers(inner))]))
    basis = BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1:], degree)
    # A natural spline has no curvature at its ends.
    allowed = null_space(basis([low, high], nu=2)) if natural else np.eye(basis.c.shape[1])
    return lambda new: basis(new) @ allowed


def _quantile_knots(values: Floats, n: int) -> Floats:
    return np.quantile(values, np.linspace(0, 1, n + 2)[1:-1])


def _ns(x: Any, df: Any = 1, knots: Any = None) -> Transform:
    inner = _quantile_knots(_numbers(x), _count(df, 1) - 1) if knots is None else knots
    return _spline(_numbers(x), inner, 3, natural=True)


def _bs(x: Any, df: Any = None, knots: Any = None, degree: Any = 3) -> Transform:
    order = _count(degree, 1)
    inner = _quantile_knots(_numbers(x), _count(df or order, order) - order) if knots is None else knots
    return _spline(_numbers(x), inner, order, natural=False)


def _summary(function: Callable[[Floats], Any]) -> Callable[..., Transform]:
    def learn(x: Any) -> Transform:
        value = float(function(_numbers(x)))
        return lambda new: value

    return learn


FACTORS = ("factor", "as.factor", "ordered", "as.ordered", "as.character")
SUMMARIES = {"mean": np.mean, "median": np.median, "min": np.min, "max": np.max, "sd": lambda x: np.std(x, ddof=1)}
_LEARNING: dict[str, Callable[..., Transform]] = {
    **dict.fromkeys(FACTORS, _factor),
    **{name: _summary(function) for name, function in SUMMARIES.items()},  # type: ignore[arg-type]
    "scale": _scale,
    "poly": _poly,
    "ns": _ns,
    "bs": _bs,
}


def check_functions(expression: Expression) -> None:
    """Refuse a function or an argument that is not on our list."""
    known = _PLAIN | _LEARNING
    for call in parts(expression):
        if not isinstance(call, Call):
            continue
        if call.function not in known:
            names = listed((name for name in known if name[0].isalpha() and name not in ("c", "pi")), 60)
            raise ModelError(f"Cannot read {r_text(call)[:100]}: a formula can use arithmetic, {names}.")
        try:
            inspect.signature(known[call.function]).bind(*call.arguments, **dict(call.keywords))
        except TypeError as error:
            raise ModelError(f"Cannot read the arguments of {r_text(call)[:100]}: {error}.") from error


def evaluate(expression: Expression, read: Callable[[Column], Values], learnt: dict[Call, Transform]) -> Any:
    """Return an expression's values.

    Parameters
    ----------
    read
        Gives the values of a column.
    learnt
        What functions such as scale() took from the first rows that they were given. New entries are added.
    """
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Column):
        return read(expression)
    arguments = [evaluate(argument, read, learnt) for argument in expression.arguments]
    keywords = {name: evaluate(value, read, learnt) for name, value in expression.keywords}
    try:
        with np.errstate(all="ignore"):
            if expression.function in _PLAIN:
                return _PLAIN[expression.function](*arguments, **keywords)
            if expression not in learnt:
                learnt[expression] = _LEARNING[expression.function](*arguments, **keywords)
            return learnt[expression](arguments[0] if arguments else keywords["x"])
    except (ValueError, TypeError, IndexError) as error:
        raise ModelError(f"Cannot work out {r_text(expression)[:100]}: {error}.") from error


def as_variable(values: Any) -> Values:
    """Return values as a formula uses them: TRUE and FALSE are the levels of a factor."""
    if isinstance(values, np.ndarray) and values.dtype == bool:
        return Levels(values.astype(np.int32), ["FALSE", "TRUE"])
    return values  # type: ignore[no-any-return]


def as_levels(values: Values) -> Levels:
    """Return a factor, or a vector of numbers as one."""
    if isinstance(values, Levels):
        return values
    codes = combine(values)
    return Levels(codes, [number_label(value) for value in values[representatives(codes)].tolist()])
