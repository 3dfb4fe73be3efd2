"""Base R: exact REML for a Gaussian space-time model, by a Kalman filter over the sites.

A process is a covariance across sites times a correlation exp(−φh) in time. It is Markov, so the filter's state holds
one value for each site, and the cost grows with the number of times, and not with its cube. Effects that last, such as
intercepts and slopes, are filtered as further columns of the mean, and then integrated out.
"""

from dataclasses import dataclass, field

from auditor.arrays import Ints, combine, determines, levels, same_groups
from auditor.fitters.job import REML, Code, Job, Package, lacks, require
from auditor.fitters.r_code import call, divided, formula, named, random_effects
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Kernel
from auditor.model.kernels.serial import Exponential
from auditor.model.kernels.spatial import Matern
from auditor.model.terms import Term
from auditor.recommender.protocol import Methods

# The times, by the rows at one time, by the square of the state and the columns. At this limit a fit takes an hour.
MOST_WORK = 2e10


@dataclass
class _Fit:
    """The parameters p of one call, with the parts of the covariance that are made from them."""

    job: Job
    start: list[str] = field(default_factory=list)
    estimates: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    processes: list[str] = field(default_factory=list)
    passing: list[str] = field(default_factory=list)
    lasting: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    width: int = 0

    def add(self, term: Term) -> None:
        """Add one term to those that last, that pass with each time, or that decay."""
        points = self.job.points
        groups, site, period = points.groups(term.by), points["site"], points["period"]
        if term.kernels:
            self._add_correlated(term, groups)
        elif term.is_intercept and same_groups(groups, period):
            self.passing.append(f"matrix({self._variance(term)}, places, places)")
        elif term.is_intercept and same_groups(groups, combine(site, period)):
            self.passing.append(f"diag({self._variance(term)}, places)")
        else:
            self._add_coefficients(term, levels(groups))

    def _parameters(self, *start: str) -> str:
        first = len(self.start) + 1
        self.start += start
        return f"p[{first}]" if len(start) == 1 else f"p[{first}:{len(self.start)}]"

    def _variance(self, term: Term) -> str:
        p = self._parameters("1")
        self.estimates.append(named(term, "variance", f"fit${p} * fit$residual"))
        return p

    def _decay(self, term: Term, kernel: Kernel) -> str:
        """Add a decay, which starts at one half over a typical separation, and return it in the table's own units."""
        p = divided(self._parameters("0.5"), self.job.scale(kernel))
        self.estimates.append(named(term, f"{kernel.prefix}decay", f"fit${p}"))
        return p

    def _add_coefficients(self, term: Term, groups: int) -> None:
        part = random_effects(self.job, term)
        if part is None:
            raise lacks(term)
        pairs = part.size * (part.size - 1) // 2 if part.correlated else 0
        start_variances, start_pairs = ["0.1"] * part.size, ["1"] * pairs
        p = self._parameters(*start_variances, *start_pairs)
        matrix = f"free_matrix({p}, {part.size})" if pairs else f"diag({p}, {part.size})"
        self.estimates += part.estimates(self.job, f"(fit$residual * {matrix.replace('p[', 'fit$p[')})")
        self.lasting.append(f"{matrix} %x% diag({groups})")
        self.columns.append(f"by_level(~ {part.effects}, d${self.job.group(term)})")
        self.width += part.size * groups

    def _add_correlated(self, term: Term, groups: Ints) -> None:
        job, points = self.job, self.job.points
        in_space = [one for one in term.kernels if isinstance(one, Matern) and one.on == "location"]
        in_time = [one for one in term.kernels if isinstance(one, Exponential) and one.on in ("time", "grid")]
        smooth = any(name.endswith("smoothness") and value != 0.5 for name, value in term.values.items())
        each_time = not in_time and same_groups(groups, points["period"])
        known = len(in_space) + len(in_time) == len(term.kernels) and not (term.heterogeneous or smooth)
        if not (known and (each_time or determines(points["site"], groups))):
            raise lacks(term)
        factors = [self._variance(term)]
        if in_space:
            axes = ", ".join(f'"{axis.name}"' for axis in job.axes(term, in_space[0]))
            self.lines.append(f"distance <- as.matrix(dist(d[first, c({axes})]))")
            factors.append(f"exp(-{self._decay(term, in_space[0])} * distance)")
        if levels(groups) > 1 and not each_time:
            factors.append("outer(d${0}[first], d${0}[first], `==`)".format(job.group(term)))
        across = " * ".join(factors) if len(factors) > 1 else f"matrix({factors[0]}, places, places)"
        if each_time:
            self.passing.append(across)
        else:
            decay = self._decay(term, in_time[0]) if in_time else "0"
            self.processes.append(f"list(across = {across}, decay = {decay})")


def write(job: Job, covariance: Covariance) -> Code:
    """Return a call of the script's own ``space_time_reml``."""
    design, residual = job.measured.design, covariance.residual
    require(job.family == "gaussian", "fits only Gaussian outcomes")
    require(design.site and design.clock and design.space, "is for sites with coordinates that are seen over time")
    require(residual and not residual.heterogeneous, "needs a residual term with one variance")
    require(not job.has_aliased_columns, "stops on aliased fixed effects")
    assert design.site and design.clock and residual
    fit = _Fit(job)
    for term in covariance.dependence:
        fit.add(term)
    require(fit.start, "needs a random term")
    times = len(design.clock.values)
    size = max(len(fit.processes), 1) * design.site.size + design.rows / times + fit.width + job.questions.matrix.width
    require(design.rows * size**2 <= MOST_WORK, f"is too slow on {design.site.size:,} sites at {times:,} times")
    parts = {"processes": fit.processes, "passing": fit.passing, "lasting": fit.lasting}
    lists = [f"{name} = list({', '.join(own)})" for name, own in parts.items()]
    arguments = [formula(job), f"time = d${job.table.axes('time')[0].name}, place = place, covariance = covariance"]
    arguments += [f"random = cbind({', '.join(fit.columns)})", f"start = c({', '.join(fit.start)})"]
    lines = [
        f"place <- as.integer(d${job.table.group('site').name})",
        "places <- max(place)",
        "first <- match(seq_len(places), place)",
        *dict.fromkeys(fit.lines),
        "# Every p is positive, and a variance is a multiple of the residual's.",
        "covariance <- function(p) list(\n  " + ",\n  ".join(lists) + ")",
        call("space_time_reml", arguments),
    ]
    return Code(lines, [*fit.estimates, named(residual, "variance", "fit$residual")])


def methods(job: Job, covariance: Covariance) -> Methods:
    """Say what the script does."""
    return Methods(REML, job.wald, "base R, by a Kalman filter that gives the exact likelihood")


PACKAGE = Package("base R (Kalman filter)", ".R", write, methods)
