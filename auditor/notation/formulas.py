"""The algebra of R's formulas (Wilkinson and Rogers, 1973), as ``?formula`` defines it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

from auditor.errors import ModelError
from auditor.model.expressions import Call, Column, Constant, Expression, Interaction, columns_in, is_call, r_text
from auditor.model.functions import check_functions
from auditor.model.mean import Mean
from auditor.notation.limits import MAX_MEAN_TERMS
from auditor.notation.r_syntax import parse_r

_MOST_CROSSED = 6


@dataclass(frozen=True)
class _Terms:
    """Some terms, and whether the intercept was asked for, taken away, or not mentioned."""

    terms: tuple[Interaction, ...] = ()
    intercept: bool | None = None


def distinct(terms: Iterable[Interaction]) -> tuple[Interaction, ...]:
    """Return terms without repeats; ``a:b`` and ``b:a`` are one."""
    found: dict[frozenset[Expression], Interaction] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MAX_MEAN_TERMS:
            raise ModelError(f"The formula has more terms than the limit of {MAX_MEAN_TERMS}.")
    return tuple(found.values())


def crossed(left: Iterable[Interaction], right: Iterable[Interaction]) -> tuple[Interaction, ...]:
    """Return the interaction of each term on the left with each on the right."""
    others = list(right)
    return distinct(a + b for a in left for b in others)


def in_r_order(terms: Iterable[Interaction], *, intercept: bool = True) -> Mean:
    """Return terms from main effects upwards, each with its variables in the order of their first mention."""
    kept = distinct(terms)
    mentioned = list(dict.fromkeys(variable for term in kept for variable in term))
    return Mean(tuple(tuple(sorted(term, key=mentioned.index)) for term in sorted(kept, key=len)), intercept)


def expand(expression: Expression | None) -> Mean:
    """Return the terms of a formula's right-hand side.

    Examples
    --------
    >>> print(expand(parse_r("(a + b + c)^2 - a:b - 1")))
    0 + a + b + c + a:c + b:c
    """
    found = _Terms() if expression is None else _expand(expression)
    mean = in_r_order(found.terms, intercept=found.intercept is not False)
    for variable in mean.variables:
        check_functions(variable)
        if not columns_in(variable) or Column(".") in columns_in(variable):
            raise ModelError(f'Cannot read "{r_text(variable)[:100]}" in a formula. Name each column.')
    return mean


def _expand(expression: Expression) -> _Terms:
    match expression:
        case Constant(0 | 1 as value):
            return _Terms(intercept=bool(value))
        case Call("(" | "+", (inner,)):
            return _expand(inner)
        case Call("-", (inner,)):
            return _without(_Terms(), _expand(inner))
        case Call("^", (base, Constant(float(degree)))) if degree == int(degree) and 1 <= degree <= MAX_MEAN_TERMS:
            own = result = _expand(base)
            for _ in range(min(int(degree), len(own.terms)) - 1):
                result = _Terms(distinct(result.terms + crossed(result.terms, own.terms)), own.intercept)
            return result
        case Call("+" | "-" | ":" | "*" | "/" | "%in%" as operator, (left, right)):
            return _combine(operator, _expand(left), _expand(right))
        case Call("^" | "|" | "||" | "~"):
            raise ModelError(
                f'Cannot read "{r_text(expression)[:100]}" in a formula. Put a power in I(), and add each random '
                "term in brackets, as in (1 | id)."
            )
    return _Terms(((expression,),))


def _combine(operator: str, left: _Terms, right: _Terms) -> _Terms:
    if operator == "-":
        return _without(left, right)
    intercept = left.intercept if right.intercept is None else right.intercept
    match operator:
        case "+":
            terms = left.terms + right.terms
        case ":":
            terms = crossed(left.terms, right.terms)
        case "*":
            terms = left.terms + right.terms + crossed(left.terms, right.terms)
        case "/":
            terms = left.terms + crossed([sum(left.terms, ())], right.terms)
        case _:
            terms = crossed(left.terms, [sum(right.terms, ())])
    return _Terms(distinct(terms), intercept)


def _without(left: _Terms, right: _Terms) -> _Terms:
    removed = {frozenset(term) for term in right.terms}
    intercept = left.intercept if right.intercept is None else not right.intercept
    return _Terms(tuple(term for term in left.terms if frozenset(term) not in removed), intercept)


def take_summands(
    expression: Expression, is_taken: Callable[[Expression], bool]
) -> tuple[Expression | None, list[Expression]]:
    """Return a sum without the summands of some kind, and those summands."""
    match expression:
        case _ if is_taken(expression):
            return None, [expression]
        case Call("+", (left, right)):
            (first, taken), (second, more) = take_summands(left, is_taken), take_summands(right, is_taken)
            rest = Call("+", (first, second)) if first and second else first or second
            return rest, taken + more
        case Call("-", (left, right)):
            first, taken = take_summands(left, is_taken)
            return Call("-", (first, right) if first else (right,)), taken
        case Call("(", (inner,)):
            inside, taken = take_summands(inner, is_taken)
            return (Call("(", (inside,)) if inside else None), taken
    return expression, []


def formula_text(mean: Mean) -> str:
    """Return a mean with ``a * b`` for ``a + b + a:b``, wherever R would make the same terms in the same order.

    Examples
    --------
    >>> formula_text(expand(parse_r("a + b + c + a:b")))
    'a * b + c'
    """
    present = {frozenset(term) for term in mean.terms}
    complete = [
        term
        for term in mean.terms
        if 1 < len(term) <= _MOST_CROSSED
        and all(frozenset(part) in present for n in range(1, len(term)) for part in combinations(term, n))
    ]
    summands: dict[Expression, None] = {}
    for term in mean.terms:
        whole = max((one for one in complete if set(term) <= set(one)), key=len, default=None)
        summands[reduce(lambda a, b: Call("*" if whole else ":", (a, b)), whole or term)] = None
    if not complete or expand(reduce(lambda a, b: Call("+", (a, b)), summands)).terms != mean.terms:
        return str(mean)
    return " + ".join([*([] if mean.intercept else ["0"]), *map(r_text, summands)])


def right_side(expression: Expression) -> Expression:
    """Return what follows the ``~`` of a one-sided formula."""
    if not (isinstance(expression, Call) and is_call(expression, "~") and len(expression.arguments) == 1):
        raise ModelError(f'Cannot read "{r_text(expression)[:100]}": it should be a formula that starts with ~.')
    return expression.arguments[0]


def read_on(text: str) -> Interaction:
    """Return what a term is ``on``: a column's bare name or, if it has brackets or backticks, one term of a formula."""
    if not set("(`") & set(text):
        return (Column(text),)
    mean = expand(parse_r(text))
    if len(mean.terms) != 1:
        raise ModelError(f'"{text}" is not one column or term. Give several as a list, and odd names in backticks.')
    return mean.terms[0]
