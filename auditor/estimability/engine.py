"""Choose an algorithm for a design and a set of terms, then give their information at any values."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from auditor.arrays import Floats, determines, levels, spread_out
from auditor.estimability.cells import Cells
from auditor.estimability.exact import NUISANCE, Diagonal, Information, exact_information, within_cells
from auditor.estimability.families import Outcome, noise
from auditor.estimability.layout import Effort, Layout, arrange, best_split
from auditor.estimability.networks import Network, as_network, network_information
from auditor.estimability.subsets import thinned
from auditor.estimability.vecchia import Conditioning, approximate_information, condition, positions
from auditor.estimability.whole_design import WholeDesign, fixed_information, whole_design
from auditor.model.covariance import Covariance
from auditor.model.kernels.base import Parameter
from auditor.model.kernels.serial import RandomWalk
from auditor.model.kernels.spatial import Areal
from auditor.model.points import Pairs

Method = Literal["exact", "sampled", "approximate", "upper_bound"]
# A subset starts with this many cells for each level that it may have.
_CELLS_PER_LEVEL = 40


@dataclass(frozen=True, eq=False)
class Engine:
    """A design made ready for one set of terms.

    The ``plan`` gives the information on the covariance parameters, by the ``method``. It gives that on the fixed
    effects too, unless there is a ``whole`` design for those. The cells stand for some independent ``copies``.
    """

    cells: Cells
    outcome: Outcome
    plan: Layout | Conditioning | Network
    method: Method
    whole: WholeDesign | None = None
    copies: float = 1.0

    @property
    def layout(self) -> Layout:
        """The exact arrangement, or that of Vecchia's dense start."""
        assert not isinstance(self.plan, Network)
        return self.plan if isinstance(self.plan, Layout) else self.plan.head

    @property
    def effects_on_subset(self) -> bool:
        """Whether the standard errors of the fixed effects are those of some rows only."""
        return self.method == "upper_bound" and self.whole is None

    @property
    def effect_cells(self) -> Cells:
        """The cells behind the fixed effects."""
        return self.whole.cells if self.whole else self.cells

    def restricted(self, weights: Floats) -> Floats | None:
        """Return combinations of all fixed effects as combinations of those here, if these determine them."""
        return weights if self.whole or isinstance(self.plan, Network) else self.layout.restricted(weights)

    def variances(self, model: Covariance) -> dict[Parameter, float]:
        """Return the part of an average observation's variance that scales with each variance parameter."""
        singles = Pairs(self.cells.points, spread_out(len(self.cells), 500)[:, None])
        derivatives = model.evaluate(singles)[1]
        return {parameter: float(d.mean()) for parameter, d in derivatives.items() if parameter.kind == "variance"}

    def diagonal(self, model: Covariance) -> Diagonal:
        """Return the variation that is independent between rows."""
        latent = sum(self.variances(model).values()) if self.outcome.family == "binary" else 0.0
        return Diagonal(model.residual, noise(self.outcome, latent))

    def information(self, model: Covariance) -> Information | None:
        """Return the information at the model's values, or None if its covariance matrix is singular."""
        diagonal = self.diagonal(model)
        if not (diagonal.residual or diagonal.noise.variance) and self.cells.rows.max() > 1:
            return None
        try:
            found = self._of_cell_means(model, diagonal)
        except np.linalg.LinAlgError:
            return None
        matrix = self.copies * (found.matrix + within_cells(self.cells, diagonal, found.parameters))
        found = replace(found, matrix=matrix)
        if isinstance(self.plan, Conditioning):
            found = self._limited_by_levels(model, found)
        if self.whole:
            if (solved := fixed_information(self.whole, model, diagonal)) is None:
                return None
            fixed, derivatives = solved
            found = replace(found, fixed=fixed, fixed_derivatives=np.array([derivatives[a] for a in found.parameters]))
        return self._on_logit_scale(model, diagonal, found) if NUISANCE in found.parameters else found

    def _of_cell_means(self, model: Covariance, diagonal: Diagonal) -> Information:
        if isinstance(self.plan, Layout):
            return exact_information(self.plan, model, diagonal)
        if isinstance(self.plan, Network):
            return network_information(self.plan, model, diagonal)
        return approximate_information(self.plan, model, diagonal)

    def _on_logit_scale(self, model: Covariance, diagonal: Diagonal, found: Information) -> Information:
        """Allow for one variance flattening the response as it grows, which shrinks every term in proportion."""
        variances = self.variances(model)
        if not variances:
            return found
        parts = np.array([variances.get(parameter, 0.0) for parameter in found.parameters])
        scales = np.array([parameter in variances for parameter in found.parameters])
        jacobian = np.eye(len(parts)) + diagonal.noise.damping * np.outer(scales, parts / parts.sum())
        derivatives = None if found.fixed_derivatives is None else np.tensordot(jacobian.T, found.fixed_derivatives, 1)
        return replace(found, matrix=jacobian.T @ found.matrix @ jacobian, fixed_derivatives=derivatives)

    def _limited_by_levels(self, model: Covariance, found: Information) -> Information:
        """Add the uncertainty of having only so many levels, which near neighbours cannot reveal."""
        floor = np.zeros(len(found.parameters))
        for term in model:
            if term.by is not None and not term.correlated:
                own = [parameter.term == term.label for parameter in found.parameters]
                floor[own] = 2 / max(levels(self.cells.points[term.by]) * self.cells.stands_for - 1, 1e-9)
        return replace(found, matrix=np.linalg.solve(np.eye(len(floor)) + found.matrix * floor, found.matrix))


