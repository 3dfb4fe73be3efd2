"""Compose a starting model from the supported terms, and the simpler models to fall back on."""

import math
from dataclasses import dataclass

from auditor.analyzers.features import Measurements
from auditor.estimability.forecaster import Forecaster
from auditor.estimability.verdict import WEAK_SE, Verdict
from auditor.model.covariance import Covariance
from auditor.model.kernels.variances import Slopes
from auditor.model.mean import Mean
from auditor.model.presets import group_intercept, preset, with_variance_by_visit
from auditor.model.terms import Term
from auditor.recommender.candidates import is_kept
from auditor.recommender.design_table import is_network
from auditor.recommender.groupings import groupings, random_effects_formula
from auditor.recommender.rulings import Ruling
from auditor.recommender.thresholds import NETWORK_TIMES, PAIRS_PER_BIN
from auditor.recommender.time_rules import fewest_for_a_pair
from auditor.wording import listed, quoted, sentence

# With this few equally spaced visits, a free matrix costs little and assumes nothing.
FREE_MATRIX_VISITS = 5
# Subjects with this many visits show a trend of their own; over far longer series a line is too stiff.
SLOPE_VISITS = (4, 30)
MOST_FALLBACKS = 3
_ORDER = ("group", "period", "site", "subject", "slope")


@dataclass(frozen=True)
class Step:
    """A model in the recommended order, with what it gives up and its best-case verdict."""

    model: str
    words: str
    change: str | None
    verdict: Verdict | None


@dataclass(frozen=True)
class Recommendation:
    """The starting model, what was ``dropped`` to reach it, and the order in which to fall back."""

    start: Step
    reason: str
    dropped: tuple[str, ...]
    fallbacks: tuple[Step, ...]
    random_effects: str | None
    groupings: tuple[tuple[str, ...], ...] = ()


def in_words(model: Covariance) -> str:
    """Return a model as a phrase."""
    return sentence(listed((term.title for term in model), limit=12)) or "No random terms"


