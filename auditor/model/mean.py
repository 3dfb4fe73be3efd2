"""The fixed part of a model: its terms, their columns, and the comparisons that are asked of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats
from auditor.model.expressions import Column, Expression, Interaction, columns_in, interaction_text
from auditor.model.functions import Levels, Values

# Turns a factor's labels into one row of columns for each level; the flag asks for a column for every level.
type Coding = Callable[[Sequence[str], bool], Floats]


def sum_coding(labels: Sequence[str], every_level: bool) -> Floats:
    """Code a factor so that its effects sum to zero, as ``contr.sum`` does."""
    identity = np.eye(len(labels))
    return identity if every_level else identity[:, :-1] - identity[:, -1:]


def treatment_coding(labels: Sequence[str], every_level: bool) -> Floats:
    """Code a factor by its differences from the first level, as ``contr.treatment`` does."""
    identity = np.eye(len(labels))
    return identity if every_level else identity[:, 1:]


@dataclass(frozen=True)
class Mean:
    """The terms of a formula, in R's order: main effects first."""

    terms: tuple[Interaction, ...] = ()
    intercept: bool = True

    def __str__(self) -> str:
        labels = [interaction_text(term) for term in self.terms]
        return " + ".join(labels if self.intercept else ["0", *labels]) or "1"

    @property
    def variables(self) -> tuple[Expression, ...]:
        """The expressions that the terms are made of."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns that it reads."""
        return columns_in(*self.variables)

    def fully_coded(self, is_factor: Callable[[Expression], bool]) -> list[set[Expression]]:
        """Return, for each term, the factors that need a column for every level.

        This is R's rule. A factor loses one column if the rest of its term is part of an earlier term,
        or is the intercept. Without an intercept, the first factor takes its place.
        """
        full: list[set[Expression]] = []
        for position, term in enumerate(self.terms):
            earlier = [set[Expression](), *map(set, self.terms[:position])]
            full.append({one for one in term if not any(set(term) - {one} <= other for other in earlier)})
        if not self.intercept:
            factors = ((i, one) for i, term in enumerate(self.terms) for one in term if is_factor(one))
            if first := next(factors, None):
                full[first[0]].add(first[1])
        return full

    def blocks(self, values: Callable[[Expression], Values], coding: Coding) -> list[Floats]:
        """Return the columns of each term, for the rows whose variables have some values."""
        known = {variable: values(variable) for variable in self.variables}
        full = self.fully_coded(lambda variable: isinstance(known[variable], Levels))
        return [
            term_columns([(known[one], one in every_level) for one in term], coding)
            for term, every_level in zip(self.terms, full, strict=True)
        ]


def term_columns(variables: Sequence[tuple[Values, bool]], coding: Coding) -> Floats:
    """Return all products of the columns of some variables, each with whether it is coded in full.

    As in R, the first variable's columns vary fastest.
    """
    product: Floats = np.ones((1, 1))
    for values, every_level in variables:
        if isinstance(values, Levels):
            own = coding(values.labels, every_level)[values.codes]
        else:
            own = values.reshape(len(values), -1)
        product = (own[:, :, None] * product[:, None, :]).reshape(len(own), own.shape[1] * product.shape[1])
    return product


@dataclass(frozen=True)
class Compared:
    """A column in a contrast, with the two values between which it changes if those are given."""

    column: str
    levels: tuple[str, str] | None = None


@dataclass(frozen=True)
class Contrast:
    """A difference, a slope, or a difference of those, with some other columns held ``at`` given values."""

    text: str
    compared: tuple[Compared, ...]
    at: tuple[tuple[str, str], ...] = ()
