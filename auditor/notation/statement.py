"""What authors' text says of a model, and the terms that this amounts to once the table's columns are known."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from auditor.model.covariance import Covariance
from auditor.model.expressions import INPUT_ROW, Column, Expression, Interaction
from auditor.model.family import Family
from auditor.model.mean import Mean
from auditor.model.terms import Spec

# The columns whose combinations are the groups. With none, all rows are one group.
type By = tuple[str, ...]
type SpecWithValues = tuple[Spec, Mapping[str, float]]


@dataclass(frozen=True)
class RandomCoefficients:
    """Coefficients of a formula that differ between groups.

    Attributes
    ----------
    correlations
        ``free`` between all columns, ``none``, or free only ``within_terms``, as with lme4's double bar.
    unless_single_rows
        Whether it is a stratum of ``aov``, which is the residual where each group is one row.
    """

    formula: Mean
    by: By
    correlations: Literal["free", "none", "within_terms"] = "free"
    unless_single_rows: bool = False


@dataclass(frozen=True)
class Structure:
    """One of our named structures, as a package states it.

    Attributes
    ----------
    whole_steps
        Whether the package needs whole numbers in ``on``.
    from_num_factor
        Whether ``on`` and ``by`` may be columns that were made for glmmTMB's sake, and are not in the table.
    times
        Another structure that multiplies this one.
    """

    name: str
    on: tuple[Expression, ...]
    by: By
    heterogeneous: bool = False
    variance_by: Expression | None = None
    values: Mapping[str, float] = field(default_factory=dict)
    whole_steps: bool = False
    from_num_factor: bool = False
    times: Structure | None = None

    @property
    def variables(self) -> tuple[Expression, ...]:
        """Every expression that it reads."""
        return (*self.on, *filter(None, [self.variance_by]), *(self.times.variables if self.times else ()))


@dataclass(frozen=True)
class Statement:
    """A model as its authors wrote it.

    Attributes
    ----------
    mean
        None where the text has no formula.
    terms
        The covariance, where the text is in our own notation. It then has no ``random`` parts.
    size
        The number of trials of a binomial outcome.
    residual
        Whether a Gaussian outcome has independent errors beside its other terms.
    factors
        Columns that the package takes as factors throughout, even if they hold numbers.
    bare_columns_are_numbers
        Whether a column with value labels is still a number, as in SAS and Stata.
    notes
        What the reader should know about the reading.
    """

    mean: Mean | None = None
    random: tuple[RandomCoefficients | Structure, ...] = ()
    terms: Covariance | None = None
    response: Expression | None = None
    family: Family | None = None
    negative_binomial: bool = False
    size: Expression | None = None
    offsets: tuple[Expression, ...] = ()
    residual: bool = True
    residual_by: str | None = None
    factors: frozenset[str] = frozenset()
    bare_columns_are_numbers: bool = False
    notes: tuple[str, ...] = ()


def intercept_for(by: By) -> RandomCoefficients:
    """Return a random intercept."""
    return RandomCoefficients(Mean(), by)


def in_row_order(name: str, by: By, *, heterogeneous: bool = False) -> Structure:
    """Return a structure over the rows of each group, in the order of the table."""
    return Structure(name, (INPUT_ROW,), by, heterogeneous)


def specs_of(
    part: RandomCoefficients | Structure, by: str | None, is_factor: Callable[[Expression], bool]
) -> Iterator[list[SpecWithValues]]:
    """Yield the terms that one random part stands for, each as the factors of a product."""
    if isinstance(part, RandomCoefficients):
        for spec in _coefficients(part, by, is_factor):
            yield [(spec, {})]
        return
    factors, structure = list[SpecWithValues](), part
    while True:
        factors.append((_structure(structure, by), structure.values))
        if structure.times is None:
            break
        structure = structure.times
    yield factors


def _structure(part: Structure, by: str | None) -> Spec:
    options: dict[str, bool | Interaction] = {}
    if part.variance_by is not None:
        options["variance_by"] = (part.variance_by,)
    elif part.heterogeneous != (part.name == "unstructured"):
        options["heterogeneous"] = part.heterogeneous
    return Spec(part.name, tuple((one,) for one in part.on), by, tuple(options.items()))


def _coefficients(part: RandomCoefficients, by: str | None, is_factor: Callable[[Expression], bool]) -> Iterator[Spec]:
    terms, intercept = part.formula.terms, part.formula.intercept
    if not terms:
        yield from [Spec("group", by=by)] if intercept else []
    elif part.correlations == "within_terms" and not all(_is_one_column(term, is_factor) for term in terms):
        yield from [Spec("group", by=by)] if intercept else []
        for term in terms:
            yield from _coefficients(RandomCoefficients(Mean((term,), False), part.by), by, is_factor)
    elif part.correlations == "free" and len(terms) == len(terms[0]) == 1 and is_factor(terms[0][0]):
        # With or without an intercept, this is a free matrix over the factor's levels.
        yield Spec("unstructured", terms, by)
    else:
        options = {} if intercept else {"intercept": False}
        several = intercept or len(terms) > 1 or not _is_one_column(terms[0], is_factor)
        if part.correlations != "free" and several:
            options["correlated"] = False
        yield Spec("slope", terms, by, tuple(options.items()))


def _is_one_column(term: Interaction, is_factor: Callable[[Expression], bool]) -> bool:
    def is_basis(variable: Expression) -> bool:
        return not isinstance(variable, Column) and getattr(variable, "function", "") in ("poly", "ns", "bs")

    return not any(is_factor(variable) or is_basis(variable) for variable in term)
