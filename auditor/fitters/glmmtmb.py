"""glmmTMB: any family, with each term as a latent effect."""

from auditor.arrays import levels
from auditor.fitters.job import LAPLACE, REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import (
    R_FAMILIES,
    by_level_estimates,
    call,
    divided,
    formula,
    named,
    random_effects,
    variances,
    varies_by_own_levels,
)
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.by_level import Exchangeable, FreeCorrelation, Toeplitz
from auditor.model.kernels.serial import Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods

# glmmTMB holds a dense matrix over all distinct times or places, and a latent value for each in every group.
MOST_LEVELS = 2500
MOST_LATENT_PAIRS = 2e7
_STRUCTURES: dict[type[Kernel], str] = {FreeCorrelation: "us", Toeplitz: "toep", Exchangeable: "cs"}


class _Fit:
    """The parts of one call, and the vector theta with its start values and the ties and constants in it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.lines = [f"s <- log(sd(d${job.table.outcome}) / 2)" if job.family == "gaussian" else "s <- log(0.5)"]
        self.random: list[str] = []
        self.estimates: list[str] = []
        self.start: list[str] = []
        self.map: list[str] = []

    def theta(self, start: str, n: int = 1, *, tied: bool = False, fixed: bool = False) -> str:
        """Add some parameters, and return the expression for the first."""
        first = len(self.map) + 1
        if n:
            self.start.append(start if n == 1 else f"rep({start}, {n})")
        for i in range(n):
            position = first if tied else first + i
            self.map.append("NA" if fixed else str(position))
        return f"theta[[{first}]]"

    def add(self, term: Term) -> None:
        """Add one random term."""
        matrix = f"VarCorr(fit)$cond[[{len(self.random) + 1}]]"
        if part := random_effects(self.job, term):
            slopes = part.size - 1 if term.has_slopes else 0
            self.theta("s", part.size - slopes)
            self.theta("s - 1", slopes)
            self.theta("0", part.size * (part.size - 1) // 2 if part.correlated else 0)
            self.random.append(f"{'' if part.correlated else 'diag'}({part.effects} | {self.job.group(term)})")
            self.estimates += part.estimates(self.job, matrix)
        elif len(term.kernels) > 1:
            raise lacks(term)
        elif type(term.kernels[0]) in _STRUCTURES:
            self._add_by_level(term, term.kernels[0], matrix)
        elif isinstance(term.kernels[0], Exponential | Matern) and not term.heterogeneous:
            self._add_by_distance(term, term.kernels[0])
        else:
            raise lacks(term)

    def _group(self, term: Term) -> str:
        if term.by is not None:
            return self.job.group(term)
        self.lines.append("d$.whole <- factor(1)")
        return ".whole"

    def _add_by_level(self, term: Term, kernel: Kernel, matrix: str) -> None:
        job = self.job
        if term.heterogeneous and not varies_by_own_levels(job, term):
            raise lacks(term)
        index = term.scale.index if term.heterogeneous else kernel.index
        visit, n = job.table.factor(index), len(job.table.factor(index).labels)
        require(n == job.distinct(index), f"drops a level that no row has from the {term.title}")
        self.theta("s", n, tied=not term.heterogeneous)
        correlations = {FreeCorrelation: n * (n - 1) // 2, Toeplitz: n - 1, Exchangeable: 1}
        self.theta("0", next(count for kind, count in correlations.items() if isinstance(kernel, kind)))
        self.random.append(f"{_STRUCTURES[type(kernel)]}({visit.name} + 0 | {self._group(term)})")
        self.estimates += by_level_estimates(job, term, matrix)

    def _add_by_distance(self, term: Term, kernel: Kernel) -> None:
        job, position = self.job, f".at{len(self.random) + 1}"
        axes, scale = job.axes(term, kernel), job.scale(kernel)
        n, groups = job.distinct(job.table.along(kernel.index, term)), levels(job.points.groups(term.by))
        require(
            n <= MOST_LEVELS and n**2 * groups <= MOST_LATENT_PAIRS,
            f"runs out of memory on {n:,} distinct times or places",
        )
        scaled = ", ".join(f"round({divided(f'd${axis.name}', scale)}, 8)" for axis in axes)
        self.lines.append(f"d${position} <- numFactor({scaled})")
        self.estimates.append(named(term, "variance", f"exp(2 * {self.theta('s')})"))
        if isinstance(kernel, Exponential):
            # ou() keeps the empty steps that ar1() drops. Its second parameter is the log of a rate.
            structure, rate = "ou", f"exp({self.theta('-0.5')})"
        else:
            # Here the second parameter is the log of a range.
            structure, rate = "exp", f"exp(-{self.theta('0')})"
        if (smoothness := term.values.get("smoothness", 0.5)) != 0.5:
            structure = "mat"
            self.theta(f"log({smoothness})", fixed=True)
        self.estimates.append(named(term, "decay", divided(rate, scale)))
        self.random.append(f"{structure}({position} + 0 | {self._group(term)})")

    def add_residual(self, residual: Term | None) -> list[str]:
        """Add the variation of each row, and return any arguments for it."""
        job = self.job
        by = job.table.factor(residual.scale.index) if residual and residual.heterogeneous else None
        if residual and job.negative_binomial:
            # The variance of nbinom2 is μ + μ²/σ.
            self.estimates.append(named(residual, "variance", "1 / sigma(fit)"))
            return []
        if job.family != "gaussian":
            if residual:
                each = f"diag(VarCorr(fit)$cond[[{len(self.random) + 1}]])"
                self.theta("s", len(by.labels) if by else 1)
                self.random.append(f"diag(0 + {by.name} | input_row)" if by else "(1 | input_row)")
                self.estimates.append(variances(job, residual, each))
            return []
        if residual is None:
            return ["dispformula = ~ 0"]
        if by is None:
            self.estimates.append(named(residual, "variance", "sigma(fit)^2"))
            return []
        self.estimates.append(variances(job, residual, f'c(tapply(predict(fit, type = "disp")^2, d${by.name}, mean))'))
        return [f"dispformula = ~ 0 + {by.name}"]


def write(job: Job, covariance: Covariance) -> Code:
    """Return a ``glmmTMB`` fit."""
    fit = _Fit(job)
    for term in covariance.dependence:
        fit.add(term)
    job.require_noise(covariance)
    family = f"data = d, family = {'nbinom2()' if job.negative_binomial else R_FAMILIES[job.family]}" + (
        ", REML = TRUE" if job.family == "gaussian" else ""
    )
    options = fit.add_residual(covariance.residual)
    if fit.random:
        options.append(f"start = list(theta = c({', '.join(fit.start)}))")
    if len(set(fit.map) - {"NA"}) < len(fit.map):
        options.append(f"map = list(theta = factor(c({', '.join(fit.map)})))")
    if job.has_aliased_columns:
        options.append('control = glmmTMBControl(rank_check = "adjust")')
    statement = call("glmmTMB", [formula(job, fit.random), family, *options])
    return Code([*fit.lines, statement, 'theta <- getME(fit, "theta")'], fit.estimates)


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    estimation = REML if job.family == "gaussian" else LAPLACE
    return Methods(estimation, job.wald, "the R package glmmTMB")


PACKAGE = Package("glmmTMB", ".R", write, methods)
