"""The information of sites that share their times, from Kronecker products.

On the full grid of S sites by T times, each term is A ⊗ B, with A across the sites and B across the times. Both axes
are turned to a basis in which these are diagonal: exactly for one product, and but for small entries that are dropped
beside intercepts and slopes. V is then a diagonal d, of shape S × T, and with W = 1/d,

    I_ab = ½ Σ W ∘ [(A_a ∘ A_b) W (B_a ∘ B_b)],

where ∘ multiplies entry by entry. Empty cells are taken to lie at random. The expected inverse of V is then that of
the full grid with some more noise, and I_ab gains a multiple of tr(W²V_a) tr(W²V_b). The two unknowns follow from
tr(V⁻¹V) = tr(V⁻¹VV⁻¹V) = n, for n cells that are observed.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from auditor.arrays import Floats, Ints, combine, determines, levels, representatives, same_groups
from auditor.estimability.cells import Cells
from auditor.estimability.exact import NUISANCE, Diagonal, Information
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Kernel, Parameter
from auditor.model.points import Pairs
from auditor.model.terms import Term

# Each new decay costs an eigendecomposition along its axis.
MOST_PER_AXIS = 500
# With fewer cells than this share, too few pairs lie along the axes for empty ones to count as random.
LEAST_FILL = 0.2
# Where a visit raises the chance of the next by more than this, sites come and go, and the formula flatters them.
_MOST_CLUMPING = 0.12
# Weights the intercepts and slopes so that their directions are the first of the basis.
_LEADING = 1e6


@dataclass(frozen=True, eq=False)
class _Turned:
    """One axis in its ``basis``: each term's diagonal, by label, and the matrices of the derivatives that act on it."""

    basis: Floats
    diagonals: dict[str, Floats]
    derivatives: dict[Parameter, Floats]


@dataclass(frozen=True, eq=False)
class _Axis:
    """The sites or the times. For each term it has some ``kernels``, and marks the pairs that are in one group."""

    codes: Ints
    pairs: Pairs
    kernels: dict[str, list[Kernel]]
    together: dict[str, Floats]
    _known: dict[str, _Turned] = field(default_factory=dict)

    def turned(self, model: Covariance) -> _Turned:
        """Return the axis at a model's values. A scan moves one axis at a time, so the other is kept."""
        key = str([model[label].values_of(kernel) for label, own in self.kernels.items() for kernel in own])
        if key not in self._known:
            self._known[key] = self._turn(model)
        return self._known[key]

    def _turn(self, model: Covariance) -> _Turned:
        matrices, derivatives, identity = {}, dict[Parameter, Floats](), np.eye(self.pairs.shape[-1])
        total = np.zeros_like(identity)
        for label, kernels in self.kernels.items():
            factors = [model[label].factor(kernel, self.pairs) for kernel in kernels]
            matrix = matrices[label] = reduce(np.multiply, (k[0] for k, _ in factors), self.together[label])
            for i, (_, own) in enumerate(factors):
                others = reduce(np.multiply, (k[0] for k, _ in factors[:i] + factors[i + 1 :]), self.together[label])
                derivatives |= {parameter: others * derivative[0] for parameter, derivative in own.items()}
            if not np.array_equal(matrix, identity):
                weight = 1 if any(one.full_rank for one in kernels) else _LEADING
                total += matrix / np.trace(matrix) * weight
        basis = np.linalg.eigh(total)[1]
        diagonals = {label: (basis * (matrix @ basis)).sum(axis=0).clip(0) for label, matrix in matrices.items()}
        return _Turned(basis, diagonals, {name: basis.T @ one @ basis for name, one in derivatives.items()})


@dataclass(frozen=True, eq=False)
class Network:
    """Cells on a grid of sites by times."""

    cells: Cells
    sites: _Axis
    times: _Axis


def as_network(cells: Cells, model: Covariance) -> Network | None:
    """Return the cells as a grid, if they fill enough of one and every term is a product along its axes."""
    points = cells.points
    if "location" not in points.columns or "period" not in points.columns or cells.stands_for > 1:
        return None
    site, time = combine(points["location"]), combine(points["period"])
    size = levels(site) * levels(time)
    if max(levels(site), levels(time)) > MOST_PER_AXIS or not LEAST_FILL * size <= len(cells) <= size:
        return None
    axes = [_Axis(codes, Pairs(points, representatives(codes)[None]), {}, {}) for codes in (site, time)]
    one_each = levels(combine(site, time)) == len(cells)
    if not (one_each and _gaps_are_scattered(site, time)) or not all(
        _share_out(term, axes, cells) for term in model.dependence
    ):
        return None
    return Network(cells, *axes)


def _gaps_are_scattered(site: Ints, time: Ints) -> bool:
    """Say whether sites return, and are not much likelier to be seen just after a visit than at any time."""
    seen = np.zeros((levels(site), levels(time)), dtype=bool)
    seen[site, time] = True
    if len(site) < 2 * len(seen):
        return False
    just_after_a_visit = seen[:, 1:][seen[:, :-1]]
    return float(just_after_a_visit.mean() - seen.mean()) <= _MOST_CLUMPING


