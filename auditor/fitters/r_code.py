"""What the R packages write alike."""

import json
import math
import re
from dataclasses import dataclass

import numpy as np

from auditor.arrays import combine, spread_out
from auditor.fitters.job import Job
from auditor.inference.reference_grid import Combination
from auditor.model.expressions import Call, Column, Constant, Expression, is_call, r_text, with_columns
from auditor.model.functions import SUMMARIES, Levels
from auditor.model.kernels.base import Parameter
from auditor.model.kernels.by_level import FreeCorrelation, Toeplitz
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.terms import Term
from auditor.notation.formulas import formula_text, in_r_order

R_FAMILIES = {"gaussian": "gaussian()", "binary": "binomial()", "count": "poisson()"}
# Optimisers fail on a random slope whose covariate is typically outside this range.
_EASY_SIZES = (0.2, 20)


def ascii_only(code: str) -> str:
    """Return code with each other letter as an escape, which R reads alike in every locale."""
    return re.sub(r"[^\x00-\x7f]", lambda letter: f"\\U{{{ord(letter[0]):x}}}", code)


def string(text: str) -> str:
    """Return text as a string literal."""
    return ascii_only(json.dumps(text.replace("\0", " "), ensure_ascii=False))


def in_table_names(job: Job, mean: Mean) -> Mean:
    """Return a formula under the names of the analysis table."""

    def rewritten(variable: Expression) -> Expression:
        return _with_fixed_summaries(with_columns(variable, lambda one: Column(job.table.source(one).name)))

    return Mean(tuple(tuple(map(rewritten, term)) for term in mean.terms), mean.intercept)


def _with_fixed_summaries(expression: Expression, *, outermost: bool = True) -> Expression:
    """Make mean(x) that of the data. R would work it out anew on the few rows at which a contrast is taken."""
    if not isinstance(expression, Call):
        return expression
    if expression.function in SUMMARIES:
        return with_columns(expression, lambda column: Call("$", (Column("d"), column)))
    arguments = tuple(_with_fixed_summaries(one, outermost=False) for one in expression.arguments)
    if expression.function == "scale" and not outermost and len(arguments) == 1 and not expression.keywords:
        arguments += tuple(_with_fixed_summaries(Call(name, expression.arguments)) for name in ("mean", "sd"))
    return Call(expression.function, arguments, expression.keywords)


def fixed_part(job: Job) -> str:
    """Return the right-hand side of the mean."""
    return ascii_only(formula_text(in_table_names(job, job.models[0].mean)))


def formula(job: Job, random: list[str] | None = None) -> str:
    """Return the model formula, with any random terms after the fixed ones."""
    response, size, parts = job.table.outcome, job.table.size, [fixed_part(job)]
    if size and job.family == "binary":
        response = f"cbind({response}, {size.name} - {response})"
    elif size:
        parts.append(f"offset(log({size.name}))")
    return f"{response} ~ {' + '.join([*parts, *(random or [])])}"


def call(function: str, arguments: list[str]) -> str:
    """Return the statement that fits a model, with each argument on a line of its own."""
    return f"fit <- {function}(" + ",\n  ".join(arguments) + ")"


def named(term: Term, parameter: str, expression: str) -> str:
    """Return an estimate under the name that the forecast gives it."""
    return f"{string(f'{term.label}.{parameter}')} = {expression}"


def divided(expression: str, scale: float) -> str:
    """Return an expression over a number, unless that is one."""
    return expression if scale == 1 else f"{expression} / {scale:.12g}"


def variances(job: Job, term: Term, each: str) -> str:
    """Return the estimate of a term's variance, from an expression with one value for each of its levels."""
    if term.heterogeneous and len(job.points.labels_of(term.scale.index)) > 1:
        return named(term, "variance_", f"unname({each})")
    return named(term, "variance_1" if term.heterogeneous else "variance", f"{each}[[1]]")


def by_level_estimates(job: Job, term: Term, matrix: str) -> list[str]:
    """Return the estimates of a covariance between levels, from its matrix."""
    estimates = [variances(job, term, f"diag({matrix})")]
    if term.kernel(FreeCorrelation):
        return [*estimates, f"correlations({string(term.label)}, {matrix})"]
    if kernel := term.kernel(Toeplitz):
        several = len(job.points.labels_of(kernel.index)) > 2
        return [
            *estimates,
            named(term, "correlation_" if several else "correlation_1", f"unname(cov2cor({matrix})[1, -1])"),
        ]
    return [*estimates, named(term, "correlation", f"cov2cor({matrix})[1, 2]")]


