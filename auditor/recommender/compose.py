"""Compose a starting model from the supported terms, and the simpler models to fall back on."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from auditor.analyzers.features import Measurements
from auditor.design import Design
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.verdict import WEAK_SE, Verdict
from auditor.model.covariance import Covariance
from auditor.model.kernels.variances import Slopes
from auditor.model.presets import make_term
from auditor.model.terms import Spec, Term
from auditor.recommender.default_mean import changes_over_time
from auditor.recommender.design_table import is_network
from auditor.recommender.familiar import Familiar, familiar
from auditor.recommender.groupings import groupings, random_effects_formula
from auditor.recommender.needs import Needs
from auditor.recommender.rulings import Ruling
from auditor.recommender.simplify import Simplifier
from auditor.recommender.thresholds import PAIRS_PER_BIN, UNITS_PER_VISIT
from auditor.recommender.time_rules import fewest_for_a_pair
from auditor.study import Fitter
from auditor.wording import listed, sentence

# With this few equally spaced visits, a free matrix costs little and assumes nothing.
FREE_MATRIX_VISITS = 5
# A trial starts from one with up to this many visits, if each pair of them is seen in this many subjects.
TRIAL_VISITS, FEWEST_IN_TRIAL = 10, 20
# Subjects with this many visits show a trend of their own; over far longer series a line is too stiff.
SLOPE_VISITS = (4, 30)
MOST_FALLBACKS = 3

# Given a covariance and any package that must be used, returns the package that would fit it, if one can.
type FitterOf = Callable[[Covariance, Fitter | None], Fitter | None]


@dataclass(frozen=True)
class Step:
    """A model in the recommended order, with what it drops and its best-case verdict.

    With ``only_variances_imprecise``, the verdict is short of estimable for no reason that could harm a test.
    """

    model: str
    words: str
    change: str | None
    verdict: Verdict | None
    only_variances_imprecise: bool = False
    familiar: Familiar | None = None


@dataclass(frozen=True)
class Recommendation:
    """The starting model, what was ``dropped`` to reach it, and the order in which to fall back."""

    start: Step
    reason: str
    dropped: tuple[str, ...]
    fallbacks: tuple[Step, ...]
    random_effects: str | None
    groupings: tuple[tuple[str, ...], ...] = ()


def only_variances_imprecise(model: Covariance, verdict: Verdict | None) -> bool:
    """Say whether a verdict falls short only through a variance that can be identified."""
    return verdict in ("weak", "not_estimable") and not model.has_correlations


def in_words(model: Covariance) -> str:
    """Return a model as a phrase."""
    return sentence(listed((term.title for term in model), limit=12)) or "No random terms"


def fullest_names(measured: Measurements, supported: dict[str, Term]) -> list[str]:
    """Return the terms of the fullest model that the design's rules call for, apart from those that tests need."""
    features, design, time = measured.features, measured.design, measured.features.time
    names = [label for label, term in supported.items() if term.by != "period" and (term.is_intercept or term.column)]
    names.append("residual")
    if "separable" in supported and is_network(features) and not design.subject:
        names.append("separable")
    else:
        names.append("areal" if "areal" in supported else "spatial")
    if time and not design.subject and "separable" not in names and (features.space or features.adjacency):
        names.append("period")
    # Where whole clusters change treatment, their periods matter and a subject's own series does not.
    in_clusters = bool(design.subject and design.treatment_follows_time and len(design.factors) > 1)
    if time and time.gaps and "separable" not in names and not in_clusters:
        if "unstructured" in supported and _suits_a_free_matrix(measured):
            names.append("unstructured")
        elif time.visits_per_unit.max > 2:
            names.append("ar1" if time.on_grid else "ou")
            followed = design.subject and not _switches_treatment(design)
            if followed and SLOPE_VISITS[0] < time.visits_per_unit.median <= SLOPE_VISITS[1]:
                names.append("slope")
    return [name for name in names if name in supported]


def _switches_treatment(design: Design) -> bool:
    return any(changes_over_time(design, treatment) for treatment in design.treatments)


def _suits_a_free_matrix(measured: Measurements) -> bool:
    """Say whether enough subjects keep to a short schedule. A trial's may be longer, and need not be equally spaced."""
    design, time = measured.design, measured.features.time
    assert time is not None and time.participation is not None
    if not design.subject or measured.study.analysis.family != "gaussian" or _switches_treatment(design):
        return False
    visits, fewest = time.participation.planned, fewest_for_a_pair(time) or 0
    if design.treatments and not time.covers:
        return visits <= TRIAL_VISITS and fewest >= max(FEWEST_IN_TRIAL, UNITS_PER_VISIT * visits)
    return time.on_grid and visits <= FREE_MATRIX_VISITS and fewest >= PAIRS_PER_BIN


