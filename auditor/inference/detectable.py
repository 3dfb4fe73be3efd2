"""The smallest difference that the test of each effect can detect."""

import math
from dataclasses import replace

from auditor.analyzers.tested import names_in
from auditor.errors import ModelError
from auditor.estimability.scan import free_decays
from auditor.inference.effects import Effect, EffectForecast
from auditor.inference.power import detectable_distance, undeclared
from auditor.inference.power_results import PowerBasis
from auditor.model.covariance import Covariance
from auditor.model.mean import Compared, Contrast
from auditor.study import Analysis
from auditor.wording import rounded

# A term with more degrees of freedom than this has too many pairs for a typical one to mean much.
_MOST_FREEDOM = 30


def with_detectable(
    effects: tuple[Effect, ...], answers: EffectForecast, model: Covariance, analysis: Analysis
) -> tuple[Effect, ...]:
    """Add to each tested effect the smallest detectable difference between two levels, or slope.

    It is on the scale of the link if every value is declared, and otherwise in total standard deviations.
    Where a decay is a best case, there is none.
    """
    test, engine = PowerBasis.of(analysis), answers.engine
    assumed = bool(undeclared(model, answers.model))
    if analysis.family != "gaussian":
        # The standard error of a binary or count outcome moves with the effect, which only a contrast declares.
        return effects
    if engine is None or not model.terms or free_decays(model) or engine.effects_on_subset:
        return effects
    sd = math.sqrt(sum(engine.variances(answers.model).values())) if assumed else 1.0
    found, questions = [], answers.questions
    for effect, term in zip(effects, questions.matrix.mean.terms, strict=True):
        if effect.tested and effect.denominator_df and effect.df <= _MOST_FREEDOM:
            try:
                pair = answers.contrast(questions.ask(Contrast(effect.term, tuple(map(Compared, names_in(term))))))
            except ModelError:
                pair = None
            if pair and pair.se and pair.df and (distance := detectable_distance(test, pair.df)):
                size = rounded(distance * pair.se / sd, 3)
                effect = replace(effect, detectable=size, standardised=assumed or test.standardised)
        found.append(effect)
    return tuple(found)