def _share_out(term: Term, axes: list[_Axis], cells: Cells) -> bool:
    """Give each of a term's factors to the axis on which it depends, and say whether each has one."""
    points, groups = cells.points, combine(cells.points.groups(term.by))
    if term.heterogeneous or term.by_level:
        return False
    by_cell = same_groups(groups, np.arange(len(cells)))
    holder = next((axis for axis in axes if determines(axis.codes, groups)), None)
    for axis in axes:
        own = groups[axis.pairs.index[0]] if axis is holder else np.arange(axis.pairs.shape[-1]) * (holder is None)
        axis.kernels[term.label], axis.together[term.label] = [], np.equal.outer(own, own).astype(float)
    for kernel in (one for one in (term.scale, *term.kernels) if one.reads):
        values = [column for index in kernel.reads for column in points[index].reshape(len(points), -1).T]
        along = next((axis for axis in axes if all(determines(axis.codes, column) for column in values)), None)
        if along is None:
            return False
        along.kernels[term.label].append(kernel)
    return holder is not None or by_cell


def network_information(network: Network, model: Covariance, diagonal: Diagonal) -> Information:
    """Return the information in the cell means. That for the fixed effects is rough, and has no derivatives."""
    cells, sites, times = network.cells, network.sites.turned(model), network.times.turned(model)
    signal = np.zeros((len(sites.basis), len(times.basis)))
    factors: dict[Parameter, tuple[Floats, Floats]] = {}
    for term in model.dependence:
        variance = 1.0 if term.has_slopes else term.values["variance"]
        across, along = variance * sites.diagonals[term.label], times.diagonals[term.label]
        signal += np.outer(across, along)
        if not term.has_slopes:
            factors[Parameter("variance", "variance", term.label)] = (across, along)
        factors |= {one: (variance * d, along) for one, d in sites.derivatives.items() if one.term == term.label}
        factors |= {one: (across, d) for one, d in times.derivatives.items() if one.term == term.label}
    noise = 0.0
    for parameter, part in diagonal.of_rows(cells, np.arange(len(cells))).items():
        noise += (own := float((part / cells.rows).mean()))
        if parameter != NUISANCE or diagonal.noise.free:
            factors[parameter] = (np.full(len(sites.basis), own), np.ones(len(times.basis)))
    if (signal + noise).min() <= 1e-12 * signal.max():
        raise np.linalg.LinAlgError("singular")

    weight, gain = _with_empty_cells(signal + noise, len(cells))
    x = sites.basis.T @ _mean_on_grid(network) @ times.basis
    fixed = np.tensordot(x * weight, x, ([1, 2], [1, 2]))
    # REML gives up the directions that the fixed effects take.
    weight = weight * (1 - weight * (np.tensordot(np.linalg.pinv(fixed, hermitian=True), x, 1) * x).sum(axis=0))
    pairs = list(factors.values())
    traces = np.array([_diagonal(across) @ weight**2 @ _diagonal(along) for across, along in pairs])
    matrix = np.array(
        [[_trace(weight, a, b) if j <= i else 0 for j, b in enumerate(pairs)] for i, a in enumerate(pairs)]
    )
    matrix = matrix + np.tril(matrix, -1).T + gain * np.outer(traces, traces)
    return Information(list(factors), matrix / 2, fixed)


def _with_empty_cells(variances: Floats, observed: int) -> tuple[Floats, float]:
    """Return W, and the multiple of tr(W²V_a) tr(W²V_b), for a grid with some number of observed cells."""
    more = 0.0
    # Newton's steps rise steadily to the root of this convex function.
    while (excess := (share := variances / (variances + more)).sum() - observed) > 1e-6 * observed:
        more += float(excess / (share / (variances + more)).sum())
    weight = 1 / (variances + more)
    return weight, max(observed - float((share**2).sum()), 0) / float((share * weight).sum()) ** 2


def _mean_on_grid(network: Network) -> Floats:
    """Return each column of the mean as a grid. An empty cell takes the average at its time."""
    x, site, time = network.cells.x, network.sites.codes, network.times.codes
    averages = np.array([np.bincount(time, column) for column in x.T]) / np.bincount(time)
    grid: Floats = np.repeat(averages[:, None, :], levels(site), axis=1)
    grid[:, site, time] = x.T
    return grid


def _diagonal(matrix: Floats) -> Floats:
    return matrix if matrix.ndim == 1 else matrix.diagonal()


def _times_entrywise(first: Floats, second: Floats, weight: Floats) -> Floats:
    """Return (first ∘ second) weight. A matrix that is diagonal is held as a vector."""
    if first.ndim == second.ndim == 2:
        return np.asarray((first * second) @ weight)
    return np.asarray((_diagonal(first) * _diagonal(second))[:, None] * weight)


def _trace(weight: Floats, a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> float:
    return float((_times_entrywise(a[0], b[0], weight) * _times_entrywise(a[1], b[1], weight.T).T).sum())