def prepare(records: Cells, model: Covariance, outcome: Outcome, effort: Effort, *, approximate: bool = True) -> Engine:
    """Use exact algebra where it fits the effort, else a grid's or Vecchia's approximation, else a subset."""
    noisy = outcome.family != "gaussian" or bool(model.residual)
    geometric = approximate and not model.has(Areal) and any(term.decays or term.kernel(RandomWalk) for term in model)
    hopeless, subset_effort = _too_many_levels(records, model, effort), replace(effort, dense=effort.subset)
    cells = thinned(records, model, _CELLS_PER_LEVEL * effort.subset) if hopeless and not geometric else records
    is_subset, cells = len(cells) < len(records), cells.collapse(model)
    split = None
    if is_subset:
        split = best_split(cells, model, subset_effort, noisy=noisy)
    elif not hopeless:
        split = best_split(cells, model, effort, noisy=noisy)
    if split is None and geometric and (network := as_network(cells, model)):
        return Engine(cells, outcome, network, "approximate")
    if split is None and geometric and len(cells) > effort.head and (where := positions(cells, model)) is not None:
        return Engine(cells, outcome, condition(cells, model, where, effort), "approximate")
    while split is None:
        most = max(min(len(cells) // 3, _CELLS_PER_LEVEL * effort.subset), effort.subset)
        is_subset, cells = is_subset or most < len(cells), replace(thinned(cells, model, most), stands_for=1.0)
        split = best_split(cells, model, subset_effort, noisy=noisy)
    layout = arrange(cells, model, split, effort)
    if is_subset:
        return Engine(cells, outcome, layout, "upper_bound")
    return Engine(cells, outcome, layout, "sampled" if layout.share < 1 else "exact")


def for_effects(engine: Engine, records: Cells, model: Covariance, effort: Effort, *, on_whole: bool = True) -> Engine:
    """Return an engine that answers for the fixed effects: on the whole design if it can, and else on a subset."""
    if engine.method in ("exact", "sampled"):
        return engine
    noisy = engine.outcome.family != "gaussian" or model.residual
    if on_whole and noisy and (whole := whole_design(records, model)):
        return replace(engine, whole=whole)
    if engine.method == "upper_bound":
        return engine
    return prepare(records, model, engine.outcome, effort, approximate=False)


def _too_many_levels(records: Cells, model: Covariance, effort: Effort) -> bool:
    """See cheaply, in a very large design, that crossed factors or locations leave no exact arrangement."""
    if len(records) < 100 * effort.dense:
        return False
    points = records.points
    factors = sorted((points[index] for index in model.groupings), key=levels)
    crossed = [codes for codes in factors[:-1] if not determines(factors[-1], codes)]
    located = any("location" in term.reads for term in model) and levels(points["location"]) > effort.dense
    return located or sum(map(levels, crossed)) > effort.dense
