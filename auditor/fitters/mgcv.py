"""mgcv: an areal effect with intercepts and uncorrelated slopes, in any family."""

import math

from auditor.arrays import levels
from auditor.fitters.job import REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import R_FAMILIES, call, formula, named
from auditor.model.covariance import Covariance
from auditor.model.kernels.spatial import Areal
from auditor.model.kernels.variances import Slopes
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods

# The areal basis is dense, so its cost grows with the cube of the areas.
MOST_AREAS = 3000


def write(job: Job, covariance: Covariance) -> Code:
    """Return a ``gam`` fit, in which each penalty is the inverse of a variance."""
    graph, gaussian, residual = job.measured.features.adjacency, job.family == "gaussian", covariance.residual
    family = "nb()" if job.negative_binomial else R_FAMILIES[job.family]
    lines, arguments = list[str](), [f'data = d, family = {family}, method = "REML"']
    # Each penalised part, with the term and the parameter that it stands for. gam lists a paraPen first.
    penalised: list[tuple[str, Term, str]] = []
    width = job.questions.matrix.width
    for term in sorted(covariance.dependence, key=lambda term: not term.correlated):
        if graph and term.kernel(Areal) and term.by is None and len(term.kernels) == 1 and not term.heterogeneous:
            require(graph.areas <= MOST_AREAS, "is too slow on so many areas")
            # The mrf smooth has one constraint for the whole map, which is wrong for islands and separate groups.
            area = job.table.area().name
            lines.append(f"d$.basis <- areal_basis(nlevels(d${area}))[d${area}, ]")
            arguments.append("paraPen = list(.basis = list(diag(ncol(d$.basis))))")
            penalised.append((".basis", term, "variance"))
            width += graph.areas - graph.components + graph.islands
        else:
            own = _random_effects(job, term)
            penalised += own
            width += len(own) * levels(job.points.groups(term.by))
    if residual and residual.heterogeneous:
        raise lacks(residual)
    job.require_noise(covariance)
    require(not job.has_aliased_columns, "does not say which of some aliased fixed effects it drops")
    if residual and not (gaussian or job.negative_binomial):
        require(len(job.points) <= MOST_AREAS, "is too slow with an effect for each of so many rows")
        lines.append("d$.row <- factor(d$input_row)")
        penalised.append(('s(.row, bs = "re")', residual, "variance"))
        width += len(job.points)
    if width > len(job.points):
        require(not gaussian, "needs more rows than this model has coefficients")
        copies = math.ceil(width / len(job.points))
        lines += [
            "# gam wants as many rows as coefficients; copies that share a row's weight have its likelihood.",
            f"copies <- transform(d[rep(seq_len(nrow(d)), {copies}), ], .weight = 1 / {copies})",
        ]
        arguments = [arguments[0].replace("data = d", "data = copies"), *arguments[1:], "weights = .weight"]
    estimates = [named(term, name, f"fit$sig2 / fit$sp[[{i + 1}]]") for i, (_, term, name) in enumerate(penalised)]
    if residual and gaussian:
        estimates.append(named(residual, "variance", "fit$sig2"))
    if residual and job.negative_binomial:
        estimates.append(named(residual, "variance", "1 / fit$family$getTheta(TRUE)"))
    return Code([*lines, call("gam", [formula(job, [part for part, _, _ in penalised]), *arguments])], estimates)


def _random_effects(job: Job, term: Term) -> list[tuple[str, Term, str]]:
    if term.kernels:
        raise lacks(term)
    group = job.group(term)
    if not isinstance(term.scale, Slopes):
        return [(f's({group}, bs = "re")', term, "variance")]
    formula_terms, entries = job.table.slope_formula(term.scale).terms, term.scale.entries(job.points)
    products = [[column for variable in one for column in job.table.variable(variable)] for one in formula_terms]
    if term.scale.intercept:
        products.insert(0, [])
    if len(products) != len(entries) or any(column.kind != "number" for product in products for column in product):
        raise lacks(term)
    return [
        (f's({", ".join([group, *(column.name for column in product)])}, bs = "re")', term, parameter.name)
        for product, parameter in zip(products, entries, strict=True)
    ]


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    estimation = REML if job.family == "gaussian" else "Laplace-approximate REML"
    return Methods(estimation, "Wald tests from the Bayesian covariance matrix", "the R package mgcv")


PACKAGE = Package("mgcv", ".R", write, methods)
