"""The forecast for each term of the mean, each contrast and each standard target."""

from dataclasses import dataclass

import numpy as np

from auditor.arrays import Floats
from auditor.estimability.engine import Engine
from auditor.inference.power_results import AsDeclared, PowerTable, Sensitivity, Solution
from auditor.inference.questions import Asked, Questions
from auditor.inference.satterthwaite import FixedEffects
from auditor.model.covariance import Covariance
from auditor.model.expressions import interaction_text
from auditor.wording import rounded


@dataclass(frozen=True)
class Effect:
    """The test of one term of the mean.

    Attributes
    ----------
    df
        The term's own degrees of freedom that survive the other terms; none if it is ``aliased``.
    denominator_df
        Satterthwaite's. None where the term is aliased, was not ``assessed``, or needs a variance that the
        design cannot identify.
    se
        For a term with one coefficient, its standard error with factors coded as differences between levels.
    tested
        Whether it is one that the study sets out to test.
    stratum, replicates
        What it is tested against in this model, and how many of those there are.
    false_positive_rate, false_positive_cause
        How often a 5% test of it would reject a true null, at worst, and the missing term behind that.
    detectable, standardised
        For a tested term, the smallest difference between two levels, or slope, that has the wanted power; and
        whether that is in total standard deviations, at the shares of variance that were assumed.
    """

    term: str
    df: int
    denominator_df: float | None
    aliased: bool
    assessed: bool
    se: float | None = None
    tested: bool = False
    stratum: str | None = None
    replicates: int | None = None
    false_positive_rate: float | None = None
    false_positive_cause: str | None = None
    detectable: float | None = None
    standardised: bool = False


@dataclass(frozen=True)
class ContrastForecast:
    """One contrast, on the scale of the link and of the assumed variances.

    Attributes
    ----------
    comparisons
        How many independent differences it holds. With several, ``se`` is the root of their mean variance.
    estimable
        Whether the design's cells determine it.
    df
        Satterthwaite's degrees of freedom, or None as for an effect.
    false_positive_rate, false_positive_cause
        As for an effect.
    effect, power, detectable
        Its declared size, the power at that size, and the smallest size that has the wanted power. They are given
        only where every value of the model is declared.
    words
        What it compares, as a protocol would say it.
    margin, declared_as
        The value that a non-inferiority test rules out, and the effect in the terms in which it was given.
    needed, solution
        The smallest number of what was solved for that gives the wanted power, and how the search ended.
    curve, table, sensitivity
        The power at other effects, at other sizes of the design, and at other values of the covariance.
    """

    contrast: str
    comparisons: int
    estimable: bool
    se: float | None
    df: float | None
    false_positive_rate: float | None = None
    false_positive_cause: str | None = None
    effect: tuple[float, ...] | None = None
    power: float | None = None
    detectable: float | None = None
    needed: int | None = None
    words: str | None = None
    margin: float | None = None
    declared_as: AsDeclared | None = None
    solution: Solution | None = None
    curve: tuple[tuple[float, float], ...] = ()
    table: PowerTable | None = None
    sensitivity: tuple[Sensitivity, ...] = ()


@dataclass(frozen=True)
class Precision:
    """The standard error of the mean, the trend or the treatment effect, and Satterthwaite's degrees of freedom."""

    effect: str
    se: float
    degrees_of_freedom: float | None


class EffectForecast:
    """Answers the questions about the fixed effects under one covariance, or with no ``engine``, says what they are."""

    def __init__(self, questions: Questions, engine: Engine | None, model: Covariance) -> None:
        self.questions, self.engine, self.model = questions, engine, model
        information = engine.information(model) if engine else None
        self.fixed = None
        if engine and information:
            observations = engine.effect_cells.observations(as_trials=engine.outcome.family == "binary")
            self.fixed = FixedEffects(information, observations - len(information.fixed))

    def _for_engine(self, weights: Floats) -> Floats | None:
        return self.engine.restricted(weights) if self.engine and self.fixed and len(weights) else None

    def _standard_error(self, weights: Floats) -> float | None:
        own = self._for_engine(weights)
        return None if own is None or self.fixed is None else rounded(self.fixed.standard_error(own), 6)

    def freedom(self, weights: Floats) -> float | None:
        own = self._for_engine(weights)
        freedom = None if own is None or self.fixed is None else self.fixed.freedom(own)
        return None if freedom is None else rounded(freedom, 5)

    def has_no_test(self, weights: Floats) -> bool:
        """Say whether some combinations have a standard error that depends on an unidentifiable variance."""
        return self._for_engine(weights) is not None and self.freedom(weights) is None

    def effects(self) -> tuple[Effect, ...]:
        """Return the test of each term."""
        matrix, found = self.questions.matrix, []
        for test in self.questions.tests:
            weights = matrix.in_basis(test.weights)
            se = None
            if len(weights) == 1 and test.is_type_three:
                # A two-level factor is coded 1 and −1, so each in the term halves its coefficient.
                se = self._standard_error(weights * 2 ** matrix.factors_in(test.term))
            assessed = self._for_engine(weights) is not None
            found.append(
                Effect(interaction_text(test.term), len(weights), self.freedom(weights), test.aliased, assessed, se)
            )
        return tuple(found)

    def contrasts(self) -> tuple[ContrastForecast, ...]:
        """Return each stated contrast, in the order given."""
        return tuple(map(self.contrast, self.questions.contrasts))

    def contrast(self, asked: Asked) -> ContrastForecast:
        """Return one contrast."""
        matrix, se, freedom = self.questions.matrix, None, None
        if asked.estimable and np.isfinite(asked.weights).all() and asked.weights.any():
            se = self._standard_error(matrix.in_basis(asked.weights))
            freedom = self.freedom(matrix.in_basis(asked.independent))
        return ContrastForecast(asked.contrast.text, len(asked.independent), asked.estimable, se, freedom)

    def precision(self) -> tuple[Precision, ...]:
        """Return the standard targets. The degrees of freedom of several differences are those of the least sure."""
        found = []
        for name, weights in self.questions.targets().items():
            if (se := self._standard_error(weights)) is not None:
                each = [self.freedom(row[None]) for row in weights]
                found.append(Precision(name, se, None if None in each else rounded(min(filter(None, each)), 3)))
        return tuple(found)
