"""PyMC: any family, and the only target here with products of correlations."""

import json
import math

import numpy as np

from auditor.arrays import levels, spread_out
from auditor.fitters.job import Code, Job, Package, lacks, require
from auditor.fitters.r_code import varies_by_own_levels
from auditor.fitters.weights import sorted_weights
from auditor.model.covariance import Covariance
from auditor.model.functions import Levels
from auditor.model.indices import Index
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation
from auditor.model.kernels.serial import Exponential, RandomWalk, RegionalExponential
from auditor.model.kernels.spatial import Areal, Gneiting, Matern
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods
from auditor.wording import rounded

_MATERN = {0.5: "", 1.5: "(1 + r) * ", 2.5: "(1 + r + r**2 / 3) * "}
# The sampler factorises a dense matrix at every step, and a field has a value for each cell of its grid.
MOST_CELLS, MOST_LATENT_VALUES = 3000, 2_000_000
# Past this many rows sampling takes hours, so a starting model must not depend on it.
MOST_ROWS = 20_000


def write(job: Job, covariance: Covariance) -> Code:
    """Return the statements that add each latent effect to ``u``, non-centred."""
    lines = [line for term in covariance for line in _term(job, term)]
    require(job.family != "gaussian" or covariance.residual, "needs a residual term in a Gaussian model")
    return Code(lines)


def _name(term: Term, parameter: str = "") -> str:
    # PyMC allows no slash in a name.
    return json.dumps(f"{term.label}.{parameter}".replace("/", " over "))


def _column(name: str) -> str:
    return f'd["{name}"]'


def _group(job: Job, term: Term) -> str:
    return "np.zeros(len(d), int)" if term.by is None else f"codes({_column(job.group(term))})"


def _level(job: Job, kernel: Kernel) -> tuple[str, int]:
    """Return the expression for the codes of a kernel's levels, in their own order, and their number."""
    column = job.table.factor(kernel.index)
    return f"codes({_column(column.name)}, {json.dumps(column.written)})", len(column.labels)


def _sd(job: Job, term: Term) -> str:
    scale = term.scale
    if term.heterogeneous:
        level, n = _level(job, scale)
        return f"pt.stack([sd({_name(term, scale.prefix + 'variance_')} + str(j + 1)) for j in range({n})])[{level}]"
    walk = term.kernel(RandomWalk)
    return f"sd({_name(term, scale.prefix + 'variance')}" + (f", per={job.scale(walk):g})" if walk else ")")


def _term(job: Job, term: Term) -> list[str]:
    if term.is_residual:
        own = f"u += {_sd(job, term)} * normal({_name(term)}, len(d))"
        return [f"noise = {_sd(job, term)}" if job.family == "gaussian" or job.negative_binomial else own]
    if isinstance(term.scale, Slopes):
        return _slopes(job, term, term.scale)
    group = _group(job, term)
    if len(term.kernels) == 1 and isinstance(term.kernels[0], Exponential | RandomWalk | RegionalExponential):
        return [f"u += {_sd(job, term)} * {_process(job, term, term.kernels[0], group)}"]
    lines, factors, cells = list[str](), list[str](), levels(job.points.groups(term.by))
    for kernel in term.kernels:
        root, size = _root(job, term, kernel, lines)
        factors.append(root)
        cells *= size
        require(size <= MOST_CELLS and cells <= MOST_LATENT_VALUES, f"cannot sample the {term.title} on so many cells")
    # A free matrix brings its own variances.
    scale = "" if term.kernel(FreeCorrelation) else f"{_sd(job, term)} * "
    return [*lines, f"u += {scale}field({', '.join([_name(term), group, *factors])})"]


def _decay(term: Term, kernel: Kernel, scale: float, name: str = "decay") -> str:
    return f"decay({_name(term, kernel.prefix + name)}, {scale:g})"


def _process(job: Job, term: Term, kernel: Kernel, group: str) -> str:
    scale = job.scale(kernel)
    time = f"{_column(job.axes(term, kernel)[0].name)} / {scale:g}"
    if isinstance(kernel, RandomWalk):
        return f"process({_name(term)}, {group}, {time})"
    if not isinstance(kernel, RegionalExponential):
        return f"process({_name(term)}, {group}, {time}, {_decay(term, kernel, scale)})"
    regions = job.table.factor("region")
    region, n = f"({_column(regions.name)}.values - 1)", len(regions.labels)
    rates = f"pt.stack([decay({_name(term, 'decay_')} + str(r + 1), {scale:g}) for r in range({n})])[{region}]"
    return f"process({_name(term)}, {group} * {n} + {region}, {time}, {rates})"


def _places(job: Job, term: Term, index: Index, scale: float) -> str:
    """Return the expression for the scaled distances between an index's distinct values, and each row's place."""
    columns = job.table.axes(job.table.along(index, term))
    if not columns:
        return f"given_distances() / {scale:g}, {_column(job.table.group('location').name)}.values"
    return f"apart(d[{json.dumps([column.name for column in columns])}] / {scale:g})"


