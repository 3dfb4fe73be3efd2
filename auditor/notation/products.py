"""Effects as SAS and Stata multiply them, where a number times itself is its square."""

from collections import Counter
from collections.abc import Iterable

from auditor.model.expressions import Call, Column, Constant, Expression, Interaction
from auditor.notation.formulas import distinct

type Effects = list[tuple[Expression, ...]]


def times(left: Effects, right: Effects) -> Effects:
    """Return the product of each effect on the left with each on the right."""
    distinct(a + b for a in left for b in right)  # Refuses too many.
    return [a + b for a in left for b in right]


def factorial(left: Effects, right: Effects) -> Effects:
    """Return two lists of effects, and their products."""
    return list(dict.fromkeys([*left, *right, *times(left, right)]))


def as_terms(effects: Iterable[tuple[Expression, ...]]) -> list[Interaction]:
    """Return effects as R would write them. A bare column is a number; anything else is a factor."""
    return [
        tuple(
            Call("I", (Call("^", (variable, Constant(float(power)))),))
            if power > 1 and isinstance(variable, Column)
            else variable
            for variable, power in Counter(effect).items()
        )
        for effect in effects
    ]