class Composer:
    """Finds the starting model and the fallbacks of one design under one mean."""

    def __init__(self, needs: Needs, rulings: list[Ruling], forecaster: Forecaster | None, fitter_of: FitterOf) -> None:
        self.needs, self.rulings, self.forecaster, self.fitter_of = needs, rulings, forecaster, fitter_of
        self.measured, self.own = needs.measured, needs.measured.design.unit_index
        self.supported = {ruling.term.label: ruling.term for ruling in rulings if ruling.supported}
        self.simplifier = Simplifier(needs, self.supported)

    def _most_complex(self, model: Covariance, simplifier: Simplifier) -> Term | None:
        """Return the term to give up first: a correlated one, then a slope, then the period. Groupings all stay."""
        spare = [
            term
            for term in model
            if term.correlated or term.heterogeneous or term.by == "period" or _is_plain_slope(term, self.measured)
        ]
        spare = [term for term in spare if not simplifier.is_needed(term)]
        return max(spare, key=lambda term: (term.correlated, term.has_slopes, term.by == "unit"), default=None)

    def _trouble(self, model: Covariance, simplifier: Simplifier) -> Term | None:
        """Return the term to simplify, if a correlation is past weak or some variance cannot be identified."""
        if not (self.forecaster and model.dependence.terms):
            return None
        evaluation = self.forecaster.evaluate(model)
        errors, spare = evaluation.errors, self._most_complex(model, simplifier)
        if errors.singular:
            return spare
        if errors.worst > WEAK_SE and evaluation.method != "upper_bound":
            weakest = model[errors.weakest.term]
            if not (weakest.is_intercept or simplifier.is_needed(weakest)):
                return weakest
        lost = [model[one.term] for one, se in errors.se.items() if math.isinf(se) and one.term != "residual"]
        if not lost:
            return None
        # The unit that is measured repeatedly is the last thing to give up.
        droppable = [term for term in lost if not simplifier.is_needed(term) and not (spare and term.name == self.own)]
        return droppable[-1] if droppable else spare

    def _step(self, model: Covariance, change: str | None) -> Step:
        verdict = self.forecaster.evaluate(model).verdict if self.forecaster and model.terms else None
        harmless = only_variances_imprecise(model, verdict)
        written = familiar(self.measured, self.needs.mean, model)
        if change and harmless:
            # The model above has the same imprecise variances, and its verdict passed over them too.
            return Step(str(model), in_words(model), change, "estimable", familiar=written)
        return Step(str(model), in_words(model), change, verdict, harmless, written)

    def starting_model(self) -> tuple[Covariance, list[str]]:
        """Simplify the rules' model until the design can estimate it and a package can fit it. Say what went."""
        simplifier = self.simplifier
        full = model = simplifier.assemble(Covariance(()), *fullest_names(self.measured, self.supported))
        tried = set()
        while str(model) not in tried:
            tried.add(str(model))
            unfit = self.fitter_of(model, None) is None
            # In a large design, a model that no package can fit is not worth the time of a forecast.
            culprit = (
                None
                if unfit and self.forecaster and self.forecaster.records.is_large
                else self._trouble(model, simplifier)
            )
            if culprit is None and unfit:
                culprit = self._most_complex(model, simplifier)
            if culprit:
                model = simplifier.simpler(model, culprit)[0]
        kept = {term.label for term in model}
        gone = [term for term in full if term.label not in kept]
        return model, ["the random slope" if t.name == "slope" and self.own in kept else f"the {t.title}" for t in gone]

    def fallbacks(self, model: Covariance) -> list[tuple[Covariance, Step]]:
        """Return ever simpler models that keep the model's strata, and that its own package can fit."""
        simplifier = Simplifier(self.needs.met_by(model), self.supported)
        package = self.fitter_of(model, self.measured.study.analysis.fitter)
        found: list[tuple[Covariance, Step]] = []
        first, changes, tried = model, list[str](), {str(model)}
        while len(found) < MOST_FALLBACKS and (term := self._most_complex(model, simplifier)):
            symmetric = term.label == "compound_symmetry" and not term.heterogeneous
            model, change = simplifier.simpler(model, term)
            if str(model) in tried or (symmetric and found):
                break
            tried.add(str(model))
            changes.append(change)
            if self.fitter_of(model, package) and not self._trouble(model, simplifier):
                found.append((model, self._step(model, f"Drops {listed(dict.fromkeys(changes))}.")))
                changes = []
        last = found[-1][0] if found else first
        if (
            len(found) < MOST_FALLBACKS
            and (plainer := _with_uncorrelated_slopes(last))
            and self.fitter_of(plainer, package)
        ):
            found.append((plainer, self._step(plainer, "Drops the correlation of the random intercept and slope.")))
        return found

    def recommend(self, start: Covariance, dropped: list[str], fallbacks: list[Step]) -> Recommendation:
        """Return the advice around the starting model, which has some fallbacks."""
        needed = [term for term in start if self.simplifier.is_needed(term)]
        chief = [*needed[-1:], *filter(None, [self._most_complex(start, self.simplifier)])] or start.terms[:1]
        reasons = {ruling.term.label: ruling.reason for ruling in self.rulings}
        reason = " ".join(reasons.get(term.label, "") for term in chief).strip()
        if start.find("spatial") and "separable" in self.supported:
            reason += " If the spatial pattern may change between periods, the design also supports separable."
        return Recommendation(
            self._step(start, None),
            reason,
            tuple(dropped),
            tuple(fallbacks),
            random_effects_formula(self.measured, self.rulings),
            groupings(self.measured, self.needs.mean, start),
        )


def _with_uncorrelated_slopes(model: Covariance) -> Covariance | None:
    """Return a model without the correlation of its one intercept and slope, which often ends on a boundary."""
    slopes = [
        term for term in model if isinstance(term.scale, Slopes) and term.scale.intercept and term.scale.correlated
    ]
    if len(slopes) != 1 or not slopes[0].on_roles:
        return None
    return model.swap(slopes[0], make_term([Spec("slope", options=(("correlated", False),))]))


def _is_plain_slope(term: Term, measured: Measurements) -> bool:
    """Say whether a term is a random slope, and not the effect of a grouping that only some arms have."""
    return term.has_slopes and not (term.column and measured.design.groupings[term.column].ungrouped)