def _root(job: Job, term: Term, kernel: Kernel, lines: list[str]) -> tuple[str, int]:
    """Add the lines that give a root of one kernel's matrix. Return its name beside each row's place, and its size."""
    name = f"factor{len(lines) + 1}"
    if isinstance(kernel, Areal):
        area = _column(job.table.area().name)
        lines.append(f"{name} = areal_basis({area}.max() + 1), {area}.values")
        return name, levels(job.points["site"])
    if isinstance(kernel, FreeCorrelation) and varies_by_own_levels(job, term):
        level, n = _level(job, kernel)
        names = f"[{_name(term, kernel.prefix + 'variance_')} + str(j + 1) for j in range({n})]"
        lines.append(f"{name} = free_root({names}, {_name(term, kernel.prefix + 'correlation')}), {level}")
        return name, n
    if isinstance(kernel, Exchangeable):
        level, n = _level(job, kernel)
        rho = f"pm.Uniform({_name(term, kernel.prefix + 'correlation')}, {-1 / max(n - 1, 1):.6g}, 1)"
        lines.append(f"{name} = root(np.eye({n}) + (1 - np.eye({n})) * {rho}), {level}")
        return name, n
    if isinstance(kernel, Gneiting):
        lines += _gneiting(job, term, kernel, name)
        return name, job.distinct("location", "period")
    smoothness = term.values_of(kernel).get("smoothness", 0.5)
    if not isinstance(kernel, Exponential | Matern):
        raise lacks(term)
    require(smoothness in _MATERN, "has Matérn kernels only for smoothness 0.5, 1.5 and 2.5")
    scale = job.scale(kernel)
    lines += [
        f"distances, place = {_places(job, term, kernel.index, scale)}",
        f"r = {_decay(term, kernel, scale)} * distances",
        f"{name} = root({_MATERN[smoothness]}pt.exp(-r)), place",
    ]
    return name, job.distinct(job.table.along(kernel.index, term))


def _gneiting(job: Job, term: Term, kernel: Gneiting, name: str) -> list[str]:
    assert job.points.locations is not None
    across, along = job.scale(kernel, "space_decay"), job.scale(kernel, "time_decay")
    return [
        f"distances, place = {_places(job, term, 'location', across)}",
        f"lags, time = {_places(job, term, 'time', along)}",
        "cells, cell = np.unique(np.column_stack([place, time]), axis=0, return_inverse=True)",
        f"r = {_decay(term, kernel, across, 'space_decay')} * distances[np.ix_(cells[:, 0], cells[:, 0])]",
        f"h = {_decay(term, kernel, along, 'time_decay')} * lags[np.ix_(cells[:, 1], cells[:, 1])]",
        f"psi = (1 + h) ** pm.Uniform({_name(term, kernel.prefix + 'interaction')}, 0, 1)",
        f"{name} = root(pt.exp(-h - r / pt.sqrt(psi)) / psi**{job.points.locations.cartesian.shape[1] / 2:g})"
        ", cell.ravel()",
    ]


def _slopes(job: Job, term: Term, kernel: Slopes) -> list[str]:
    some = job.points.take(spread_out(len(job.points), 20_000))
    scales = [rounded(math.sqrt((column**2).mean()) or 1, 1) for column in kernel.covariates(some).T]
    names = [f"{_name(term, one.name)}" for one, (i, j) in kernel.entries(job.points).items() if i == j]
    own = job.table.slope_formula(kernel)
    parts = ["np.ones(len(d))", *columns(job, own, sort=False)] if kernel.intercept else columns(job, own, sort=False)
    if kernel.correlated and len(names) > 1:
        root = f"free_root([{', '.join(names)}], {_name(term, 'correlation')}, scales)"
    else:
        root = f"pt.diag(pt.stack([sd(name, per=scale**2) for name, scale in zip([{', '.join(names)}], scales)]))"
    return [
        f"scales = np.array({scales})",
        f"z = np.column_stack([{', '.join(parts)}]) / scales",
        f"group = {_group(job, term)}",
        f"u += (z * (normal({_name(term)}, group.max() + 1, {len(names)}) @ {root}.T)[group]).sum(axis=1)",
    ]


def columns(job: Job, formula: Mean, *, sort: bool = True) -> list[str]:
    """Return an expression for the columns of each term. Levels are sorted, or else named in their own order."""
    first = job.points.take(np.arange(1))
    full = formula.fully_coded(lambda variable: isinstance(first.variable(variable), Levels))
    expressions = []
    for term, every_level in zip(formula.terms, full, strict=True):
        factors = []
        for variable in term:
            own = job.table.variable(variable)
            if own[0].kind == "number":
                factors.append(f"d[{json.dumps([column.name for column in own])}]")
                continue
            options = "" if sort else f", {json.dumps(own[0].written)}"
            factors.append(
                f'dummies("{own[0].name}"{options}{", every_level=True" if variable in every_level else ""})'
            )
        expressions.append(factors[0] if len(factors) == 1 else f"products({', '.join(factors)})")
    return expressions


def contrasts(job: Job) -> dict[str, list[float]]:
    """Return each contrast's weights on the script's own columns, without the intercept's."""
    start = int(job.models[0].mean.intercept)
    return {
        label: [
            rounded(weight, 12) + 0.0 for weight in sorted_weights(job, combination, every_level=False)[start:].tolist()
        ]
        for label, combination in job.contrasts
    }


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    estimation = "Bayesian inference with weakly informative priors"
    return Methods(estimation, "95% posterior intervals", "the Python package PyMC, with the No-U-Turn sampler")


PACKAGE = Package("PyMC", ".py", write, methods)
