"""nlme: Gaussian outcomes, nested random effects, and one correlation structure in the errors."""

from itertools import pairwise

import numpy as np

from auditor.arrays import determines, levels, spread_out
from auditor.fitters.job import REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import RandomEffects, call, divided, formula, named, random_effects, string, variances
from auditor.model.covariance import Covariance
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Autoregressive, Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods


def _split(job: Job, covariance: Covariance) -> tuple[list[RandomEffects], Term | None]:
    """Return the random effects from the coarsest grouping down, and the term that goes in the errors."""
    random, in_errors = [], []
    for term in covariance.dependence:
        part = random_effects(job, term)
        # Beside a residual, an unstructured matrix is a set of random effects.
        if part and (covariance.residual or not term.correlated):
            random.append(part)
        else:
            in_errors.append(term)
    require(len(in_errors) < 2, "takes only one correlation structure")
    random.sort(key=lambda part: levels(job.points.groups(part.term.by)))
    return random, next(iter(in_errors), None)


def write(job: Job, covariance: Covariance) -> Code:
    """Return an ``lme`` or ``gls`` fit."""
    require(job.family == "gaussian", "fits only Gaussian outcomes")
    random, errors = _split(job, covariance)
    if errors and not _is_known(errors):
        raise lacks(errors)
    require(not (errors and job.has_ties(errors)), "stops on rows that share a time or a location")
    require(not job.has_aliased_columns, "stops on aliased fixed effects")
    job.require_noise(covariance)
    chain = [part.term for part in random] + ([errors] if errors and errors.by is not None else [])
    nested = all(determines(job.points.groups(b.by), job.points.groups(a.by)) for a, b in pairwise(chain))
    require(nested, "needs each factor to be nested in the last")
    require(not (random and errors and errors.by is None), "confines a correlation to the levels of a random effect")

    lines, arguments, after, estimates = list[str](), [formula(job), "data = d"], list[str](), list[str]()
    if random:
        arguments.append(_random(job, random, estimates))
        after.append("g <- lapply(as.matrix(fit$modelStruct$reStruct), `*`, fit$sigma^2)")
    varying = errors or covariance.residual
    assert varying is not None
    variance = "fit$sigma^2"
    if varying.heterogeneous:
        by = job.table.factor(varying.scale.index).name
        arguments.append(f"weights = varIdent(form = ~ 1 | {by})")
        ratios = "coef(fit$modelStruct$varStruct, unconstrained = FALSE, allCoef = TRUE)"
        variance = f"(fit$sigma * {ratios}[levels(d${by})])^2"
    if errors:
        groups = "/".join(dict.fromkeys(job.group(term) for term in chain))
        arguments.append(f"correlation = {_correlation(job, covariance, errors, groups, lines, estimates, variance)}")
        after.append("p <- coef(fit$modelStruct$corStruct, unconstrained = FALSE)")
    else:
        estimates.append(variances(job, varying, f"({variance})"))
    control = 'lmeControl(opt = "optim", msMaxIter = 500)' if random else "glsControl(msMaxIter = 500)"
    return Code([*lines, call("lme" if random else "gls", [*arguments, f"control = {control}"]), *after], estimates)


def _is_known(term: Term) -> bool:
    known = (Exponential, Matern, Exchangeable, Toeplitz, FreeCorrelation)
    return len(term.kernels) == 1 and isinstance(term.kernels[0], known) and term.values.get("smoothness", 0.5) == 0.5


