"""lme4, with lmerTest: random intercepts and slopes, in any family."""

from auditor.arrays import levels
from auditor.fitters.job import LAPLACE, REML, WALD, Code, Job, Package, lacks, require
from auditor.fitters.r_code import R_FAMILIES, RandomEffects, call, formula, named, random_effects, string
from auditor.model.covariance import Covariance
from auditor.model.expressions import Column
from auditor.model.indices import Grouping
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods


def write(job: Job, covariance: Covariance) -> Code:
    """Return an ``lmer`` or ``glmer`` fit or, with no random term, one of ``lm`` or ``glm``."""
    gaussian, residual, rows = job.family == "gaussian", covariance.residual, job.measured.design.rows
    if residual and residual.heterogeneous:
        raise lacks(residual)
    parts = [_random(job, term) for term in covariance.dependence]
    require(residual or not gaussian, "needs a residual term in this model")
    groups = [grouping(job, part.term) for part in parts]
    bars = [
        f"({part.effects} {'|' if part.correlated else '||'} {group})"
        for part, group in zip(parts, groups, strict=True)
    ]
    estimates = [one for part, group in zip(parts, groups, strict=True) for one in _estimates(job, part, group, groups)]
    if residual and job.negative_binomial:
        theta = 'getME(fit, "glmer.nb.theta")' if bars else "fit$theta"
        fit = call("glmer.nb" if bars else "MASS::glm.nb", [formula(job, bars), "data = d"])
        return Code([fit], [*estimates, named(residual, "variance", f"1 / {theta}")])
    if residual and not gaussian:
        bars.append("(1 | input_row)")
    if residual:
        estimates.append(named(residual, "variance", "sigma(fit)^2" if gaussian else "VarCorr(fit)$input_row[1, 1]"))

    counts = [levels(job.points.groups(part.term.by)) for part in parts]
    require(min(counts, default=2) > 1, "needs two levels for a random effect")
    require(not gaussian or max(counts, default=0) < rows, "stops on a grouping with one row in each level")
    arguments = [formula(job, bars), "data = d" if gaussian else f"data = d, family = {R_FAMILIES[job.family]}"]
    plain, mixed = ("lm", "lmer") if gaussian else ("glm", "glmer")
    function = mixed if bars else plain
    # lme4 refuses as many random effects as rows, even where the audit says that they are identifiable.
    options = (
        ['check.nobs.vs.nRE = "warning"']
        if any(n * part.size >= rows for n, part in zip(counts, parts, strict=True))
        else []
    )
    if any(part.size > 1 for part in parts) or (bars and not gaussian):
        options.insert(0, 'optimizer = "bobyqa"')
    if options:
        arguments.append(f"control = {function}Control({', '.join(options)})")
    return Code([call(function, arguments)], estimates)


def _random(job: Job, term: Term) -> RandomEffects:
    part = random_effects(job, term)
    if part is None or not (part.correlated or part.columns):
        raise lacks(term)
    return part


def grouping(job: Job, term: Term) -> str:
    """Return what follows the bar: the user's own columns, wherever the table holds them as they group the rows."""
    table, nested = job.table, dict(job.measured.design.reading.nested)
    assert term.by is not None
    names = job.measured.design.groupings[term.by.name].columns if isinstance(term.by, Grouping) else ()
    own = []
    for name in names or (table.group_name(term.by),):
        source = None if name in nested else table.columns.get(Column(name))
        own.append(table.columns.get(("group", name)) if source is None else source)
    if all(own):
        return ":".join(column.name for column in own if column)
    return job.group(term)


def _estimates(job: Job, part: RandomEffects, group: str, groups: list[str]) -> list[str]:
    def block(effects: str) -> str:
        return f"random_block(fit, ~ {effects}, {string(group)})"

    if not part.correlated:
        return [
            named(part.term, one.name, part.entry(block(part.columns[i]), 0, 0, i))
            for one, (i, _) in part.entries(job).items()
        ]
    return part.estimates(job, f"VarCorr(fit)[[{string(group)}]]" if groups.count(group) == 1 else block(part.effects))


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    gaussian = job.family == "gaussian"
    if gaussian and not covariance.dependence.terms:
        return Methods("least squares", "t and F tests on the residual degrees of freedom", "the R function lm")
    if gaussian:
        return Methods(
            REML, "t and F tests with Satterthwaite’s degrees of freedom", "the R packages lme4 and lmerTest"
        )
    if job.negative_binomial and not covariance.dependence.terms:
        return Methods("maximum likelihood", WALD, "the function glm.nb of the R package MASS")
    if not covariance.terms:
        return Methods("maximum likelihood", WALD, "the R function glm")
    return Methods(LAPLACE, job.wald, "the R package lme4")


PACKAGE = Package("lme4", ".R", write, methods)
