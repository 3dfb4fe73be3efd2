"""What the usual mistakes would cost a design, and whether it could tell rival structures apart."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.sparse import csr_array

from auditor.arrays import Floats, combine, determines, representatives
from auditor.design import Design
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine, Method, prepare
from auditor.estimability.families import Outcome
from auditor.estimability.layout import DECLARED, QUICK, THOROUGH
from auditor.estimability.records import Records
from auditor.estimability.subsets import thinned
from auditor.estimability.whole_design import WholeDesign, variance_of_sums, whole_design
from auditor.inference.misfit import Misfit, fit_to_truth
from auditor.inference.wrong_model import closest_divergence, coverage
from auditor.model.covariance import Covariance
from auditor.model.points import Pairs, Points
from auditor.model.presets import preset
from auditor.wording import rounded

# Without noise, a process that loses less correlation than this over a short gap has a singular matrix.
SLOWEST_DECAY = 1e-4
# The spatial range, as a share of the largest distance, at which confounding with time is judged.
CONFOUNDING_RANGE = 1 / 7
_LONGEST_SERIES = 100
_PATCH_SITES, _PATCH_CELLS = 16, 160


@dataclass(frozen=True)
class Cost:
    """What a wrong covariance does to one fixed effect: ``ratio`` is reported over true standard error."""

    effect: str
    ratio: float
    coverage: float
    effective_rows: float


def _cost(effect: str, ratio: float, rows: float) -> Cost:
    return Cost(effect, rounded(ratio, 4), round(coverage(ratio), 4), rounded(rows * ratio**2, 3))


def _costs(misfit: Misfit | None, targets: Mapping[str, Floats]) -> tuple[Cost, ...]:
    if misfit is None:
        return ()
    rows = misfit.engine.cells.observations(as_trials=False)
    ratios = {name: misfit.ratio(weights) for name, weights in targets.items()}
    return tuple(_cost(name, ratio, rows) for name, ratio in ratios.items() if ratio is not None)


def independence_costs(
    engine: Engine, truth: Covariance, targets: Mapping[str, Floats]
) -> tuple[tuple[Cost, ...], Method]:
    """Return the cost of fitting independent rows, with any overdispersion estimated, and how it was worked out."""
    cells = engine.effect_cells
    if cells.rows.sum() <= cells.basis.shape[1]:
        return (), engine.method
    whole = engine.whole
    if whole is None and engine.method == "exact" and any(term.by is None for term in truth.dependence):
        whole = whole_design(cells, truth)
    if whole and not np.ptp(cells.size):
        return _least_squares_costs(engine, whole, truth, targets), "exact"
    working = Covariance((preset("residual", variance=sum(engine.variances(truth).values())),))
    misfit = fit_to_truth(cells, engine.outcome, working, truth, DECLARED if engine.method == "exact" else THOROUGH)
    on_subset = engine.effects_on_subset or bool(misfit and misfit.engine.method == "upper_bound")
    return _costs(misfit, targets), "upper_bound" if on_subset else engine.method


def _least_squares_costs(
    engine: Engine, whole: WholeDesign, truth: Covariance, targets: Mapping[str, Floats]
) -> tuple[Cost, ...]:
    """Set s²(X′X)⁻¹ against the sandwich (X′X)⁻¹X′VX(X′X)⁻¹, where E[s²] = tr((I − H)V) / (n − p)."""
    cells, diagonal, x = whole.cells, engine.diagonal(truth), whole.cells.x
    sums, rows = x * cells.rows[:, None], float(cells.rows.sum())
    bread, meat = np.linalg.inv(x.T @ sums), variance_of_sums(whole, truth, diagonal, sums)
    each = truth.evaluate(Pairs(cells.points, np.arange(len(cells))[:, None]))[0].ravel()
    total = cells.rows @ (each + diagonal.noise.variance / cells.size)
    scatter = max((total - np.trace(bread @ meat)) / (rows - len(bread)), 0.0)
    costs = []
    for name, weights in targets.items():
        solved = weights @ bread
        reported, true = scatter * np.trace(solved @ weights.T), np.trace(solved @ meat @ solved.T)
        costs.append(_cost(name, math.sqrt(reported / max(true, 1e-12 * reported, 1e-300)), rows))
    return tuple(costs)


def _visits(records: Records) -> Cells:
    """Return the mean row of each visit, with series cut into pieces short enough to invert."""
    sample = records.sample
    if records.is_large and not records.is_sampled:
        sample = replace(records.part, stands_for=records.design.rows / records.part.rows.sum())
    visit = combine(sample.points["unit"], sample.points["order"])
    cells = sample.take(representatives(visit))
    if not determines(visit, sample.pattern):
        shares = csr_array((sample.rows / np.bincount(visit, sample.rows)[visit], (visit, sample.pattern)))
        cells = replace(cells, pattern=np.arange(len(cells)), basis=shares @ sample.basis[: shares.shape[1]])
    pieces = combine(cells.points["unit"], cells.points["order"] // _LONGEST_SERIES)
    points = replace(
        cells.points, columns={"time": cells.points["time"], "order": cells.points["order"], "unit": pieces}
    )
    return replace(cells, points=points, rows=np.ones(len(cells)), size=np.ones(len(cells)))


def visit_order_cost(records: Records, targets: Mapping[str, Floats], decay: float) -> tuple[Cost, ...]:
    """Return the cost of fitting AR(1) by visit order where the truth is an OU process without noise."""
    scale = records.points.scales["time"]
    if decay * scale.short <= SLOWEST_DECAY:
        return ()
    truth = Covariance((preset("ou", variance=1.0, decay=decay),))
    working = Covariance((preset("ar1_visit", variance=1.0, decay=min(decay * scale.typical, 5.0)),))
    misfit = fit_to_truth(_visits(records), Outcome(), working, truth, QUICK)
    return _costs(misfit, targets)


def _plain_cells(points: Points, x: Floats) -> Cells:
    return Cells(points, np.arange(len(x)), x, np.ones(len(x)), np.ones(len(x)))


def confounding_cost(design: Design, points: Points) -> Cost | None:
    """Fit a trend to independent sites where the truth is a spatial field that never changes."""
    site = points["site"]
    time = np.bincount(site, points["time"] * design.count) / design.rows_per(site)
    if np.ptp(time) == 0:
        return None
    x = np.column_stack([np.ones(len(time)), (time - time.mean()) / time.std()])
    decay = 1 / (CONFOUNDING_RANGE * points.scales["space"].long)
    truth = Covariance((preset("spatial", decay=decay), preset("residual"))).assume(points)
    cells = thinned(_plain_cells(points.take(representatives(site)), x), truth, THOROUGH.dense)
    costs = independence_costs(prepare(cells, truth, Outcome(), THOROUGH), truth, {"trend": np.array([[0.0, 1.0]])})[0]
    return costs[0] if costs else None


def divergence_of_compound_symmetry(records: Records, truth: Covariance) -> float:
    """Return the divergence of the closest compound symmetry from a temporal process."""
    rival = preset("compound_symmetry", variance=1.0)
    engine = prepare(_visits(records), Covariance((*truth, rival)), Outcome(), QUICK)

    def working(theta: Floats) -> Covariance:
        return Covariance((rival.given(correlation=1 / (1 + math.exp(-theta[0]))),))

    return closest_divergence(engine, truth, working, [-1.0])


def divergence_of_separable(points: Points, truth: Covariance) -> tuple[float, bool]:
    """Return the divergence of the closest separable model, and whether it is scaled up from a patch."""
    places = points.locations
    assert places is not None
    near = np.argsort(np.linalg.norm(places.flat - np.median(places.flat, axis=0), axis=1), kind="stable")
    first = representatives(combine(points["period"], points["location"]))
    sites = max(_PATCH_SITES, _PATCH_CELLS * len(places) // len(first))
    patch = first[np.isin(points["location"][first], near[:sites])][:_PATCH_CELLS]
    engine = prepare(_plain_cells(points.take(patch), np.ones((len(patch), 1))), truth, Outcome(), QUICK)
    values, product, residual = truth.terms[0].values, preset("separable", variance=1.0), preset("residual")

    def working(theta: Floats) -> Covariance:
        across, along, noise = np.exp(theta).tolist()
        return Covariance((product.given(space_decay=across, time_decay=along), residual.given(variance=noise)))

    start = [math.log(values["space_decay"]), math.log(1.5 * values["time_decay"]), math.log(1 / 3)]
    divergence = closest_divergence(engine, truth, working, start)
    return divergence * len(first) / len(patch), len(patch) < len(first)
