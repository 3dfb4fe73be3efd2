"""Our own notation: a sum of terms with their values. It is parsed as a Python syntax tree and never evaluated."""

import ast
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from auditor.errors import ModelError, nearest
from auditor.model.covariance import Covariance
from auditor.model.expressions import Interaction
from auditor.model.kernels.base import Setting
from auditor.model.presets import PRESETS, make_term
from auditor.model.terms import Spec, Term
from auditor.notation.formulas import read_on
from auditor.notation.limits import MAX_TERMS, check_limits

_EXAMPLE = "A model is a sum of terms, such as: subject + ou(variance=0.8, decay=0.3) + residual"
_MOST_FACTORS = 4


def parse_terms(text: str) -> Covariance:
    """Return the covariance that a text describes.

    Examples
    --------
    >>> print(parse_terms("subject+ou(decay = .3)"))
    subject + ou(decay=0.3)
    """
    check_limits(text)
    if text.strip() == "none":
        return Covariance(())
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ModelError(f"Cannot read the model {text[:200]!r}. {_EXAMPLE}") from error
    return sum_of([_term(node) for node in _operands(tree, ast.Add, MAX_TERMS)])


def sum_of(terms: Sequence[Term]) -> Covariance:
    """Return some terms as a covariance, refusing any that repeats another."""
    if len(terms) > MAX_TERMS:
        raise ModelError(f"The model has more terms than the limit of {MAX_TERMS}.")
    labels = ["residual" if term.is_residual else term.label for term in terms]
    if twice := next((label for label in labels if labels.count(label) > 1), None):
        raise ModelError(f"The model holds {twice} twice. Give each term once.")
    if "subject" in labels and any(term.label == "slope" and getattr(term.scale, "intercept", False) for term in terms):
        raise ModelError("slope already holds the subject intercept. Leave out subject.")
    return Covariance(tuple(terms))


def _operands(node: ast.expr, operator: type[ast.operator], most: int) -> list[ast.expr]:
    parts = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, operator):
        parts.append(node.right)
        node = node.left
    if len(parts) >= most:
        raise ModelError(f"The model has more terms than the limit of {most}.")
    return [node, *reversed(parts)]


def _term(node: ast.expr) -> Term:
    specs, values = zip(*map(_factor, _operands(node, ast.Mult, _MOST_FACTORS)), strict=True)
    return make_term(specs, values)


def _factor(node: ast.expr) -> tuple[Spec, dict[str, Any]]:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    if not isinstance(call.func, ast.Name):
        raise ModelError(f"Part of the model is not a term. {_EXAMPLE}")
    name = call.func.id
    if name not in PRESETS:
        raise ModelError(f'There is no term "{name}". {nearest(name, PRESETS)}')
    given = {keyword.arg or "**": keyword.value for keyword in call.keywords}
    if len(given) < len(call.keywords):
        raise ModelError(f"{name} gives a value twice.")
    if name == "group" and len(call.args) == 1 and "by" not in given:
        given["by"] = call.args[0]
    elif call.args:
        raise ModelError(f"Name each value of {name}, as in {name}(variance=0.8).")
    if name == "group" and "by" not in given:
        raise ModelError('group needs its column, as in group("batch").')
    if name == "residual" and "on" in given and "by" not in given:
        given["by"] = given.pop("on")

    spec = _spec(name, given)
    settings = make_term([spec]).settings
    values = {}
    for key, value in given.items():
        if key not in settings:
            raise ModelError(f'{name} has no value "{key}". {nearest(key, [*settings, *_other_keys(name)])}')
        values[key] = _value(value, settings[key], f"{key} in {name}")
    if {"rho", "decay"} <= values.keys():
        raise ModelError(f"Give {name} either rho or decay.")
    if "matrix" in values and len(values) > 1:
        raise ModelError(f"The matrix of {name} holds all its variances and correlations. Give it alone.")
    if "matrix" in values and spec.options and spec.name != "slope":
        raise ModelError(f"The matrix of {name} gives a variance to each level, so it takes no other option.")
    return spec, values


def _other_keys(name: str) -> list[str]:
    known = PRESETS[name]
    varies = ["variance_by"] if known.kernels and name != "residual" else []
    return [*known.takes, *dict(known.options), *varies]


def _spec(name: str, given: dict[str, ast.expr]) -> Spec:
    """Take the indices and switches out of a call's keywords."""
    own = {key: given.pop(key) for key in _other_keys(name) if key in given}
    options: dict[str, bool | Interaction] = {}
    for key, default in PRESETS[name].options:
        match own.get(key):
            case None:
                pass
            case ast.Constant(value=bool(choice)):
                options |= {key: choice} if choice != default else {}
            case _:
                raise ModelError(f"{key} in {name} must be True or False.")
    if "variance_by" in own:
        options = {"variance_by": read_on(_texts(own["variance_by"], name, "variance_by")[0])}
    on = tuple(read_on(text) for text in _texts(own["on"], name, "on")) if "on" in own else ()
    by = ":".join(_texts(own["by"], name, "by")) if "by" in own else None
    return Spec(name, on, by, tuple(options.items()))


def _texts(node: ast.expr, term: str, key: str) -> list[str]:
    texts = []
    for item in node.elts if isinstance(node, ast.List | ast.Tuple) and node.elts else [node]:
        match item:
            case ast.Constant(value=str(text)) if text.strip():
                texts.append(text)
            case ast.Name(id=bare):
                texts.append(bare)
            case _:
                example = 'group("batch")' if term == "group" else f'{term}({key}="column")'
                raise ModelError(f"{term} needs its column in quotes, as in {example}.")
    return texts


def _value(node: ast.expr, setting: Setting, what: str) -> Any:
    value = _literal(node)
    try:
        array = np.array(value, dtype=float)
    except ValueError as error:
        raise ModelError(f"{what} must have rows of equal length.") from error
    if array.ndim not in setting.dimensions or not array.size or np.isnan(array).any():
        shape = (
            "a list of rows, such as [[1, 0.5], [0.5, 2]]"
            if 2 in setting.dimensions
            else "a number, such as 0.3 or 1/15"
        )
        raise ModelError(f"{what} must be {shape}.")
    if len(outside := array[(array < setting.low) | (array > setting.high)]):
        raise ModelError(f"{what} must {setting.demand}; it is {outside[0]:g}.")
    if array.ndim == 2:
        if array.shape[0] != array.shape[1] or not np.allclose(array, array.T, rtol=1e-6, atol=0):
            raise ModelError(f"{what} must be square and symmetric.")
        try:
            np.linalg.cholesky(array)
        except np.linalg.LinAlgError as error:
            raise ModelError(f"{what} is not positive definite, so it is no covariance matrix.") from error
    return value


def _literal(node: ast.expr) -> Any:
    return tuple(map(_literal, node.elts)) if isinstance(node, ast.List | ast.Tuple) else _number(node)


def _number(node: ast.expr) -> float:
    match node:
        case ast.Constant(value=int(value) | float(value)) if not isinstance(value, bool):
            return float(min(value, 1e300))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() as operand):
            return -_number(operand)
        case ast.BinOp(left=ast.Constant() as top, op=ast.Div(), right=ast.Constant() as bottom):
            return _number(top) / (_number(bottom) or math.nan)
    return math.nan