@dataclass(frozen=True)
class RandomEffects:
    """A term as coefficients that differ between groups.

    Attributes
    ----------
    effects
        What stands before the bar.
    columns
        The same for each coefficient by itself, where each is one term of the formula.
    scales
        What each covariate was divided by.
    """

    term: Term
    effects: str
    size: int
    correlated: bool = True
    columns: tuple[str, ...] = ()
    scales: tuple[float, ...] = ()

    def estimates(self, job: Job, matrix: str) -> list[str]:
        """Return the term's parameters from the covariance matrix of its coefficients."""
        if self.term.correlated:
            return by_level_estimates(job, self.term, matrix)
        return [named(self.term, one.name, self.entry(matrix, i, j, i)) for one, (i, j) in self.entries(job).items()]

    def entries(self, job: Job) -> dict[Parameter, tuple[int, int]]:
        """Return each parameter's place in that matrix."""
        scale = self.term.scale
        return scale.entries(job.points) if isinstance(scale, Slopes) else {Parameter("variance", "variance"): (0, 0)}

    def entry(self, matrix: str, i: int, j: int, coefficient: int) -> str:
        """Return a correlation, or the variance of some coefficient in the table's own units."""
        if i != j:
            return f"cov2cor({matrix})[{i + 1}, {j + 1}]"
        return divided(f"{matrix}[{i + 1}, {i + 1}]", self.scales[coefficient] ** 2 if self.scales else 1)


def random_effects(job: Job, term: Term) -> RandomEffects | None:
    """Return an intercept, slopes or an unstructured matrix as random coefficients; None for any other term."""
    if term.by is None:
        return None
    if isinstance(term.scale, Slopes):
        return _slopes(job, term, term.scale)
    if not term.kernels:
        return RandomEffects(term, "1", 1)
    kernel = term.kernels[0]
    if len(term.kernels) == 1 and isinstance(kernel, FreeCorrelation) and varies_by_own_levels(job, term):
        column = job.table.factor(kernel.index)
        return RandomEffects(term, f"0 + {column.name}", len(column.labels))
    return None


def varies_by_own_levels(job: Job, term: Term) -> bool:
    """Say whether a term has a variance for each value of the index that its correlation is on."""
    if not term.heterogeneous:
        return False
    some = job.points.take(spread_out(len(job.points), 20_000))
    level, along = some[term.scale.index], some[term.kernels[0].index]
    return along.ndim == 1 and np.array_equal(combine(level), combine(along))


def _slopes(job: Job, term: Term, kernel: Slopes) -> RandomEffects:
    own, size = job.table.slope_formula(kernel), kernel.size(job.points)
    terms = in_table_names(job, own).terms
    some = job.points.take(spread_out(len(job.points), 20_000))
    numbers = not any(isinstance(some.variable(variable), Levels) for variable in own.variables)
    start = "1" if kernel.intercept else "0"
    if not numbers or size != len(terms) + kernel.intercept:
        effects = ascii_only(str(in_r_order(terms)))
        return RandomEffects(term, f"{start} + {effects}", size, kernel.correlated)
    scales = [_easy_scale(float(np.sqrt((column**2).mean()))) for column in kernel.covariates(some).T]
    slopes = [_over(one, scale) for one, scale in zip(terms, scales[kernel.intercept :], strict=True)]
    columns = [f"0 + {slope}" for slope in slopes]
    each = ("1", *columns) if kernel.intercept else tuple(columns)
    return RandomEffects(term, " + ".join([start, *slopes]), size, kernel.correlated, each, tuple(scales))


def _easy_scale(size: float) -> float:
    return 1.0 if size == 0 or _EASY_SIZES[0] <= size <= _EASY_SIZES[1] else 10.0 ** round(math.log10(size))


def _over(term: tuple[Expression, ...], scale: float) -> str:
    first, *others = term
    if scale != 1:
        inner = Call("(", first.arguments) if isinstance(first, Call) and is_call(first, "I") else first
        first = Call("I", (Call("/", (inner, Constant(scale))),))
    return ascii_only(":".join(map(r_text, (first, *others))))


def usual_values(job: Job) -> list[str]:
    """Return, for each column of the mean, the values over which a contrast averages."""
    grid, values = job.questions.grid, []
    for column in job.models[0].mean.columns:
        name = job.table.source(column).name
        values.append(f"{name} = {'unique' if grid.is_factor(column) else 'mean'}(d${name})")
    return values


def contrast(job: Job, combination: Combination) -> str:
    """Return a contrast as a weighted sum of ``mean_at`` calls."""
    text = ""
    for weight, setting in combination:
        values = [
            f"{job.table.source(column).name} = "
            + (string(job.label(column, value)) if column in job.points.labels else f"{value:.15g}")
            for column, value in setting.items()
        ]
        times = "" if abs(weight) == 1 else f"{abs(weight):.12g} * "
        text += f" {'-' if weight < 0 else '+'} {times}mean_at({', '.join(values)})"
    return text.removeprefix(" + ")
