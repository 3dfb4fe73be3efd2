"""A model as users of lme4 and nlme would write it, in the table's own columns."""

from dataclasses import dataclass
from itertools import combinations

from auditor.analyzers.features import Measurements
from auditor.model.covariance import Covariance
from auditor.model.expressions import (
    Column,
    Expression,
    Interaction,
    as_factor,
    interaction_text,
    r_name,
    r_text,
    with_columns,
)
from auditor.model.indices import Covariates, Index
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Autoregressive, AutoregressiveByOrder, Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.terms import Term
from auditor.recommender.groupings import columns_of

# As mmrm names them.
_BY_VISIT = {FreeCorrelation: "us", Toeplitz: "toep", Exchangeable: "cs"}


@dataclass(frozen=True)
class Familiar:
    """A ``formula``, any ``correlation`` as nlme takes it, and the titles of the ``others`` that neither can state.

    It is for reading. The script has the code that runs.
    """

    formula: str
    correlation: str | None = None
    others: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.formula}, correlation = {self.correlation}" if self.correlation else self.formula


def familiar(measured: Measurements, mean: Mean, covariance: Covariance) -> Familiar:
    """Write what can be written of a model."""
    analysis, size = measured.study.analysis, measured.design.size
    parts, correlation, others = [crossed_text(_in_own_columns(mean))], None, list[str]()
    if size and analysis.family == "count":
        parts.append(f"offset(log({r_name(size.name)}))")
    for term in covariance:
        if term.is_residual and not term.heterogeneous:
            if analysis.family != "gaussian" and not analysis.is_negative_binomial:
                parts.append("(1 | observation)")
        elif written := _in_formula(measured, term):
            parts.append(written)
        elif (
            analysis.family == "gaussian"
            and not correlation
            and (written := _correlation(measured, term, nugget=bool(covariance.residual)))
        ):
            correlation = written
        else:
            others.append(term.title)
    stated, plan = measured.design.stated.response, measured.study.source.plan
    response = r_text(stated) if stated else r_name(measured.study.roles.outcome or (plan and plan.outcome) or "y")
    return Familiar(f"{response} ~ {' + '.join(parts)}", correlation, tuple(others))


def _in_own_columns(mean: Mean) -> Mean:
    """Write our readings of the time as the column itself, and as a factor where it stands for the planned visit."""

    def plain(column: Column) -> Expression:
        return as_factor(Column(column.name)) if column.reading == "visit" else Column(column.name)

    return Mean(tuple(tuple(with_columns(one, plain) for one in term) for term in mean.terms), mean.intercept)


def crossed_text(mean: Mean) -> str:
    """Return a mean with each full crossing written as a product.

    Examples
    --------
    >>> from auditor.notation.texts import read_statement
    >>> crossed_text(read_statement(None, "a + b + c + a:b + a:c:d").mean)
    'a * b + c + a:c:d'
    """
    present = {frozenset(term) for term in mean.terms}

    def within(term: Interaction) -> set[frozenset[object]]:
        return {frozenset(part) for n in range(1, len(term)) for part in combinations(term, n)}

    full = [term for term in mean.terms if len(term) <= 6 and within(term) <= present]
    implied = {part for term in full for part in within(term)}
    first_seen = {variable: i for i, variable in enumerate(mean.variables)}
    kept = sorted((term for term in mean.terms if frozenset(term) not in implied), key=lambda term: term not in full)
    kept.sort(key=lambda term: min(map(first_seen.__getitem__, term)) if term in full else len(first_seen))
    labels = [" * ".join(map(r_text, term)) if term in full else interaction_text(term) for term in kept]
    return " + ".join(labels if mean.intercept else ["0", *labels]) or "1"


def _names(measured: Measurements, index: Index | None, joint: str) -> str:
    return joint.join(map(r_name, columns_of(measured, index))) if index is not None else ""


def _in_formula(measured: Measurements, term: Term) -> str | None:
    group, scale = _names(measured, term.by, ":"), term.scale
    if not group or len(term.kernels) > 1:
        return None
    if term.is_intercept:
        return f"(1 | {group})"
    if isinstance(scale, Slopes):
        on = str(Mean(scale.on.formula.terms)) if isinstance(scale.on, Covariates) else _study_time(measured)
        return f"({int(scale.intercept)} + {on} {'|' if scale.correlated else '||'} {group})"
    name, visit = _BY_VISIT.get(type(term.kernels[0])), _names(measured, term.kernels[0].index, ":")
    if name is None or not visit or (name == "us" and not term.heterogeneous):
        return None
    return f"{name}{'h' if term.heterogeneous and name != 'us' else ''}({visit} | {group})"


def _study_time(measured: Measurements) -> str:
    """Return the time on which a slope acts. One that starts far from zero, as years do, counts from its start."""
    clock = measured.design.clock
    assert clock is not None
    start, name = float(clock.values[0]), r_name(clock.name)
    return f"I({name} - {start:.12g})" if start > clock.values[-1] - start and not clock.on_calendar else name


def _correlation(measured: Measurements, term: Term, *, nugget: bool) -> str | None:
    if len(term.kernels) != 1 or term.heterogeneous or term.values.get("smoothness", 0.5) != 0.5:
        return None
    kernel, roles = term.kernels[0], measured.study.roles
    if not isinstance(kernel, Exponential | Matern):
        return None
    on, group = _names(measured, kernel.index, " + "), _names(measured, term.by, "/")
    if kernel.index == "location":
        on = " + ".join(r_name(name) for name in (roles.x, roles.y, roles.lon, roles.lat) if name)
    elif isinstance(kernel, AutoregressiveByOrder):
        on = "1"
    if not on:
        return None
    form = f"form = ~ {on}" + (f" | {group}" if group else "")
    if isinstance(kernel, AutoregressiveByOrder):
        return None if nugget else f"corAR1({form})"
    if nugget or isinstance(kernel, Matern):
        return f"corExp({form}{', nugget = TRUE' if nugget else ''})"
    scale = measured.features.time
    in_steps = isinstance(kernel, Autoregressive) and (kernel.on != "grid" or (scale and scale.step == 1))
    return f"{'corAR1' if in_steps else 'corCAR1'}({form})"