class Composer:
    """Builds and simplifies models from the terms that one design supports."""

    def __init__(self, measured: Measurements, rulings: list[Ruling], forecaster: Forecaster | None) -> None:
        self.measured, self.forecaster = measured, forecaster
        self.supported = {o.term.label: o.term for o in rulings if o.supported}
        self.required = {o.term.label for o in rulings if o.required}
        self.own = measured.design.unit_index

    def _model(self, kept: Covariance, *names: str) -> Covariance:
        """Return some terms plus those of the names that are supported, coarsest first."""
        terms = {t.label: t for t in kept} | {name: self.supported[name] for name in names if name in self.supported}
        if "slope" in terms:
            terms.pop(self.own, None)
        if kept.residual and not kept.find("residual"):
            terms.pop("residual", None)
        if any(term.by_level and term.on_roles for term in terms.values()):
            terms.pop(self.own, None)
            terms.pop("residual", None)
        rank = {name: i for i, name in enumerate(_ORDER)} | {"residual": 99}
        return Covariance(tuple(sorted(terms.values(), key=lambda term: rank.get(term.name, 50))))

    def by_rule(self) -> Covariance:
        """Return the fullest model that the design's rules call for."""
        features, design, time = self.measured.features, self.measured.design, self.measured.features.time
        names = [label for label, term in self.supported.items() if term.is_intercept and term.by != "period"]
        names.append("residual")
        if "separable" in self.supported and is_network(features) and not design.personal_sites:
            names.append("separable")
        else:
            names.append("areal" if "areal" in self.supported else "spatial")
        if time and not design.subject and "separable" not in names and (features.space or features.adjacency):
            names.append("period")
        if time and time.gaps and (design.subject or "separable" not in names):
            seen = time.participation
            short = time.on_grid and seen and seen.planned <= FREE_MATRIX_VISITS
            ample = (
                fewest_for_a_pair(time) or 0
            ) >= PAIRS_PER_BIN and self.measured.study.analysis.family == "gaussian"
            if short and ample and design.subject and "unstructured" in self.supported:
                names.append("unstructured")
            elif time.visits_per_unit.max > 2:
                names.append("ar1" if time.on_grid else "ou")
                if design.subject and SLOPE_VISITS[0] < time.visits_per_unit.median <= SLOPE_VISITS[1]:
                    names.append("slope")
        return self._model(Covariance(()), *names)

    def simpler(self, model: Covariance, culprit: Term) -> tuple[Covariance, str]:
        """Return the next simpler model where one term is in trouble, and the change in words."""
        rest = model.swap(culprit, None)
        if not (culprit.on_roles or culprit.is_intercept):
            return self._without_general_term(rest, culprit)
        if culprit.by_level or culprit.heterogeneous:
            return self._fewer_by_visit(rest, culprit)
        serial = culprit.by == "unit"
        if culprit.has_slopes:
            return self._model(rest, self.own, "residual"), "the random slope"
        repeats = self.measured.features.repeats
        if serial and model.residual and not (repeats and repeats.cells):
            # The process then takes in the noise, and the unit keeps its own level.
            return model.dependence, "a residual apart from the process"
        if not serial and culprit.correlated and (site := model.find("site")):
            return model.swap(site, None), "a site intercept apart from the spatial effect"
        if culprit.name in ("separable", "nonseparable"):
            time = self.measured.features.time
            if time and not self.measured.design.subject and time.visits_per_unit.median >= NETWORK_TIMES:
                within = "ar1" if time.on_grid else "ou"
                return self._model(rest, "period", "site", within), "correlation that depends on distance"
            return self._model(rest, "spatial", "site", "period"), "the change of the spatial effect over time"
        restored = [self.own if serial else "site", "residual"] if culprit.correlated else []
        fixed = "" if culprit.correlated else "; make that factor a fixed effect"
        return self._model(rest, *restored), f"the {culprit.title}{fixed}"

    def _without_general_term(self, rest: Covariance, term: Term) -> tuple[Covariance, str]:
        """Put an intercept for its grouping in place of a term on the table's own columns."""
        if term.is_residual:
            return self._model(rest, "residual"), "a residual variance that differs between levels"
        holds_intercept = not isinstance(term.scale, Slopes) or term.scale.intercept
        if term.by and holds_intercept and term.by not in rest.groupings:
            intercept = self._intercept(term)
            rest = Covariance((*rest.without(intercept.label), intercept))
        names = ["residual"] if term.correlated and self.measured.study.analysis.family == "gaussian" else []
        change = f"the random slopes within {quoted(term.column)}" if term.has_slopes and term.column else None
        return self._model(rest, *names), change or f"the {term.title}"

    def _intercept(self, term: Term) -> Term:
        roles = self.measured.study.roles
        if term.column is None:
            return preset(self.own)
        role = {roles.subject: "subject", roles.site: "site"}.get(term.column)
        return preset(role) if role else group_intercept(term.column)

    def _fewer_by_visit(self, rest: Covariance, term: Term) -> tuple[Covariance, str]:
        time = self.measured.features.time
        visits = time.participation.planned if time and time.participation else 0
        ladder = [
            ("toeplitz", 3, "a free correlation for each pair of visits"),
            ("ar1", 3, "a free correlation for each lag"),
        ]
        for name, fewest, change in ladder[{"unstructured": 0, "toeplitz": 1}.get(term.name, 2) :]:
            if name in self.supported and visits >= fewest:
                return Covariance((*rest, with_variance_by_visit(name))), change
        return self._model(rest, self.own, "residual"), "variances and correlations that differ by visit"

    def _trouble(self, model: Covariance) -> Term | None:
        """Return the term whose parameters the design estimates worst, if that is past weak."""
        if not (self.forecaster and model.dependence.terms):
            return None
        judged = self.forecaster.evaluate(model)
        errors = judged.errors
        if errors.singular:
            return self._most_complex(model)
        if (
            errors.worst > WEAK_SE
            and judged.method != "upper_bound"
            and not is_kept(model[errors.weakest.term], errors)
        ):
            worst = errors.weakest
        elif lost := [one for one, se in errors.se.items() if math.isinf(se) and one.term != "residual"]:
            worst = lost[-1]
        else:
            return None
        culprit = model[worst.term]
        if culprit.name == self.own and (other := self._most_complex(model.without(self.own))):
            # The unit that is measured repeatedly is the last thing to give up.
            return other
        return None if culprit.label in self.required else culprit

    def _step(self, model: Covariance, change: str | None) -> Step:
        judged = self.forecaster.evaluate(model) if self.forecaster and model.terms else None
        return Step(str(model), in_words(model), change, judged.verdict if judged else None)

    def starting_model(self) -> tuple[Covariance, list[str]]:
        """Simplify the rules' model until it is at least weakly estimable, and say what went."""
        full = model = self.by_rule()
        while culprit := self._trouble(model):
            model = self.simpler(model, culprit)[0]
        kept = {term.label for term in model}
        gone = [term for term in full if term.label not in kept]
        return model, ["the random slope" if t.name == "slope" and self.own in kept else f"the {t.title}" for t in gone]

    def fallbacks(self, model: Covariance) -> list[tuple[Covariance, Step]]:
        """Return ever simpler models that the design can estimate."""
        found: list[tuple[Covariance, Step]] = []
        changes: list[str] = []
        while len(found) < MOST_FALLBACKS and (term := self._most_complex(model)):
            if term.is_intercept and (found or len(model.dependence.terms) < 2):
                break
            model, change = self.simpler(model, term)
            changes.append(change)
            if not self._trouble(model):
                found.append((model, self._step(model, f"Gives up {listed(changes)}.")))
                changes = []
        return found

    def recommend(self, rulings: list[Ruling], mean: Mean, start: Covariance, dropped: list[str]) -> Recommendation:
        """Return the advice around the starting model."""
        fallbacks = self.fallbacks(start)
        main = self._most_complex(start) or next(iter(start), None)
        reason = next((o.reason for o in rulings if main and o.term.label == main.label), "")
        if start.find("spatial") and "separable" in self.supported:
            reason += " If the spatial pattern may change between periods, the design also supports separable."
        steps = tuple(step for _, step in fallbacks)
        formula, allowed = random_effects_formula(self.measured, rulings), groupings(self.measured, mean, start)
        return Recommendation(self._step(start, None), reason, tuple(dropped), steps, formula, allowed)

    def _most_complex(self, model: Covariance) -> Term | None:
        """Return the term to give up first: a correlated one, then a slope, then the factor with fewest levels."""
        levels = {f.column if f.role == "group" else f.role: f.levels for f in self.measured.features.factors}

        def complexity(term: Term) -> tuple[bool, bool, bool, int]:
            return (term.correlated, term.has_slopes, term.by == "unit", -levels.get(term.column or term.name, 0))

        return max((t for t in model.dependence if t.label not in self.required), key=complexity, default=None)