def _random(job: Job, random: list[RandomEffects], estimates: list[str]) -> str:
    by_group: dict[str, list[RandomEffects]] = {}
    for part in random:
        by_group.setdefault(job.group(part.term), []).append(part)
    entries = []
    for group, parts in by_group.items():
        first = 1
        for part in parts:
            own = f"{first}:{first + part.size - 1}"
            estimates += part.estimates(
                job, f"g${group}" if len(parts) == 1 else f"g${group}[{own}, {own}, drop = FALSE]"
            )
            first += part.size
        blocks = [f"~ {part.effects}" if part.correlated else f"pdDiag(~ {part.effects})" for part in parts]
        if len(parts) > 1:
            blocks = [block if block.startswith("pd") else f"pdSymm({block})" for block in blocks]
        entries.append(f"{group} = " + (blocks[0] if len(parts) == 1 else f"pdBlocked(list({', '.join(blocks)}))"))
    return f"random = list({', '.join(entries)})"


def _correlation(
    job: Job, covariance: Covariance, term: Term, groups: str, lines: list[str], estimates: list[str], variance: str
) -> str:
    """Return a correlation class, adding the lines that prepare its index and the estimates that it gives."""
    kernel, nugget, within = term.kernels[0], covariance.residual, f" | {groups}" if groups else ""
    require(not (nugget and (term.heterogeneous or term.by_level)), f"cannot add a residual to the {term.title}")
    require(not (nugget and nugget.heterogeneous), f"cannot vary the residual beside the {term.title}")
    estimates.append(variances(job, term, f"({variance} * (1 - p[[2]]))" if nugget else f"({variance})"))
    if isinstance(kernel, Exchangeable):
        estimates.append(named(term, "correlation", "p[[1]]"))
        return f"corCompSymm(form = ~ 1{within})"
    if kernel.by_level:
        visit = job.table.factor(kernel.index)
        form, lags = f"form = ~ as.integer({visit.name}){within}", len(visit.labels) - 1
        if isinstance(kernel, Toeplitz):
            name = "correlation_" if lags > 1 else "correlation_1"
            estimates.append(named(term, name, f"unname(ARMAacf(ar = p, lag.max = {lags})[-1])"))
            return f"corARMA({form}, p = {lags})"
        estimates.append(f"correlations({string(term.label)}, pairs = p)")
        return f"corSymm({form})"

    if isinstance(kernel, Autoregressive) and nugget is None and _has_whole_steps(job, kernel):
        axis, step = job.axes(term, kernel)[0].name, kernel.step(job.points)
        lines.append(f"d$.step <- round({divided(f'd${axis}', step)})")
        estimates.append(named(term, "rho", "p[[1]]"))
        estimates.append(named(term, "decay", f"if (p[[1]] > 0) {divided('-log(p[[1]])', step)} else NA"))
        return f"corAR1(0.3, form = ~ .step{within})"

    # corExp on a scaled index is AR(1) with a positive correlation. It takes a nugget, and gaps of many steps.
    scale, axes = job.scale(kernel), [column.name for column in job.axes(term, kernel)]
    lines += [f"d$.{axis} <- {divided(f'd${axis}', scale)}" for axis in axes]
    estimates.append(named(term, "decay", divided("1 / p[[1]]", scale)))
    form = f"form = ~ {' + '.join(f'.{axis}' for axis in axes)}{within}"
    if nugget is None:
        return f"corExp(1, {form})"
    estimates.append(named(nugget, "variance", "fit$sigma^2 * p[[2]]"))
    return f"corExp(c(1, 0.25), {form}, nugget = TRUE)"


def _has_whole_steps(job: Job, kernel: Autoregressive) -> bool:
    """Say whether the usual gap is one whole step, without which corAR1 stays at its start value."""
    step, scale = kernel.step(job.points), job.points.scale(kernel.decays["decay"])
    steps = job.points.take(spread_out(len(job.points), 20_000))[kernel.index] / step
    return bool(scale and scale.typical < 1.5 * step and np.allclose(steps, steps.round()))


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    if job.forecast:
        return Methods(REML, job.wald, "the R package nlme")
    if covariance.groupings:
        return Methods(REML, "t and F tests, with degrees of freedom from the levels of grouping", "the R package nlme")
    return Methods(REML, "t and F tests on the residual degrees of freedom", "the R package nlme")


PACKAGE = Package("nlme", ".R", write, methods)
