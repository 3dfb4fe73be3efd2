"""mmrm: a Gaussian outcome with one covariance matrix for each subject, and no other random term."""

import numpy as np

from auditor.fitters.job import REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import by_level_estimates, call, divided, formula, named, variances, varies_by_own_levels
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Autoregressive, Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods

_STRUCTURES: dict[type[Kernel], str] = {FreeCorrelation: "us", Toeplitz: "toep", Exchangeable: "cs"}
_MOST_STEPS = 500
# Without the linear form, the adjustment depends on how mmrm codes its parameters, and can shrink the errors.
_CONTROL = 'mmrm_control(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear", drop_visit_levels = FALSE)'


def write(job: Job, covariance: Covariance) -> Code:
    """Return an ``mmrm`` fit, with Kenward–Roger degrees of freedom."""
    require(job.family == "gaussian", "fits only Gaussian outcomes")
    term = covariance.terms[0] if len(covariance.terms) == 1 else None
    require(term and term.correlated and term.by, "takes one covariance within units and no other term")
    assert term is not None
    require(not job.has_ties(term), "stops on rows that share a time")
    kernel, group = term.kernels[0], job.group(term)
    if len(term.kernels) > 1 or (term.heterogeneous and not varies_by_own_levels(job, term)):
        raise lacks(term)
    varying = "h" if term.heterogeneous else ""
    if type(kernel) in _STRUCTURES:
        if isinstance(kernel, FreeCorrelation) and not varying:
            raise lacks(term)
        name = "us" if isinstance(kernel, FreeCorrelation) else _STRUCTURES[type(kernel)] + varying
        visit = job.table.factor(term.scale.index if varying else kernel.index).name
        lines: list[str] = []
        structure, estimates = f"{name}({visit} | {group})", by_level_estimates(job, term, "v")
    else:
        lines, structure, step = _process(job, term, kernel, group)
        estimates = [variances(job, term, "diag(v)"), named(term, "decay", divided("-log(cov2cor(v)[1, 2])", step))]
    fit = call("mmrm", [formula(job, [structure]), f"data = d, control = {_CONTROL}"])
    return Code([*lines, fit, "v <- VarCorr(fit)"], estimates)


def _process(job: Job, term: Term, kernel: Kernel, group: str) -> tuple[list[str], str, float]:
    """Return the lines that prepare an index, the covariance term, and the separation of the first two rows of v."""
    exponential = isinstance(kernel, Exponential | Matern) and term.values.get("smoothness", 0.5) == 0.5
    if not exponential:
        raise lacks(term)
    axes = [column.name for column in job.axes(term, kernel)]
    if isinstance(kernel, Autoregressive):
        step = kernel.step(job.points)
        steps = (job.points[kernel.index] - job.points[kernel.index].min()) / step
        whole = np.allclose(steps, steps.round()) and steps.max() < _MOST_STEPS
        if whole and (not term.heterogeneous or round(steps.max()) + 1 == len(job.points.labels_of(term.scale.index))):
            lines = [
                "steps <- round(" + divided(f"(d${axes[0]} - min(d${axes[0]}))", step) + ")",
                "d$.step <- factor(steps, levels = 0:max(steps))  # A step that nobody has still counts.",
            ]
            return lines, f"ar1{'h' if term.heterogeneous else ''}(.step | {group})", step
    if term.heterogeneous:
        raise lacks(term)
    scale = job.scale(kernel)
    lines = [f"d$.{axis} <- {divided(f'd${axis}', scale)}" for axis in axes]
    return lines, f"sp_exp({', '.join(f'.{axis}' for axis in axes)} | {group})", scale


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    return Methods(REML, "t and F tests with Kenward–Roger degrees of freedom", "the R package mmrm")


PACKAGE = Package("mmrm", ".R", write, methods)
