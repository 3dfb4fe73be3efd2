"""The weight of each binary or count cell under an alternative, where its risk or rate is its own."""

from dataclasses import replace

import numpy as np

from auditor.arrays import Floats, combine, determines, levels, representatives
from auditor.estimability.cells import Cells
from auditor.estimability.engine import Engine
from auditor.estimability.families import Outcome, noise
from auditor.model.covariance import Covariance
from auditor.model.responses import average, binary_weights, count_factors, count_weight, logit_intercept, marginal_risk


def latent_variance(engine: Engine, model: Covariance) -> float:
    """Return the variance that the random effects add to an average row, on the scale of the link."""
    return sum(engine.variances(model).values())


def at_own_means(engine: Engine, model: Covariance, shift: Floats) -> Cells:
    """Return the cells with sizes that give each the information of a mean some ``shift`` from the assumed one."""
    shift = shift.clip(-12, 12).round(3 if len(engine.effect_cells) < 1000 else 2)
    sizes = (
        _count_sizes(engine, model, shift) if engine.outcome.family == "count" else _binary_sizes(engine, model, shift)
    )
    return replace(engine.effect_cells, size=sizes * _loss_to_sparse_units(engine, model, shift, sizes))


def _count_sizes(engine: Engine, model: Covariance, shift: Floats) -> Floats:
    means = engine.outcome.mean * engine.effect_cells.size * np.exp(shift)
    if k := latent_variance(engine, model) - latent_variance(engine, model.dependence):
        # Overdispersion caps what a large count can tell, so a mean that varies tells less than a steady one.
        distinct, which = np.unique(np.log(means).round(3), return_inverse=True)
        weight = count_weight(np.exp(distinct), latent_variance(engine, model.dependence), k)[which]
        means = 1 / np.maximum(1 / weight - k, 1e-12)
    return np.asarray(means / engine.outcome.mean)


def _binary_sizes(engine: Engine, model: Covariance, shift: Floats) -> Floats:
    outcome, latent = engine.outcome, latent_variance(engine, model)
    distinct, which = np.unique(shift, return_inverse=True)
    intercept = logit_intercept(outcome.mean, latent)
    risks: Floats = np.array([marginal_risk(intercept + one, latent) for one in distinct.tolist()])
    noises = np.array([noise(Outcome("binary", risk), latent).variance for risk in risks.clip(1e-6, 1 - 1e-6)])
    return np.asarray(engine.effect_cells.size * noise(outcome, latent).variance / noises[which])


def _loss_to_sparse_units(engine: Engine, model: Covariance, shift: Floats, sizes: Floats) -> Floats | float:
    """Return the share of each cell's information that is left, given that units differ in their numbers of events.

    A unit with weight w and variance v tells 1/(v + 1/w) about a contrast between units. One with few events loses
    more than one with many gains, so the mean of that over the random effects is less than its value at the mean w.
    """
    cells, outcome, arm = engine.effect_cells, engine.outcome, combine(shift)
    groups = {term.label: combine(cells.points.groups(term.by)) for term in model if term.is_intercept}
    between = [label for label, codes in groups.items() if determines(codes, arm)]
    if not between:
        return 1.0
    finest = max(between, key=lambda label: levels(groups[label]))
    unit, variances = groups[finest], {one.term: part for one, part in engine.variances(model).items()}
    varying = sum(variances[label] for label, codes in groups.items() if determines(unit, codes))
    latent = latent_variance(engine, model)
    weight = np.bincount(unit, cells.rows * sizes) / noise(outcome, latent).variance
    if outcome.family == "binary":
        logits = logit_intercept(outcome.mean, latent) + shift[representatives(unit)]
        at_nodes = np.bincount(unit, cells.rows * cells.size)[:, None] * binary_weights(logits, varying)
    else:
        at_nodes = weight[:, None] * count_factors(varying)
    told = average(1 / (variances[finest] + 1 / at_nodes.clip(1e-100)))
    # A binary weight already allows for some of this loss, so only what goes beyond that is taken.
    return np.asarray((1 / (1 / told - variances[finest]) / weight).clip(max=1)[unit])
